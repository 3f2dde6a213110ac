"""What MySQL does not log leads to a comparison, and what is harmless does not."""

import pytest
from following import Following
from servers import PASSWORD, Mariadb, Mysql

PLAIN = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);"


def verbatim(statement):
    """The client would take the comments off."""
    return f"SET @text = X'{statement.encode().hex()}'; PREPARE step FROM @text; EXECUTE step;"


GAPS = {
    "versioned comment": verbatim("ALTER TABLE t /*!50100 DROP v, ADD v INT DEFAULT 4 */"),
    "comment with a quote": verbatim("# it's new\nALTER /* t2 */ TABLE t DROP v, ADD v INT"),
    "backslash": "SET sql_mode = 'NO_BACKSLASH_ESCAPES';"
    + verbatim("ALTER TABLE t COMMENT '\\', DROP v, ADD v INT COMMENT ''"),
    "double quotes": "SET sql_mode = 'ANSI_QUOTES';"
    + verbatim('ALTER TABLE "t" DROP v, ADD v INT'),
    "swap": "CREATE TABLE 1u LIKE t; INSERT INTO 1u VALUES (2, 7); RENAME TABLE t TO 2u, 1u TO t",
    "statement through a view": """CREATE VIEW w AS SELECT * FROM t;
        SET binlog_format = STATEMENT; UPDATE w SET v = 9""",
    "partial rows": "SET binlog_row_image = MINIMAL; UPDATE t SET v = 9 WHERE id = 1",
    "prepared and rolled back": """XA START 'a'; DELETE FROM t; XA END 'a'; XA PREPARE 'a';
        XA ROLLBACK 'a'""",
}


@pytest.mark.parametrize("name", GAPS)
def test_a_gap_leads_to_one_comparison(project, mysql, name):
    following = Following(project, mysql.new_database(), PLAIN)
    assert following.after(GAPS[name]).count("a comparison") == 3
    assert "comparison" not in following.after("UPDATE t SET id = id + 5")


def test_a_partition_that_loses_a_value_loses_its_rows(project, mysql):
    lists = "ALTER TABLE t PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2, 3))"
    following = Following(project, mysql.new_database(), PLAIN + lists)
    following.after("ALTER TABLE t REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1, 2))")
    assert following.trail() == [["delete", "3"]]


def test_harmless_statements_need_no_comparison(project, mysql):
    following = Following(project, mysql.new_database(), PLAIN)
    said = following.after(
        verbatim("/*!40000 ALTER TABLE t DISABLE KEYS */")
        + verbatim("ALTER TABLE t COMMENT 'drop it', ADD `default` INT, ADD INDEX i (v, id)")
        + """CREATE TABLE t2 AS SELECT * FROM t; TRUNCATE t2; ALTER TABLE t2 DROP v; DROP TABLE t2;
        OPTIMIZE TABLE t; ANALYZE TABLE t; DROP INDEX i ON t; FLUSH BINARY LOGS;
        XA START 'b'; UPDATE t SET v = 5; XA END 'b'; XA PREPARE 'b'; XA COMMIT 'b';
        XA START 'c'; DELETE FROM t WHERE id = 1; XA END 'c'; XA COMMIT 'c' ONE PHASE;
        SET binlog_transaction_compression = ON; UPDATE t SET v = 9;
        SET cte_max_recursion_depth = 30000; INSERT INTO t (id, v) WITH RECURSIVE n (i) AS (
          SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT i, i FROM n"""
    )
    assert "comparison" not in said


@pytest.mark.parametrize("product", [Mysql, pytest.param(Mariadb, marks=pytest.mark.slow)])
def test_cascades_that_innodb_keeps_to_itself(project, product):
    with product("loose-innodb-native-foreign-keys=ON") as server:
        database = server.new_database()
        server.admin.sql(f"CREATE USER reader IDENTIFIED BY '{PASSWORD}'")
        setup = """CREATE TABLE top (id INT PRIMARY KEY, note INT);
            CREATE TABLE mid (id INT PRIMARY KEY, up INT, note INT,
              FOREIGN KEY (up) REFERENCES top (id) ON DELETE CASCADE);
            CREATE TABLE t (id INT PRIMARY KEY, v INT,
              FOREIGN KEY (v) REFERENCES mid (id) ON DELETE CASCADE ON UPDATE CASCADE);
            INSERT INTO top VALUES (1, 0), (2, 0); INSERT INTO mid VALUES (1, 1, 0), (2, 2, 0);
            INSERT INTO t VALUES (1, 1), (2, 2);"""
        setup += f"""GRANT SELECT, LOCK TABLES ON {database.name}.* TO reader;
            GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader"""
        following = Following(project, database, setup, database.url.replace("silt:", "reader:"))
        harmless = "UPDATE mid SET note = 1; UPDATE top SET note = 1; INSERT INTO top VALUES (3, 0)"
        assert "comparison" not in following.after(harmless)
        assert "cascaded" in following.after("UPDATE mid SET id = 5 WHERE id = 2")
        following.after("DELETE FROM top WHERE id = 1")
        assert following.trail() == [
            ["update_preimage", "2"],
            ["update_postimage", "2"],
            ["delete", "1"],
        ]
        # With these rights, the catalog shows no foreign key of u.
        database.sql(
            f"""CREATE TABLE u (id INT PRIMARY KEY, up INT,
              FOREIGN KEY (up) REFERENCES top (id) ON DELETE CASCADE); INSERT u VALUES (1, 3);
            REVOKE SELECT ON {database.name}.* FROM reader; GRANT SELECT (id) ON u TO reader"""
        )
        project.mirror("m.u", "CDC (connection db, table u)")
        project.silt("run", "m.u")
        database.sql("DELETE FROM top WHERE id = 3")
        assert "1 deleted" in project.silt("run", "m.u").stdout


@pytest.mark.slow
def test_a_server_that_filters_its_log_or_goes_back(project):
    with Mysql() as server:
        following = Following(project, server.new_database(), PLAIN)
        for setting in (f"binlog-ignore-db={following.database.name}", "binlog-do-db=other"):
            server.settings = [setting]
            server.restart()
            assert "out of the log" in following.after("UPDATE t SET v = v + 1")
        following.database.sql("UPDATE t SET v = v + 1")
        server.settings = ["log-replica-updates=OFF"]
        restore = server.back_up()
        following.run()
        assert "compar" not in following.after("INSERT INTO t VALUES (4, 4)")
        restore()
        assert "gone back" in following.after(
            "DELETE FROM t WHERE id = 1;" + "UPDATE t SET v = v + 1;" * 9
        )
        # It is never started, so nothing is called.
        replica = (
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {server.port}"
        )
        assert "--log-replica-updates" in following.after(replica)
