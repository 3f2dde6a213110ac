"""What the web page shows of a topic."""

import pytest
from browsing import chromium, fact, tab
from playwright.sync_api import expect
from serving import serving

pytestmark = pytest.mark.xdist_group("kafka")


def test_pending_messages_and_offsets(project, kafka):
    topic = kafka.new_topic(2)
    project.mirror("m", topic.source(), "APPEND")
    topic.send({"id": 1}, partition=0)
    project.silt("run")
    topic.send({"id": 2}, {"id": 3}, partition=0)
    topic.send({"id": 4}, partition=1)
    with serving(project) as url, chromium() as browser, tab(browser) as page:
        page.goto(f"{url}#model=m")
        expect(fact(page, "Pending")).to_have_text(f"up to 3 messages of {topic.name}")
        expect(fact(page, "Mark")).to_contain_text("{0:1,1:0}")
        expect(fact(page, "Log retained")).to_have_count(0)
        project.silt("run")
        expect(fact(page, "Pending")).to_have_text("nothing")
        expect(fact(page, "Mark")).to_contain_text("{0:3,1:1}")
        topic.delete()
        expect(page.locator("h1 .pill")).to_have_text("unreachable")
