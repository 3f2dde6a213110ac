"""silt reads and changes what Spark wrote, and keeps to the rules of Spark's tables."""

import pytest
from delta.tables import DeltaTable

from spark import values
from spark.compare import by_path, expected_rows, rows_of
from spark.silt_tables import (
    CHANGE_COLUMNS,
    EDITED,
    EDITS,
    EDITS_AS_CHANGES,
    remove_commits_before_checkpoint,
)

pytestmark = pytest.mark.xdist_group("spark")

NUMBERS = "SELECT CAST(id AS INT) AS id, 'n' || id AS note FROM range(0, 10, 1, 1)"


@pytest.fixture
def path(project):
    return project.table_path("t")


@pytest.fixture
def name(path):
    return by_path(path)


def read(spark, path):
    return rows_of(spark.read.format("delta").load(str(path)).toArrow())


def assert_refused(project, statement, cause):
    def files():
        return sorted(file for file in project.table_path("t").rglob("*") if file.is_file())

    before = files()
    assert cause in project.silt("sql", statement, code=1).stderr
    assert files() == before


@pytest.mark.parametrize(
    ("query", "partitions"),
    [
        (f"FROM ({values.PRIMITIVES}) LEFT JOIN ({values.NESTED}) USING (id)", []),
        (
            f"FROM ({values.ODD_TEXTS}) LEFT JOIN ({values.TYPED_PARTITIONS}) USING (id)",
            ["part", "flag", "big", "ratio", "price", "born", "seen"],
        ),
    ],
    ids=["types", "partitions"],
)
def test_reads_and_rewrites_awkward_values(spark, project, path, query, partitions):
    project.silt("sql", "--output", "rows.parquet", query)
    rows = spark.read.parquet(str(project.folder / "rows.parquet"))
    rows.write.format("delta").partitionBy(partitions).save(str(path))
    assert rows_of(project.arrow("FROM t")) == expected_rows(query)

    # Every file is removed, so Spark shows each row twice if silt spells a path differently.
    project.silt("sql", "UPDATE t SET id = -id")
    assert read(spark, path) == expected_rows(f"SELECT * REPLACE (-id AS id) FROM ({query})")


@pytest.mark.parametrize(
    "properties",
    [
        "delta.columnMapping.mode = 'name'",
        """delta.columnMapping.mode = 'id', delta.enableDeletionVectors = true,
           delta.enableInCommitTimestamps = true""",
    ],
    ids=["rewriting", "deletion-vectors"],
)
def test_edits_keep_column_mapping_and_the_change_feed(spark, project, path, name, properties):
    spark.sql(
        f"""CREATE TABLE {name} (id INT, note STRING) USING DELTA
            TBLPROPERTIES (delta.enableChangeDataFeed = true, {properties})"""
    )
    spark.sql(f"INSERT INTO {name} {NUMBERS}")
    project.silt("sql", EDITS)
    assert read(spark, path) == expected_rows(EDITED)
    changes = spark.sql(f"SELECT {CHANGE_COLUMNS} FROM table_changes('{name}', 0)")
    assert rows_of(changes.toArrow()) == expected_rows(
        f"SELECT * REPLACE (_commit_version + 1 AS _commit_version) FROM ({EDITS_AS_CHANGES})"
    )


def test_merges_into_vectors_and_widened_columns_of_a_v2_checkpoint(spark, project, path, name):
    spark.sql(
        f"""CREATE TABLE {name} USING DELTA TBLPROPERTIES (delta.enableDeletionVectors = true,
                delta.checkpointPolicy = 'v2', delta.checkpointInterval = 2,
                delta.enableTypeWidening = true) AS {NUMBERS}"""
    )
    spark.sql(f"DELETE FROM {name} WHERE id = 2")
    spark.sql(f"ALTER TABLE {name} ALTER COLUMN id TYPE BIGINT")
    remove_commits_before_checkpoint(path / "_delta_log")
    project.silt(
        "sql",
        """MERGE INTO t USING (VALUES (1, 'merged'), (2, 'back'), (5000000000, 'wide')) s(id, note)
               ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
           DELETE FROM t WHERE id BETWEEN 3 AND 4""",
    )
    remove_commits_before_checkpoint(path / "_delta_log")
    assert not (path / "_delta_log" / f"{3:020}.json").exists()
    assert read(spark, path) == expected_rows(
        """SELECT range AS id, 'n' || range AS note FROM range(10) WHERE id NOT BETWEEN 1 AND 4
           UNION ALL VALUES (1, 'merged'), (2, 'back'), (5000000000, 'wide')"""
    )


def test_a_clustered_table_stays_clustered(spark, project, path, name):
    spark.sql(f"CREATE TABLE {name} USING DELTA CLUSTER BY (id) AS {NUMBERS}")
    project.silt("sql", "ALTER TABLE t SET TBLPROPERTIES (delta.checkpointInterval = 5);" + EDITS)
    remove_commits_before_checkpoint(path / "_delta_log")
    assert read(spark, path) == expected_rows(EDITED)
    assert spark.sql(f"DESCRIBE DETAIL {name}").first().clusteringColumns == ["id"]


def test_append_only(spark, project, path, name):
    spark.sql(f"CREATE TABLE {name} (id INT) USING DELTA TBLPROPERTIES (delta.appendOnly = true)")
    merge = "MERGE INTO t USING (VALUES (1), (2)) AS s(id) ON t.id = s.id"
    project.silt("sql", f"INSERT INTO t VALUES (1); {merge} WHEN NOT MATCHED THEN INSERT *")
    for statement in (
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET id = 3",
        "INSERT OVERWRITE t VALUES (3)",
        f"{merge} WHEN MATCHED THEN DELETE",
        "RESTORE t TO VERSION AS OF 1",
    ):
        assert_refused(project, statement, "appendOnly")
    assert read(spark, path) == expected_rows("FROM (VALUES (1), (2)) AS v(id)")


def test_not_null_and_check_constraints(spark, project, path, name):
    spark.sql(f"CREATE TABLE {name} (id INT NOT NULL, `the_note` VARCHAR(4)) USING DELTA")
    spark.sql(f'ALTER TABLE {name} ADD CONSTRAINT sane CHECK (id > 0 AND `the_note` != "bad")')
    project.silt("sql", "INSERT INTO t VALUES (1, 'good')")
    merge = "MERGE INTO t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET"
    for statement, cause in {
        "INSERT INTO t VALUES (2, 'good'), (NULL, 'good')": "NOT NULL",
        "INSERT INTO t VALUES (2, 'bad')": "sane",
        "INSERT INTO t VALUES (2, NULL)": "sane",
        "INSERT INTO t VALUES (2, 'too long')": "varchar(4)",
        "UPDATE t SET id = 0": "sane",
        f"{merge} id = NULL": "NOT NULL",
        f"{merge} the_note = 'bad'": "sane",
    }.items():
        assert_refused(project, statement, cause)
    assert read(spark, path) == expected_rows("SELECT 1 AS id, 'good' AS the_note")


def test_spark_enforces_a_constraint_that_silt_added(spark, project, name):
    project.silt(
        "sql", """CREATE TABLE t ("note" STRING, CONSTRAINT polite CHECK ("note" <> 'it''s'))"""
    )
    with pytest.raises(Exception, match="CHECK constraint polite"):
        spark.sql(f"""INSERT INTO {name} VALUES ("it's")""")


GENERATED = {
    "on_day": ("DATE", "CAST(seen AS DATE)"),
    "label": ("STRING", "concat(upper(note), '-', date_format(seen, 'yyyy-MM-dd HH'))"),
    "weekday": ("INT", "dayofweek(seen)"),
    "whole": ("INT", "CAST(amount AS INT)"),
    "rounded": ("DOUBLE", "round(amount, 1)"),
    "head": ("STRING", "substring(note, 1, 2)"),
}


def test_generated_columns_get_the_values_that_spark_computes(spark, project, path, name):
    builder = DeltaTable.create(spark).location(str(path))
    for column in ("id INT", "note STRING", "seen TIMESTAMP", "amount DOUBLE"):
        builder = builder.addColumn(*column.split())
    for column, (type_name, expression) in GENERATED.items():
        builder = builder.addColumn(column, type_name, generatedAlwaysAs=expression)
    builder.partitionedBy("on_day").execute()
    project.silt(
        "sql",
        """INSERT INTO t (id, note, seen, amount) VALUES
               (1, 'one', '2024-03-02 23:59:59+00', 1.75), (2, NULL, NULL, -2.5);
           MERGE INTO t USING (VALUES (1, 'éa', TIMESTAMPTZ '2024-03-03 00:30:00+00', 2.99),
                   (3, 'three', TIMESTAMPTZ '2024-03-04 01:00:00+05', -0.75))
               AS s(id, note, seen, amount) ON t.id = s.id
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
    )
    assert_refused(project, "INSERT INTO t (id, amount, whole) VALUES (4, 1.5, 2)", "whole")
    computed = ", ".join(f"{sql} AS spark_{column}" for column, (_, sql) in GENERATED.items())
    table = spark.sql(f"SELECT *, {computed} FROM {name} ORDER BY id").toArrow()
    assert table["whole"].to_pylist() == [2, -2, 0]
    for column in GENERATED:
        assert table[column].to_pylist() == table[f"spark_{column}"].to_pylist(), column


def test_a_constraint_that_silt_cannot_evaluate_is_refused(spark, project, name):
    spark.sql(f"CREATE TABLE {name} (note STRING) USING DELTA")
    spark.sql(f"ALTER TABLE {name} ADD CONSTRAINT sounds CHECK (soundex(note) <> 'B300')")
    assert_refused(project, "INSERT INTO t VALUES ('good')", "soundex")
