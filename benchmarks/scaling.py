"""Requests to an object store, and silt's own engine beside Spark."""

import json
import subprocess
import sys
from functools import partial

from benchmarks.data import COLUMNS, payments
from benchmarks.measure import ROOT, Bench, Contender, python, report, silt

# The tests' modules import each other by their own names.
COUNT_REQUESTS = """
import sys
sys.path.insert(0, {tests!r})
from harness import Project
from object_stores import Minio, Proxy
with Minio() as store, Proxy(store) as proxy:
    project, bucket = Project("."), store.new_bucket()
    bucket.hold(project)
    landed = 0
    for age in {ages!r}:
        for landed in range(landed + 1, age + 1):
            bucket.put(f"landing/{{landed}}.json", f'{{{{"id": {{landed}}}}}}')
        project.environment |= store.variables()
        project.silt("run")
        assert project.rows("FROM bench.gold") == [[str(age)]]
        project.environment |= proxy.variables()
        proxy.requests.clear()
        assert project.silt("run").stdout.count("unchanged") == 3
        print(age, len(proxy.requests))
"""
LAYERS = {
    "bronze": "source FILES (path '@{lake}/landing', max_files_per_batch 1), kind APPEND); "
    "FROM @source",
    "silver": "source STREAM (table bench.bronze), kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));"
    "FROM @source",
    "gold": "kind MATERIALIZED_VIEW); SELECT count(*) AS n FROM bench.silver",
}

# For each kind of work: the model, and the columns to compare.
WORK = {
    "copy": ("source STREAM (table raw), kind APPEND); FROM @source WHERE amount > 1", COLUMNS),
    "aggregate": (
        """kind FULL); SELECT customer_id, status, count(*) AS n, max(reference) AS reference
        FROM raw GROUP BY ALL""",
        "customer_id, status, n, reference",
    ),
    "upsert": (
        """source STREAM (table raw),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by updated_at)); FROM @source""",
        COLUMNS,
    ),
}
SPARK_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "8g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "8",
    "spark.databricks.delta.snapshotPartitions": "2",
}


def count_idle_requests(bench: Bench) -> None:
    """Counts the requests to MinIO of a run with nothing to do, as its tables age."""
    for name, rest in LAYERS.items():
        bench.write(f"models/{name}.sql", f"MODEL (name bench.{name}, {rest}")
    ages = [1, bench.scaled(30), bench.scaled(900)]
    program = python(COUNT_REQUESTS.format(tests=str(ROOT / "tests"), ages=ages))
    for line in subprocess.check_output(program, cwd=bench.folder, text=True).splitlines():
        age, requests = map(int, line.split())
        each = requests / len(LAYERS)
        report(f"{requests} requests after {age} batches, per model", each, "at most 4", each <= 4)


def against_spark(bench: Bench) -> None:
    """First builds of 1,000 and of 3M rows, natively and with engine spark on the same cores."""
    spark = {"master": "local[*]", "python": sys.executable, "conf": SPARK_CONF}
    bench.write("silt.yaml", json.dumps({"spark": spark}))
    local = ["env", "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost"]
    for rows in (1000, bench.scaled(3_000_000)):
        bench.remove("warehouse")
        bench.run(silt("sql", f"CREATE TABLE raw AS {payments(f'range({rows})')}"))
        for work, (rest, columns) in WORK.items():
            print(f"  {work}, {rows:,} rows ({bench.megabytes('warehouse/raw'):.0f} MB)")
            contenders = {}
            for engine in ("native", "spark"):
                header = f"MODEL (name {engine}.{work}, engine {engine}, "
                bench.write(f"models/{engine}.sql", header + rest)
                command = local + silt("run", f"{engine}.{work}")
                contenders[engine] = Contender(
                    command, partial(bench.remove, f"warehouse/{engine}")
                )
            bench.compare(contenders)
            bench.check_equal(columns, [f"native.{work}", f"spark.{work}"])
