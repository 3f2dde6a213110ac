"""The run log under kills, and over many runs."""

import datetime
import json
import shutil
import sys

import pytest
from harness import ENDLESS, wait_for

WAITING_MODEL = """import os, time, silt
@silt.model("a")
def a():
    while not os.path.exists("go"):
        time.sleep(0.02)
    return [{"n": 1}]
"""
TOTALS = "SELECT sum(runs), sum(rows_inserted), sum((violations->>'rule')::INT) FROM silt.runs"


def states(project):
    return [row["state"] for row in json.loads(project.silt("status", "--json").stdout)]


def test_a_killed_run_shows_as_failed(project):
    project.write("models/a.sql", "MODEL (name a, kind FULL); SELECT 1 AS n")
    project.write("models/b.sql", f"MODEL (name b, kind FULL, depends_on (a)); {ENDLESS}")
    process = project.start("run", "--threads", "1")
    try:
        wait_for(lambda: states(project) == ["ok", "running"])
        assert project.rows("SELECT model FROM silt.runs") == [["a"]]
    finally:
        process.kill()
        process.wait()
    assert states(project) == ["ok", "failed"]
    killed = "SELECT model, status FROM silt.runs WHERE error LIKE '%killed%'"
    assert project.rows(killed) == [["b", "failed"]]
    project.write("models/b.sql", "MODEL (name b, kind FULL); FROM a")
    project.silt("run")
    assert states(project) == ["ok", "ok"]
    assert project.rows(killed) == [["b", "failed"]]


def test_the_later_of_two_overlapping_runs_counts(project):
    project.write("silt.yaml", json.dumps({"python": sys.executable}))
    project.write("models/a.py", WAITING_MODEL)
    project.write("models/b.sql", "MODEL (name b, kind FULL, depends_on (a)); FROM 'b.csv'")
    project.write("b.csv", "n\n1\n")
    go = project.write("go", "")
    project.silt("run")
    go.unlink()
    process = project.start("run")
    try:
        wait_for(lambda: states(project)[0] == "running")
        for _ in range(4):
            project.silt("run", "b")
        (project.folder / "b.csv").unlink()
    finally:
        go.touch()
        assert process.wait() == 1
    assert states(project) == ["ok", "failed"]


@pytest.mark.slow
def test_it_stays_bounded_and_keeps_its_totals(project):
    project.write("models/a.sql", "MODEL (name a, kind FULL); SELECT 1 AS n")
    (real,) = json.loads(project.silt("run", "--json").stdout)
    folder = project.folder / "warehouse/_silt/runs"
    shutil.rmtree(folder)
    folder.mkdir()
    count = idle = 0
    for _ in range(14):
        for count in range(count + 1, count + 201):  # noqa: B020
            time = datetime.datetime(2020, 1, 1) + datetime.timedelta(hours=6 * count)
            row = real | {
                "run_id": f"{time:%Y%m%dT%H%M%S}",
                "started_at": f"{time.isoformat()}Z",
                "reason": "long " * 2000 * (count % 4 != 3),
                "progress": json.dumps({"mark": count}),
                "violations": '{"rule": 2}',
            }
            (folder / f"{row['run_id']}.run.jsonl").write_text(json.dumps(row) + "\n")
        before = {path: path.read_bytes() for path in folder.glob("*.jsonl")}
        project.silt("run", "--now", time)
        idle += 1
        expected = [[str(count + idle), str(count), str(2 * count)]]
        # As if it had crashed before it removed what it has merged.
        for path, text in before.items():
            path.write_bytes(text)
        if idle % 7 == 0:
            assert project.rows(TOTALS) == expected
        project.silt("run", "--now", time)
        idle += 1
    assert project.rows(TOTALS) == [[str(count + idle), str(count), str(2 * count)]]
    assert len(list(folder.iterdir())) < 220
    assert sum(path.stat().st_size for path in folder.iterdir()) < 12e6
    assert project.rows("SELECT max(runs) > 4, count_if(runs = 4) > 300 FROM silt.runs") == [
        ["true"] * 2
    ]
    assert "mark" not in project.silt("history", "--at", "2019-12-31").stdout
    (row,) = json.loads(project.silt("history", "--at", "2021-01-01", "--json").stdout)
    assert json.loads(row["progress"]) == {"mark": 4 * 366 + 3}
