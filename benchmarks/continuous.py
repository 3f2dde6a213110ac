"""The time from a file's arrival until gold shows it, over a long continuous run."""

import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import Bench, Contender, report, silt
from benchmarks.spark import available_now

MODELS = {
    "bronze": "source FILES (path 'landing'), kind APPEND); FROM @source",
    "silver": """source STREAM (table bench.bronze),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by version));
        SELECT id, region, amount::DECIMAL(12, 2) AS amount, version FROM @source""",
    "gold": """kind MATERIALIZED_VIEW);
        SELECT region, count(*) AS n, sum(amount) AS total FROM bench.silver GROUP BY ALL""",
}
KEYS = 10_000
ROWS_PER_FILE = 100

SPARK = available_now("few", "id LONG, region STRING, amount DOUBLE, version LONG")


def land(bench: Bench, folder: str, version: int) -> None:
    """The first file has every key, so that the tables below bronze keep their size."""
    chance = random.Random(version)
    keys = chance.sample(range(KEYS), ROWS_PER_FILE if version else KEYS)
    rows = (
        {"id": key, "region": f"r{key % 20}", "amount": chance.randrange(10**6) / 100}
        for key in keys
    )
    bench.write("next", "".join(json.dumps({**row, "version": version}) + "\n" for row in rows))
    (bench.folder / folder).mkdir(exist_ok=True)
    (bench.folder / "next").rename(bench.folder / folder / f"{version:05}.json")


def resident_mb(process_id: int) -> float:
    return int(Path(f"/proc/{process_id}/statm").read_text().split()[1]) * 4096 / 1e6


def follow(bench: Bench, batches: int) -> tuple[list[float], list[float]]:
    """Each batch's seconds, and the memory after it."""
    seconds, memory = [], []
    command = silt("run", "--continuous", "--json")
    with subprocess.Popen(command, cwd=bench.folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            for version in range(batches + 1):
                if version:
                    land(bench, "landing", version)
                start = time.perf_counter()
                while (result := json.loads(process.stdout.readline()))["model"] != "bench.gold":
                    if result["status"] != "changed":
                        sys.exit(f"unexpected: {result}")
                seconds.append(time.perf_counter() - start)
                memory.append(resident_mb(process.pid))
        finally:
            process.terminate()
    return seconds[1:], memory[1:]


def reach_gold(bench: Bench) -> None:
    """Follows 5,000 small files through three models in continuous mode."""
    bench.write("silt.yaml", "name: bench\n")
    for name, rest in MODELS.items():
        bench.write(f"models/{name}.sql", f"MODEL (name bench.{name}, {rest};")
    land(bench, "landing", 0)
    seconds, memory = follow(bench, bench.scaled(5000))
    newest = "(FROM bench.bronze QUALIFY version = max(version) OVER (PARTITION BY id))"
    totals = "count(*) AS n, sum(amount::DECIMAL(12, 2)) AS total"
    sums = f"(SELECT region, {totals} FROM {newest} GROUP BY ALL)"
    bench.check_equal("region, n, total", ["bench.gold", sums])

    versions = iter(range(1, bench.repeats + 2))
    land(bench, "few", next(versions))
    bench.run(SPARK)
    run = Contender(SPARK, lambda: land(bench, "few", next(versions)))
    spark = bench.compare({"Spark, into bronze alone": run})["Spark, into bronze alone"]
    same = f"(FROM bench.bronze WHERE version BETWEEN 1 AND {bench.repeats + 1})"
    bench.check_equal("id, region, amount, version", [same, "delta.`spark/bronze`"])

    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=100)[98]
    print(f"  file to gold: median {1000 * median:.0f} ms, 99th percentile {1000 * slow:.0f} ms")
    report(
        "Spark over the median", spark.seconds / median, "at least 50", spark.seconds >= 50 * median
    )
    tenth = len(seconds) // 10
    for what, values in [("ms a batch", [1000 * each for each in seconds]), ("MB", memory)]:
        steps = [statistics.median(values[i * tenth : (i + 1) * tenth]) for i in range(10)]
        print(f"  median {what}, by tenth of the run: {' '.join(f'{step:.0f}' for step in steps)}")
        report("last over first", steps[-1] / steps[0], "at most 1.1", steps[-1] <= 1.1 * steps[0])
