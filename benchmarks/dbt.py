"""One dbt project on silt's adapter and on dbt-duckdb."""

import json
import os
import statistics
from dataclasses import replace
from datetime import datetime

from benchmarks.measure import NEWEST_DUCKDB, ROOT, Bench, Command, report, silt

PROJECT = """
name: star
profile: star
flags: {send_anonymous_usage_stats: false}
models: {star: {+materialized: table}}
"""
PROFILES = """
star:
  target: silt
  outputs:
    silt: {type: silt, warehouse: warehouse, threads: 2, table_as_materialized_view: true}
    duckdb: {type: duckdb, path: star.duckdb, threads: 2}
"""
TARGETS = ("silt", "duckdb")
VECTORS = "ALTER TABLE raw.sales SET TBLPROPERTIES (delta.enableDeletionVectors = true)"
SOURCES = "sources: [{name: raw, tables: [name: sales, name: customers, name: products]}]"
MODELS = {
    "stg_sales": """{{ config(materialized='view') }}
        select id, customer_id, product_id, sold_at::date as day, quantity,
          quantity * price as amount
        from {{ source('raw', 'sales') }} where quantity > 0""",
    "fct_sales": """
        select s.*, c.country, c.segment, p.category, s.amount - s.quantity * p.cost as margin
        from {{ ref('stg_sales') }} s
        join {{ source('raw', 'customers') }} c on c.id = s.customer_id
        join {{ source('raw', 'products') }} p on p.id = s.product_id""",
    "daily_sales": """
        select day, country, count(*) as sales, sum(amount) as amount, sum(margin) as margin
        from {{ ref('fct_sales') }} group by day, country""",
    "product_sales": """
        select product_id, category, sum(quantity) as quantity, sum(amount) as amount
        from {{ ref('fct_sales') }} group by product_id, category""",
}
COLUMNS = {
    "fct_sales": "id, customer_id, product_id, day, quantity, amount, country, segment, category, "
    "margin::DECIMAL(38, 2)",
    "daily_sales": "day, country, sales, amount::DECIMAL(38, 2), margin::DECIMAL(38, 2)",
    "product_sales": "product_id, category, quantity::BIGINT, amount::DECIMAL(38, 2)",
}
DIMENSIONS = """
CREATE SCHEMA raw;
CREATE TABLE raw.customers AS SELECT i AS id, 'country ' || i * 7 % 40 AS country,
  'segment ' || i % 5 AS segment FROM range(200000) t(i);
CREATE TABLE raw.products AS SELECT i AS id, 'category ' || i % 60 AS category,
  (i % 900 / 100)::DECIMAL(9, 2) AS cost FROM range(10000) t(i);
"""


def sales(first: int, end: int) -> str:
    return f"""SELECT i AS id, (i * i + 7 * i) % 199999 AS customer_id, i * i % 9973 AS product_id,
      TIMESTAMP '2024-01-01' + to_seconds(i * 3) AS sold_at, (1 + i * i % 7)::INT AS quantity,
      (i * i % 9001 / 100)::DECIMAL(9, 2) AS price FROM range({first}, {end}) t(i)"""


def change(end: int, count: int) -> str:
    """Nine in ten of the changed rows are new, and the others correct recent ones."""
    corrected = f"id >= {end - count} AND id % 10 = 0"
    update = f"UPDATE raw.sales SET quantity = quantity + 1 WHERE {corrected}"
    return f"{update}; INSERT INTO raw.sales {sales(end, end + count * 9 // 10)}"


def in_peers(*arguments: str) -> Command:
    modules = f"{ROOT / 'build/python'}:{NEWEST_DUCKDB}"
    return ["env", f"PYTHONPATH={modules}", os.environ["PEERS_PYTHON"], *arguments]


def in_duckdb_file(sql: str) -> Command:
    return in_peers("-c", f"import duckdb; duckdb.connect('star.duckdb').execute({sql!r})")


def run_dbt(bench: Bench, target: str) -> float:
    """The seconds from the start of the first model to the end of the last, as dbt reports."""
    bench.run(in_peers("-W", "ignore", "-m", "dbt.cli.main", "run", "--target", target))
    results = json.loads((bench.folder / "target/run_results.json").read_text())["results"]
    moments = [
        datetime.fromisoformat(step[edge])
        for result in results
        for step in result["timing"]
        for edge in ("started_at", "completed_at")
    ]
    return (max(moments) - min(moments)).total_seconds()


def star_schema(bench: Bench) -> None:
    """dbt run on a star schema of 20M rows after a change of 0.1%, beside dbt-duckdb"""
    rows, count = bench.scaled(20_000_000), bench.scaled(20_000)
    files = {"dbt_project.yml": PROJECT, "profiles.yml": PROFILES, "models/sources.yml": SOURCES}
    files |= {f"models/{name}.sql": text for name, text in MODELS.items()}
    # The silt project, for its commands alone, keeps clear of dbt's models.
    files["lake/silt.yaml"] = "warehouse: ../warehouse\n"
    for name, text in files.items():
        bench.write(name, text)

    def on_both(sql: str) -> None:
        bench.run(silt("sql", "--project", "lake", sql))
        bench.run(in_duckdb_file(sql))

    on_both(f"{DIMENSIONS} CREATE TABLE raw.sales AS {sales(0, rows)}")
    bench.run(silt("sql", "--project", "lake", VECTORS))
    print("  first build:", *(f"{target} {run_dbt(bench, target):.2f} s" for target in TARGETS))
    seconds: dict[str, list[float]] = {target: [] for target in TARGETS}
    for turn in range(bench.repeats):
        on_both(change(rows + turn * count, count))
        for target in TARGETS:
            os.sync()
            seconds[target].append(run_dbt(bench, target))
    for target, each in seconds.items():
        print(f"  {target:26}{statistics.median(each):8.3f} s")
    for name, columns in COLUMNS.items():
        bench.run(in_duckdb_file(f"COPY {name} TO '{name}.parquet'"))
        tables = [f"main.{name}", f"'{bench.folder}/{name}.parquet'"]
        replace(bench, folder=bench.folder / "lake").check_equal(columns, tables)
    ratio = statistics.median(seconds["duckdb"]) / statistics.median(seconds["silt"])
    report("times faster than dbt-duckdb", ratio, "at least 5", ratio >= 5)
