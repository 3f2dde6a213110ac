"""silt.DeltaTable, called as delta-spark's is."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import silt
from deltalake import write_deltalake
from silt import DeltaTable

SPARK = object()


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "it's `here`"
    write_deltalake(path, pa.table({"id": [1, 2, 3, 4], "the n": [10, 20, 30, 40]}))
    return DeltaTable.forPath(SPARK, path)


def content(result):
    return sorted(tuple(row.values()) for row in result)


def test_every_clause(table):
    source = pd.DataFrame({"id": [1, 2, 5, 6], "the n": [0, 21, 50, 60]})
    (counts,) = (
        table.alias("old")
        .merge(source, "'a.b' <> '' AND old.id = `new ones`.id -- a comment")
        .whenMatchedDelete("`new ones`.`the n` = 0")
        .whenMatchedUpdate(set={"old.`the n`": "old.`the n` + `new ones`.`the n`"})
        .whenNotMatchedInsert("`new ones`.id = 5", values={"id": "`new ones`.id", "the n": -1})
        .whenNotMatchedInsertAll()
        .whenNotMatchedBySourceDelete("old.id = 3")
        .whenNotMatchedBySourceUpdate(set={"the n": None})
        .execute()
    )
    assert content(table.toDF()) == [(2, 41), (4, None), (5, -1), (6, 60)]
    assert [counts[f"num_{what}_rows"] for what in ("inserted", "updated", "deleted")] == [2, 2, 2]


def test_schema_evolution_and_a_table_as_source(table, tmp_path):
    source = pl.DataFrame({"id": [1], "the n": [11], "note": ["x"]})
    merge = table.merge(source, "target.id = source.id").whenMatchedUpdateAll()
    merge.withSchemaEvolution().execute()
    assert content(table.toDF())[:2] == [(1, 11, "x"), (2, 20, None)]
    table.alias("t").merge(table, "t.id = s.id + 3").whenMatchedDelete().execute()
    assert len(table.toDF()) == 3


def test_what_spark_snippets_say(table):
    source = pd.DataFrame({"mergeKey": [0, 1, 2, 7]}).iloc[[1, 2, 3]].iloc[[0, 2]]
    values = {"the n": "staged.mergeKey + (current_timestamp() IS NULL)::INT"}
    table.alias("t").merge(source, "t.id = mergeKey").whenMatchedUpdate(set=values).execute()
    assert content(table.toDF())[0] == (1, 1)
    table.alias("t").merge(table.toDF().alias("s"), "t.id = s.id + 1").whenMatchedDelete().execute()
    table.merge(source, "false").whenNotMatchedInsertAll().withSchemaEvolution().execute()
    assert table.toDF().to_arrow().column_names == ["id", "the n", "mergeKey"]


def test_history_time_travel_and_upkeep(table):
    table.update("id = 1", {"the n": "`the n` * 2"})
    table.alias("t").delete("t.id > 2")
    history = table.history().rows()
    assert [row["operation"] for row in history] == ["DELETE", "UPDATE", "WRITE"]
    assert len(table.history(1)) == 1
    assert content(table.toDF(versionAsOf=0))[0] == (1, 10)
    assert len(table.toDF(timestampAsOf=history[1]["timestamp"])) == 4
    table.restoreToVersion(1)
    assert content(table.toDF()) == [(1, 20), (2, 20), (3, 30), (4, 40)]
    assert table.detail().rows()[0]["minReaderVersion"] == 1
    table.restoreToTimestamp(history[0]["timestamp"])
    table.merge(pa.table({"id": [9], "the n": [9]}), "false").whenNotMatchedInsertAll().execute()
    table.optimize().executeCompaction()
    assert table.detail().rows()[0]["numFiles"] == 1
    table.optimize().executeZOrderBy(["id", "the n"])
    table.vacuum()
    table.vacuum(200.5)
    with pytest.raises(silt.Error, match=r"(?i)retention"):
        table.vacuum(0)
    assert len(table.vacuum(0, retentionCheck=False)) > 0
    assert content(table.toDF()) == [(1, 20), (2, 20), (9, 9)]


def test_names(project, monkeypatch):
    opened = silt.Project(project.folder)
    opened.sql("CREATE TABLE a.b PARTITIONED BY (p) AS SELECT 1 AS p, 2 AS n")
    monkeypatch.chdir(project.folder)
    for table in (
        DeltaTable.forName("a.b"),
        DeltaTable.forName(opened, "`a`.b"),
        DeltaTable.forName(SPARK, "delta.`warehouse/a/b`"),
        DeltaTable.forPath("warehouse/a/b"),
    ):
        assert len(table.toDF()) == 1
    table.optimize().where("p = 1").executeCompaction()
    assert DeltaTable.isDeltaTable(SPARK, "warehouse/a/b")
    assert not DeltaTable.isDeltaTable(SPARK, "warehouse/a")
    with pytest.raises(silt.MissingTableError):
        DeltaTable.forName("a.b; DROP TABLE a.b")
