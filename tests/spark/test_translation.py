"""A translated query gives on Spark what it gives in DuckDB, or is refused."""

import re

import duckdb
import pytest
from silt.spark.faults import UntranslatableError
from silt.spark.translate import translate

ROWS = """
SELECT id::INT AS id, i::INT AS i, x::DOUBLE AS x, d::DECIMAL(10, 2) AS d, s, day::DATE AS day,
    t::TIMESTAMP AS t, l::INT[] AS l, {'a': id, 'b': s} AS p
FROM (VALUES
    (1, 7, 2.5, 2.50, 'Ab c,d', '2024-01-07', '2024-01-31 23:59:59.5', [3, 1, 2]),
    (2, -7, -3.5, -0.75, ' é\\x.1 ', '2023-01-01', '2024-02-29 00:00:01', [5]),
    (3, 0, 1.75, 100.10, '', '2024-12-30', '2023-12-31 12:30:00', []),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL)) v(id, i, x, d, s, day, t, l)"""

EXPRESSIONS = r"""
i / 2; i // 2; i % 3; d / 3; d * d; x::INT; d::INT; TRY_CAST(x AS INT); 2.5::INT; x::DECIMAL(5, 0)
round(x); round(d, 1); floor(x); ceil(d); abs(i); sign(x); power(i, 2); i ** 2; sqrt(abs(x)); ln(id)
log(id); log2(id); exp(id); i & 3; greatest(i, id); least(i, id)
coalesce(i, -1); nullif(i, 0); if(i > 0, 'a', 'b'); CASE WHEN i > 0 THEN 1 END; i IN (7, NULL)
i IS DISTINCT FROM 7; i BETWEEN 0 AND 7; (i > 0)::INT; i::VARCHAR; d::VARCHAR; day::VARCHAR
t::VARCHAR; s || 'x'; concat(s, 'x', i); concat_ws('-', s, i); upper(s); lower(s); length(s)
trim(s); ltrim(s, ' A'); substr(s, 2, 2); substr(s, -2); left(s, 2); right(s, 2)
replace(s, 'c', 'x'); reverse(s); strpos(s, 'c'); contains(s, 'c'); starts_with(s, 'A'); md5(s)
ends_with(s, 'd'); lpad(s, 9, '*'); repeat(s, 2); split_part(s, ',', 2); string_split(s, '.')
s LIKE 'A%'; s ILIKE 'a_ %'; s LIKE '%\x%'; regexp_matches(s, '\d')
regexp_replace(s, '[a-z]', '#', 'g'); regexp_extract(s, '([a-z]) ', 1); regexp_extract(s, '[a-z]+')
regexp_replace(s, '([a-z])', '<\1>', 'g'); TRY_CAST(s AS INT); sha256(s)
year(day); month(t); day(t); hour(t); minute(t); second(t); quarter(day); dayofweek(day)
isodow(day); t::DATE
week(day); dayofyear(day); extract(dow FROM day); extract(second FROM t); extract(year FROM t)
date_part('month', t); date_trunc('month', t); date_trunc('week', day); date_trunc('hour', t)
day + 1; day - DATE '2024-01-01'; day + INTERVAL 1 MONTH; t - INTERVAL 90 MINUTE; last_day(day)
date_diff('day', day, t::DATE); date_diff('month', day, t::DATE)
date_diff('hour', day::TIMESTAMP, t)
date_diff('year', day, t::DATE); epoch(t); epoch_ms(t); strftime(t, '%Y/%m/%d %H:%M'); dayname(day)
strptime('07.01.2024', '%d.%m.%Y'); make_date(2024, id, 1); to_timestamp(id)::TIMESTAMP
l[1]; l[9]; l[-1]; len(l); list_sort(l); list_transform(l, v -> v + 1); [id, i]
array_to_string(l, '-'); p.a; p['b']; {'k': i}.k; json_extract_string('{"a": {"b": 1}}', '$.a.b')
sum(i) OVER (ORDER BY id); avg(d) OVER (); row_number() OVER (ORDER BY i); lag(s) OVER (ORDER BY id)
rank() OVER (ORDER BY i DESC); count(i) FILTER (i > 0) OVER (); dense_rank() OVER (ORDER BY i > 0)
lead(i) OVER (ORDER BY id); ntile(2) OVER (ORDER BY id); first_value(s) OVER (ORDER BY id DESC)
last_value(s) OVER (ORDER BY id); i // (id - 1); epoch_ms(id); s || i; (i + 1) / (id + 1); l[0]
strftime(t, '%Y-%m-%dT%H:%M:%S.%f'); random() < 1; uuid() IS NULL; now() > DATE '2020-01-01'
"""
QUERIES = """
SELECT count(*), count(DISTINCT s), sum(d), avg(d), avg(i), min(s), bool_or(i > 0) FROM t
SELECT arg_max(s, i), median(x), stddev(x), count_if(i > 0) FROM t
SELECT count_if(i > 0), arg_min(s, id), bool_and(i > 0), any_value(i) FROM t WHERE id = 4
SELECT max(t), var_samp(x), var_pop(x), stddev_pop(x), stddev_samp(x), arg_max(s, id) FROM t
SELECT string_agg(s, '|' ORDER BY id) FROM t
SELECT i > 0, sum(id) FILTER (s <> '') FROM t GROUP BY ALL HAVING count(*) > 0
SELECT * EXCLUDE (l, p, t) REPLACE (i + 1 AS i) FROM t
SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY i > 0 ORDER BY id DESC) = 1
SELECT DISTINCT ON (i > 0) id FROM t ORDER BY i > 0, id DESC
SELECT id FROM t ORDER BY i LIMIT 2
SELECT id + 1 AS next, next * 2 FROM t WHERE next > 2
WITH u AS (FROM t WHERE i > 0) SELECT a.id FROM t a ANTI JOIN u USING (id)
SELECT id, unnest(l) FROM t
SELECT id FROM t a WHERE EXISTS (FROM t u WHERE u.i = -a.i) UNION ALL SELECT 9
"""
REFUSED = """
hash(id); trunc(x); left(s, -1); regexp_replace(s, 'a', '#'); s ~ 'A.'; s[1:2]; list(i); x::VARCHAR
x // 2; substr(s, 0, 2); strftime(t, '%U'); date_diff('week', day, day); median(d); 'a' || x
"""


def selecting(expressions):
    return [f"SELECT id, {e.strip()} FROM t" for e in re.split("[;\n]", expressions.strip())]


@pytest.fixture(scope="module")
def engines(spark, tmp_path_factory):
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    # As silt has them.
    duck.execute("SET error_on_division_by_zero = false; SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
    path = tmp_path_factory.mktemp("rows") / "t.parquet"
    duck.execute(f"SET TimeZone = 'UTC'; CREATE TABLE t AS {ROWS}; COPY t TO '{path}'")
    spark.read.parquet(str(path)).createOrReplaceTempView("silt_input_0")
    tables = {"t": {"path": "", "columns": [row[:2] for row in duck.sql("DESCRIBE t").fetchall()]}}
    return duck, lambda sql: spark.sql(translate(sql, tables, {}, "2024-01-01T00:00:00"))


def rounded(table):
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return sorted(repr([round(v, 11) + 0 if isinstance(v, float) else v for v in r]) for r in rows)


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize("sql", selecting(EXPRESSIONS) + QUERIES.strip().split("\n"))
def test_same_result(engines, sql):
    duck, on_spark = engines
    expected = duck.sql(sql).to_arrow_table()
    found = on_spark(sql).toDF(*(f"c{i}" for i in range(expected.num_columns))).toArrow()
    assert rounded(found.rename_columns(expected.schema.names).cast(expected.schema)) == rounded(
        expected
    )


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize("sql", selecting(REFUSED))
def test_refused(engines, sql):
    with pytest.raises(UntranslatableError):
        engines[1](sql)
