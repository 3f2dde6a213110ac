"""What the web page shows of a bucket, and what that costs in requests."""

import json
import urllib.parse

import pytest
from browsing import chromium, fact, part, tab
from playwright.sync_api import expect
from serving import get, serving


@pytest.fixture
def store(minio):
    return minio


def test_pending_files_the_mark_and_the_size(project, bucket, proxy):
    def costly_requests():
        """Those that read rows, or list the table's whole folder."""
        paths = [urllib.parse.unquote(path) + "&" for _, path in proxy.requests]
        return [path for path in paths if ".parquet" in path or "prefix=warehouse/a/&" in path]

    project.mirror("a", "FILES (path '@{lake}/landing')", "APPEND")
    bucket.put("landing/1.json", '{"id": 1}')
    project.silt("run")
    bucket.put("landing/2.json", '{"id": 2}')
    proxy.requests.clear()
    (status,) = json.loads(project.silt("status", "--json").stdout)
    assert len(costly_requests()) == 1
    assert status["total_bytes"] == sum(len(bucket.get(k)) for k in bucket.times("warehouse/a/"))

    with serving(project) as url, chromium() as browser, tab(browser) as page:
        page.goto(f"{url}#model=a")
        expect(fact(page, "Pending")).to_contain_text("1 file (9 bytes)")
        expect(fact(page, "Mark")).to_have_text("files 1")
        expect(fact(page, "Log retained")).to_have_count(0)
        expect(fact(page, "Size")).to_contain_text("in its folder")
        expect(part(page, "Sample")).to_contain_text("1 of 1 row")

        proxy.requests.clear()
        bucket.put("landing/3.json", '{"id": 3}')
        expect(fact(page, "Pending")).to_contain_text("2 files (18 bytes)")
        assert get(f"{url}metrics")[0] == get(f"{url}api/model?name=a")[0] == 200
        assert costly_requests() == []

        project.silt("run")
        expect(fact(page, "Pending")).to_have_text("nothing")
        expect(fact(page, "Mark")).to_have_text("files 3")
        expect(part(page, "Sample")).to_contain_text("3 of 3 rows")
