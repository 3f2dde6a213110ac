"""Bronze, silver and gold in silt and in its peers. Their projects are in benchmarks/pipelines."""

import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks.data import COLUMNS, payments, recent_ids
from benchmarks.measure import NEWEST_DUCKDB, Bench, Command, Contender, duckdb, report, silt

PROJECTS = Path(__file__).parent / "pipelines"
OFFLINE = [
    "DBT_SEND_ANONYMOUS_USAGE_STATS=false",
    "DO_NOT_TRACK=1",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS=true",
    "RUNTIME__DLTHUB_TELEMETRY=false",
]
# All changes come after the first load, so that a peer can tell them by their time.
DAYS_LATER = 400
# The share of the keys that changes, and the share of a full build's time to be saved.
CASES = {"nothing new": (0, 99.7), "1% of recent keys": (1, 96), "10% of recent keys": (10, 90)}
IN_DUCKDB = """
ATTACH 'peer.duckdb'; USE peer;
CREATE TABLE bronze AS FROM 'landing/*.parquet';
CREATE TABLE silver AS
    FROM bronze QUALIFY row_number() OVER (PARTITION BY id ORDER BY updated_at DESC) = 1;
CREATE TABLE gold AS
    SELECT created_at::DATE AS day, status, count(*) AS payments,
           sum(amount::DECIMAL(12, 2)) AS revenue
    FROM silver GROUP BY ALL;
CHECKPOINT"""


def commands(now: str) -> dict[str, Command]:
    peers = Path(os.environ["PEERS_PYTHON"])
    in_folder = {
        "silt": silt("run"),
        "sqlmesh": [str(peers), "run.py", now],
        "dbt": [str(peers.with_name("dbt")), "run", "--quiet", "--no-version-check"],
        "dlt": [os.environ["DLT_PYTHON"], "run.py"],
    }
    settings = [f"PYTHONPATH={NEWEST_DUCKDB}", "PYTHONDONTWRITEBYTECODE=", *OFFLINE]
    return {name: ["env", "--chdir", name, *settings, *run] for name, run in in_folder.items()}


def race(bench: Bench, start: Path, now: str) -> float:
    """Each tool runs from its folder in `start`. Gives silt's seconds."""

    def reset(name: str) -> None:
        bench.remove(name)
        shutil.copytree(start / name, bench.folder / name)

    runs = {name: Contender(run, partial(reset, name)) for name, run in commands(now).items()}
    seconds = bench.compare(runs)["silt"].seconds
    for table, columns in [("silver", COLUMNS), ("gold", "day, status, payments, revenue")]:
        tables = [f"delta.`silt/warehouse/lake/{table}`"]
        # dlt gives every timestamp a zone.
        rows = "SELECT " + columns.replace("created_at, updated_at", "COLUMNS('_at$')::TIMESTAMP")
        for peer in list(runs)[1:]:
            export = f"COPY ({rows} FROM peer.lake.{table}) TO '{peer}.parquet'"
            bench.run(duckdb(f"ATTACH '{peer}/peer.duckdb' (READ_ONLY); {export}"))
            tables.append(f"'{peer}.parquet'")
        bench.check_equal(columns, tables)
    return seconds


def three_layers(bench: Bench) -> None:
    """bronze, silver and a gold view of 20M rows, beside SQLMesh, dbt-duckdb and dlt"""
    rows = bench.scaled(20_000_000)
    bench.write("silt.yaml", "name: bench\n")
    base = payments(f"range({rows})")
    bench.run(duckdb(f"COPY ({base}) TO 'landing' (FORMAT parquet, FILE_SIZE_BYTES '128MB')"))
    print(f"  full build of {rows:,} rows")
    full = race(bench, PROJECTS, "2024-12-01")
    (bench.folder / "built").mkdir()
    for name in commands(""):
        (bench.folder / name).rename(bench.folder / "built" / name)
    for case, (percent, target) in CASES.items():
        print(f"  {case}")
        if percent:
            changes = payments(recent_ids(rows, rows * percent // 100), DAYS_LATER)
            bench.run(duckdb(f"COPY ({changes}) TO 'landing/changes.parquet'"))
        seconds = race(bench, bench.folder / "built", "2026-01-01" if percent else "2024-12-01")
        saved = 100 * (1 - seconds / full)
        report("percent of silt's full build saved", saved, f"at least {target}", saved >= target)


def first_build(bench: Bench) -> None:
    """the same three layers from nothing, beside DuckDB doing that in its own file"""
    rows = bench.scaled(20_000_000)
    bench.write("silt.yaml", "name: bench\n")
    base = payments(f"range({rows})")
    bench.run(duckdb(f"COPY ({base}) TO 'landing' (FORMAT parquet, FILE_SIZE_BYTES '128MB')"))
    shutil.copytree(PROJECTS / "silt", bench.folder / "silt")
    database = bench.folder / "peer.duckdb"
    ours, theirs = bench.compare(
        {
            "silt": Contender(
                ["env", "--chdir", "silt", *silt("run")], partial(bench.remove, "silt/warehouse")
            ),
            "DuckDB": Contender(duckdb(IN_DUCKDB), partial(database.unlink, missing_ok=True)),
        }
    ).values()
    for table, columns in [("silver", COLUMNS), ("gold", "day, status, payments, revenue")]:
        bench.run(duckdb(f"ATTACH 'peer.duckdb'; COPY peer.{table} TO 'peer.parquet'"))
        bench.check_equal(columns, [f"delta.`silt/warehouse/lake/{table}`", "'peer.parquet'"])
    speedup = theirs.seconds / ours.seconds
    report("times faster", speedup, "at least 1.2", speedup >= 1.2)
    report("silt's memory in MB", ours.peak_mb, "under 1000", ours.peak_mb < 1000)
