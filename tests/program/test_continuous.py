"""silt run --continuous."""

import json
import signal
import time

import pytest
from harness import wait_for

FILES = "FILES (path 'landing')"


def land(project, name, *ids):
    lines = "".join(json.dumps({"id": number}) + "\n" for number in ids)
    target = project.folder / "landing" / name
    target.parent.mkdir(parents=True, exist_ok=True)
    project.write("next", lines).rename(target)


def test_a_new_file_wakes_it_and_reaches_all_models(project):
    project.mirror("t.bronze", FILES, "APPEND")
    project.mirror("t.silver", "STREAM (table t.bronze)")
    project.write(
        "models/gold.sql",
        "MODEL (name t.gold, kind MATERIALIZED_VIEW); SELECT sum(id) FROM t.silver;",
    )
    land(project, "1.json", 1)
    with project.continuously("--poll-interval", "1 hour") as running:
        running.await_line("t.gold", " changed")
        land(project, "new/folder/2.json", 1, 2)
        running.await_line("t.gold", " changed")
        land(project, "new/folder/3.json", 4)
        running.await_line("t.gold", " changed")
    assert project.rows("FROM t.gold") == [["7"]]


def test_idle_rounds_leave_no_trace_and_other_writers_are_seen(project):
    project.silt("sql", "CREATE TABLE raw.n AS SELECT 1 AS id")
    project.mirror("t.m", "CHANGES (table raw.n)")
    with project.continuously("--json", "--poll-interval", "10 milliseconds") as running:
        running.await_line("t.m")
        time.sleep(0.3)
        project.silt("sql", "UPDATE raw.n SET id = 2")
        running.await_line("t.m")
    assert [json.loads(line)["rows_deleted"] for line in running.output().splitlines()] == [0, 1]
    assert project.rows("SELECT count(*) FROM silt.runs") == [["2"]]


def test_a_failing_model_rests_while_the_others_go_on(project):
    project.mirror("t.bad", "FILES (path 'other')", "APPEND")
    project.mirror("t.below", "STREAM (table t.bad)", "APPEND")
    project.mirror("t.good", FILES, "APPEND")
    project.write("other/1.json", "{oops\n")
    with project.continuously("--poll-interval", "10 milliseconds") as running:
        running.await_line("t.bad", "failed")
        land(project, "1.json", 1)
        running.await_line("t.good", "1 inserted")
        project.write("other/1.json", '{"id": 5}\n')
        running.await_line("t.below", "1 inserted")
    gaps = """SELECT count(*) FROM (
              SELECT started_at - lag(started_at) OVER (ORDER BY started_at) AS gap
              FROM silt.runs WHERE model = 't.bad') WHERE gap < INTERVAL 1 SECOND"""
    assert project.rows(gaps) == [["0"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_abandons_a_long_batch(project, number):
    header = f"MODEL (name t.m, source {FILES}, kind APPEND);"
    endless = "(SELECT sum(hash(i)) FROM range(1e15::BIGINT) r(i))::DOUBLE"
    project.write("models/m.sql", f"{header} SELECT id FROM @source WHERE {endless} > id;")
    project.mirror("t.a", FILES, "APPEND")
    land(project, "1.json", 1)
    with project.continuously(stop=number) as running:
        running.await_line("t.a", " changed")
        time.sleep(0.5)
    assert "stopped before its batch was committed" in running.output()
    project.write("models/m.sql", f"{header} SELECT id FROM @source;")
    project.silt("run")
    assert project.rows("FROM t.m") == [["1"]]


def test_a_signal_ends_a_backlog_between_two_batches(project):
    project.mirror("t.a", FILES, "APPEND")
    project.mirror("t.m", "FILES (path 'landing', max_files_per_batch 1)", "APPEND")
    for number in range(400):
        land(project, f"{number}.json", number)
    with project.continuously() as running:
        running.await_line("t.a", " changed")
    project.mirror("t.m", FILES, "APPEND")
    assert "no new files" not in project.silt("run", "t.m").stdout
    assert project.rows("SELECT count(*), count(DISTINCT id) FROM t.m") == [["400", "400"]]


def test_it_goes_with_neither_a_refresh_nor_a_range(project):
    assert "excludes" in project.silt("run", "--continuous", "--full-refresh", code=2).stderr
    assert "requires" in project.silt("run", "--poll-interval", "1 second", code=2).stderr


def test_a_long_log_is_followed_through_checkpoints_and_a_new_table(project):
    def insert(first, last):
        project.silt("sql", ";".join(f"INSERT INTO raw.n VALUES ({i})" for i in range(first, last)))

    def await_total(total):
        wait_for(lambda: project.rows("FROM t.m") == [[str(total)]], running.output)

    project.silt("sql", "CREATE TABLE raw.n (id INT)")
    insert(0, 210)
    project.write("models/m.sql", "MODEL (name t.m, kind FULL); SELECT count(*) FROM raw.n;")
    with project.continuously("--poll-interval", "10 milliseconds") as running:
        running.await_line("t.m")
        insert(210, 235)
        await_total(235)
        project.silt("sql", "DROP TABLE raw.n; CREATE TABLE raw.n AS SELECT 1 AS id")
        await_total(1)


def test_a_watermark_waits_for_a_backlog_above_it(project):
    """The first file takes longer than a turn, and has the later time."""
    for number, minute in enumerate([50, 0]):
        project.write(f"landing/{number}.json", json.dumps({"ts": f"2024-01-15 10:{minute:02}:00"}))
    project.write(
        "models/bronze.sql",
        "MODEL (name t.bronze, source FILES (path 'landing', max_files_per_batch 1), kind APPEND);"
        "SELECT ts FROM @source WHERE sleep_ms(110 * minute(ts)) IS NULL",
    )
    kind = "APPEND (unique_key ts, time_column ts, watermark '1 minute')"
    project.mirror("t.timed", "STREAM (table t.bronze)", kind)
    with project.continuously() as running:
        running.await_line("t.timed", "inserted")
    assert project.rows("SELECT count(*) FROM t.timed") == [["2"]]


def test_edits_are_followed_and_a_mistake_leaves_the_last_good_project_running(project):
    project.mirror("t.a", FILES, "APPEND")
    land(project, "1.json", 1)
    with project.continuously("--poll-interval", "10 milliseconds") as running:
        running.await_line("t.a", "1 inserted")
        project.write("models/b.sql", "MODEL (name t.b, kind FULL); SELECT sum(id) AS n FROM t.a")
        running.await_line("t.b", "first build")
        project.write("models/b.sql", "MODEL (name t.b, kind FUL); SELECT 0 AS n")
        running.await_line("models/b.sql", "FUL")
        land(project, "2.json", 2)
        running.await_line("t.b", "t.a changed")
        assert project.rows("FROM t.b") == [["3"]]
        project.write("models/b.sql", "MODEL (name t.b, kind FULL); SELECT sum(idd) AS n FROM t.a")
        running.await_line("The project runs on as it was")
        model = project.folder / "models/t.a.sql"
        good = model.read_text()
        project.write("models/b.sql", "MODEL (name t.b, kind FULL); SELECT sum(id) AS n FROM t.a")
        model.write_text(good.replace("*", "abss(id) AS id"))
        running.await_line("t.a.sql", "abss")
        running.await_line("The project runs on as it was")
        model.write_text(good)
        project.write("models/b.sql", "MODEL (name t.b, kind FULL); SELECT max(id) AS n FROM t.a")
        running.await_line("t.b", "its definition changed")
    assert project.rows("FROM t.b") == [["2"]]
