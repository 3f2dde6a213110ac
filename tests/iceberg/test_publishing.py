"""Iceberg's own readers find exactly the rows of silt's tables, through a real REST catalog."""

import json
import os
import shutil
import time

import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable
from spark.compare import expected_rows, rows_of
from spark.random_statements import COLUMNS, Statements

from spark import values

pytestmark = pytest.mark.xdist_group("iceberg")

VERSIONS = ["v2", "v3"]
VACUUM = (
    "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM {} RETAIN 0 HOURS"
)


def configure(project, rest, iceberg="true"):
    catalogs = {"rest": {"type": "iceberg_rest", "uri": rest.uri}}
    project.write("silt.yaml", json.dumps({"iceberg": iceberg, "catalogs": catalogs}))


def build(project, name, query, options="kind FULL"):
    project.write(f"models/{name}.sql", f"MODEL (name {name}, {options});\n{query}")
    assert not project.silt("run").stderr


def published(project, name):
    return StaticTable.from_metadata(str(project.table_path(name)))


def check_pyiceberg(table, ours):
    # It reads a list of structs that is NULL as an empty one, in any writer's table.
    names = [name for name in ours.column_names if name != "events"]
    assert rows_of(table.scan().to_arrow().select(names)) == rows_of(ours.select(names))


def check_folder(project, name):
    """PyIceberg and silt's own reader of Iceberg agree with the Delta table."""
    ours = project.arrow(f"FROM {name}")
    rows = rows_of(ours)
    check_pyiceberg(published(project, name), ours)
    assert rows_of(project.arrow(f"FROM iceberg.`{project.table_path(name)}`")) == rows
    return rows


def check_everywhere(project, rest, engines, name):
    rows = check_folder(project, name)
    check_pyiceberg(
        RestCatalog("rest", uri=rest.uri).load_table(name), project.arrow(f"FROM {name}")
    )
    assert rows_of(engines.spark_rows(f"SELECT * FROM rest.{name}")) == rows
    assert rows_of(engines.duckdb_rows(f"FROM rest.{name}")) == rows
    assert rows_of(project.arrow(f"FROM rest.{name}")) == rows
    return rows


@pytest.mark.parametrize(
    ("query", "layout"),
    [
        (values.PRIMITIVES, ""),
        (values.NESTED, ""),
        (values.NESTED, ", physical_properties (delta.columnMapping.mode = 'name')"),
        ("SELECT TIMESTAMP '2024-02-29 01:02:03.000004' AS \"a b\", 1 AS id", ""),
        (values.ODD_TEXTS, ", partitioned_by part"),
        (values.TYPED_PARTITIONS, ", partitioned_by (flag, big, ratio, price, born, seen)"),
    ],
    ids=["primitives", "nested", "mapped", "local-time", "text-partitions", "typed-partitions"],
)
def test_all_types(project, rest, engines, schema, query, layout):
    configure(project, rest)
    build(project, f"{schema}.t", query, "kind FULL" + layout)
    assert check_everywhere(project, rest, engines, f"{schema}.t") == expected_rows(query)


def test_bounds_skip_no_row_and_give_no_wrong_extreme(project, rest, engines, schema):
    configure(project, rest)
    name = f"{schema}.t"
    build(project, name, values.AWKWARD_BOUNDS, "kind FULL, partitioned_by grp")
    query = " UNION ALL ".join(
        f"SELECT {number} AS test, id FROM rest.{name} WHERE {condition}"
        for number, condition in enumerate(values.BOUND_CONDITIONS)
    )
    wanted = [(n, i) for n, ids in enumerate(values.BOUND_CONDITIONS.values()) for i in ids]
    assert sorted(tuple(row.values()) for row in engines.spark_rows(query).to_pylist()) == wanted
    # Spark answers this from the bounds alone.
    extremes = "SELECT min(seen) a, max(seen) b, max(big) c, min(exact) d, count(note) e FROM "
    assert rows_of(engines.spark_rows(f"{extremes} rest.{name}")) == rows_of(
        project.arrow(extremes + name)
    )
    assert len(list(published(project, name).scan("id = 4").plan_files())) == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_random_statements(project, rest, engines, schema, version):
    configure(project, rest, version)
    name = f"{schema}.t"
    layout = "partitioned_by part, physical_properties (delta.enableDeletionVectors = true)"
    build(
        project,
        name,
        "SELECT 0 AS id, 'a' AS part, 0 AS n, '' AS note",
        f"kind FULL, columns ({COLUMNS}), {layout}",
    )
    versions = []
    for step, statement in enumerate(
        Statements(os.environ.get("SILT_SEED", "1") + version).series()
    ):
        assert not project.silt("sql", statement.format(table=name, versions=versions)).stderr
        versions.append(project.rows(f"SELECT max(version) FROM (DESCRIBE HISTORY {name})")[0][0])
        check_everywhere(project, rest, engines, name) if step % 4 == 2 else check_folder(
            project, name
        )
    assert published(project, name).format_version == int(version[1])
    snapshot_count = len(published(project, name).snapshots())
    project.silt("sql", f"OPTIMIZE {name}; " + VACUUM.format(name))
    check_everywhere(project, rest, engines, name)
    table = RestCatalog("rest", uri=rest.uri).load_table(name)
    assert 0 < len(table.snapshots()) < snapshot_count
    for snapshot in table.snapshots():
        assert table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().num_rows > 0
    if version == "v3":
        ids = engines.spark_rows(f"SELECT count(*) n, count(DISTINCT _row_id) m FROM rest.{name}")
        assert ids["n"] == ids["m"]


def test_columns_change(project, rest, engines, schema):
    configure(project, rest)
    name = f"{schema}.t"
    query = (
        "SELECT i::INT AS id, 1.5::FLOAT AS f, 2.5::DECIMAL(3, 1) AS d, {x: i::INT} "
        "AS s, 7 AS n FROM range(3) t(i)"
    )
    build(project, name, query, "kind FULL, physical_properties (delta.enableTypeWidening = true)")

    def files():
        return set(project.table_path(name).glob("*.parquet"))

    for changes, rewrites in [
        (["SET TBLPROPERTIES (delta.columnMapping.mode = 'name')"], True),
        (
            [
                "RENAME COLUMN id TO key",
                "RENAME COLUMN s.x TO y",
                "DROP COLUMN n",
                "ADD COLUMN n INT",
            ],
            False,
        ),
        (["ALTER key TYPE BIGINT", "ALTER f TYPE DOUBLE", "ALTER d TYPE DECIMAL(20, 1)"], False),
        (["ALTER s.y TYPE DOUBLE", "ALTER d TYPE DECIMAL(22, 3)"], True),
    ]:
        before = files()
        assert not project.silt("sql", ";".join(f"ALTER TABLE {name} {c}" for c in changes)).stderr
        assert (files() != before) == rewrites, changes
        check_everywhere(project, rest, engines, name)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_long_history_stays_small(project, version):
    properties = f"silt.iceberg = {version}, delta.enableDeletionVectors = true"
    script = [f"CREATE TABLE t TBLPROPERTIES ({properties}) AS SELECT range AS id FROM range(500)"]
    for i in range(110):
        script += [
            f"INSERT INTO t VALUES ({1000 + i}), (-1)",
            f"DELETE FROM t WHERE id IN ({i}, {999 + i})",
        ]
    assert not project.silt("sql", ";".join(script)).stderr
    assert len(check_folder(project, "t")) == 500 + 220 - 110 - 109
    table = published(project, "t")
    assert len(table.snapshots()) == 100
    assert len(table.current_snapshot().manifests(table.io)) < 32
    assert max(len(task.delete_files) for task in table.scan().plan_files()) <= 8
    oldest = table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_arrow()
    assert len(table.scan().to_pandas()) == 501
    assert rows_of(oldest) == rows_of(project.arrow("FROM t VERSION AS OF 121"))
    assert len(list(project.table_path("t").glob("metadata/*.*"))) < 450


def test_a_stored_table_is_switched_on_repaired_and_off(project, rest, engines, schema):
    name = f"{schema}.t"
    project.write("landing/1.csv", "id,n\n1,1\n2,2\n")
    kind = (
        "source FILES (path 'landing', max_files_per_batch 1), kind "
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
    )
    build(project, name, "SELECT id, {n: n} AS s FROM @source", kind)
    project.write("landing/2.csv", "id,n\n2,20\n3,3\n")
    project.silt("run")
    configure(project, rest)
    project.silt("run")
    assert len(check_everywhere(project, rest, engines, name)) == 3

    # As after a crash between the two commits.
    folder = project.table_path(name) / "metadata"
    shutil.copytree(folder, project.folder / "before")
    project.write("silt.yaml", "name: test\n")
    project.write("landing/3.csv", "id,n\n1,10\n4,4\n")
    project.silt("run")
    shutil.rmtree(folder)
    shutil.copytree(project.folder / "before", folder)
    configure(project, rest)
    project.silt("run")
    assert len(check_everywhere(project, rest, engines, name)) == 4
    assert len(published(project, name).snapshots()) == 2

    # Another program's VACUUM takes the manifests for garbage.
    for manifest in folder.glob("*.avro"):
        manifest.unlink()
    project.write("landing/4.csv", "id,n\n5,5\n")
    project.silt("run")
    assert len(check_everywhere(project, rest, engines, name)) == 5

    for path in folder.rglob("*.*"):
        os.utime(path, (time.time() - 7200,) * 2)
    project.silt("sql", VACUUM.format(name))
    check_everywhere(project, rest, engines, name)

    project.silt("drop", name, "--yes")
    assert not RestCatalog("rest", uri=rest.uri).table_exists(name)
    project.silt("run")
    shutil.rmtree(project.table_path(name))
    project.silt("run")
    check_everywhere(project, rest, engines, name)
    configure(project, rest, "false")
    project.silt("run")
    assert not folder.exists()
    assert not RestCatalog("rest", uri=rest.uri).table_exists(name)


def test_a_variant_needs_version_3(project, rest, engines, schema):
    configure(project, rest)
    name = f"{schema}.t"
    project.write(
        "models/t.sql",
        f"""MODEL (name {name}, kind FULL); SELECT '{{"a": 7}}'::JSON::VARIANT AS v""",
    )
    assert (
        "Set iceberg to v3"
        in project.silt("run", code=1).stdout + project.silt("run", code=1).stderr
    )
    configure(project, rest, "v3")
    project.silt("run")
    assert engines.spark_rows(f"SELECT to_json(v) AS v FROM rest.{name}").to_pylist() == [
        {"v": '{"a":7}'}
    ]
    assert project.rows(f"SELECT v.a::INT FROM rest.{name}") == [["7"]]


def test_a_write_of_another_engine_is_given_up(project, rest, engines, schema):
    configure(project, rest)
    name = f"{schema}.t"
    build(project, name, "SELECT 1 AS id")
    engines.sql(f"INSERT INTO rest.{name} VALUES (99)")
    assert (
        "another engine has written" in project.silt("sql", f"INSERT INTO {name} VALUES (2)").stderr
    )
    assert len(check_everywhere(project, rest, engines, name)) == 2
