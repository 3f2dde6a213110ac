"""Spark reads what silt wrote."""

import pytest

from spark import silt_tables, values
from spark.compare import by_path, documented, expected_rows, rows_of
from spark.silt_tables import CHANGE_COLUMNS, FEEDS, TABLES

pytestmark = pytest.mark.xdist_group("spark")

STRUCT_STATISTICS = {
    "checkpointInterval": 3,
    "checkpoint.writeStatsAsStruct": "true",
    "checkpoint.writeStatsAsJson": "false",
}


def test_the_manual_claims_what_is_tested_here():
    claims = {feature: row["Spark"] for feature, row in documented("Readers").items()}
    assert claims == dict.fromkeys(TABLES, "yes")


@pytest.mark.parametrize("feature", TABLES)
def test_rows(spark, project, feature):
    table = TABLES[feature]
    read = spark.read.format("delta").load(str(table.write(project)))
    assert rows_of(read.toArrow()) == expected_rows(table.expected)


@pytest.mark.parametrize("depth", ["SHALLOW", "DEEP"])
@pytest.mark.parametrize("mapping", ["none", "name"])
def test_clones(spark, project, depth, mapping):
    properties = f"delta.enableDeletionVectors = true, delta.columnMapping.mode = {mapping}"
    project.silt(
        "sql",
        f"""CREATE TABLE "a b" PARTITIONED BY (part) TBLPROPERTIES ({properties})
        AS SELECT range AS id, ['x y', '100%'][range % 2 + 1] AS part FROM range(9);
        DELETE FROM "a b" WHERE id < 2; CREATE TABLE t {depth} CLONE "a b";
        DELETE FROM t WHERE id = 2""",
    )
    clone = by_path(project.table_path("t"))
    spark.sql(f"DELETE FROM {clone} WHERE id = 3")
    expected = rows_of(project.arrow('FROM "a b" WHERE id > 3'))
    assert rows_of(spark.sql(f"SELECT * FROM {clone}").toArrow()) == expected
    assert rows_of(project.arrow("FROM t")) == expected


def test_spark_appends_to_columns_with_spaces(spark, project):
    project.silt("sql", 'CREATE TABLE t AS SELECT 1 AS "order id"')
    spark.sql(f"INSERT INTO delta.`{project.table_path('t')}` VALUES (2)")
    assert project.rows('SELECT "order id" FROM t ORDER BY 1') == [["1"], ["2"]]


@pytest.mark.parametrize("feature", FEEDS)
def test_change_feed(spark, project, feature):
    changes = f"table_changes('{by_path(FEEDS[feature].write(project))}', 0)"
    read = spark.sql(f"SELECT * FROM {changes}").toArrow()
    assert rows_of(read.select(CHANGE_COLUMNS.split(", "))) == expected_rows(
        FEEDS[feature].expected
    )
    assert rows_of(read) == rows_of(project.arrow(f"FROM {changes}"))


def test_a_large_deletion_vector(spark, project):
    name = by_path(silt_tables.LARGE_VECTOR.write(project))
    for query in silt_tables.LARGE_VECTOR_QUERIES:
        expected = expected_rows(query.format(f"({silt_tables.LARGE_VECTOR.expected})"))
        assert rows_of(spark.sql(query.format(name)).toArrow()) == expected, query


def test_in_commit_timestamps_give_the_same_history(spark, project):
    name = by_path(TABLES["In-commit timestamps"].write(project))
    columns = ["version", "timestamp", "operation"]
    history = spark.sql(f"DESCRIBE HISTORY {name}").select(columns).toArrow()
    assert history.num_rows == 5
    assert rows_of(history) == rows_of(project.arrow(f"DESCRIBE HISTORY {name}").select(columns))


@pytest.mark.parametrize("properties", [{}, STRUCT_STATISTICS], ids=["json", "struct"])
def test_statistics_skip_no_matching_row(spark, project, properties):
    name = by_path(silt_tables.awkward_bounds(**properties).write(project))
    found = {
        condition: sorted(row.id for row in spark.sql(query).collect())
        for condition in values.BOUND_CONDITIONS
        for query in [f"SELECT id FROM {name} WHERE {condition}"]
    }
    assert found == values.BOUND_CONDITIONS


def test_statistics_let_spark_skip_files(spark, project):
    path = silt_tables.awkward_bounds().write(project)
    older = sorted(path.glob("*.parquet"), key=lambda file: file.stat().st_mtime_ns)[:-1]
    assert len(older) == 3
    for file in older:
        file.unlink()
    assert spark.sql(f"SELECT grp FROM {by_path(path)} WHERE id = 5").first().grp == 4


def test_spark_edits_and_checkpoints_a_model_table_and_the_model_goes_on(spark, project):
    path = TABLES["A keyed model's table, by default"].write(project)
    spark.sql(f"ALTER TABLE {by_path(path)} SET TBLPROPERTIES (delta.checkpointInterval = 1)")
    spark.sql(f"DELETE FROM {by_path(path)} WHERE id > 2")
    silt_tables.remove_commits_before_checkpoint(path / "_delta_log")
    project.silt("sql", "INSERT INTO events VALUES (0, 'again')")
    project.silt("run")
    assert project.rows("FROM t ORDER BY id") == [["0", "again"], ["1", "n1"], ["2", "changed"]]
