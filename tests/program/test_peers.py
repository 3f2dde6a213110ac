"""Polars and deltalake read what silt wrote, and silt reads and changes what deltalake wrote.

The tables in docs/compatibility.md are the expected results, so they cannot go stale.
"""

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError
from harness import ROOT
from spark.compare import documented, expected_rows, rows_of
from spark.silt_tables import CHANGE_COLUMNS, EDITED, EDITS, EDITS_AS_CHANGES, FEEDS, TABLES

from spark import silt_tables, values


def query_builder(path, sql="SELECT * FROM t"):
    return pa.table(QueryBuilder().register("t", DeltaTable(path)).execute(sql).read_all())


def change_feed(path):
    feed = pa.table(DeltaTable(path).load_cdf(starting_version=0).read_all())
    return feed.select(CHANGE_COLUMNS.split(", "))


def arrow(query):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return connection.sql(query).to_arrow_table()


READERS = {
    "Polars": lambda path: pl.read_delta(path).to_arrow(),
    "to_pyarrow_table": lambda path: DeltaTable(path).to_pyarrow_table(),
    "QueryBuilder": query_builder,
}

NOW = {"retention_hours": 0, "enforce_retention_duration": False, "dry_run": False}
UPKEEP = {
    "create_checkpoint()": lambda table: table.create_checkpoint(),
    "optimize.compact()": lambda table: table.optimize.compact(),
    "optimize.z_order()": lambda table: table.optimize.z_order(["id"]),
    "update()": lambda table: table.update({"id": "id + 0"}, predicate="id = 5"),
    "vacuum()": lambda table: table.vacuum(**NOW),
    "vacuum(full=True)": lambda table: table.vacuum(full=True, **NOW),
}


def outcome(read, path, expected):
    try:
        rows = rows_of(read(path))
    except DeltaError as error:
        print(error)
        return "refuses"
    print(rows)
    return "yes" if rows == expected_rows(expected) else "wrong"


def test_the_manual_names_the_pinned_versions():
    pins = (ROOT / "tools" / "requirements.txt").read_text().split()
    pins += (ROOT / "tools" / "spark-requirements.txt").read_text().replace("[connect]", "").split()
    named = {f"{package}=={row['Version']}" for package, row in documented("Method").items()}
    assert len(named) == 4
    assert named <= set(pins)


@pytest.mark.filterwarnings("ignore:The pyarrow engine:DeprecationWarning")
@pytest.mark.parametrize("feature", TABLES)
def test_reader_matrix(project, feature):
    table = TABLES[feature]
    path = table.write(project)
    assert rows_of(project.arrow("FROM t")) == expected_rows(table.expected)
    measured = {reader: outcome(read, path, table.expected) for reader, read in READERS.items()}
    assert measured == {reader: documented("Readers")[feature][reader] for reader in READERS}


@pytest.mark.parametrize("feature", FEEDS)
def test_deltalake_reads_the_change_feed(project, feature):
    table = FEEDS[feature]
    assert rows_of(change_feed(table.write(project))) == expected_rows(table.expected)


def test_a_large_deletion_vector(project):
    path = silt_tables.LARGE_VECTOR.write(project)
    for query in silt_tables.LARGE_VECTOR_QUERIES:
        expected = expected_rows(query.format(f"({silt_tables.LARGE_VECTOR.expected})"))
        in_polars = pl.scan_delta(path).sql(query.format("self")).collect()
        assert rows_of(in_polars.to_arrow()) == expected, query
        assert rows_of(query_builder(path, query.format("t"))) == expected, query


def test_statistics_skip_no_matching_row(project):
    path = silt_tables.awkward_bounds().write(project)
    for condition, ids in values.BOUND_CONDITIONS.items():
        found = query_builder(path, f"SELECT id FROM t WHERE {condition}")["id"].to_pylist()
        assert sorted(found) == ids, condition

    lazy = pl.scan_delta(path)
    whole = lazy.collect()
    assert whole.height == 5
    for column in ("seen", "big", "exact", "ratio", "small", "note"):
        for value in whole[column].drop_nulls():
            equal = pl.col(column) == pl.lit(value, whole.schema[column])
            found = lazy.filter(equal).collect()
            assert sorted(found["id"]) == sorted(whole.filter(equal)["id"]), (column, value)


@pytest.mark.parametrize("call", UPKEEP)
def test_deltalake_upkeep_on_deletion_vectors(project, call):
    path = TABLES["Deletion vectors"].write(project)
    try:
        UPKEEP[call](DeltaTable(path))
        measured = "safe"
    except DeltaError as error:
        print(error)
        measured = "refuses"
    read = project.silt("sql", "FROM t", code=None)
    if read.returncode != 0 or rows_of(project.arrow("FROM t")) != expected_rows(EDITED):
        print(read.stdout, read.stderr)
        measured = "destroys the table" if read.returncode != 0 else "changes the rows"
    assert measured == documented("Tables with deletion vectors")[call]["Result"]


@pytest.mark.parametrize(
    ("query", "partitions"),
    [
        (values.PRIMITIVES, None),
        (values.NESTED, None),
        (values.ODD_TEXTS, ["part"]),
        (values.TYPED_PARTITIONS, ["flag", "big", "ratio", "price", "born", "seen"]),
    ],
    ids=["primitives", "nested", "text-partitions", "typed-partitions"],
)
def test_silt_reads_and_rewrites_what_deltalake_wrote(project, query, partitions):
    path = project.table_path("t")
    write_deltalake(path, arrow(query), partition_by=partitions)
    DeltaTable(path).create_checkpoint()
    (path / "_delta_log" / f"{0:020}.json").unlink()
    assert rows_of(project.arrow("FROM t")) == expected_rows(query)

    # Every file is removed, so deltalake shows each row twice if silt spells a path differently.
    project.silt("sql", "UPDATE t SET id = -id")
    rewritten = f"SELECT * REPLACE (-id AS id) FROM ({query})"
    assert rows_of(query_builder(path)) == expected_rows(rewritten)


def test_silt_skips_no_matching_row_by_the_statistics_of_deltalake(project):
    for group in range(1, 5):
        rows = arrow(f"FROM ({values.AWKWARD_BOUNDS}) WHERE grp = {group}")
        write_deltalake(project.table_path("t"), rows, mode="append")
    for condition, ids in values.BOUND_CONDITIONS.items():
        found = project.rows(f"SELECT id FROM t WHERE {condition} ORDER BY id")
        assert [int(row[0]) for row in found] == ids, condition


def test_silt_and_deltalake_take_turns_on_a_table_with_a_change_feed(project):
    path = project.table_path("t")
    feed = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(path, arrow(silt_tables.NUMBERS), configuration=feed)
    project.silt("sql", EDITS)
    assert rows_of(pl.read_delta(path).to_arrow()) == expected_rows(EDITED)

    source = arrow("FROM (VALUES (3, 'again'), (12, 'later')) AS v(id, note)")
    merge = DeltaTable(path).merge(source, "t.id = s.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    changes = expected_rows(
        f"""{EDITS_AS_CHANGES} UNION ALL VALUES (3, 'merged', 'update_preimage', 5),
            (3, 'again', 'update_postimage', 5), (12, 'later', 'insert', 5)"""
    )
    assert rows_of(project.arrow(f"SELECT {CHANGE_COLUMNS} FROM table_changes('t', 0)")) == changes
    assert rows_of(change_feed(path)) == changes
