"""Constraints and generated columns are stored in Spark's SQL, and must keep its meaning."""

import json

import duckdb
import pytest

from spark.compare import plain

pytestmark = pytest.mark.xdist_group("spark")

INPUT = r"""
    SELECT id, n, x::DOUBLE AS x, price::DECIMAL(10, 3) AS price, note, seen::TIMESTAMPTZ AS seen,
        seen::DATE AS born, list
    FROM (VALUES
        (1, 7, 2.5, 2.345, 'Straße', '2024-03-03 23:59:59.75', [1, 2]),
        (2, -7, -1.005, -0.5, ' a_b ', '2021-01-01 00:00:00', [2, NULL]),
        (3, 0, 1e10, 0, '', '1969-12-31 12:00:00.5', []),
        (4, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS v(id, n, x, price, note, seen, list)"""

HONOURED = [
    *(f"{f}(seen)" for f in ("year", "quarter", "month", "day", "hour", "minute", "second")),
    *(f"{f}(born)" for f in ("dayofweek", "dayofmonth", "dayofyear", "weekofyear")),
    *(f"{f}(note)" for f in ("lower", "length", "trim", "ltrim", "rtrim", "md5", "isnull")),
    *(f"{f}({v})" for f in ("abs", "ceil", "floor", "round") for v in ("x", "price")),
    "to_date(seen)",
    "date_trunc('MONTH', seen)",
    "date_format(seen, 'yyyy-MM-dd HH:mm:ss')",
    "substring(note, 2, 3)",
    "concat(note, '-', n)",
    "coalesce(note, 'none')",
    "greatest(n, 1)",
    "n % 3",
    "n / 2",
    "round(price, 2)",
    "CAST(price AS INT)",
    "CAST(n AS STRING)",
    "CASE WHEN n > 0 THEN 'up' ELSE 'down' END",
    "n BETWEEN 0 AND 7 AND note IN ('', 'a')",
    "note LIKE 'S%'",
]

# DuckDB spells these alike but may mean something else. Refusing them is right too.
HONOURED_OR_REFUSED = [
    "upper(note)",
    "substring(note, 0, 2)",
    "substring(note, -2)",
    "substring(note, -7, 3)",
    "substring(note, 3, -1)",
    "left(note, -1)",
    "right(note, -1)",
    "ltrim('S', note)",
    "rtrim('e', note)",
    "trim('S', note)",
    "replace(note, '', '-')",
    r"note LIKE '%\\_%'",
    "note RLIKE '^S'",
    "n <=> 7",
    "n DIV 2",
    "n & 3",
    "isnan(x)",
    "sqrt(n)",
    "round(x, 2)",
    "round(n * 5, -1)",
    "price / 3",
    "size(list)",
    "array_contains(list, 1)",
    "born + 1",
    "date_trunc('MM', seen)",
    "date_trunc('WEEK', seen)",
    "date_trunc('SECOND', seen)",
    "CAST(seen AS STRING)",
    "CAST(seen AS BIGINT)",
    "CAST(born AS TIMESTAMP)",
    "CAST(x AS STRING)",
    "CAST(price AS STRING)",
    "CAST(x AS DECIMAL(20, 2))",
    "concat(note, seen)",
    "note || x",
]


@pytest.fixture(scope="module")
def by_spark(spark, tmp_path_factory):
    """The input's fields, and for each expression its field and values."""
    file = tmp_path_factory.mktemp("expressions") / "input.parquet"
    duckdb.connect().execute(f"SET TimeZone = 'UTC'; COPY ({INPUT}) TO '{file}'").close()
    rows = spark.read.parquet(str(file))
    expressions = HONOURED + HONOURED_OR_REFUSED
    results = rows.orderBy("id").selectExpr(*(f"{e} AS c{i}" for i, e in enumerate(expressions)))
    columns = zip(results.schema, results.toArrow().columns, strict=True)
    return file, rows.schema.jsonValue(), dict(zip(expressions, columns, strict=True))


def create_with_generated_column(path, schema, result_type, expression):
    """Writes the log directly, since Spark would take seconds for each table."""
    metadata = {"delta.generationExpression": expression}
    result = {"name": "result", "type": result_type, "nullable": True, "metadata": metadata}
    table = {
        "id": "generated",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema | {"fields": [*schema["fields"], result]}),
        "partitionColumns": [],
        "configuration": {},
    }
    actions = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}}, {"metaData": table}]
    (path / "_delta_log").mkdir(parents=True)
    (path / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.mark.parametrize("expression", HONOURED + HONOURED_OR_REFUSED)
def test_a_generated_column_holds_what_spark_computes(by_spark, project, expression):
    file, schema, results = by_spark
    field, expected = results[expression]
    path = project.table_path("t")
    create_with_generated_column(path, schema, field.dataType.jsonValue(), expression)
    inserted = project.silt("sql", f"INSERT INTO t FROM '{file}'", code=None)
    if inserted.returncode == 1 and expression in HONOURED_OR_REFUSED:
        assert len(list(path.glob("_delta_log/*.json"))) == 1
        return
    assert inserted.returncode == 0, inserted.stderr
    stored = project.arrow("SELECT result FROM t ORDER BY id")["result"]
    assert repr(plain(stored.to_pylist())) == repr(plain(expected.to_pylist()))
