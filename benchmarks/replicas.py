"""Many tables of one Postgres database, from one model's file."""

import os
import time
from dataclasses import replace

from benchmarks.data import COLUMNS
from benchmarks.measure import Bench, Contender, report, silt
from benchmarks.postgres import INSERT, TABLE, check, drain_beside, mixed_changes
from tests.servers import Database, Postgres

MODEL = "MODEL (name 'bench.{table}', source CDC (connection db, tables ('*')), kind REPLICA);"
DLT = """
import dlt
from dlt.sources.sql_database import sql_database
tables = sql_database({url!r}, backend="connectorx")
target = dlt.destinations.filesystem({folder!r} + "/lake")
pipeline = dlt.pipeline("bench", {folder!r} + "/work", destination=target, dataset_name="shop")
pipeline.run(tables, table_format="delta")
"""
# Sling writes no Delta table, and for Parquet it would download an extension of DuckDB.
SLING = """
source: DB
target: LOCAL
defaults: {{mode: full-refresh, object: 'file://{folder}/{{stream_table}}.csv'}}
streams:
  public.*:
"""


def sling(bench: Bench, database: Database) -> Contender:
    bench.write("sling.yaml", SLING.format(folder=bench.folder / "sling"))
    settings = [f"DB={database.url}?sslmode=disable", f"HOME={bench.folder}"]
    command = ["sh", "-c", 'exec "$SLING" run -r sling.yaml 2> sling.log']
    return Contender(
        ["env", "SLING_DISABLE_TELEMETRY=true", *settings, *command], lambda: bench.remove("sling")
    )


def for_each(statements: str, count: int) -> str:
    return "\n".join(statements.replace("payments", f"t{n}") for n in range(count))


def make_project(bench: Bench, server: Postgres, count: int, rows: int) -> tuple[Bench, Database]:
    database = server.new_database()
    database.sql(for_each(f"{TABLE}; {INSERT.format(1, rows)}", count) + "VACUUM ANALYZE;")
    project = replace(bench, folder=bench.folder / database.name)
    project.model(MODEL)
    project.write("silt.yaml", f"connections:\n  db: {database.url}\n")
    return project, database


def check_all(bench: Bench, database: Database, count: int, names: list[str]) -> None:
    def union(name: str) -> str:
        selects = (f"SELECT {COLUMNS} FROM {name.format(f't{n}')}" for n in range(count))
        return f"({' UNION ALL '.join(selects)})"

    check(bench, database, list(map(union, names)), union("{}"))


def first_load(bench: Bench) -> None:
    """a first load of 100 tables of 50,000 rows, beside dlt's sql_database and Sling"""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    with Postgres("shared_buffers=2GB", "autovacuum=off") as server:
        bench, database = make_project(bench, server, 100, bench.scaled(50_000))

        def start_over() -> None:
            bench.remove("warehouse")
            database.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
            names = database.sql("SELECT pubname FROM pg_publication")
            database.sql("".join(f"DROP PUBLICATION {name};" for (name,) in names))

        program = DLT.format(url=database.url, folder=str(bench.folder / "dlt"))
        dlt = Contender([os.environ["DLT_PYTHON"], "-c", program], lambda: bench.remove("dlt"))
        contenders = {"silt": Contender(silt("run"), start_over), "dlt": dlt}
        costs = bench.compare({**contenders, "Sling": sling(bench, database)})
        copies = ["bench.{}", "delta.`dlt/lake/shop/{}`", "read_csv('sling/{}.csv')"]
        check_all(bench, database, 100, copies)
        print(f"  times faster than Sling: {costs['Sling'].seconds / costs['silt'].seconds:.2f}")
        ratio = costs["dlt"].seconds / costs["silt"].seconds
        report("times faster than dlt", ratio, "at least 3", ratio >= 3)


def follow(bench: Bench) -> None:
    """1M mixed changes to 200 tables beside pg_recvlogical, and an idle run beside one table's"""
    count, rows = 200, max(bench.scaled(50_000), 10_000)
    with Postgres("shared_buffers=2GB", "max_wal_size=8GB", "autovacuum=off") as server:
        many, database = make_project(bench, server, count, rows)
        many.run(silt("run"))
        ((start,),) = database.sql("SELECT pg_current_wal_flush_lsn()")
        costs = drain_beside(many, database, for_each(mixed_changes(rows), count), has_peer=True)
        check_all(many, database, count, ["bench.{}"])
        ratio = costs["silt"].seconds / costs["pg_recvlogical"].seconds
        report("silt over pg_recvlogical", ratio, "at most 1.5", ratio <= 1.5)
        peak = costs["silt"].peak_mb
        report("silt's peak memory in GB", peak / 1000, "under 1", peak < 1000)
        time.sleep(1)
        decoded = f"SELECT sum(total_bytes) / (pg_current_wal_lsn() - '{start}')"
        share = float(database.sql(f"{decoded} FROM pg_stat_replication_slots")[0][0])
        report("bytes decoded over those of the log", share, "at most 1.2", share <= 1.2)

        one, _ = make_project(bench, server, 1, rows)
        idle = {"200 tables": many, "one table": one}
        for project in idle.values():
            project.run(silt("run"))
        runs = {
            name: Contender(silt("run", "--project", str(p.folder))) for name, p in idle.items()
        }
        large, small = bench.compare(runs).values()
        ratio = large.seconds / small.seconds
        report("an idle run over that of one table", ratio, "at most 5", ratio <= 5)
