"""Runs the same projects through dbt-duckdb and SQLMesh, and through silt after `silt import`."""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from harness import Project

HERE = Path(__file__).resolve().parent
ROUNDS = sorted(HERE.glob("rounds/*.sql"))
OFFLINE = {
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "DO_NOT_TRACK": "1",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
# The peers inline these, and silt makes them views.
INLINED = {"dbt": {"main.paid_orders"}, "sqlmesh": {"shop.paid_orders"}}
# docs/importing.md names this difference, and the import lists it.
LACKING = {"history.customers_checked": ["dbt_scd_id", "dbt_updated_at"]}


def run_peer(tool, folder, output):
    done = subprocess.run(
        [os.environ["PEERS_PYTHON"], HERE / "run_peer.py", tool, output, *ROUNDS],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "TZ": "UTC", **OFFLINE},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def contents(table):
    return table.column_names, Counter(tuple(row.values()) for row in table.to_pylist())


@pytest.mark.parametrize("tool", ["dbt", "sqlmesh"])
def test_tables_are_equal(tool, tmp_path):
    original = shutil.copytree(HERE / "projects" / tool, tmp_path / "original")
    project = Project(tmp_path / "imported")
    report = json.loads(project.silt("import", tool, original, "--json").stdout)
    assert report["unconverted"] == []
    assert [note for note in report["notes"] if "not converted" in note["problem"]] == []
    names = {model["name"] for model in report["models"]} - INLINED[tool]
    run_peer(tool, original, tmp_path / "theirs")

    ours, theirs = {}, {}
    for path in ROUNDS:
        project.silt("sql", "-f", path)
        project.silt("run", "--now", f"{path.stem}:00")
        copies = (f"COPY (FROM {name}) TO '{name}.parquet'" for name in names)
        project.silt("sql", ";".join(copies))
        for name in names:
            ours[path.stem, name] = contents(pq.read_table(project.folder / f"{name}.parquet"))
        for file in (tmp_path / "theirs" / path.stem).iterdir():
            table = pq.read_table(file).drop_columns(LACKING.get(file.stem, []))
            theirs[path.stem, file.stem] = contents(table)
    assert ours.keys() == theirs.keys()
    assert all(rows for _, rows in theirs.values())
    differences = [
        f"{key}: silt has {ours[key][0]} {list(ours[key][1] - rows)}, "
        f"and {tool} has {columns} {list(rows - ours[key][1])}"
        for key, (columns, rows) in sorted(theirs.items())
        if ours[key] != (columns, rows)
    ]
    assert not differences, "\n".join(differences)
