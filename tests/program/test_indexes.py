"""Indexes spare the scans of large tables, and never change a result."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Project

ROWS = 600_000
UUID = "md5(i::VARCHAR)::UUID::VARCHAR"
VACUUM = (
    "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS"
)


def indexes(folder):
    return sorted(folder.glob("**/*.index"))


@contextlib.contextmanager
def unreadable_large_files(project):
    """Whatever reads rows of one of the large Parquet files fails meanwhile."""
    files = project.folder.glob("warehouse/**/*.parquet")
    large = {path: path.read_bytes() for path in files if path.stat().st_size > 1e6}
    assert large
    for path, content in large.items():
        path.write_bytes(bytes(len(content) - 20_000) + content[-20_000:])
    yield
    for path, content in large.items():
        path.write_bytes(content)


def land(project, revision, step):
    (project.folder / "landing").mkdir(exist_ok=True)
    columns = f"{UUID} AS id, i % 7 AS part, {revision} AS seq, {revision} AS n"
    rows = f"SELECT {columns} FROM range({revision}, {ROWS}, {step}) r(i)"
    project.silt("sql", f"COPY ({rows}) TO 'landing/{revision}.parquet'")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "current"),
    [
        ("INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by seq), grain id", "true"),
        ("INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", "true"),
        ("APPLY_CHANGES (keys id, sequence_by seq)", "true"),
        ("SCD_TYPE_2_BY_COLUMN (unique_key id, columns (n))", "valid_to IS NULL"),
    ],
)
def test_scattered_keys_read_no_large_file_once_there_are_indexes(project, kind, current):
    project.mirror("t", "FILES (path 'landing')", kind)
    view = f"SELECT part, sum(n) AS n FROM t WHERE {current} GROUP BY part"
    project.write("models/v.sql", f"MODEL (name v, kind MATERIALIZED_VIEW); {view}")
    land(project, 0, 1)
    project.silt("run")
    assert not indexes(project.folder)
    land(project, 1, 1000)
    project.silt("run")
    land(project, 2, 1000)
    with unreadable_large_files(project):
        assert "from 1," in project.silt("run").stdout
    totals = f"SELECT count(*), sum(n), (SELECT sum(n) FROM v) FROM t WHERE {current}"
    assert project.rows(totals) == [["600000", "1800", "1800"]]


def create_large(project, name="t"):
    rows = f"SELECT {UUID} AS id, i AS n FROM range({ROWS}) r(i)"
    project.silt(
        "sql", f"CREATE TABLE {name} TBLPROPERTIES (delta.enableDeletionVectors = true) AS {rows}"
    )


def some_keys(first):
    return f"SELECT {UUID} AS id, -1::BIGINT AS n FROM range({first}, {ROWS}, 1000) r(i)"


def test_statements_get_an_index_the_second_time_and_vacuum_takes_it(project):
    create_large(project)
    merge = "MERGE INTO t USING ({}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
    project.silt("sql", merge.format(some_keys(0)))
    assert not indexes(project.folder)
    project.silt("sql", merge.format(some_keys(1)))
    with unreadable_large_files(project):
        project.silt("sql", merge.format(some_keys(2)))
        project.silt("sql", f"DELETE FROM t WHERE id IN (SELECT id FROM ({some_keys(3)}))")
    assert project.rows("SELECT count(*), count_if(n = -1) FROM t") == [["599400", "1800"]]

    project.silt("sql", VACUUM)
    (index,) = indexes(project.folder)
    index.write_bytes(
        bytes(index.stat().st_size // 2) + index.read_bytes()[index.stat().st_size // 2 :]
    )
    project.silt("sql", merge.format(some_keys(4)))
    assert project.rows("SELECT count_if(n = -1) FROM t") == [["2400"]]
    assert len(indexes(project.folder)) == 1 and not index.exists()

    project.silt("sql", f"OPTIMIZE t; {VACUUM}")
    assert not indexes(project.folder)


@pytest.mark.slow
def test_a_table_outside_the_warehouse_is_not_written_for_being_read(project):
    create_large(project, "delta.`outside`")
    project.silt("sql", f"CREATE TABLE picks AS {some_keys(0)}")
    view = "SELECT sum(o.n) AS n FROM picks JOIN delta.`outside` o USING (id)"
    project.write("models/v.sql", f"MODEL (name v, kind MATERIALIZED_VIEW); {view}")
    for first in (1, 2, 3):
        project.silt("sql", f"INSERT INTO picks {some_keys(first)}")
        project.silt("run")
    assert project.rows("FROM v") == project.rows(view)
    assert indexes(project.folder / "warehouse") and not (project.folder / "outside/_silt").exists()


def test_racing_merges_through_indexes_insert_a_new_key_once(project):
    project.environment["SILT_INDEXES"] = "always"
    properties = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
    project.silt("sql", f"CREATE TABLE t {properties} AS FROM (VALUES (-1, 3), (9, 3)) v(id, n)")
    merges = ";".join(
        f"MERGE INTO t USING (SELECT {key} AS id, 1 AS n) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT *"
        for key in range(5)
    )
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: project.silt("sql", merges), range(3)))
    assert project.rows("SELECT n, count(*) FROM t GROUP BY n") == [["3", "7"]]
    assert indexes(project.folder)


# Each turns a small number into a key.
KEYS = [
    "{}::TINYINT",
    "({} - 20)::BIGINT * 400000000000000000",
    "repeat('é', {})",
    "({} / 4 - 5)::DECIMAL(30, 2)",
    "DATE '1969-12-20' + {}::INT",
    "({} - 2) * 0.5::DOUBLE",
    "encode({}::VARCHAR)",
    "[{}]",
]
CONDITIONS = [
    "k IN ({keys})",
    "(t.k IN ({keys})) AND a > 1",
    "k IN ({keys}) OR a = 2",
    "k NOT IN ({keys})",
    "NOT k IN ({keys}) AND a = 1",
    "k IN ({keys} WHERE t.a = 1)",
    "k IN ({keys}) IS NOT TRUE AND b = 'x'",
    "a = 1 AND b = 'x'",
    "a IN (0, -1, 3) AND t::VARCHAR LIKE '%x%'",
    "a = 1 + 1",
    "a = '2' AND b IN ('x', 'y')",
    "a = 1.5",
    "b = 'X' COLLATE NOCASE AND a = 0",
    "b IN (SELECT 'X' COLLATE NOCASE)",
    "(a > 1) BETWEEN false AND a = 2",
    "CASE WHEN a = 0 AND b = 'x' AND true THEN false ELSE a < 2 END",
]
JOINS = [
    "t.k = s.k",
    "s.k IS NOT DISTINCT FROM t.k",
    "t.k = s.k AND t.a = s.a",
    "t.k = s.k AND t.b = upper(s.b) COLLATE NOCASE",
    "(t.k = s.k AND t.a < 2) OR (t.k IS NULL AND s.k IS NULL)",
]


def random_statements(chance, key):
    def rows():
        numbers = chance.sample([*range(40), "NULL"], 12)
        values = (f"({n}::INT, {chance.randrange(4)}, '{chance.choice('xyz')}')" for n in numbers)
        return f"SELECT {key.format('i')} AS k, a, b FROM (VALUES {', '.join(values)}) v(i, a, b)"

    layout = chance.choice(["", "PARTITIONED BY (b)"])
    yield f"CREATE TABLE t {layout} TBLPROPERTIES (delta.enableDeletionVectors = true) AS {rows()}"
    for condition in chance.sample(CONDITIONS, len(CONDITIONS)):
        where = condition.format(keys=f"SELECT k FROM ({rows()})")
        merge = (
            f"MERGE INTO t USING ({rows()}) s ON {chance.choice(JOINS)} "
            "WHEN MATCHED AND t.a > s.a THEN DELETE WHEN MATCHED AND t.a = 0 THEN UPDATE SET * "
            "WHEN NOT MATCHED THEN INSERT *"
        )
        yield f"UPDATE t SET a = a WHERE {where}"
        yield chance.choice([merge, merge, f"INSERT INTO t {rows()}"])
        yield chance.choice([f"DELETE FROM t WHERE {where}", "RESTORE t TO VERSION AS OF 0", merge])
        yield "FROM t ORDER BY ALL"


@pytest.mark.parametrize(
    "key", [*KEYS[:3], *(pytest.param(k, marks=pytest.mark.slow) for k in KEYS[3:])]
)
def test_random_statements_give_the_same_with_indexes_and_without(tmp_path, key):
    script = ";\n".join(random_statements(random.Random(key), key))
    printed = {}
    for mode in ("always", "never"):
        project = Project(tmp_path / mode)
        project.environment["SILT_INDEXES"] = mode
        project.write("script.sql", script)
        done = project.silt("sql", "--json", "--file", "script.sql")
        assert not done.stderr
        # RESTORE reports the sizes of files.
        printed[mode] = [line for line in done.stdout.splitlines() if "restore" not in line]
        assert bool(indexes(project.folder)) == (mode == "always")
    assert printed["always"] == printed["never"]
