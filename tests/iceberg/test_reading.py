"""silt reads and follows the Iceberg tables that real Spark writes."""

import datetime
import json
import math
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from spark.compare import expected_rows, rows_of
from spark.random_statements import COLUMNS, Statements

from spark import values

pytestmark = pytest.mark.xdist_group("iceberg")

MERGE_ON_READ = ", ".join(
    f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update", "merge")
)
LAYOUTS = {
    "v1": "PARTITIONED BY (part) TBLPROPERTIES ('format-version' = '1')",
    "v2": (
        f"PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ({MERGE_ON_READ}, "
        "'write.delete.granularity' = 'partition')"
    ),
    "v3": (
        f"PARTITIONED BY (truncate(20, id)) TBLPROPERTIES ('format-version' = '3', {MERGE_ON_READ})"
    ),
}
LOAD = """iceberg = spark._jvm.org.apache.iceberg
table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, {!r})
"""


@pytest.fixture
def name(project, rest, engines, schema):
    catalogs = {"rest": {"type": "iceberg_rest", "uri": rest.uri, "register": False}}
    project.write("silt.yaml", json.dumps({"catalogs": catalogs}))
    engines.sql(f"CREATE NAMESPACE rest.{schema}")
    return f"rest.{schema}.t"


def folder_of(rest, name):
    return rest.folder.joinpath("tables", *name.split(".")[1:])


def check(project, engines, name):
    rows = engines.spark_rows(f"SELECT * FROM {name}")
    assert rows_of(project.arrow(f"FROM {name}")) == rows_of(rows)
    assert project.rows(f"SELECT count(*) FROM {name}") == [[str(rows.num_rows)]]
    return rows


def follow(project, name):
    """Adds a view of the table and a log of its changes. The result runs and checks them."""
    view = f"SELECT part, count(*) AS c, sum(n)::BIGINT AS n FROM {name} GROUP BY part"
    project.write(
        "models/v.sql", f"MODEL (name m.v, kind MATERIALIZED_VIEW (refresh incremental)); {view}"
    )
    project.write(
        "models/c.sql",
        f"MODEL (name m.c, source CHANGES (table {name}), kind APPEND); FROM @source",
    )
    columns = "SELECT id, part, n, note FROM m.c WHERE _change_type"
    net = f"{columns} = 'insert' EXCEPT ALL {columns} = 'delete'"

    def run(rows):
        said = project.silt("run").stdout
        assert rows_of(project.arrow("FROM m.v")) == rows_of(project.arrow(view)), said
        assert rows_of(project.arrow(net)) == rows_of(rows), said
        return said

    return run


def delete_equal(engines, name, path, field_ids, **columns):
    """Commits an equality delete file, as Flink would."""
    fields = [
        pa.field(column, data.type, metadata={"PARQUET:field_id": str(number)})
        for (column, data), number in zip(columns.items(), field_ids, strict=True)
    ]
    rows = pa.table(columns, schema=pa.schema(fields))
    pq.write_table(rows, path)
    engines.run(
        LOAD.format(name)
        + f"""ids = spark.sparkContext._gateway.new_array(spark._jvm.int, {len(field_ids)})
for i, number in enumerate({field_ids}):
    ids[i] = number
file = iceberg.FileMetadata.deleteFileBuilder(table.specs()[0]).ofEqualityDeletes(ids)
file = file.withPath("{path}").withRecordCount({rows.num_rows})
file = file.withFileSizeInBytes({path.stat().st_size})
table.newRowDelta().addDeletes(file.build()).commit()"""
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_follows_random_changes(project, engines, name, layout):
    engines.sql(f"CREATE TABLE {name} ({COLUMNS}) USING iceberg {LAYOUTS[layout]}")
    run = follow(project, name)
    run(check(project, engines, name))
    maker = Statements(os.environ.get("SILT_SEED", "1") + layout)
    short = name.removeprefix("rest.")
    compact = (
        f"CALL rest.system.rewrite_data_files(table => '{short}', options => "
        "map('rewrite-all', 'true'))"
    )
    series = [
        maker.update(),
        maker.delete(),
        maker.merge(),
        maker.insert(),
        maker.delete(),
        compact,
    ]
    series += [
        f"ALTER TABLE {name} ADD PARTITION FIELD note",
        f"INSERT OVERWRITE {name} {maker.rows(25)}",
    ]
    maker.random.shuffle(series)
    print(*series, sep="\n")  # pytest shows it when the test fails.
    for step, statement in enumerate([f"INSERT INTO {name} {maker.rows(30)}", *series]):
        engines.sql(statement.replace("{table}", name))
        if step % 3 != 1:
            assert "recomputed" not in run(check(project, engines, name))


def test_equality_deletes(project, engines, name, tmp_path):
    engines.sql(f"CREATE TABLE {name} ({COLUMNS}) USING iceberg TBLPROPERTIES ({MERGE_ON_READ})")
    maker = Statements("equality")
    engines.sql(f"INSERT INTO {name} {maker.rows(41)}")
    run = follow(project, name)
    run(check(project, engines, name))
    delete_equal(engines, name, tmp_path / "1.parquet", [1], id=pa.array([1, 2, None], pa.int32()))
    assert check(project, engines, name).num_rows == 38
    # Rows that come later are not deleted.
    engines.sql(
        f"INSERT INTO {name} VALUES (1, 'a', 1, 'back')", f"DELETE FROM {name} WHERE id = 9"
    )
    run(check(project, engines, name))
    delete_equal(
        engines,
        name,
        tmp_path / "2.parquet",
        [2, 4],
        part=pa.array(["a", None]),
        note=pa.array(["x", "y"]),
    )
    run(check(project, engines, name))
    engines.sql(
        f"ALTER TABLE {name} RENAME COLUMN id TO key",
        f"ALTER TABLE {name} ALTER COLUMN key TYPE BIGINT",
    )
    rows = check(project, engines, name)
    engines.sql(f"ALTER TABLE {name} DROP COLUMN part")
    assert project.rows(f"SELECT count(*) FROM {name}") == [[str(rows.num_rows)]]


@pytest.mark.parametrize(
    ("query", "layout"),
    [
        (values.PRIMITIVES, ""),
        (values.NESTED, ""),
        (values.ODD_TEXTS + " UNION ALL SELECT '', 99", "PARTITIONED BY (part)"),
        (values.TYPED_PARTITIONS, "PARTITIONED BY (flag, big, ratio, price, born, seen)"),
    ],
    ids=["primitives", "nested", "text-partitions", "typed-partitions"],
)
def test_all_types(project, engines, name, query, layout):
    project.silt("sql", "--output", "rows.parquet", query)
    engines.sql(
        f"CREATE TABLE {name} USING iceberg {layout} AS SELECT * FROM "
        f"parquet.`{project.folder}/rows.parquet`"
    )
    assert rows_of(project.arrow(f"FROM {name}")) == expected_rows(query)


@pytest.mark.parametrize(
    ("partitions", "condition", "ids"),
    [
        ("bucket(8, id)", "id = 17", [17]),
        ("bucket(8, note)", "note IN ('n5')", [5]),
        ("truncate(10, id)", "id BETWEEN 11 AND 12", [11, 12]),
        ("months(seen)", "seen = TIMESTAMPTZ '2024-02-10 00:00:00+00'", [4]),
    ],
)
def test_hidden_partitions_spare_files(project, rest, engines, name, partitions, condition, ids):
    engines.sql(
        f"""CREATE TABLE {name} USING iceberg PARTITIONED BY ({partitions})
        TBLPROPERTIES ('write.metadata.metrics.default' = 'none')
        AS SELECT id, 'n' || id AS note, timestamp_seconds(1704067200 + id * 864000) AS seen
        FROM range(40)"""
    )
    query = f"SELECT id, _metadata.file_path FROM {name} WHERE {condition} ORDER BY id"
    rows = project.rows(query)
    assert [int(row[0]) for row in rows] == ids
    others = [path for path in folder_of(rest, name).rglob("*.parquet") if str(path) != rows[0][1]]
    assert len(others) >= 3
    for path in others:
        path.unlink()
    assert project.rows(query) == rows


def test_columns_change_and_time_travel(project, rest, engines, name):
    engines.sql(
        (
            f"CREATE TABLE {name} (id INT, s STRUCT<a: INT>, x STRING) USING iceberg "
            "TBLPROPERTIES ('format-version' = '3')"
        ),
        f"INSERT INTO {name} VALUES (1, struct(2), 'old')",
    )
    project.write(
        "models/v.sql",
        f"MODEL (name m.v, kind MATERIALIZED_VIEW); SELECT count(x) AS n FROM {name}",
    )
    project.silt("run")
    before = rows_of(project.arrow(f"FROM {name}"))
    first = engines.spark_rows(f"SELECT snapshot_id FROM {name}.snapshots")[0][0]
    changes = [
        "DROP COLUMN x",
        "ADD COLUMN x STRING",
        "RENAME COLUMN s.a TO b",
        "ALTER COLUMN id TYPE BIGINT",
    ]
    engines.sql(*(f"ALTER TABLE {name} {change}" for change in changes))
    # That has made no snapshot.
    project.silt("run")
    assert project.rows("FROM m.v") == [["0"]]
    engines.run(
        LOAD.format(name)
        + """text = getattr(iceberg.types, "Types$StringType").get()
initial = iceberg.expressions.Expressions.lit("initial")
table.updateSchema().addColumn("y", text, "", initial).commit()"""
    )
    engines.sql(f"INSERT INTO {name} VALUES (5000000000, struct(3), 'new', NULL)")
    assert check(project, engines, name).sort_by("id")["y"].to_pylist() == ["initial", None]
    assert project.rows(f"SELECT s.b FROM {name} WHERE id < 2 AND y = 'initial'") == [["2"]]
    for moment in (first, 1):
        assert rows_of(project.arrow(f"FROM {name} VERSION AS OF {moment}")) == before
    (time,) = project.rows(f"SELECT timestamp FROM (DESCRIBE HISTORY {name}) WHERE version = 1")[0]
    assert rows_of(project.arrow(f"FROM {name} TIMESTAMP AS OF '{time}'")) == before
    assert "no snapshot" in project.silt("sql", f"FROM {name} VERSION AS OF 77", code=1).stderr

    # A copy is read from its own files, by its folder or its metadata file.
    now = rows_of(project.arrow(f"FROM {name}"))
    shutil.move(folder_of(rest, name), project.folder / "copy")
    newest = max((project.folder / "copy/metadata").glob("*.metadata.json"))
    for path in ("copy", newest):
        assert rows_of(project.arrow(f"FROM iceberg.`{path}`")) == now
    assert "only reads" in project.silt("sql", "DELETE FROM iceberg.`./copy`", code=1).stderr
    assert "no Iceberg table" in project.silt("sql", "FROM iceberg.`./absent`", code=1).stderr


def test_a_stream_goes_on_or_says_why_not(project, engines, name):
    short = name.removeprefix("rest.")
    expire = (
        f"CALL rest.system.expire_snapshots(table => '{short}', older_than => "
        "TIMESTAMP '2100-01-01')"
    )
    engines.sql(f"CREATE TABLE {name} USING iceberg AS SELECT 1 AS id")
    project.mirror("m.s", f"STREAM (table {name})", "APPEND")
    project.silt("run")
    # A snapshot on a branch leaves a gap in the numbers, and a compaction brings no rows.
    engines.sql(
        f"ALTER TABLE {name} CREATE BRANCH side",
        f"INSERT INTO {name}.branch_side VALUES (99)",
        f"INSERT INTO {name} VALUES (2)",
        (
            f"CALL rest.system.rewrite_data_files(table => '{short}', options => "
            "map('rewrite-all', 'true'))"
        ),
        f"ALTER TABLE {name} DROP BRANCH side",
    )
    project.silt("run")
    engines.sql(f"INSERT INTO {name} VALUES (3)", expire)
    project.silt("run")
    assert project.rows("FROM m.s ORDER BY id") == [["1"], ["2"], ["3"]]

    def refusal():
        done = project.silt("run", code=1)
        project.silt("run", "--full-refresh")
        return done.stdout + done.stderr

    engines.sql(f"INSERT INTO {name} VALUES (4)", f"INSERT INTO {name} VALUES (5)", expire)
    assert "has given up the history" in refusal()
    engines.sql(f"DELETE FROM {name} WHERE id = 2")
    assert "STREAM follows only appends" in refusal()
    older = engines.spark_rows(f"SELECT snapshot_id FROM {name}.snapshots ORDER BY committed_at")[
        0
    ][0]
    engines.sql(
        f"CALL rest.system.rollback_to_snapshot('{short}', {older})",
        f"INSERT INTO {name} VALUES (6)",
    )
    assert "rolled back" in refusal()
    assert len(project.rows("FROM m.s")) == 6


def test_files_from_hive_and_in_other_formats(project, engines, name, tmp_path):
    pq.write_to_dataset(
        pa.table({"id": [1, 2], "s": [{"a": 1}, None], "part": ["a", "b"]}),
        tmp_path / "hive",
        ["part"],
    )
    engines.sql(
        (
            f"CREATE TABLE {name} (id BIGINT, s STRUCT<a: BIGINT>, part STRING) USING "
            "iceberg PARTITIONED BY (part)"
        ),
        (
            f"CALL rest.system.add_files('{name.removeprefix('rest.')}', "
            f"'`parquet`.`{tmp_path}/hive`')"
        ),
        f"ALTER TABLE {name} RENAME COLUMN id TO key",
    )
    assert check(project, engines, name).num_rows == 2
    engines.sql(
        f"ALTER TABLE {name} SET TBLPROPERTIES ('write.format.default' = 'avro')",
        f"INSERT INTO {name} VALUES (3, NULL, 'c')",
    )
    assert "reads only Parquet" in project.silt("sql", f"FROM {name}", code=1).stderr


def test_partition_values_stand_in_for_columns_that_files_lack(project):
    catalog = SqlCatalog("c", uri="sqlite://", warehouse=f"file://{project.folder}")
    catalog.create_namespace("a")
    row = {
        "id": 1,
        "bytes": b"\x01\xff",
        "time": datetime.time(1, 2, 30, 500000),
        "ratio": math.inf,
        "note": "",
    }
    rows = pa.Table.from_pylist([row])
    table = catalog.create_table("a.t", rows.schema)
    with table.update_spec() as spec:
        for column in rows.column_names[1:]:
            spec.add_identity(column)
    table.append(rows)
    query = "SELECT * EXCLUDE (note) FROM iceberg.`a/t`"
    whole = project.rows(query)
    (path,) = project.folder.rglob("*.parquet")
    pq.write_table(pq.ParquetFile(path).read(["id"]), path)
    assert project.rows(query) == whole == [["1", r"\x01\xFF", "01:02:30.5", "inf"]]
    assert "lacks the column note" in project.silt("sql", "FROM iceberg.`a/t`", code=1).stderr

    catalog.drop_table("a.t")
    catalog.create_table("a.t", rows.schema)
    assert "cannot tell whether" in project.silt("sql", query, code=1).stderr
