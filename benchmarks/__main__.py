"""Measures silt beside its peers, as whole processes, and checks that their results agree."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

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

BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    "pipeline": pipeline.three_layers,
    "branches": branches.edit_and_promote,
    "dbt": dbt.star_schema,
    "first-build": pipeline.first_build,
    "upsert": upsert.scattered,
    "uuid": keys.random_keys,
    "uuid-huge": keys.upserts_into_huge,
    "larger": growth.larger_table,
    "history": growth.long_history,
    "appended": growth.growing_file,
    "aged": growth.scan_after_upserts,
    "year": year.hourly_upserts,
    "idle": growth.idle_models,
    "parallel": parallel.small_upserts,
    "distant": parallel.distant_upserts,
    "memory": growth.beyond_memory,
    "one-row": upsert.one_row,
    "old-log": log.append_to_old_log,
    "iceberg-upsert": iceberg.publish_upsert,
    "iceberg-old": iceberg.append_to_old_table,
    "pyiceberg": iceberg.against_pyiceberg,
    "json": files.load_json,
    "csv": files.load_csv,
    "many-files": files.few_among_many,
    "postgres": postgres.replicate,
    "tables-load": replicas.first_load,
    "tables-log": replicas.follow,
    "kafka": kafka.load_topic,
    "continuous": continuous.reach_gold,
    "requests": scaling.count_idle_requests,
    "spark": scaling.against_spark,
    "views": views.against_duckdb,
    "views-auto": views.choice_of_strategy,
}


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


def main() -> None:
    listing = "\n".join(f"  {name:12}{run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="share of the full data size")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    add_view_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    options = {key: value for key, value in vars(arguments).items() if key != "names"}
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        # Beside the build, since the system's temporary folder may be in memory.
        with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-") as folder:
            BENCHMARKS[name](Bench(Path(folder), **options))


main()
