"""Plays each scenario on the local disk, and has Polars read the tables that it leaves."""

import re
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pyarrow.parquet as pq
import pytest
from harness import Project
from scenario_player import SCENARIOS, name_of, play_all

BEYOND_POLARS = re.compile(r'"delta\.columnMapping\.mode": ?"(name|id)"|"typeWidening')


def comparable(value):
    if isinstance(value, dict):
        return [(name, comparable(item)) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return value


def bag(frame):
    return Counter(repr(comparable(row)) for row in frame.select(sorted(frame.columns)).to_dicts())


def compare_with_polars(project, scratch):
    tables = [
        log.parent
        for log in sorted(project.folder.glob("warehouse/**/_delta_log"))
        if not any(part.startswith("_") for part in log.parent.relative_to(project.folder).parts)
        and not any(BEYOND_POLARS.search(commit.read_text()) for commit in log.glob("*.json"))
    ]
    if not tables:
        return
    # From a project of its own, since a scenario may end with a broken one.
    reader = Project(scratch)
    copies = (f"COPY (FROM delta.`{table}`) TO '{i}.parquet'" for i, table in enumerate(tables))
    reader.silt("sql", ";".join(copies))
    for i, table in enumerate(tables):
        ours = pl.from_arrow(pq.read_table(scratch / f"{i}.parquet"))
        theirs = pl.read_delta(str(table))
        assert sorted(ours.columns) == sorted(theirs.columns), table
        assert bag(ours) == bag(theirs), table


@pytest.mark.parametrize("path", SCENARIOS, ids=name_of)
def test_scenario(path, tmp_path, request):
    project = Project(tmp_path / "project")
    play_all(path, project, tmp_path / "bin", request)
    compare_with_polars(project, tmp_path / "reader")
