"""Standbys are read, and a failover needs no comparison."""

import pytest
from following import Following
from harness import wait_for
from servers import PASSWORD, Database, Mysql, Postgres, Standby

pytestmark = pytest.mark.slow

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2);"
BAG = (
    "MODEL (name m.bag, source CDC (connection db, table b, max_bytes_per_batch 1), kind REPLICA);"
)


def switch(following, server):
    following.database = Database(server, following.database.name)
    following.project.connect(following.database.url)


def test_mysql_goes_on_by_gtid(project):
    settings = ["gtid-mode=ON", "enforce-gtid-consistency=ON"]
    with Mysql(*settings) as old, Mysql(*settings, "server-id=2") as new:
        for server in (old, new):
            server.admin.sql("RESET BINARY LOGS AND GTIDS")
        new.admin.sql(
            f"""CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {old.port},
            SOURCE_USER = 'silt', SOURCE_PASSWORD = '{PASSWORD}', SOURCE_AUTO_POSITION = 1;
            START REPLICA"""
        )
        project.write("models/bag.sql", BAG)
        following = Following(project, old.new_database(), f"{TABLE} CREATE TABLE b (n INT)")
        tagged = "SET gtid_next = 'AUTOMATIC:night';"
        following.after(f"UPDATE t SET v = 3; INSERT b VALUES (1); {tagged} INSERT b VALUES (1)")
        new.admin.sql("FLUSH BINARY LOGS")
        following.after("INSERT b VALUES (2)")
        following.database.sql(f"DELETE FROM t WHERE id = 1; {tagged} INSERT b VALUES (3)")
        executed = old.admin.sql("SELECT @@gtid_executed")[0][0]
        new.admin.sql(f"DO WAIT_FOR_EXECUTED_GTID_SET('{executed}', 60); STOP REPLICA")

        switch(following, new)
        assert "comparison" not in following.after("INSERT t VALUES (4, 4); INSERT b VALUES (4)")
        assert "comparison" not in following.after("UPDATE t SET v = 5 WHERE id = 4")
        assert project.rows("SELECT list(n ORDER BY n) FROM m.bag") == [["[1, 1, 2, 3, 4]"]]
        assert len(following.trail()) == 8

        switch(following, old)
        assert "lacks transactions" in following.run()
        assert project.rows("SELECT list(n ORDER BY n) FROM m.bag") == [["[1, 1, 2, 3]"]]
        old.admin.sql("RESET BINARY LOGS AND GTIDS")
        switch(following, new)
        new.admin.sql("RESET BINARY LOGS AND GTIDS")
        assert "another server" in project.silt("run", code=1).stderr


def test_postgres_is_read_from_a_standby(project):
    with Postgres() as primary, Standby(primary) as standby:
        database = primary.new_database()
        database.sql(TABLE)
        standby.catch_up()
        url = Database(standby, database.name).url
        project.connect(url)
        project.write(
            "models/all.sql",
            "MODEL (name 'm.{table}', source CDC (connection db, tables ('*')), kind REPLICA);",
        )
        assert "CREATE PUBLICATION" in project.silt("run", code=1).stderr
        both = f":{standby.port},127.0.0.1:{primary.port}/"
        project.connect(url.replace(f":{standby.port}/", both) + "?target_session_attrs=standby")
        project.silt("run")
        database.sql(
            "UPDATE t SET v = 7; CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u SELECT 1"
        )
        standby.catch_up()
        assert "comparison" not in project.silt("run").stdout
        assert project.rows("SELECT sum(v), (FROM m.u) FROM m.t") == [["14", "1"]]
        logical = "SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical'"
        assert (primary.admin.sql(logical), standby.admin.sql(logical)) == ([["0"]], [["1"]])

        standby.admin.sql("SELECT pg_promote()")
        project.connect(url)
        Database(standby, database.name).sql("DELETE FROM t WHERE id = 1")
        project.silt("run")
        assert project.rows("FROM m.t") == [["2", "7"]]


def test_a_postgres_slot_fails_over(project):
    with Postgres() as primary, Standby(primary, "sync_replication_slots=on") as standby:
        following = Following(project, primary.new_database(), TABLE)

        def is_synced():
            following.after("SELECT pg_log_standby_snapshot(); UPDATE t SET v = v + 1 WHERE id = 1")
            standby.catch_up()
            # It wakes the worker that copies slots.
            standby.admin.sql("SELECT pg_reload_conf()")
            return standby.admin.sql(
                "SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary"
            )

        wait_for(is_synced)
        changes = len(following.trail())
        following.database.sql("INSERT INTO t VALUES (3, 3)")
        standby.catch_up()
        primary.stop(abruptly=True)
        standby.admin.sql("SELECT pg_promote()")
        switch(following, standby)
        assert "comparison" not in following.after("INSERT INTO t VALUES (4, 4)")
        assert following.trail()[changes:] == [["insert", "3"], ["insert", "4"]]
