"""Models that run at the same time. `./dev sanitize thread` runs these too."""

import json
import socket

import pytest
from harness import ENDLESS, Running, wait_for

FILES = "FILES (path 'in')"


@pytest.fixture
def silent_server(project):
    """Makes the connection `db` one that is accepted and never answered."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.connect(f"postgres://silt@127.0.0.1:{server.getsockname()[1]}/db")
        project.mirror("t.a_hung", "TABLE (connection db, table t, cursor id)")
        project.mirror("t.below", "STREAM (table t.a_hung)")
        project.mirror("t.good", FILES, "APPEND")
        project.write("in/1.json", '{"id": 1}\n')
        yield server


def test_layers_of_models_give_what_they_give_one_after_the_other(project):
    for n in range(6):
        project.mirror(f"bronze.t{n}", FILES, "APPEND")
        project.mirror(f"silver.t{n}", f"STREAM (table bronze.t{n})")
    parts = " UNION ALL ".join(f"FROM silver.t{n}" for n in range(6))
    project.write("models/all.sql", f"MODEL (name gold.parts, kind VIEW); {parts}")
    total = "SELECT count(*) AS n, sum(v) AS v FROM gold.parts"
    project.write("models/total.sql", f"MODEL (name gold.total, kind MATERIALIZED_VIEW); {total}")
    for v in (1, 2):
        project.write(f"in/{v}.json", "".join(f'{{"id": {i}, "v": {v}}}\n' for i in range(v * 5)))
        rows = json.loads(project.silt("run", "--threads", 4, "--json").stdout)
        assert len({row["model"] for row in rows}) == len(rows) == 14
        assert project.rows("FROM gold.total") == [[str(30 * v), str(30 * v * v)]]
    assert project.rows("SELECT count(*), count(DISTINCT run_id) FROM silt.runs") == [["28", "2"]]


@pytest.mark.parametrize(("threads", "overlaps"), [(1, "false"), (2, "true")])
def test_one_thread_runs_one_model_at_a_time(project, threads, overlaps):
    for name in "ab":
        query = "SELECT 1 AS n FROM range(1) WHERE sleep_ms(400 + range) IS NULL"
        project.write(f"models/{name}.sql", f"MODEL (name {name}, kind FULL); {query}")
    project.silt("run", "--threads", threads)
    query = "SELECT max(started_at) < min(started_at + to_seconds(seconds)) FROM silt.runs"
    assert project.rows(query) == [[overlaps]]


def test_a_model_whose_statement_writes_a_table_is_not_overtaken(project):
    project.silt("sql", "CREATE TABLE raw.log (n INT)")
    slow = "SELECT 1 AS n FROM range(1) WHERE sleep_ms(400 + range) IS NULL"
    project.write("models/a.sql", f"MODEL (name a, kind FULL); {slow}; INSERT INTO raw.log FROM a;")
    project.write("models/b.sql", "MODEL (name b, kind FULL); FROM raw.log")
    project.silt("run", "--threads", 2)
    assert project.rows("FROM b") == [["1"]]


def test_a_source_that_hangs_holds_up_only_its_dependants(project, silent_server):
    running = Running(project.start("run", "--threads", "2"), project.folder / "output")
    try:
        running.await_line("t.good", "1 inserted")
        assert "t.a_hung" not in running.output()
        silent_server.close()
        assert running.process.wait(60) == 1
    finally:
        running.process.kill()
    assert project.rows("SELECT model, status FROM silt.runs ORDER BY model") == [
        ["t.a_hung", "failed"],
        ["t.below", "skipped"],
        ["t.good", "changed"],
    ]


def test_rounds_go_on_while_a_source_hangs(project, silent_server):
    with project.continuously("--threads", "2", "--poll-interval", "10 milliseconds") as running:
        for n in (2, 3):
            running.await_line("t.good", "1 inserted")
            project.write("next", f'{{"id": {n}}}\n').rename(project.folder / f"in/{n}.json")
        running.await_line("t.good", "1 inserted")
        assert "t.a_hung" not in running.output()
        silent_server.close()
        running.await_line("t.a_hung", "failed")


def test_status_answers_while_a_source_hangs(project, silent_server):
    project.silt("run", "t.good")
    project.write("in/2.json", '{"id": 2}\n')
    done = project.silt("status", code=None)
    assert "does not answer" in done.stdout + done.stderr
    assert "1 file (10 bytes)" in done.stdout


def test_a_killed_run_names_each_model_that_was_at_work(project):
    endless = "SELECT sum(hash(i))::DOUBLE AS n FROM range(1e15::BIGINT) r(i)"
    for name in "ab":
        project.write(f"models/{name}.sql", f"MODEL (name {name}, kind FULL); {endless}")

    def count_marks():
        logs = project.folder.glob("warehouse/_silt/runs/*.jsonl")
        return sum(len(log.read_text().splitlines()) for log in logs)

    process = project.start("run", "--threads", "2")
    try:
        wait_for(lambda: count_marks() == 2)
    finally:
        process.kill()
        process.wait()
    failed = [["a", "failed"], ["b", "failed"]]
    assert project.rows("SELECT model, status FROM silt.runs ORDER BY model") == failed


def test_rounds_go_on_beside_a_long_query(project):
    project.write("models/long.sql", f"MODEL (name t.long, kind FULL); {ENDLESS}")
    project.mirror("t.good", FILES, "APPEND")
    project.write("in/1.json", '{"id": 1}\n')
    with project.continuously("--threads", "2") as running:
        running.await_line("t.good", "1 inserted")
        project.write("next", '{"id": 2}\n').rename(project.folder / "in/2.json")
        running.await_line("t.good", "1 inserted")
        assert "t.long" not in running.output()
