import functools
import shutil

from benchmarks.data import COLUMNS, payments, scattered_ids
from benchmarks.log import append_to_old_log
from benchmarks.measure import Bench, Contender, duckdb, python, report, silt
from benchmarks.upsert import MODEL

SETTINGS = ["false", "v2", "v3"]

PYICEBERG = """
import os, pyarrow.dataset, pyarrow.parquet
from pyiceberg.catalog.sql import SqlCatalog
place = os.path.abspath("pyiceberg")
os.makedirs(place, exist_ok=True)
catalog = SqlCatalog("bench", uri=f"sqlite:///{place}/catalog.db", warehouse=f"file://{place}")
"""

PYICEBERG_LOAD = f"""{PYICEBERG}
rows = pyarrow.dataset.dataset("base").to_table()
catalog.create_namespace("t")
catalog.create_table("t.payments", rows.schema).append(rows)
"""

PYICEBERG_UPSERT = f"""{PYICEBERG}
batch = pyarrow.parquet.read_table("landing/batch.parquet")
catalog.load_table("t.payments").upsert(batch, join_cols=["id"])
"""


def prepare(bench: Bench, rows: int, changes: int, settings: list[str]) -> dict[str, Contender]:
    """Loads a warehouse for each setting, and lands the batch."""
    bench.model(MODEL)
    environments = ", ".join(f"s{s}: {{warehouse: {s}, iceberg: {s}}}" for s in settings)
    bench.write("silt.yaml", f"environments: {{{environments}}}\n")
    base = payments(f"range({rows})")
    bench.run(duckdb(f"COPY ({base}) TO 'base' (FORMAT parquet, FILE_SIZE_BYTES '128MB')"))
    bench.copy("base", "landing")
    ids = scattered_ids(rows, changes)
    stored = f"(FROM {ids} AS ids(id) WHERE id < {rows})"
    # Batches of outdated rows leave the table as it is, but for its index.
    for name, batch in [
        ("old2", payments(stored, -2)),
        ("old3", payments(stored, -3)),
        ("batch", payments(ids, 1)),
    ]:
        for setting in settings:
            bench.run(silt("run", "--env", f"s{setting}"))
        bench.remove("landing")
        (bench.folder / "landing").mkdir()
        bench.run(duckdb(f"COPY ({batch}) TO 'landing/{name}.parquet'"))
    print(f"  {rows:,} rows, {changes:,} upserts")
    for setting in settings:
        bench.copy(setting, f"{setting}.before")
    return {
        f"silt, iceberg: {s}": Contender(
            silt("run", "--env", f"s{s}"), functools.partial(bench.copy, f"{s}.before", s)
        )
        for s in settings
    }


def publish_upsert(bench: Bench) -> None:
    """what publishing as Iceberg adds to 200,000 scattered upserts into 20M rows"""
    contenders = prepare(bench, bench.scaled(20_000_000), bench.scaled(200_000), SETTINGS)
    plain, *published = bench.compare(contenders).values()
    bench.check_equal(
        COLUMNS, ["delta.`false/t/payments`", "iceberg.`v2/t/payments`", "iceberg.`v3/t/payments`"]
    )
    for setting, cost in zip(SETTINGS[1:], published, strict=True):
        percent = 100 * (cost.seconds / plain.seconds - 1)
        report(f"percent added by {setting}", percent, "at most 15", percent <= 15)


def against_pyiceberg(bench: Bench) -> None:
    """2,000 scattered upserts into 2M rows of an Iceberg table, beside PyIceberg"""
    contenders = prepare(bench, bench.scaled(2_000_000), bench.scaled(2_000), ["v2"])
    bench.run(python(PYICEBERG_LOAD))
    shutil.copytree(bench.folder / "pyiceberg", bench.folder / "pyiceberg.before")

    # Its catalog is changed in place, so links would not do.
    def reset() -> None:
        bench.remove("pyiceberg")
        shutil.copytree(bench.folder / "pyiceberg.before", bench.folder / "pyiceberg")

    contenders["PyIceberg upsert"] = Contender(python(PYICEBERG_UPSERT), reset)
    ours, theirs = bench.compare(contenders).values()
    bench.check_equal(COLUMNS, ["iceberg.`v2/t/payments`", "iceberg.`pyiceberg/t/payments`"])
    print(f"  times faster than PyIceberg: {theirs.seconds / ours.seconds:.2f}")


def append_to_old_table(bench: Bench) -> None:
    """a small commit that is published as Iceberg at commit 5,000, against commit 100"""
    append_to_old_log(bench, "TBLPROPERTIES (silt.iceberg = true)")
    bench.check_equal("id", ["t.old", "iceberg.`warehouse/t/old`"])
