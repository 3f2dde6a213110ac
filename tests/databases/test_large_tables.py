"""A large table is loaded in ranges, unseen until it is whole, and goes on after a failure."""

import random
import time

import pytest

pytestmark = pytest.mark.slow

ROWS = 20_000
MODEL = """MODEL (name m.t, source CDC (connection db, table t, max_bytes_per_batch '200KB'),
    kind REPLICA); SELECT id, v::INT AS v, note FROM @source"""
SUMMARY = "SELECT count(*), count(DISTINCT id), sum(v{}), sum(length(note)) FROM {}"


@pytest.fixture(params=["postgres", "mysql", "mariadb"])
def database(request, project):
    database = request.getfixturevalue(request.param).new_database()
    values = ", ".join(f"('k{n:05}', '{n % 7}', '{'x' * 60}')" for n in range(ROWS))
    database.sql(
        f"""CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v VARCHAR(9), note TEXT);
        INSERT INTO t VALUES {values}; ANALYZE {"" if request.param == "postgres" else "TABLE"} t"""
    )
    project.connect(database.url)
    project.write("models/t.sql", MODEL)
    return database


def assert_equal(project, database):
    cast = "::int" if database.server.SCHEME == "postgresql" else ""
    assert project.rows(SUMMARY.format("", "m.t")) == database.sql(SUMMARY.format(cast, "t"))


def staged_commits(project):
    return list(project.folder.glob("warehouse/m/t/_silt/rebuild/*/0*.json"))


def fail_near_the_end(project, database):
    database.sql("UPDATE t SET v = 'bad' WHERE id = 'k19000'")
    assert "bad" in project.silt("run", code=1).stderr
    assert len(staged_commits(project)) > 2
    project.silt("sql", "FROM m.t", code=1)
    # MySQL's log would show the bad value once more.
    unlogged = "" if database.server.SCHEME == "postgresql" else "SET sql_log_bin = 0;"
    database.sql(f"{unlogged} UPDATE t SET v = '1' WHERE id = 'k19000'")


def test_a_load_goes_on_where_it_failed(project, database):
    fail_near_the_end(project, database)
    database.sql(
        """DELETE FROM t WHERE id IN ('k00001', 'k19999'); UPDATE t SET v = '50' WHERE v = '3';
        UPDATE t SET id = 'z' WHERE id = 'k00002'; UPDATE t SET id = 'a' WHERE id = 'k19998'"""
    )
    assert "the rest of a snapshot" in project.silt("plan").stdout
    assert "the rest of a snapshot" in project.silt("run").stdout
    assert_equal(project, database)
    assert not staged_commits(project)
    database.sql("DELETE FROM t WHERE v = '50'")
    assert "change rows" in project.silt("run").stdout
    database.sql("INSERT INTO t VALUES ('b', 'bad', ''); DELETE FROM t WHERE id = 'b'")
    assert "--compare" in project.silt("run", code=1).stderr
    project.silt("run", "--compare")
    assert_equal(project, database)


def test_a_table_that_was_rewritten_meanwhile_is_compared(project, database):
    fail_near_the_end(project, database)
    is_postgres = database.server.SCHEME == "postgresql"
    database.sql("DELETE FROM t WHERE id < 'k09000'")
    database.sql("VACUUM FULL t" if is_postgres else "ALTER TABLE t MODIFY id CHAR(9)")
    assert "a comparison" in project.silt("run").stdout
    assert_equal(project, database)


def test_a_purge_names_an_unfinished_load_and_a_drop_removes_it(project, database):
    fail_near_the_end(project, database)
    assert "m.t has an unfinished first build" in project.silt("purge", "m.t", "--yes").stdout
    assert "the unfinished first build of m.t" in project.silt("drop", "m.t", "--yes").stdout
    assert not list(project.table_path("m.t").rglob("*.parquet"))
    assert "unfinished" not in project.silt("purge", "m.t", "--yes").stdout
    assert "goes on" not in project.silt("run").stdout
    assert_equal(project, database)


@pytest.mark.parametrize("flags", [[], ["--full-refresh"]])
def test_kills_lose_and_repeat_no_row(project, database, flags):
    chance = random.Random(0)
    if flags:
        project.silt("run")
    for n in range(6):
        running = project.start("run", *flags[: n == 0])
        time.sleep(chance.uniform(0.2, 0.5))
        running.kill()
        running.wait()
        if list(project.folder.glob("warehouse/m/t/_delta_log/0*.json")):
            assert project.rows("SELECT count(*) FROM m.t") == [[str(ROWS)]]
        key = f"k{chance.randrange(ROWS):05}"
        database.sql(f"UPDATE t SET id = 'j{n}', v = '9' WHERE id = '{key}'")
    project.silt("run")
    assert_equal(project, database)


def test_another_kind_reads_all_ranges_in_one_batch(project, database):
    project.write("models/t.sql", MODEL.replace("kind REPLICA", "kind APPEND"))
    project.silt("run")
    assert_equal(project, database)
