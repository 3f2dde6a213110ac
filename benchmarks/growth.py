"""What must stay cheap as tables, histories and projects grow."""

import os
import statistics
from collections.abc import Callable
from functools import partial

from benchmarks.data import COLUMNS, payments, recent_ids, scattered_ids
from benchmarks.measure import Bench, Contender, Cost, duckdb, report, silt
from benchmarks.spark import available_now

# Two threads run out of memory in less.
LEAST_LIMIT_MB = 200


def upserting(name: str) -> str:
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by updated_at)"
    header = f"MODEL (name {name}.payments, source FILES (path 'for_{name}'), kind {kind});"
    return f"{header} SELECT * EXCLUDE (_rescued_data) FROM @source"


def land(bench: Bench, name: str, ids: str, revision: int) -> None:
    (bench.folder / f"for_{name}").mkdir(exist_ok=True)
    bench.run(duckdb(f"COPY ({payments(ids, revision)}) TO 'for_{name}/{revision}.parquet'"))


def check_upserts(bench: Bench, name: str, others: str) -> None:
    """The table must hold each key's newest landed row, or else that of `others`."""
    newest = "updated_at = max(updated_at) OVER (PARTITION BY id)"
    landed = f"WITH landed AS (FROM 'for_{name}/*.parquet' QUALIFY {newest})"
    expected = f"({landed} FROM landed UNION ALL FROM {others} ANTI JOIN landed USING (id))"
    bench.check_equal(COLUMNS, [f"{name}.payments", expected])


def larger_table(bench: Bench) -> None:
    """the same 200,000 recent keys into 20M rows and into 200M"""
    sizes = {"small": bench.scaled(20_000_000), "large": bench.scaled(200_000_000)}
    bench.write("silt.yaml", "name: bench\n")
    contenders = {}
    for name, rows in sizes.items():
        # Both tables end at the same key.
        table = payments(f"range({sizes['large'] - rows}, {sizes['large']})")
        properties = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
        bench.run(silt("sql", f"CREATE TABLE before_{name}.payments {properties} AS {table}"))
        bench.write(f"models/{name}.sql", upserting(name))
        land(bench, name, recent_ids(sizes["large"], bench.scaled(200_000)), 1)
        reset = partial(bench.copy, f"warehouse/before_{name}", f"warehouse/{name}")
        contenders[f"into {rows:,}"] = Contender(silt("run", f"{name}.payments"), reset)
    small, large = bench.compare(contenders).values()
    for name in sizes:
        check_upserts(bench, name, f"before_{name}.payments")
    time, memory = large.seconds / small.seconds, large.peak_mb / small.peak_mb
    report("times as long", time, "at most 1.5", time <= 1.5)
    report("times the memory", memory, "at most 1.5", memory <= 1.5)


def scan_after_upserts(bench: Bench) -> None:
    """a scan of 20M rows after 200 upserts of 20,000 scattered keys, and of a fresh copy"""
    rows = bench.scaled(20_000_000)
    bench.model(upserting("aged"))
    land(bench, "aged", f"range({rows})", 0)
    bench.run(silt("run"))
    seconds = 0.0
    for revision in range(1, 201):
        land(bench, "aged", scattered_ids(rows, rows // 1000, revision), revision)
        seconds += bench.run(silt("run")).seconds
    bench.run(silt("sql", "CREATE TABLE fresh.payments AS FROM aged.payments"))
    files = bench.query("SELECT numFiles FROM (DESCRIBE DETAIL aged.payments)")
    print(f"  the upserts took {seconds:.0f} s and left {files} files")
    sums = "status, count(*), sum(amount), max(customer_id), max(reference), max(updated_at)"
    scan = f"SELECT {sums} FROM {{}}.payments GROUP BY status"
    scans = {name: Contender(silt("sql", scan.format(name))) for name in ("aged", "fresh")}
    aged, fresh = bench.compare(scans).values()
    check_upserts(bench, "aged", "fresh.payments")
    ratio = aged.seconds / fresh.seconds
    report("times as long", ratio, "at most 1.3", ratio <= 1.3)


def idle_models(bench: Bench) -> None:
    """100 models with nothing to do, beside one Spark availableNow run with nothing to do"""
    bench.write("silt.yaml", "name: bench\n")
    for n in range(25):
        bench.write(f"in{n}/0.json", "".join(f'{{"id": {i}, "n": {n}}}\n' for i in range(100)))
        keyed = "kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
        models = {
            "bronze": f"source FILES (path 'in{n}'), kind APPEND); FROM @source",
            "silver": f"source STREAM (table bronze.t{n}), {keyed}); FROM @source",
            "gold": f"kind MATERIALIZED_VIEW); SELECT n, count(*) c FROM silver.t{n} GROUP BY n",
            "report": f"kind FULL); FROM gold.t{n}",
        }
        for layer, rest in models.items():
            bench.write(f"models/{layer}{n}.sql", f"MODEL (name {layer}.t{n}, {rest}")
    commands = {"silt": silt("run"), "Spark": available_now("in0", "id LONG, n LONG")}
    for command in commands.values():
        bench.run(command)
    ours, theirs = bench.compare({name: Contender(run) for name, run in commands.items()}).values()
    bench.check_equal("id, n", ["bronze.t0", "delta.`spark/bronze`"])
    ratio = theirs.seconds / ours.seconds
    report("times faster", ratio, "at least 100", ratio >= 100)


def beyond_memory(bench: Bench) -> None:
    """a first load of 40M rows and an upsert of as many, each ten times --memory-limit"""
    rows = bench.scaled(40_000_000)
    bench.model(upserting("big"))
    for revision, work in enumerate(["first load", "upsert"]):
        first = revision * rows // 10
        land(bench, "big", f"range({first}, {first + rows})", revision)
        size = (bench.folder / f"for_big/{revision}.parquet").stat().st_size
        limit = max(size // 10**7, LEAST_LIMIT_MB)
        cost = bench.run(silt("run", "--memory-limit", f"{limit}MB"))
        print(
            f"  {work}: {cost.seconds:.1f} s and {cost.peak_mb:.0f} MB, with a limit of {limit} MB"
        )
        ratio = cost.peak_mb / limit
        report("times the limit", ratio, "at most 1.5", ratio <= 1.5)
    check_upserts(bench, "big", "'for_big/0.parquet'")


def one_more(bench: Bench, sizes: dict[str, int], arrive: Callable[[str, int], None]) -> None:
    """Loads each model, and times its runs after one small arrival each."""
    costs: dict[str, list[Cost]] = {name: [] for name in sizes}
    for name in sizes:
        bench.run(silt("run", name))
    for step in range(3 * bench.repeats):
        for name, each in costs.items():
            arrive(name, step)
            os.sync()
            each.append(bench.run(silt("run", name)))
    small, large = (statistics.median(cost.seconds for cost in each) for each in costs.values())
    print(f"  {small:.3f} s against {large:.3f} s")
    report("times as long", large / small, "at most 1.5", large <= 1.5 * small)


def long_history(bench: Bench) -> None:
    """one more event under scd_type 2, for a key with 20,000 and with 200,000"""
    sizes = {"small": bench.scaled(20_000), "large": bench.scaled(200_000)}
    bench.write("silt.yaml", "name: bench\n")

    def event(n: int) -> str:
        return f'{{"id": 1, "seq": {n}, "price": {n * 7}}}\n'

    for name, count in sizes.items():
        kind = "APPLY_CHANGES (keys id, sequence_by seq, scd_type 2)"
        header = f"MODEL (name {name}, source FILES (path 'for_{name}'), kind {kind});"
        bench.write(f"models/{name}.sql", f"{header} SELECT id, seq, price FROM @source")
        bench.write(f"for_{name}/first.json", "".join(map(event, range(count))))
    one_more(
        bench, sizes, lambda name, n: bench.write(f"for_{name}/{n}.json", event(sizes[name] + n))
    )
    for name in sizes:
        ends = "seq AS __START_AT, lead(seq) OVER (ORDER BY seq) AS __END_AT"
        expected = f"(SELECT *, {ends} FROM 'for_{name}/*.json')"
        bench.check_equal("id, price, __START_AT, __END_AT", [name, expected])


def growing_file(bench: Bench) -> None:
    """a line appended to a file of 80 MB, and to one of 800 MB"""
    sizes = {"small": bench.scaled(800_000), "large": bench.scaled(8_000_000)}
    bench.write("silt.yaml", "name: bench\n")
    for name, lines in sizes.items():
        header = f"MODEL (name {name}, source FILES (path '{name}.json'), kind APPEND);"
        bench.write(f"models/{name}.sql", f"{header} SELECT id, text FROM @source")
        rows = f"SELECT id, repeat(md5(id::VARCHAR), 3)[:77] AS text FROM range({lines}) r(id)"
        bench.run(duckdb(f"COPY ({rows}) TO '{name}.json'"))

    def append(name: str, step: int) -> None:
        with (bench.folder / f"{name}.json").open("a") as file:
            file.write(f'{{"id": {-1 - step}, "text": "more"}}\n')

    one_more(bench, sizes, append)
    for name in sizes:
        bench.check_equal("id, text", [name, f"'{name}.json'"])
