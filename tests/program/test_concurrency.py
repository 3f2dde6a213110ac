"""Several processes at one table. Whatever the interleaving, no write is lost or repeated."""

from concurrent.futures import ThreadPoolExecutor

import pytest

WRITERS = 3
ROUNDS = 6
BOTH_LAYOUTS = pytest.mark.parametrize("vectors", ["true", "false"])


def together(project, *commands, code=0):
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: project.silt(*command, code=code), commands))


def script(statements):
    return ["sql", ";".join(statements)]


def create(project, vectors, query):
    project.silt(
        "sql",
        f"CREATE TABLE t.a TBLPROPERTIES (delta.enableDeletionVectors = {vectors}) AS {query}",
    )


def test_appends_are_each_written_once(project):
    project.silt("sql", "CREATE TABLE t.a (writer INT, n INT)")
    together(
        project,
        *(script(f"INSERT INTO t.a VALUES ({w}, {n})" for n in range(20)) for w in range(WRITERS)),
    )
    assert project.rows(
        "SELECT count(*), count(DISTINCT (writer, n)), "
        "(SELECT max(version) FROM (DESCRIBE HISTORY t.a)) FROM t.a"
    ) == [[str(20 * WRITERS)] * 3]


@BOTH_LAYOUTS
def test_updates_of_one_file_survive_each_other_and_optimize(project, vectors):
    create(project, vectors, "SELECT id, 0 AS n FROM range(100) r(id)")
    together(
        project,
        script(["OPTIMIZE t.a ZORDER BY (id)"] * ROUNDS),
        *(script([f"UPDATE t.a SET n = n + 1 WHERE id = {w}"] * ROUNDS) for w in range(WRITERS)),
    )
    assert project.rows("SELECT n, count(*) FROM t.a GROUP BY n ORDER BY n") == [
        ["0", str(100 - WRITERS)],
        [str(ROUNDS), str(WRITERS)],
    ]


@BOTH_LAYOUTS
def test_merges_insert_a_new_key_once(project, vectors):
    create(project, vectors, "SELECT 0 AS id, 0 AS n LIMIT 0")
    merges = script(
        f"MERGE INTO t.a t USING (SELECT {key} AS id, 1 AS n) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT *"
        for key in range(ROUNDS)
    )
    together(project, *[merges] * WRITERS)
    assert project.rows("FROM t.a ORDER BY id") == [
        [str(key), str(WRITERS)] for key in range(ROUNDS)
    ]


def test_an_insert_that_reads_its_table_is_no_blind_append(project):
    project.silt("sql", "CREATE TABLE t.a AS SELECT 0 AS id")
    together(project, *[script(["INSERT INTO t.a SELECT max(id) + 1 FROM t.a"] * ROUNDS)] * WRITERS)
    assert project.rows("FROM t.a ORDER BY id") == [[str(n)] for n in range(WRITERS * ROUNDS + 1)]


def test_one_creator_wins(project):
    creators = [script([f"CREATE TABLE t.a AS SELECT {w} AS id"]) for w in range(WRITERS)]
    codes = [done.returncode for done in together(project, *creators, code=None)]
    assert sorted(codes) == [0] + [1] * (WRITERS - 1)
    assert project.rows("FROM t.a") == [[str(codes.index(0))]]


def test_appends_go_on_while_columns_are_added(project):
    project.silt("sql", "CREATE TABLE t.a (id INT)")
    together(
        project,
        script(f"INSERT INTO t.a (id) VALUES ({n})" for n in range(20)),
        *(
            script(f"ALTER TABLE t.a ADD COLUMN c{w}_{n} INT" for n in range(ROUNDS))
            for w in range(2)
        ),
    )
    table = project.arrow("FROM t.a ORDER BY id")
    assert (table["id"].to_pylist(), table.num_columns) == (list(range(20)), 1 + 2 * ROUNDS)


@BOTH_LAYOUTS
def test_a_query_sees_one_version_throughout(project, vectors):
    create(project, vectors, "SELECT id, 0 AS n FROM range(2) r(id)")
    transfer = "UPDATE t.a SET n = n + if(id = 0, 1, -1)"
    balance = "SELECT (SELECT n FROM t.a WHERE id = 0) + (SELECT n FROM t.a WHERE id = 1) AS total"
    _, reader = together(
        project, script([transfer] * 15), [*script([balance] * 40), "--format", "csv"]
    )
    assert reader.stdout == "total\n0\n" * 40


@pytest.mark.parametrize("kind", ["APPEND", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"])
def test_racing_runs_load_each_row_once_even_without_a_shared_lock(project, kind):
    """Each run has a warehouse, and so locks, of its own, but all share the table."""
    project.silt("sql", "CREATE TABLE raw.n (id BIGINT)")
    project.write(
        "models/m.sql", f"MODEL (name t.m, source STREAM (table raw.n), kind {kind}); FROM @source"
    )
    (project.folder / "warehouse" / "t").mkdir()
    config = "name: test\nenvironments:\n"
    for w in range(WRITERS):
        config += f"  host{w}: {{warehouse: host{w}}}\n"
        (project.folder / f"host{w}").mkdir()
        for schema in ["raw", "t"]:
            (project.folder / f"host{w}" / schema).symlink_to(project.table_path(schema))
    project.write("silt.yaml", config)
    for batch in range(3):
        project.silt("sql", f"INSERT INTO raw.n FROM range({batch * 50000}, {(batch + 1) * 50000})")
        together(project, *(["run", "--env", f"host{w}"] for w in range(WRITERS)))
    assert project.rows(
        "SELECT count(*), count(DISTINCT id), "
        "(SELECT count(*) FROM (DESCRIBE HISTORY t.m)) FROM t.m"
    ) == [["150000", "150000", "3"]]
