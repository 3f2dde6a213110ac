"""Each workaround in src/engine/ has a query here that DuckDB alone gets wrong, and silt right.

If DuckDB passes one after an upgrade, delete the workaround, and move the query to
tests/scenarios/delta/optimizer.scenario.
"""

import duckdb
import pytest

TABLES = """
    CREATE TEMP TABLE t AS SELECT i AS id, i % 3 AS k, i % 2 AS j FROM range(6) r(i);
    CREATE TEMP TABLE u AS SELECT i AS k, i * 10 AS v FROM range(2) r(i);
    CREATE TEMP TABLE texts AS FROM (VALUES ('1'), ('x')) v(s);
    CREATE TEMP TABLE structs AS FROM (VALUES ({'a': '1'}, true), ({'a': 'x'}, false)) v(s, ok);
    CREATE TEMP TABLE halves AS SELECT i AS id, i % 3 AS k, i || '.5' AS s FROM range(50) r(i);
    CREATE TEMP TABLE many AS SELECT i AS id, i % 2 AS j, i % 11 AS n FROM range(3000) r(i);
    CREATE TEMP TABLE names AS SELECT i AS n, 'the name of number ' || i AS name
        FROM range(11) r(i);
"""


def unmatched_ranges():
    def has_match(a):
        later = range(a + 1, min(a + 4, 3000))
        return any(a % 2 != b % 2 and a % 11 + b % 11 > 12 for b in later)

    return sum(not has_match(a) for a in range(3000))


FAULTS = {
    "join_elimination": (
        """SELECT count(*) FROM (SELECT DISTINCT id FROM (
            SELECT t.id FROM t LEFT JOIN t other USING (k) ORDER BY t.id LIMIT 4))""",
        2,
    ),
    "outer_join_simplification": (
        """SELECT count(*) FROM t LEFT JOIN (u a LEFT JOIN u b ON a.k = b.k + 1)
            ON t.k = a.k AND b.v IS NULL WHERE a.k IS NULL""",
        4,
    ),
    "top_n_window_elimination": (
        """FROM (SELECT id, k, x::INT AS y FROM (SELECT id, k, s::DOUBLE AS x FROM halves))
            QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) <= 2""",
        [(0, 0, 0), (1, 1, 2), (2, 2, 2), (3, 0, 4), (4, 1, 4), (5, 2, 6)],
    ),
    "window_self_join": (
        """SELECT max(ids) FROM (SELECT string_agg(id::VARCHAR, '' ORDER BY j) OVER (
            PARTITION BY j ORDER BY id DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS ids FROM t)""",
        "531",
    ),
    "a correlated aggregate in a union": (
        """SELECT min((SELECT count(*) FROM (
            SELECT sum(v) FROM u WHERE u.k = t.k UNION ALL SELECT 1))) FROM t""",
        2,
    ),
    "a correlated aggregate in a nested join": (
        """SELECT count((SELECT (SELECT max(a.k) FROM u a, (SELECT sum(v) FROM u WHERE u.k = t.k))))
            FROM t""",
        6,
    ),
    "an alias in QUALIFY that the table to its left has too": (
        """SELECT count(*) FROM (SELECT row_number() OVER () AS n FROM t QUALIFY n <= 2) a,
            (SELECT row_number() OVER () AS n FROM t QUALIFY "n" <= 3 AND n > a.n - 9) b""",
        6,
    ),
    "an alias in QUALIFY's window that the outer query has too": (
        """SELECT max((SELECT count(*) FROM (
            SELECT id % 2 AS v FROM t QUALIFY row_number() OVER (PARTITION BY v) = 1))) FROM u""",
        2,
    ),
    "a part that two TRYs share": (
        "SELECT sum(a + b) FROM (SELECT TRY(s::INT) AS a, TRY(s::INT + 1) AS b FROM texts)",
        3,
    ),
    "a long IN list under CASE": (
        """SELECT CASE WHEN s <> 'x' THEN (s::INT IN (1, 2, 3, 4, 5, 6, 7))::INT ELSE 2 END
        FROM texts""",
        [(1,), (2,)],
    ),
    "the cast of a field above a filter": ("SELECT s.a::INT FROM (FROM structs) WHERE ok", 1),
    "a list beside a constant key": (
        """COPY (SELECT 1 AS k, if(id < 50, NULL, [id]) AS l FROM range(100) r(id))
            TO 'lists' (FORMAT parquet, PARTITION_BY k, OVERWRITE);
            SELECT count(*) FROM many JOIN 'lists/*/*.parquet' ON k = j AND l = [id]""",
        25,
    ),
    "bytes as the key of an ASOF join": (
        """SELECT count(*) FROM many a ASOF JOIN many b ON a.j = b.j AND a.id > b.id
            AND unhex(printf('00%02x', a.n)) = unhex(printf('00%02x', b.n))""",
        3000 - 22,
    ),
    "a nested key of an ASOF join": (
        """SELECT count(*) FROM many a ASOF JOIN many b
            ON a.j = b.j AND [a.n] = [b.n] AND a.id > b.id""",
        3000 - 22,
    ),
    "an outer join on ranges": (
        """SELECT count(*) - count(b.id) FROM many a LEFT JOIN many b
            ON a.id < b.id AND a.id + 4 > b.id AND a.j <> b.j AND a.n + b.n > 12""",
        unmatched_ranges(),
    ),
    "a build side that loses its dictionary": (
        """SELECT max(name) FROM (SELECT i::VARCHAR AS id FROM range(1000000) r(i)) JOIN (
            SELECT id::VARCHAR AS id, CASE WHEN id < 2500 THEN name ELSE 'other' END AS name
            FROM many JOIN names USING (n)) USING (id)""",
        "the name of number 9",
    ),
}


def test_the_package_is_the_version_that_silt_embeds(project):
    assert project.rows("SELECT version()") == [[f"v{duckdb.__version__}"]]


@pytest.mark.parametrize("fault", FAULTS)
def test_silt_is_right_where_duckdb_is_not(project, monkeypatch, fault):
    query, expected = FAULTS[fault]
    expected = expected if isinstance(expected, list) else [(expected,)]
    assert sorted(project.rows(TABLES + query)) == [list(map(str, row)) for row in expected]
    monkeypatch.chdir(project.folder)
    alone = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    alone.execute(TABLES)
    try:
        answer = sorted(alone.sql(query).fetchall())
    except (duckdb.ConversionException, duckdb.InternalException) as error:
        answer = error
    assert answer != expected


def test_duckdb_cannot_spill_all_of_a_temporary_table(tmp_path):
    """UseWholeBlocks is for this. test_small_memory.py has silt's side."""
    settings = {"memory_limit": "20MB", "temp_directory": str(tmp_path), "threads": 1}
    alone = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    fill = "CREATE TEMP TABLE t AS SELECT true a, true b, true c, true d FROM range(25000000)"
    with pytest.raises(duckdb.OutOfMemoryException):
        alone.execute(fill)
    alone.execute("SET initial_column_segment_size = 262144")
    assert alone.execute(fill).fetchall() == [(25_000_000,)]


def test_sql_for_duckdb_1_means_what_it_did(project):
    assert project.rows(
        "SELECT 1 // 0, 1 % 0, list_transform([1], x -> x + 1), 'abc' ~ 'b', 'abc' !~ 'b'"
    ) == [["", "", "[2]", "false", "true"]]


def test_an_alias_in_qualify_that_cannot_be_fixed_is_refused(project):
    query = "FROM (SELECT '1' AS n), (SELECT row_number() OVER () AS n QUALIFY {} = 1)"
    assert "Write alias.n" in project.silt("sql", query.format("n"), code=1).stderr
    assert project.rows(query.format("alias.n")) == [["1", "1"]]


def test_a_query_that_fails_while_it_writes_never_hangs(project):
    """With DuckDB's asynchronous writer, about one in ten of these does on a busy machine."""
    rows = "SELECT if(id < 150000, id, error('too far')) AS id FROM range(200000) r(id)"
    for _ in range(30):
        process = project.start("sql", f"CREATE TABLE t AS {rows}")
        try:
            assert process.wait(60) == 1
        finally:
            process.kill()
