"""The same random statements give the same table and change feed in silt and in Spark.

SILT_SEED=N chooses another series.
"""

import os
from bisect import bisect_left
from collections import Counter

import pytest

from spark.compare import by_path, rows_of
from spark.random_statements import COLUMNS, Statements

pytestmark = pytest.mark.xdist_group("spark")

SEED = os.environ.get("SILT_SEED", "1")
LAYOUTS = {
    "partitioned": "PARTITIONED BY (part) TBLPROPERTIES (delta.enableChangeDataFeed = true)",
    "deletion-vectors": """TBLPROPERTIES (delta.enableChangeDataFeed = true,
        delta.enableDeletionVectors = true)""",
}


def play(execute, path, layout, series):
    """Returns the table's version after each step. A step that changes nothing may not commit."""
    execute(f"CREATE TABLE {by_path(path)} ({COLUMNS}) USING DELTA {LAYOUTS[layout]}")
    versions = []
    for statement in series:
        execute(statement.format(table=by_path(path), versions=versions))
        versions.append(max(int(file.name[:20]) for file in path.glob("_delta_log/0*.json")))
    return versions


def changes_by_step(feed, versions, series):
    steps = [Counter() for _ in series]
    for change in feed.to_pylist():
        step = bisect_left(versions, change["_commit_version"])
        row = tuple(change[column] for column in ("id", "part", "n", "note"))
        if series[step].startswith("RESTORE"):
            # It deletes and inserts whole files, so only its net effect is the same everywhere.
            steps[step][row] += {"insert": 1, "delete": -1}[change["_change_type"]]
        else:
            steps[step][change["_change_type"], *row] += 1
    return [{change: count for change, count in step.items() if count} for step in steps]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_same_table_and_change_feed(spark, project, layout):
    series = Statements(f"{SEED} {layout}").series()
    print(f"SILT_SEED={SEED}", *series, sep="\n")  # pytest shows it when the test fails.
    outcomes = []
    for writer, execute in {"silt": project.rows, "spark": spark.sql}.items():
        path = project.table_path(f"by_{writer}")
        versions = play(execute, path, layout, series)
        results = []
        for source in (by_path(path), f"table_changes('{by_path(path)}', 0)"):
            query = f"SELECT * FROM {source}"
            results.append(spark.sql(query).toArrow())
            assert rows_of(project.arrow(query)) == rows_of(results[-1]), query
        table, feed = results
        outcomes.append((rows_of(table), changes_by_step(feed, versions, series)))

    (silt_rows, silt_steps), (spark_rows, spark_steps) = outcomes
    for statement, in_silt, in_spark in zip(series, silt_steps, spark_steps, strict=True):
        assert in_silt == in_spark, statement
    assert silt_rows == spark_rows
