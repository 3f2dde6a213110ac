"""Measures silt beside its peers, as whole processes, and checks that their results agree."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import (
    branches,
    continuous,
    dbt,
    files,
    growth,
    iceberg,
    kafka,
    keys,
    log,
    parallel,
    pipeline,
    postgres,
    replicas,
    scaling,
    upsert,
    views,
    year,
)
from benchmarks.measure import ROOT, Bench


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Bench], None]
    # Options of the command take the place of these.
    repeats: int = 3
    scale: float = 1


# One run of these gives all figures of docs/performance.md.
PUBLISHED = {
    "pipeline": Benchmark(pipeline.three_layers, repeats=1),
    "first-build": Benchmark(pipeline.first_build, repeats=1),
    "dbt": Benchmark(dbt.star_schema),
    "branches": Benchmark(branches.edit_and_promote),
    "upsert": Benchmark(upsert.scattered),
    "iceberg-upsert": Benchmark(iceberg.publish_upsert, repeats=15),
    "pyiceberg": Benchmark(iceberg.against_pyiceberg),
    "iceberg-old": Benchmark(iceberg.append_to_old_table),
    "json": Benchmark(files.load_json),
    "csv": Benchmark(files.load_csv),
    "tables-load": Benchmark(replicas.first_load, repeats=1),
    "tables-log": Benchmark(replicas.follow),
    "kafka": Benchmark(kafka.load_topic, repeats=5),
    "continuous": Benchmark(continuous.reach_gold, repeats=1),
    "parallel": Benchmark(parallel.small_upserts),
    "distant": Benchmark(parallel.distant_upserts, repeats=1),
    "requests": Benchmark(scaling.count_idle_requests),
    "spark": Benchmark(scaling.against_spark, repeats=1),
    "views": Benchmark(views.against_duckdb),
    "views-auto": Benchmark(views.choice_of_strategy, repeats=1, scale=0.1),
    "history": Benchmark(growth.long_history),
    "appended": Benchmark(growth.growing_file),
    "one-row": Benchmark(upsert.one_row),
    "idle": Benchmark(growth.idle_models),
    "uuid": Benchmark(keys.random_keys, repeats=2),
    "uuid-huge": Benchmark(keys.upserts_into_huge, repeats=2),
    "memory": Benchmark(growth.beyond_memory),
    "year": Benchmark(year.hourly_upserts),
}
# These run only when they are named.
FURTHER = {
    "larger": Benchmark(growth.larger_table),
    "aged": Benchmark(growth.scan_after_upserts),
    "old-log": Benchmark(log.append_to_old_log),
    "many-files": Benchmark(files.few_among_many),
    "postgres": Benchmark(postgres.replicate),
}
BENCHMARKS = PUBLISHED | FURTHER


def query_numbers(text: str) -> tuple[int, ...]:
    numbers = tuple(map(int, text.split(",")))
    if not all(1 <= number <= 22 for number in numbers):
        raise argparse.ArgumentTypeError("the queries are numbered from 1 to 22")
    return numbers


def percentages(text: str) -> tuple[float, ...]:
    shares = tuple(map(float, text.split(",")))
    if not all(0 < share <= 50 for share in shares):
        raise argparse.ArgumentTypeError("a share is above 0 and at most 50")
    return shares


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_view_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("views and views-auto").add_argument
    add("--queries", type=query_numbers, default=(), help="as in 1,3,18 (default: all)")
    add("--shares", type=percentages, default=(), help="for views-auto, in percent, as in 0.1,10")
    add("--keys", choices=["contiguous", "scattered"], help="for views (default: both)")
    add("--keep", type=absolute, metavar="DIR", help="reuse tables, views and DuckDB's times here")
    add("--rebuild", action="store_true", help="build the kept views again")
    add("--tpch-data", type=absolute, metavar="DIR", help="tpchgen-cli's Parquet for this scale")


def listing(benchmarks: dict[str, Benchmark]) -> str:
    return "\n".join(f"  {name:16}{each.run.__doc__}" for name, each in benchmarks.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listing(PUBLISHED)}\n\nonly when named:\n{listing(FURTHER)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: the first list below")
    parser.add_argument("--scale", type=float, help="share of the full data size")
    parser.add_argument("--repeats", type=int, help="runs to take the median of")
    add_view_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    for name in given.pop("names") or PUBLISHED:
        benchmark = BENCHMARKS[name]
        options: dict[str, Any] = {"repeats": benchmark.repeats, "scale": benchmark.scale, **given}
        print(f"\n{name}: {benchmark.run.__doc__}", flush=True)
        start = time.monotonic()
        # Beside the build, since the system's temporary folder may be in memory.
        with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-") as folder:
            benchmark.run(Bench(Path(folder), **options))
        print(f"  {name} took {(time.monotonic() - start) / 60:.1f} minutes", flush=True)


main()
