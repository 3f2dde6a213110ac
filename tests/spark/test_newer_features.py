"""silt and Spark take turns on tables with the features that Databricks switches on."""

import json
import os

import pytest
from delta.tables import DeltaTable, IdentityGenerator
from pyspark.sql.types import LongType

from spark.compare import by_path, rows_of
from spark.random_statements import COLUMNS, Statements

pytestmark = pytest.mark.xdist_group("spark")

SEED = os.environ.get("SILT_SEED", "1")
TRACKED = "delta.enableRowTracking = true"
LAYOUTS = {
    "tracked": f"""PARTITIONED BY (part) TBLPROPERTIES ({TRACKED},
        delta.feature.checkpointProtection = 'supported')""",
    "clustered": f"""CLUSTER BY (n, id) TBLPROPERTIES ({TRACKED},
        delta.enableDeletionVectors = true, delta.columnMapping.mode = 'name')""",
}


def check(spark, project, table, columns="*"):
    rows = spark.sql(f"SELECT {columns} FROM {table}").toArrow()
    assert rows_of(project.arrow(f"SELECT {columns} FROM {table}")) == rows_of(rows)
    return rows


def tracking(spark, table):
    query = f"SELECT _metadata.row_id, _metadata.row_commit_version, * FROM {table}"
    rows = [tuple(row) for row in spark.sql(query).collect()]
    assert len({row[0] for row in rows} - {None}) == len(rows)
    return set(rows)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_statements_in_turns(spark, project, layout):
    path = project.table_path("shared")
    table = by_path(path)
    creator = spark.sql if layout == "tracked" else project.rows
    creator(f"CREATE TABLE {table} ({COLUMNS}) USING DELTA {LAYOUTS[layout]}")
    project.rows(f"CREATE TABLE plain ({COLUMNS})")
    series = [s for s in Statements(f"{SEED} {layout}").series() if not s.startswith("RESTORE")]
    for step, statement in enumerate(series):
        print(statement)  # pytest shows it when the test fails.
        is_sparks = step % 3 == 2 and not statement.startswith("OPTIMIZE")
        copies = not is_sparks and statement.startswith(("OPTIMIZE", "DELETE"))
        before = tracking(spark, table) if copies else None
        (spark.sql if is_sparks else project.rows)(statement.format(table=table))
        project.rows(statement.format(table="plain"))
        assert not copies or tracking(spark, table) <= before
    assert rows_of(check(spark, project, table)) == rows_of(project.arrow("FROM plain"))
    before = tracking(spark, table)
    project.rows(f"OPTIMIZE {table}")
    assert tracking(spark, table) == before
    clustering = spark.sql(f"DESCRIBE DETAIL {table}").first().clusteringColumns
    assert clustering == (["n", "id"] if layout == "clustered" else [])


def test_row_tracking_is_switched_on_for_stored_rows(spark, project):
    table = by_path(project.table_path("t"))
    project.rows(
        f"""CREATE TABLE t AS FROM range(3); INSERT INTO t VALUES (3);
        ALTER TABLE t SET TBLPROPERTIES ({TRACKED}); INSERT INTO t VALUES (4)"""
    )
    spark.sql(f"INSERT INTO {table} VALUES (5)")
    assert len(tracking(spark, table)) == 6


def test_identity_columns(spark, project):
    path = project.table_path("t")
    table = by_path(path)
    builder = DeltaTable.create(spark).location(str(path)).addColumn("n", "INT")
    builder.addColumn("id", LongType(), generatedAlwaysAs=IdentityGenerator(100, -3)).execute()
    merge = f"""MERGE INTO {table} t USING (SELECT 1 AS n UNION ALL SELECT 5) s ON t.n = s.n
        WHEN MATCHED THEN UPDATE SET n = 11 WHEN NOT MATCHED THEN INSERT (n) VALUES (s.n)"""
    project.rows(f"INSERT INTO {table} (n) VALUES (1), (2)")
    spark.sql(f"INSERT INTO {table} (n) VALUES (3), (4)")
    first = project.rows("SELECT id FROM t WHERE n = 1")
    project.rows(merge)
    spark.sql(f"INSERT INTO {table} (n) VALUES (6)")
    ids = check(spark, project, table).sort_by("n")["id"].to_pylist()
    assert ids[-1] == int(first[0][0])
    assert len(set(ids)) == 6
    assert all(each <= 100 and each % 3 == 1 for each in ids)


def test_variants(spark, project):
    path = project.table_path("t")
    table = by_path(path)
    documents = ['{"a":1,"b":[1,"x",null],"c":{"d":1.5}}', '{"a":"text"}', "7", '"é"']
    rows = ", ".join(f"({i}, parse_json('{text}'))" for i, text in enumerate(documents))
    spark.sql(f"CREATE TABLE {table} (id INT, v VARIANT) USING DELTA")
    # As older versions wrote them.
    spark.conf.set("spark.sql.parquet.variant.annotateLogicalType.enabled", "false")
    spark.sql(f"INSERT INTO {table} VALUES {rows}, (4, NULL)")
    spark.conf.unset("spark.sql.parquet.variant.annotateLogicalType.enabled")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableVariantShredding = true)")
    shredding = {"writeShredding.enabled": "true", "forceShreddingSchemaForTest": "a BIGINT"}
    for name, value in shredding.items():
        spark.conf.set(f"spark.sql.variant.{name}", value)
    spark.sql(f"INSERT INTO {table} SELECT id + 5, v FROM {table}")
    for name in shredding:
        spark.conf.unset(f"spark.sql.variant.{name}")
    typed = (
        f"SELECT count(*) > 0 FROM parquet_schema('{path}/*.parquet') WHERE name = 'typed_value'"
    )
    assert project.rows(typed) == [["true"]]
    project.rows(
        """INSERT INTO t SELECT id + 10, v FROM t WHERE id < 5;
        UPDATE t SET id = id WHERE id = 6; OPTIMIZE t"""
    )
    wanted = [json.loads(text) for text in [*documents, "null"]] * 3
    theirs = spark.sql(f"SELECT to_json(v) FROM {table} ORDER BY id").collect()
    assert [json.loads(row[0] or "null") for row in theirs] == wanted
    assert [
        json.loads(row[0] or "null")
        for row in project.rows("SELECT v::JSON, id FROM t ORDER BY id")
    ] == wanted
    assert spark.sql(f"SELECT * FROM {table} WHERE v IS NULL").count() == 3

    spark.sql(f"INSERT INTO {table} VALUES (20, parse_json('null'))")
    assert "JSON's null" in project.silt("sql", "OPTIMIZE t", code=1).stderr
