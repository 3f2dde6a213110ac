"""Runs that are killed at random moments, while files land and grow."""

import contextlib
import json
import random
import subprocess

import pytest
from harness import ENVIRONMENT, SILT, wait_for

MODELS = {
    "bronze": """MODEL (name t.bronze, kind APPEND,
        source FILES (path 'in', on_error quarantine, max_files_per_batch 2)); FROM @source""",
    "silver": """MODEL (name t.silver, source STREAM (table t.bronze),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key k, order_by id));
        SELECT id % 7 AS k, id FROM @source""",
    "mirror": """MODEL (name t.mirror, source CHANGES (table t.silver),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key k)); FROM @source""",
}
STEPS = 60


@pytest.mark.parametrize("seed", [1, 2])
def test_good_and_bad_records_each_arrive_once(project, seed):
    chance = random.Random(seed)
    for name, text in MODELS.items():
        project.write(f"models/{name}.sql", text)
    (project.folder / "in").mkdir()
    for n in range(STEPS):
        with (project.folder / "in" / f"{chance.randrange(n // 3 + 1)}.json").open("a") as file:
            # The amounts widen halfway through, and new columns keep coming.
            amount = n if n < STEPS // 2 else n + 0.5
            file.write(f'{{"id": {n}, "amount": {amount}, "c{n // 10}": 1}}\nbad {n}\n')
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [SILT, "run"],
                cwd=project.folder,
                env=ENVIRONMENT,
                timeout=chance.uniform(0.03, 0.35),
                check=True,
            )
    project.silt("run")
    assert project.rows("SELECT id FROM t.bronze ORDER BY id") == [[str(n)] for n in range(STEPS)]
    rejected = project.rows("SELECT record FROM t.bronze__quarantine")
    assert sorted(rejected) == sorted([f"bad {n}"] for n in range(STEPS))
    newest = [[str(n)] for n in range(STEPS - 7, STEPS)]
    assert project.rows("SELECT id FROM t.silver ORDER BY id") == newest
    assert project.rows("SELECT id FROM t.mirror ORDER BY id") == newest


def test_a_killed_rebuild_is_never_seen_and_goes_on_where_it_was(project):
    files = 40
    for n in range(files):
        project.write(f"in/{n:02}.json", f'{{"id": {n}}}\n')
    project.mirror("m", "FILES (path 'in')", "APPEND")
    project.silt("run")
    project.write(
        "models/m.sql",
        "MODEL (name m, source FILES (path 'in', max_files_per_batch 1), kind APPEND);"
        "SELECT id + 100 AS id FROM @source WHERE sleep_ms(20 + id * 0) IS NULL",
    )
    process = project.start("run", "--full-refresh")
    try:
        wait_for(lambda: len(list(project.table_path("m").glob("_silt/rebuild/*/*.json"))) > 12)
    finally:
        process.kill()
        process.wait()
    rows = "SELECT count(*), count(DISTINCT id), min(id) FROM m"
    assert project.rows(rows) == [[str(files), str(files), "0"]]
    assert json.loads(project.silt("run", "--json").stdout)[0]["rows_read"] <= files - 12
    assert project.rows(rows) == [[str(files), str(files), "100"]]
    assert project.rows("SELECT max(version) FROM (DESCRIBE HISTORY m)") == [["1"]]
