"""A continuous run keeps its connections, and makes new ones when they are gone."""

import pytest


@pytest.mark.parametrize(
    "source", ["CDC (connection db, table t)", "TABLE (connection db, table t, cursor id)"]
)
def test_postgres(project, postgres, source):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    project.connect(database.url)
    project.mirror("t.m", source)
    ours = f"""FROM pg_stat_activity WHERE application_name = 'silt' AND datname = '{database.name}'
               AND backend_type = 'client backend'"""
    with project.continuously("--poll-interval", "50 milliseconds") as running:
        running.await_line("1 inserted")
        session = database.sql(f"SELECT min(pid) {ours}")
        database.sql("INSERT INTO t VALUES (2)")
        running.await_line("1 inserted")
        assert database.sql(f"SELECT min(pid) {ours}") == session != [[""]]
        database.sql(f"SELECT pg_terminate_backend(pid) {ours}; INSERT INTO t VALUES (3)")
        running.await_line("1 inserted")
    assert project.rows("SELECT list(id ORDER BY id) FROM t.m") == [["[1, 2, 3]"]]


def test_mysql(project, mysql):
    database = mysql.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    project.connect(database.url)
    project.mirror("t.m", "CDC (connection db, table t)")
    with project.continuously("--poll-interval", "50 milliseconds") as running:
        running.await_line("1 inserted")
        database.sql("UPDATE t SET id = 2")
        running.await_line("1 deleted")
    assert project.rows("FROM t.m") == [["2"]]
