"""A binary log that does not name its columns is read by the catalog, where that is safe."""

import pytest
from following import Following
from servers import Mariadb, Mysql

pytestmark = pytest.mark.slow

TABLE = """CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT, e ENUM('a', 'b'));
    INSERT INTO t VALUES (1, 1, 10, 'a'), (2, 2, 20, 'b')"""
COLUMNS = "id, v, w, e"


@pytest.fixture(scope="module", params=[Mysql, Mariadb])
def server(request):
    with request.param("binlog-row-metadata=MINIMAL") as server:
        yield server


def test_rows_need_no_comparison_while_the_columns_stay(project, server):
    following = Following(project, server.new_database(), TABLE)
    said = following.after(
        """UPDATE t SET v = 5, e = 'b'; CREATE INDEX i ON t (v); ALTER TABLE t ADD INDEX j (w);
        CREATE TABLE u AS SELECT * FROM t; ALTER TABLE u DROP v; FLUSH BINARY LOGS;
        XA START 'x'; DELETE FROM t WHERE id = 1; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
        BEGIN; INSERT INTO t VALUES (3, 3, 3, 'a'); SAVEPOINT s; COMMIT""",
        COLUMNS,
    )
    assert "comparison" not in said


@pytest.mark.parametrize(
    "change",
    [
        "MODIFY v INT AFTER w",
        "MODIFY e ENUM('b', 'a')",
        "ADD x INT AFTER id",
        "MODIFY e ENUM('a', 'b', '😀'); UPDATE t SET e = '😀' WHERE id = 1",
    ],
)
def test_rows_are_never_read_by_a_later_definition(project, server, change):
    following = Following(project, server.new_database(), TABLE)
    following.after(f"UPDATE t SET v = v + 1; ALTER TABLE t {change}", COLUMNS)
    following.after("UPDATE t SET w = w + 1", COLUMNS)
    assert project.rows("FROM m.trail WHERE v >= 10 OR w < 10 OR (id = 2 AND e <> 'b')") == []


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, v INT, w INT, e ENUM('a', 'b'))",
        "ALTER TABLE t ADD z TEXT COMPRESSED; UPDATE t SET v = 4, z = 'z'",
        "ALTER TABLE IF EXISTS t DROP v, ADD v INT",
        "ALTER ONLINE TABLE t DROP v, ADD v INT",
        "ALTER TABLE t ADD SYSTEM VERSIONING; DELETE FROM t WHERE id = 1",
        "SET STATEMENT max_statement_time = 9 FOR TRUNCATE t",
        "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10; TRUNCATE TABLE t;"
        "INSERT INTO t VALUES (5, 5, 5, 'a'); UPDATE t SET v = 6; SET GLOBAL log_bin_compress = 0",
    ],
)
def test_what_only_mariadb_has(project, mariadb, statement):
    said = Following(project, mariadb.new_database(), TABLE).after(statement, COLUMNS)
    assert ("comparison" in said) != ("log_bin_compress" in statement)
