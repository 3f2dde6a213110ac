"""One file copies many tables, with and without keys, and follows them as they come and go."""

import json
import sqlite3

import pytest
from harness import wait_for
from servers import PASSWORD

SOURCES = ["CDC", *(pytest.param(name, marks=pytest.mark.slow) for name in ("SNAPSHOT", "TABLE"))]


@pytest.fixture
def pg(postgres):
    return postgres.new_database()


@pytest.fixture(params=["postgres", "mysql"])
def database(request):
    return request.getfixturevalue(request.param).new_database()


def replicate(project, url, source="CDC", options="", kind="REPLICA", tables="'*'"):
    project.connect(url)
    options += ", cursor n" if source == "TABLE" else ""
    project.write(
        "models/all.sql",
        f"MODEL (name 'm.{{table}}', source {source} (connection db, tables ({tables}){options}),"
        f" kind {kind});",
    )


def assert_equal(project, database, *tables):
    for table in tables:
        expected = database.sql(f"SELECT * FROM {table}")
        expected = [["" if value == "NULL" else value for value in row] for row in expected]
        found = [row or [""] for row in project.rows(f"FROM m.{table}")]
        assert sorted(found) == sorted(expected), table


def states(project):
    return {row["model"]: row for row in json.loads(project.silt("status", "--json").stdout)}


@pytest.mark.parametrize("source", SOURCES)
def test_tables_stay_equal(project, database, source):
    replicate(project, database.url, source)
    tables = ["keyed", "bag", "plain"]
    for statements in [
        """CREATE TABLE keyed (a INT, b INT, v TEXT, n INT, PRIMARY KEY (a, b));
        CREATE TABLE bag (v TEXT, n INT); CREATE TABLE plain (id INT NOT NULL UNIQUE, v TEXT);
        INSERT INTO keyed VALUES (1, 1, 'x', 1), (1, 2, 'y', 2); INSERT INTO plain VALUES (1, 'x');
        INSERT INTO bag VALUES ('a', 1), ('a', 1), ('b', NULL), (NULL, NULL)""",
        """UPDATE keyed SET b = 3, n = 3 WHERE b = 1; INSERT INTO bag VALUES ('a', 1);
        DELETE FROM bag WHERE n IS NULL; UPDATE plain SET id = 2""",
        """ALTER TABLE keyed ADD d INT DEFAULT 7; ALTER TABLE keyed DROP v; UPDATE bag SET n = 2;
        ALTER TABLE bag DROP v; TRUNCATE plain; INSERT INTO plain VALUES (5, 'z')""",
        """ALTER TABLE bag ADD id INT; DELETE FROM bag; INSERT INTO bag VALUES (1, 1), (1, 2);
        ALTER TABLE bag ADD PRIMARY KEY (id); DELETE FROM keyed WHERE b = 2""",
    ]:
        database.sql(statements)
        project.silt("run")
        assert_equal(project, database, *tables)
    before = {name: row["version"] for name, row in states(project).items()}
    project.silt("run")
    assert {name: row["version"] for name, row in states(project).items()} == before
    project.silt("verify")


def test_a_bag_follows_the_log(project, database):
    replicate(project, database.url)
    database.sql("CREATE TABLE t (v TEXT, n INT); INSERT INTO t VALUES ('a', 1), ('a', 1)")
    database.attempt("ALTER TABLE t REPLICA IDENTITY FULL")
    project.silt("run")
    database.sql(
        """INSERT INTO t VALUES ('a', 1), (NULL, 2), (NULL, 2); UPDATE t SET n = 3 WHERE n = 2;
        DELETE FROM t WHERE n = 1; INSERT INTO t VALUES ('a', 1)"""
    )
    assert "change rows" in project.silt("run").stdout
    assert_equal(project, database, "t")


def test_a_table_without_identity_is_left_alone(project, pg):
    replicate(project, pg.url)
    pg.sql("CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('a')")
    for _ in range(2):
        assert "REPLICA IDENTITY FULL" in project.silt("plan").stdout
        project.silt("run")
        pg.sql("UPDATE t SET v = v || 'a'")
    pg.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    project.silt("run")
    pg.sql("UPDATE t SET v = 'b'")
    assert "2 change rows" in project.silt("run").stdout
    assert_equal(project, pg, "t")


@pytest.mark.parametrize("source", SOURCES)
def test_excluded_columns_are_stored_nowhere(project, database, source):
    database.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, secret TEXT, n INT);
        CREATE TABLE u (secret CHAR(9) PRIMARY KEY, n INT); CREATE TABLE scratch_1 (a INT);
        INSERT INTO t VALUES (1, 'hunter1', 1); INSERT INTO u VALUES ('hunter2', 1)"""
    )
    options = ", exclude_tables ('scratch_*'), exclude_columns ('*.secret')"
    replicate(project, database.url, source, options)
    project.silt("run")
    database.sql("UPDATE t SET secret = 'hunter3', n = 2; INSERT INTO u VALUES ('hunter4', 1)")
    project.silt("run")
    assert project.rows("FROM m.t UNION ALL SELECT count(*), max(n) FROM m.u") in (
        [["1", "2"], ["2", "1"]],
        [["2", "1"], ["1", "2"]],
    )
    files = [path for path in project.folder.glob("warehouse/**/*") if path.is_file()]
    assert not [path for path in files if b"hunter" in path.read_bytes()]
    assert list(states(project)) == ["m.t", "m.u"]
    replicate(project, database.url, source)
    project.silt("run")
    assert project.rows("SELECT secret FROM m.t") == [["hunter3"]]


@pytest.mark.parametrize("source", SOURCES)
def test_soft_deletes(project, pg, source):
    pg.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);
        CREATE TABLE b (n INT); ALTER TABLE b REPLICA IDENTITY FULL;
        INSERT INTO b VALUES (1), (1)"""
    )
    replicate(project, pg.url, source, kind="REPLICA (soft_deletes true)")

    def after(day, statements):
        pg.sql(statements)
        project.silt("run", "--now", f"2030-01-0{day}")
        rows = "SELECT concat_ws(' ', id, n, _deleted, day(_changed_at)) FROM m.t ORDER BY id"
        return [row[0] for row in project.rows(rows)]

    assert after(1, "") == ["1 1 false 1", "2 2 false 1", "3 3 false 1"]
    assert after(
        2,
        """DELETE FROM t WHERE id = 1; UPDATE t SET id = 4, n = 4 WHERE id = 2;
        DELETE FROM b WHERE ctid = (SELECT min(ctid) FROM b)""",
    ) == ["1 1 true 2", "2 2 true 2", "3 3 false 1", "4 4 false 2"]
    assert project.rows("SELECT n, _deleted FROM m.b ORDER BY 2") == [["1", "false"], ["1", "true"]]
    last = ["1 5 false 3", "2 2 true 2", "3 3 true 3", "4 4 true 3"]
    assert after(3, "TRUNCATE t; INSERT INTO t VALUES (1, 5)") == last
    project.silt("run", "--compare")
    assert after(4, "") == last


def test_tables_come_and_go(project, pg):
    pg.sql(
        """CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1);
        CREATE TABLE _migrations (id INT PRIMARY KEY); CREATE VIEW v AS SELECT 1 AS n;
        CREATE VIEW named AS SELECT 2 AS n;
        CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p DEFAULT"""
    )
    replicate(project, pg.url, tables="'public.*', 'public.named'")
    project.silt("run")
    assert list(states(project)) == ["m.a", "m.named", "m.p", "m.t_migrations"]
    pg.sql("DROP TABLE a; CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO p VALUES (3)")
    project.silt("run")
    assert_equal(project, pg, "b", "p", "named")
    assert project.rows("FROM m.a") == [["1"]]
    assert states(project)["m.a"]["state"] == "dropped"
    assert pg.sql("SELECT count(*) FROM pg_publication") == [["3"]]
    pg.sql("CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (2); DROP TABLE b")
    project.silt("run")
    assert_equal(project, pg, "a")
    project.silt("drop", "m.b", "--yes")
    assert "m.b" not in states(project)


def test_a_continuous_run_takes_new_tables(project, pg):
    pg.sql("CREATE TABLE a (id INT PRIMARY KEY)")
    replicate(project, pg.url)
    with project.continuously() as running:
        running.await_line("m.a")
        pg.sql("CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO b VALUES (1)")
        wait_for(lambda: project.table_path("m.b").joinpath("_delta_log").exists(), running.output)
        pg.sql("INSERT INTO a VALUES (1)")
        running.await_line("m.a", "1 inserted")
    assert_equal(project, pg, "a", "b")


def test_a_file_of_its_own_takes_a_tables_place(project, pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    replicate(project, pg.url)
    project.silt("run")
    header = "MODEL (name m.t, source CDC (connection db, table t), kind REPLICA);"
    project.write("models/t.sql", f"{header} SELECT id AS k, upper(v) v FROM @source WHERE v < 'x'")
    project.silt("run")
    pg.sql("UPDATE t SET v = 'z' WHERE id = 1; INSERT INTO t VALUES (3, 'c')")
    project.silt("run")
    assert project.rows("SELECT k, v FROM m.t ORDER BY k") == [["2", "B"], ["3", "C"]]
    for query, words in [("v", "does not pass on"), ("id, now() AS t", "each row by itself")]:
        project.write("models/t.sql", f"{header} SELECT {query} FROM @source")
        assert words in project.silt("run", code=2).stderr


def test_what_cannot_be_copied_fails_alone(project, pg):
    pg.sql(
        "CREATE SCHEMA s; CREATE TABLE s.t (n INT); CREATE TABLE t (n INT); CREATE TABLE u (n INT)"
    )
    replicate(project, pg.url, "SNAPSHOT", tables="'*.*', 'public.misspelt'")
    said = project.silt("run", code=1).stderr
    assert "would both be copied" in said
    assert "matches public.misspelt" in said
    assert project.rows("SELECT count(*) FROM m.u") == [["0"]]


def test_the_last_known_tables_serve_without_the_database(project):
    path = project.folder / "shop.db"
    connection = sqlite3.connect(path)
    connection.executescript(
        """CREATE TABLE t (id TEXT PRIMARY KEY, n INT); INSERT INTO t VALUES (NULL, 1), (NULL, 1);
        CREATE TABLE u (id INTEGER PRIMARY KEY AUTOINCREMENT, n INT)"""
    )
    connection.close()
    replicate(project, "sqlite:shop.db", "TABLE")
    project.write("models/sum.sql", "MODEL (name g.sum, kind FULL); SELECT sum(n) AS n FROM m.t")
    project.silt("run")
    assert project.rows("FROM g.sum") == [["2"]]
    path.unlink()
    assert "last known list" in project.silt("check").stderr
    assert "m.u" in project.silt("plan", code=None).stdout
    project.silt("run", code=1)


def test_a_misspelt_exclusion_gets_a_warning(project, pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, email TEXT, ssn TEXT)")
    replicate(project, pg.url, options=", exclude_columns ('*.emial', '*.ssn')")
    said = project.silt("run").stderr
    assert "*.emial in exclude_columns matches no column" in said and "ssn" not in said
    single = "SNAPSHOT (connection db, table t, exclude_columns ('t.snn', 'email'))"
    project.write("models/one.sql", f"MODEL (name one, source {single}, kind REPLICA);")
    said = project.silt("run", "one").stderr
    assert "t.snn in exclude_columns matches no column" in said and " email in" not in said


def test_init_writes_a_project_that_runs(tmp_path, project, database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    (tmp_path / "silt.yaml").unlink()
    assert "export SOURCE_PASSWORD" in project.silt("init", "--from", database.url).stdout
    assert "s3cret" not in (tmp_path / "silt.yaml").read_text()
    project.environment["SOURCE_PASSWORD"] = PASSWORD
    project.silt("run")
    assert project.rows("FROM bronze.t") == [["1"]]


def test_init_names_the_statements_that_are_lacking(tmp_path, project, database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    user = f"newcomer_{database.name}"
    if database.url.startswith("mysql"):
        database.sql(f"CREATE USER {user} IDENTIFIED BY 'pw'; GRANT SELECT ON t TO {user}")
    else:
        database.sql(f"CREATE USER {user} PASSWORD 'pw'")
    url = database.url.split("://")[0] + f"://{user}:pw@" + database.url.split("@")[1]
    (tmp_path / "silt.yaml").unlink()
    lacks = json.loads(project.silt("init", "--from", url, "--json").stdout)["lacks"]
    assert lacks and "GRANT silt" not in str(lacks)
    database.sql(";".join(statement for lack in lacks for statement in lack["statements"]))
    project.environment["SOURCE_PASSWORD"] = "pw"
    project.silt("run")
    assert project.rows("FROM bronze.t") == [["1"]]
