"""Branches of the pipeline of three layers."""

import shutil

from benchmarks.data import COLUMNS, payments
from benchmarks.measure import Bench, duckdb, report, silt
from benchmarks.pipeline import PROJECTS


def edit(bench: Bench, model: str, old: str, new: str) -> None:
    path = bench.folder / "models" / f"{model}.sql"
    path.write_text(path.read_text().replace(old, new))


def edit_and_promote(bench: Bench) -> None:
    """a branch of the three layers that edits gold, and the promotion of one that edits silver"""
    shutil.copytree(PROJECTS / "silt", bench.folder, dirs_exist_ok=True)
    edit(bench, "bronze", "../landing", "landing")
    rows = payments(f"range({bench.scaled(20_000_000)})")
    bench.run(duckdb(f"COPY ({rows}) TO 'landing' (FORMAT parquet, FILE_SIZE_BYTES '128MB')"))
    bench.run(silt("run"))
    warehouse = bench.megabytes("warehouse")

    def once(name: str, *arguments: str) -> float:
        cost = bench.run(silt(*arguments))
        print(f"  {name:26}{cost.seconds:8.3f} s{cost.peak_mb:8.0f} MB", flush=True)
        return cost.seconds

    edit(bench, "gold", "count(*)", "count(*) FILTER (amount > 100)")
    once("a branch that edits gold", "run", "--branch", "gold")
    written = bench.megabytes("warehouse") - warehouse
    print(f"  it writes {written:.3f} MB beside {warehouse:.0f} MB")
    share = 100 * written / warehouse
    report("percent of the warehouse's bytes", share, "under 1", share < 1)
    once("its diff", "diff", "--branch", "gold")
    bench.run(silt("promote", "gold", "--yes"))

    edit(bench, "silver", "*", "* REPLACE (upper(reference) AS reference)")
    build = once("a branch that edits silver", "run", "--branch", "silver")
    once("its diff", "diff", "--branch", "silver")
    promotion = once("its promotion", "promote", "silver", "--yes")
    report(
        "times as long to build as to promote", build / promotion, "over 20", build > 20 * promotion
    )
    bench.run(silt("run"))
    expected = "(SELECT * REPLACE (upper(reference) AS reference) FROM lake.bronze)"
    bench.check_equal(COLUMNS, ["lake.silver", expected])
    bench.run(silt("verify", "--strict", "lake.gold"))
