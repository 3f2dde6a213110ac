"""A cursor misses no row that comes with a value below the greatest."""

import sqlite3
import subprocess

import pytest
from servers import PASSWORD, Mysql


def ids(project, table="m.t"):
    return [int(row[0]) for row in project.rows(f"SELECT id FROM {table} ORDER BY id")]


def poll(project, url, options, kind="APPEND"):
    project.connect(url)
    project.mirror("m.t", f"TABLE (connection db, {options})", kind)


@pytest.mark.parametrize("column", ["at", "n"])
@pytest.mark.parametrize("may_see_transactions", [True, False])
def test_a_late_commit_on_mysql(project, mysql, column, may_see_transactions):
    database = mysql.new_database()
    database.sql("CREATE TABLE t (id INT, at DATETIME(6) DEFAULT NOW(6), n SERIAL)")
    user = "silt" if may_see_transactions else f"reader_{database.name}"
    if not may_see_transactions:
        database.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON t TO {user}")
    poll(project, database.url.replace("silt:", f"{user}:"), f"table t, cursor {column}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(database.client, **pipes) as slow:
        print("BEGIN; INSERT INTO t (id) VALUES (1); SELECT 1;", file=slow.stdin)
        slow.stdout.readline()
        for key in (2, 3):
            database.sql(f"INSERT INTO t (id) VALUES ({key})")
            project.silt("run")
        slow.communicate("COMMIT;")
    for _ in range(2):
        project.silt("run")
        assert ids(project) == [1, 2, 3]


@pytest.mark.parametrize(
    ("product", "column", "far"),
    [
        ("postgres", "BIGSERIAL", "1000000"),
        ("postgres", "TIMESTAMP DEFAULT now()", "'12024-01-01'"),
        ("mysql", "TIMESTAMP(6) DEFAULT NOW(6)", "'2037-01-01'"),
        ("mysql", "DATE DEFAULT (CURRENT_DATE)", "'9999-12-31'"),
    ],
)
def test_a_value_far_ahead_hides_no_row(project, request, product, column, far):
    database = request.getfixturevalue(product).new_database()
    database.sql(
        f"CREATE TABLE t (id INT, c {column}); INSERT INTO t VALUES (1, DEFAULT), (2, {far})"
    )
    poll(project, database.url, "table t, cursor c")
    for key in (3, 4):
        project.silt("run")
        database.sql(f"INSERT INTO t (id) VALUES ({key})")
    project.silt("run")
    assert ids(project) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("product", "empty"), [("postgres", "TRUNCATE t RESTART IDENTITY"), ("mysql", "TRUNCATE t")]
)
def test_a_counter_that_starts_over(project, request, product, empty):
    database = request.getfixturevalue(product).new_database()
    database.sql("CREATE TABLE t (id INT, n SERIAL); INSERT INTO t (id) VALUES (1), (2), (3)")
    poll(project, database.url, "table t, cursor n")
    project.mirror("m.keyed", "TABLE (connection db, table t, cursor n)")
    project.silt("run")
    database.sql("DELETE FROM t WHERE id = 3")
    assert "all rows" not in project.silt("run").stdout
    database.sql(f"{empty}; INSERT INTO t (id) VALUES (4)")
    assert "gone back" in project.silt("run", code=1).stderr
    assert (ids(project), ids(project, "m.keyed")) == ([1, 2, 3], [1, 2, 3, 4])


def sqlite(project, script):
    connection = sqlite3.connect(project.folder / "a.db")
    connection.executescript(script)
    connection.close()


def test_without_a_counter_a_deletion_is_told_from_going_back(project):
    poll(project, "sqlite:a.db", "table t, cursor n")
    for script, code in [
        ("CREATE TABLE t (id INT, n INT); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)", 0),
        ("DELETE FROM t WHERE id = 3; UPDATE t SET id = 9 WHERE id = 2; ALTER TABLE t ADD c", 0),
        ("DELETE FROM t", 0),
        ("INSERT INTO t VALUES (4, 10, NULL)", 1),
    ]:
        sqlite(project, script)
        project.silt("run", code=code)
    assert ids(project) == [1, 2, 3]


def test_rows_that_changed_or_went_back_replace_those_of_a_keyed_table(project, postgres):
    database = postgres.new_database()
    database.sql(
        """CREATE TABLE t (id INT, v INT, n INT) PARTITION BY LIST (id);
        CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)"""
    )
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by n)"
    poll(project, database.url, "table t, cursor n", kind)
    project.silt("run")
    for change in ["ALTER TABLE t ALTER v TYPE INT USING v * 100", "UPDATE t SET v = 7, n = 0"]:
        database.sql(change)
        project.silt("run")
        assert project.rows("FROM m.t ORDER BY id") == database.sql("SELECT * FROM t ORDER BY id")


def test_sqlite_times_count_as_instants(project):
    poll(project, "sqlite:a.db", "table t, cursor at")
    sqlite(project, "CREATE TABLE t (id INT, at TEXT); INSERT INTO t VALUES (0, '2204-01-01')")
    times = ["2024-05-02T01:00:00+09:00", "2024-05-01T17:00Z", "2024-05-01 17:00:00.000001"]
    times += ["2024-05-01 12:30:00-05:00", "2024-05-02"]
    for key, time in enumerate(times, 1):
        sqlite(project, f"INSERT INTO t VALUES ({key}, '{time}')")
        project.silt("run")
    assert ids(project) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("product", ["postgres", "mysql"])
def test_a_renamed_column_and_a_comparison_reach_old_rows(project, request, product):
    database = request.getfixturevalue(product).new_database()
    database.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    poll(project, database.url, "table t, cursor id", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)")
    project.silt("run")
    database.sql("ALTER TABLE t RENAME COLUMN a TO b")
    project.silt("run")
    assert project.rows("SELECT sum(b) FROM m.t") == [["3"]]
    database.sql("UPDATE t SET b = 5 WHERE id = 1")
    project.silt("run", "--compare")
    assert project.rows("SELECT sum(b) FROM m.t") == [["7"]]


def test_a_mysql_query_runs_in_the_servers_zone_and_gives_instants(project, mysql):
    database = mysql.new_database()
    database.sql(
        "CREATE TABLE t (id INT, at TIMESTAMP(1)); INSERT INTO t VALUES (1, '2024-01-02 01:00')"
    )
    poll(project, database.url, "query 'SELECT id, at, DATE(at) AS day FROM t', cursor at")
    project.silt("run")
    database.sql("INSERT INTO t VALUES (2, '2024-01-02 01:00:00.5')")
    project.silt("run")
    assert project.rows("FROM m.t ORDER BY id") == [
        ["1", "2024-01-01 19:15:00+00", "2024-01-02"],
        ["2", "2024-01-01 19:15:00.5+00", "2024-01-02"],
    ]


def test_the_servers_time_limits_end_no_read(project, postgres):
    database = postgres.new_database()
    for limit in (
        "statement_timeout",
        "transaction_timeout",
        "idle_in_transaction_session_timeout",
    ):
        postgres.admin.sql(f"ALTER DATABASE {database.name} SET {limit} = 700")
    poll(project, database.url, "query 'SELECT 1 AS id FROM pg_sleep(1)'", "FULL")
    assert project.silt("run").stderr == ""
    with Mysql("max-execution-time=700") as server:
        server.admin.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (2)")
        poll(project, server.admin.url, "query 'SELECT id FROM t WHERE SLEEP(1) = 0'", "FULL")
        project.silt("run")
    assert ids(project) == [2]
