"""Values arrive whole, and the same from a snapshot and from the log."""

# ruff: noqa: E501

import pytest
from servers import Mysql

WIDE = "1234567890" * 5
# A type, a value in the server's SQL, its type in silt, and the value as silt prints it.
POSTGRES = [
    ("boolean", "true", "BOOLEAN", "true"),
    ("smallint", "-32768", "SMALLINT", "-32768"),
    ("bigint", "9223372036854775807", "BIGINT", "9223372036854775807"),
    ("real", "0.1", "FLOAT", "0.1"),
    ("float8", "'-Infinity'", "DOUBLE", "-inf"),
    ("float8", "0.1::float8 + 0.2", "DOUBLE", "0.30000000000000004"),
    ("numeric(5, 2)", "-0.05", "DECIMAL(5,2)", "-0.05"),
    ("numeric(38, 8)", f"{WIDE[:30]}.12345678", "DECIMAL(38,8)", f"{WIDE[:30]}.12345678"),
    ("numeric(60, 2)", f"{WIDE}.5", "VARCHAR", f"{WIDE}.50"),
    ("numeric", f"0.{WIDE}1", "VARCHAR", f"0.{WIDE}1"),
    ("text", r"E'a\tb\nc\\N é'", "VARCHAR", "a\tb\nc\\N é"),
    ("bytea", r"'\x00ff5c'", "BLOB", r"\x00\xFF\x5C"),
    ("date", "'0044-03-15 BC'", "DATE", "0044-03-15 (BC)"),
    ("date", "'infinity'", "DATE", "infinity"),
    ("timestamp", "'2024-03-10 02:30:00.000001'", "TIMESTAMP", "2024-03-10 02:30:00.000001"),
    ("timestamp", "'-infinity'", "TIMESTAMP", "-infinity"),
    ("timestamptz", "'2024-01-01 05:30+05:30'", "TIMESTAMP WITH TIME ZONE", "2024-01-01 00:00:00+00"),
    ("time", "'24:00'", "VARCHAR", "24:00:00"),
    ("interval", "'1 mon 2 days'", "VARCHAR", "1 mon 2 days"),
    ("jsonb", """'{"a":[1,null]}'""", "VARCHAR", '{"a": [1, null]}'),
    ("uuid", "'00000000-0000-4000-8000-00000000000A'", "VARCHAR", "00000000-0000-4000-8000-00000000000a"),
    ("mood", "'glad'", "VARCHAR", "glad"),
    ("amount", "3", "DECIMAL(4,1)", "3.0"),
    ("int[]", "'{1,NULL}'", "INTEGER[]", "[1, NULL]"),
    ("text[]", "ARRAY['a,\"b', 'NULL']", "VARCHAR[]", "['a,\"b', 'NULL']"),
    ("mood[]", "'{}'", "VARCHAR[]", "[]"),
    ("int[][]", "'{{1},{2}}'", "VARCHAR", "{{1},{2}}"),
]  # fmt: skip
MYSQL = [
    ("tinyint", "-128", "TINYINT", "-128"),
    ("tinyint unsigned", "255", "SMALLINT", "255"),
    ("mediumint", "-8388608", "INTEGER", "-8388608"),
    ("int unsigned", "4294967295", "BIGINT", "4294967295"),
    ("year", "2155", "SMALLINT", "2155"),
    ("bigint unsigned", "18446744073709551615", "DECIMAL(20,0)", "18446744073709551615"),
    ("bit(10)", "b'1000000001'", "DECIMAL(20,0)", "513"),
    ("float", "1.2345678", "FLOAT", "1.2345678"),
    ("double", "0.1e0 + 0.2e0", "DOUBLE", "0.30000000000000004"),
    ("decimal(5, 2)", "-0.05", "DECIMAL(5,2)", "-0.05"),
    ("decimal(38, 11) unsigned", f"{WIDE[:27]}.00000000001", "DECIMAL(38,11)", f"{WIDE[:27]}.00000000001"),
    ("decimal(65, 10)", f"-{WIDE}.5", "VARCHAR", f"-{WIDE}.5000000000"),
    ("varchar(300)", r"'a\tb\nc\\N é😀'", "VARCHAR", "a\tb\nc\\N é😀"),
    ("char(100)", "'pad '", "VARCHAR", "pad"),
    ("text character set latin1", "'é€'", "VARCHAR", "é€"),
    ("varchar(5) character set utf16", "'é😀'", "VARCHAR", "é😀"),
    ("binary(3)", "x'ff'", "BLOB", r"\xFF\x00\x00"),
    ("longblob", "x'00ff5c'", "BLOB", r"\x00\xFF\x5C"),
    ("date", "'1000-01-01'", "DATE", "1000-01-01"),
    ("date", "'0000-00-00'", "DATE", ""),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", "TIMESTAMP", "9999-12-31 23:59:59.999999"),
    ("datetime", "'0000-00-00 00:00:00'", "TIMESTAMP", ""),
    ("timestamp(3) null", "'2024-01-01 05:45:00.5'", "TIMESTAMP WITH TIME ZONE", "2024-01-01 00:00:00.5+00"),
    ("timestamp null", "0", "TIMESTAMP WITH TIME ZONE", ""),
    ("time(2)", "'-838:59:58.99'", "VARCHAR", "-838:59:58.99"),
    ("time(6)", "'-00:00:00.000001'", "VARCHAR", "-00:00:00.000001"),
    ("enum('sad', 'glâd')", "'glâd'", "VARCHAR", "glâd"),
    ("set('a', 'b', 'c')", "'c,a'", "VARCHAR", "a,c"),
    ("json", """'{"bb":[1,null,true,1.5,2.0,1e300,-70000],"a":"é\\\\n"}'""", "VARCHAR", '{"a": "é\\n", "bb": [1, null, true, 1.5, 2.0, 1e300, -70000]}'),
    ("json", "json_array(1.50, date '2024-01-02', timestamp '2024-01-02 03:04:05')", "VARCHAR", '[1.50, "2024-01-02", "2024-01-02 03:04:05.000000"]'),
]  # fmt: skip
MYSQL.append((r"enum('it''s', 'a\\b', 'c\n),d') character set latin1", r"'c\n),d'", "VARCHAR", "c\n),d"))  # fmt: skip
ADDRESSES = ["1::2:3:4:5:6:7", "::ffff:1.2.3.4", "::0.1.0.0", "::", "::1", "1:0:0:2::3", "1:2:3:4:5:6:7::", "1:2:3:4:5:6:7:8"]  # fmt: skip
MARIADB = [
    *(case for case in MYSQL if case[0] != "json"),
    ("json", """'{"b":1, "a":"é"}'""", "VARCHAR", '{"b":1, "a":"é"}'),
    ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", "VARCHAR", "123e4567-e89b-12d3-a456-426655440000"),
    ("inet4", "'10.0.0.0'", "VARCHAR", "10.0.0.0"),
    *(("inet6", f"'{address}'", "VARCHAR", address) for address in ADDRESSES),
]  # fmt: skip
PREPARATION = {
    "postgres": "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN amount AS numeric(4, 1);",
}


@pytest.fixture
def plain_mysql():
    with Mysql("binlog-row-metadata=MINIMAL") as server:
        yield server


@pytest.mark.parametrize(
    ("product", "cases"),
    [
        ("postgres", POSTGRES),
        ("mysql", MYSQL),
        pytest.param("plain_mysql", MYSQL, marks=pytest.mark.slow),
        pytest.param("mariadb", MARIADB, marks=pytest.mark.slow),
    ],
)
def test_types(project, request, product, cases):
    database = request.getfixturevalue(product).new_database()
    columns = ", ".join(f"c{i} {case[0]}" for i, case in enumerate(cases))
    values = ", ".join(case[1] for case in cases)
    database.sql(
        f"{PREPARATION.get(product, '')} CREATE TABLE wide (id INT PRIMARY KEY, {columns})"
    )
    project.connect(database.url)
    project.mirror("t.logged", "CDC (connection db, table wide)")
    project.mirror("t.polled", "TABLE (connection db, table wide, cursor id)")
    project.mirror("t.compared", "SNAPSHOT (connection db, table wide, key id)")
    lenient = "SET sql_mode = '';" if product != "postgres" else ""
    for key in (1, 3):
        database.sql(f"{lenient} INSERT INTO wide VALUES ({key}, {values})")
        database.sql(f"INSERT INTO wide (id) VALUES ({key + 1})")
        assert "comparison" not in project.silt("run", "t.logged").stdout
        project.silt("run")

    full, empty = [case[3] for case in cases], [""] * len(cases)
    for table in ("t.logged", "t.polled", "t.compared"):
        types = project.rows(f"SELECT typeof(COLUMNS('c.*')) FROM {table} LIMIT 1")[0]
        assert types == [case[2] for case in cases], table
        rows = project.rows(f"SELECT COLUMNS('c.*')::VARCHAR FROM {table} ORDER BY id")
        assert rows == [full, empty, full, empty], table


def test_a_value_that_does_not_fit_names_the_remedy(project, postgres):
    database = postgres.new_database()
    database.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, n numeric(5, 2)); INSERT INTO t VALUES (1, 'NaN')"
    )
    project.connect(database.url)
    project.mirror("t.t", "CDC (connection db, table t)")
    assert "types (n VARCHAR)" in project.silt("run", code=1).stderr
    project.mirror("t.t", "CDC (connection db, table t, types (n VARCHAR))")
    project.silt("run")
    database.sql("INSERT INTO t VALUES (2, 'NaN')")
    project.silt("run")
    assert project.rows("SELECT n FROM t.t") == [["NaN"], ["NaN"]]
