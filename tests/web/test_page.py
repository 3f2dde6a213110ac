"""The web page, in Chromium."""

import re

import pytest
from browsing import MARKUP, fact, part
from playwright.sync_api import expect
from servers import PASSWORD
from serving import serving

pytestmark = pytest.mark.xdist_group("browser")


def test_a_model_from_the_graph_to_its_rejected_rows(project, page):
    project.write("silt.yaml", f"name: '{MARKUP}'")
    rest = f"""APPEND, description '{MARKUP}',
        constraints (plus EXPECT (n > 0) ON VIOLATION QUARANTINE)"""
    project.mirror("bronze.a", "FILES (path 'landing')", rest)
    project.write(
        "models/days.sql",
        """MODEL (name gold.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day),
        start '2024-01-01'); SELECT @start_ds::DATE AS day, count(*) AS n FROM bronze.a""",
    )
    project.write("landing/1.csv", f"n,note\n1,a\n0,{MARKUP}\n")
    project.silt("run", "--now", "2024-01-03")
    with serving(project, "--now", "2024-01-05") as url:
        page.goto(url)
        expect(page.locator(".node.ok")).to_have_count(2)
        expect(page.locator(".edge")).to_have_count(1)
        page.locator(".node", has_text="bronze.a").click()
        expect(part(page, "Quarantined rows")).to_contain_text(MARKUP)
        expect(part(page, "Definition")).to_contain_text("FILES (path 'landing')")
        expect(part(page, "Rules").locator("td")).to_have_text(["plus", "1"])
        expect(part(page, "Runs")).to_contain_text("first build")

        project.write("landing/2.csv", f"n,{MARKUP}\n2,b\n")
        expect(page.locator("dl")).to_contain_text("1 file")
        project.silt("run", "bronze.a", "--now", "2024-01-05")
        expect(part(page, "Schema changes")).to_contain_text(MARKUP)
        expect(part(page, "Rows by run").locator("rect.rows_inserted")).to_have_count(2)
        expect(part(page, "Duration by day").locator("g")).to_have_count(3)
        expect(part(page, "Versions").locator("tbody tr")).to_have_count(2)
        expect(page.locator("img")).to_have_count(1)

        page.locator(".node", has_text="gold.days").click()
        expect(part(page, "Intervals").locator(".legend")).to_contain_text("missing: 2 days")
        page.go_back()
        expect(page.locator("h1")).to_contain_text("bronze.a")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_lineage_and_mixed_logic_in_a_branch(project, page):
    model = "MODEL (name {}, source {}, kind APPEND); SELECT {} FROM @source"
    project.write("models/a.sql", model.format("a", "FILES (path 'landing')", "n"))
    project.write("models/b.sql", model.format("b", "STREAM (table a)", "n AS twice"))
    project.write("landing/1.csv", "n\n1\n")
    project.silt("run")
    project.write("models/b.sql", model.format("b", "STREAM (table a)", "n * 2 AS twice"))
    project.silt("run", "--branch", "fix", "--forward-only")
    with serving(project, "--branch", "fix") as url:
        page.goto(url)
        expect(page.locator("#project")).to_contain_text("branch fix")
        page.locator(".node.mixed").click()
        expect(page.locator("dl")).to_contain_text("from version 1 on")
        part(page, "Column lineage").get_by_role("link").click()
        cells = ["n in FILES 'landing'", "n", "b.twice"]
        expect(part(page, "Column lineage").locator("td")).to_have_text(cells)
        project.silt("run", "--branch", "fix", "b", "--full-refresh")
        expect(page.locator(".node.mixed")).to_have_count(0)


def test_two_hundred_models(project, page):
    for i in range(200):
        query = f"FROM m.n{i - 40}" if i >= 40 else "SELECT 1 AS n"
        text = "kind FULL); SELECT error('broken') AS n" if i == 7 else f"kind VIEW); {query}"
        project.write(f"models/{i}.sql", f"MODEL (name m.n{i}, {text}")
    project.silt("run", code=1)
    with serving(project) as url:
        page.goto(url)
        expect(page.locator(".node")).to_have_count(200)
        expect(part(page, "Needs attention")).to_contain_text("broken")
        expect(page.locator("#states button")).to_have_text(["1 failed", "4 blocked", "195 ok"])
        corners = page.eval_on_selector_all(
            ".node rect", "boxes => boxes.map(b => `${b.x.baseVal.value} ${b.y.baseVal.value}`)"
        )
        assert len(set(corners)) == 200
        page.locator('.node[data-model="m.n41"]').hover()
        expect(page.locator(".node.traced")).to_have_count(5)
        page.get_by_role("button", name="1 failed").click()
        expect(page.locator(".node")).to_have_count(5)
        page.get_by_role("button", name="1 failed").click()
        page.get_by_role("searchbox").fill("N19")
        expect(part(page, "Models").locator("tbody tr")).to_have_count(11)

        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2


def test_the_log_of_a_database(project, page, postgres):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY)")
    project.connect(database.url)
    project.mirror("copy", "CDC (connection db, table t)")
    project.silt("run")
    database.sql("INSERT INTO t SELECT generate_series(1, 20000)")
    megabytes = re.compile(r"\d MB")
    with serving(project) as url:
        page.goto(url)
        expect(part(page, "Models")).to_contain_text("MB of log retained")
        page.locator(".node").click()
        expect(fact(page, "Pending")).to_contain_text("the log, for changes of")
        expect(fact(page, "Pending")).to_contain_text(megabytes)
        expect(fact(page, "Log retained")).to_contain_text(megabytes)
        mark = fact(page, "Mark").inner_text()
        assert "lsn" in mark
        project.silt("run")
        expect(fact(page, "Rows")).to_have_text("20,000")
        expect(fact(page, "Mark")).not_to_have_text(mark)
        expect(fact(page, "Pending")).not_to_contain_text(megabytes)
        assert PASSWORD not in page.content()
    project.silt("drop", "copy", "--yes")
