"""What the page says is so, and what it leaves out it points to."""

import json
import signal

import pytest
from browsing import MARKUP, fact, part
from harness import wait_for
from playwright.sync_api import expect
from serving import get, server, serving, url_in

pytestmark = pytest.mark.xdist_group("browser")


def land(project, name, text):
    project.write("next", text).rename(project.write(f"landing/{name}", ""))


def chain(project, properties=""):
    """Three models, of which the first fails on the id 13 and the second on 14."""
    header = "MODEL (name {}, source {}, kind APPEND{});"
    query = "SELECT if(id = {}, error('unlucky'), id) AS id FROM @source"
    files = "FILES (path 'landing', format json)"
    project.write("models/a.sql", header.format("a", files, "") + query.format(13))
    project.write("models/b.sql", header.format("b", "STREAM (table a)", "") + query.format(14))
    project.mirror("c", "STREAM (table b)", f"APPEND{properties}")
    land(project, "1.json", '{"id": 1}\n')
    project.silt("run", "--now", "2024-01-01")


def row_of(page, title, model):
    return part(page, title).locator(f'tr[data-key="{model}"]')


def test_a_bad_file_blocks_the_dependants_of_a_continuous_run(project, page):
    chain(project)
    with project.continuously("--serve", "--port", "0") as running:
        url = url_in(running.output)
        running.await_line("c ", "unchanged")
        page.goto(url)
        expect(page.locator("#states button")).to_have_text(["3 ok"])
        land(project, "2.json", '{"id": 13}\n')
        expect(page.locator("#states button")).to_have_text(["1 failed", "2 blocked"])
        expect(row_of(page, "Needs attention", "c")).to_contain_text("Blocked: a failed")
        assert 'silt_model_blocked{project="test",model="c"} 1\n' in get(f"{url}metrics")[1]
        land(project, "2.json", '{"id": 2}\n')
        expect(page.locator("#states button")).to_have_text(["3 ok"])
    skips = "SELECT model, reason FROM silt.runs WHERE status = 'skipped' ORDER BY 1"
    assert project.rows(skips) == [["b", "a failed"], ["c", "a failed"]]


def test_no_state_hides_another(project, page):
    chain(project, ", freshness '1 hour'")
    for number in (14, 13):
        land(project, f"{number}.json", f'{{"id": {number}}}\n')
        project.silt("run", code=1)
    project.mirror("d", "FILES (path 'mount')", "APPEND")
    project.write("mount/1.csv", "id\n1\n")
    project.silt("run", "d")
    (project.folder / "mount").rename(project.folder / "unmounted")
    expected = {
        "a": ["failed"],
        "b": ["failed", "blocked"],
        "c": ["stale", "blocked"],
        "d": ["unreachable"],
    }
    rows = json.loads(project.silt("status", "--json", code=1).stdout)
    assert {row["model"]: row["states"] for row in rows} == expected
    assert [row["blocked_by"] for row in rows] == [[], ["a"], ["a"], []]
    said = project.silt("status", code=1).stdout
    assert "stale, blocked" in said and "b: it is blocked: a failed" in said
    with serving(project) as url:
        page.goto(url)
        for model, states in expected.items():
            expect(row_of(page, "Models", model).locator(".pill")).to_have_text(states)
        expect(row_of(page, "Needs attention", "d")).to_contain_text("mount does not exist")
        assert 'silt_model_source_up{project="test",model="d"} 0\n' in get(f"{url}metrics")[1]
        row_of(page, "Models", "b").get_by_role("link").click()
        expect(page.locator(".trouble")).to_contain_text(["Blocked: a failed", "unlucky"])


def test_a_suspended_server_is_a_warning_that_stays_in_view(project, page):
    chain(project)
    page.clock.install()
    with server(project) as (process, url):
        page.goto(f"{url}#model=a")
        expect(part(page, "Definition")).to_be_visible()
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        held = []
        page.route("**/api/overview", lambda route: held.append(route), times=1)
        wait_for(lambda: page.clock.run_for(500) or held)
        process.send_signal(signal.SIGSTOP)
        try:
            held[0].continue_()
            # The page's own clock bounds how soon the warning comes, however busy the machine is.
            page.clock.run_for(10_000)
            assert page.locator("#fault").is_visible()
            expect(page.locator("#fault")).to_contain_text("does not answer")
            expect(page.locator("#fault")).to_be_in_viewport(ratio=1)
            assert page.evaluate("scrollY") > 0
        finally:
            process.send_signal(signal.SIGCONT)
        expect(page.locator("#fault")).to_be_hidden()


def test_a_mistake_in_one_file_leaves_the_rest_live(project, page):
    chain(project)
    sound = (project.folder / "models/c.sql").read_text()
    project.write("models/c.sql", f"MODEL (name c, kind '{MARKUP}'); FROM b")
    project.write("models/copy.sql", (project.folder / "models/b.sql").read_text())
    with serving(project) as url:
        page.goto(url)
        expect(page.locator("#mistake")).to_contain_text("models/c.sql:1")
        expect(page.locator(".node")).to_have_count(2)
        (project.folder / "models/copy.sql").unlink()
        project.write("models/c.sql", sound)
        expect(page.locator("#mistake")).to_be_hidden()

        project.write("models/c.sql", "MODEL (name c")
        land(project, "2.json", '{"id": 2}\n')
        expect(page.locator("#mistake")).to_contain_text("models/c.sql:1")
        expect(row_of(page, "Models", "a")).to_contain_text("1 file")
        page.locator('.node[data-model="c"]').click()
        expect(part(page, "Definition").locator("li")).to_have_text(["MODEL (name c"])


def test_a_row_that_is_checked_again_counts_once(project, page):
    audits = "audits (not_null(columns := (n)), small)"
    project.write(
        "models/a.sql",
        f"""MODEL (name a, source FILES (path 'landing'), kind APPEND, {audits},
        constraints (odd EXPECT (id % 2 = 1))); FROM @source;
        AUDIT (name small, blocking false); SELECT * FROM @this_model WHERE id > 10;""",
    )
    for name, number in enumerate((12, 2)):
        land(project, f"{name}.csv", f"id,n\n{number},1\n")
        project.silt("run")
    land(project, "2.csv", "id,n\n4,\n")
    for _ in range(3):
        project.silt("run", code=1)
    with serving(project) as url:
        page.goto(f"{url}#model=a")
        cells = ["not_null", "1", "odd", "3", "small", "1"]
        expect(part(page, "Rules").locator("td")).to_have_text(cells)
        expect(part(page, "Runs")).to_contain_text("3 runs since")
        land(project, "2.csv", "id,n\n4,1\n")
        project.silt("run")
        metrics = get(f"{url}metrics")[1]
        for rule, count in zip(cells[::2], cells[1::2], strict=True):
            assert f'model="a",rule="{rule}"}} {count}\n' in metrics


def test_idle_runs_are_folded_and_the_rest_is_paged(project, page):
    project.mirror("a", "FILES (path 'landing')", "APPEND")
    for number in range(12):
        land(project, f"{number:02}.csv", f"id,note\n{number},{MARKUP}\n")
        project.silt("run", *["--full-refresh"] * (number == 1))
        project.silt("run")
    for _ in range(100):
        project.silt("run")
    (status,) = json.loads(project.silt("status", "--json").stdout)
    with serving(project) as url:
        page.goto(url)
        size = f"{status['live_bytes'] / 1000:.1f}".removesuffix(".0") + " kB"
        expect(row_of(page, "Models", "a").locator("td").nth(4)).to_have_text(f"12{size}")
        page.locator(".node").click()
        expect(fact(page, "Rows")).to_have_text("12")
        expect(fact(page, "Size")).to_contain_text(size)
        expect(fact(page, "Last load")).to_contain_text("1 inserted")
        expect(fact(page, "Last recomputation")).to_contain_text("full refresh")
        runs = part(page, "Runs")
        expect(runs.locator("tbody tr").first).to_contain_text("101 idle runs")
        expect(runs.locator(".pager")).to_contain_text("1–20 of 24")  # noqa: RUF001
        runs.get_by_role("link", name="Next").click()
        expect(runs.locator("tbody tr")).to_have_count(4)
        expect(runs.locator("tbody tr").last).to_contain_text("first build")
        part(page, "Versions").get_by_role("link", name="Last").click()
        expect(part(page, "Versions").locator("tbody tr").last.locator("td").first).to_have_text(
            "0"
        )

        expect(part(page, "Sample")).to_contain_text("10 of 12 rows")
        expect(part(page, "Sample").locator("th")).to_contain_text(["id", "note"])
        expect(part(page, "Sample").locator("tbody tr").first).to_contain_text(MARKUP)
        expect(part(page, "Columns").locator("td")).to_contain_text(["id", "BIGINT", "note"])
        expect(page.locator("img")).to_have_count(1)


def test_rejected_rows_and_errors_can_be_read_to_their_end(project, page):
    rule = "constraints (plus EXPECT (n > 0) ON VIOLATION QUARANTINE)"
    project.mirror("a", "FILES (path 'landing')", f"APPEND, {rule}")
    records = "".join(f"-{n},short\n" for n in range(2, 61))
    land(project, "1.csv", f"n,note\n1,ok\n{records}-1,two   gaps{'x' * 3000}THE END\n")
    error = "long " * 80 + "THE CAUSE"
    project.write("models/b.sql", f"MODEL (name b, kind FULL); SELECT error('{error}')")
    project.silt("run", code=1)
    with serving(project) as url:
        page.goto(url)
        expect(row_of(page, "Needs attention", "b")).to_contain_text(error)
        expect(row_of(page, "Needs attention", "a")).to_contain_text("rejected 60 rows")
        expect(row_of(page, "Models", "a").locator(".rejected")).to_have_text("60")
        page.locator('.node[data-model="a"]').click()
        rows = part(page, "Quarantined rows")
        expect(rows.locator("tbody tr")).to_have_count(50)
        assert "two   gaps" in rows.inner_text()
        rows.get_by_role("link", name="Show all 3,0").click()
        expect(rows).to_contain_text("THE END")
        records = set(rows.locator("td.code").all_inner_texts())
        rows.get_by_role("link", name="Next").click()
        expect(rows.locator("tbody tr")).to_have_count(10)
        assert len(records.union(rows.locator("td.code").all_inner_texts())) == 60


def test_every_gap_is_listed_and_only_what_is_due_is_missing(project, page):
    project.write(
        "models/days.sql",
        """MODEL (name days, kind INCREMENTAL_BY_TIME_RANGE (time_column day), start '2024-01-01',
        cron '0 6 * * *'); SELECT @start_ds::DATE AS day""",
    )
    now = ["--now", "2024-01-18 03:00"]
    for day in range(2, 17, 2):
        project.silt("run", "--start", f"2024-01-{day:02}", "--end", f"2024-01-{day + 1:02}", *now)
    with serving(project, *now) as url:
        page.goto(f"{url}#model=days")
        legend = part(page, "Intervals").locator(".legend")
        expect(legend.get_by_text("missing: 1 day")).to_have_count(8)
        expect(legend.locator("small").first).to_contain_text("not yet due: 1 day, 2024-01-17")
