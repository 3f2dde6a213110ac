"""A first load from Postgres, and then its log, beside Postgres's own programs and dlt."""

import os
import sys

from benchmarks.data import COLUMNS
from benchmarks.measure import Bench, Contender, Cost, report, silt
from tests.servers import PROGRAMS, Database, Postgres

MODEL = """
MODEL (name bench.payments, source CDC (connection db, table payments),
       kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
SELECT * FROM @source;"""

TABLE = """
CREATE TABLE payments (id bigint PRIMARY KEY, customer_id bigint, amount numeric(12, 2),
                       status text, reference text, created_at timestamp, updated_at timestamp)"""

INSERT = """
INSERT INTO payments SELECT id, abs(hashint8(id)) % 1000000,
    abs(hashint8(-id - 1)) % 10000000 / 100.0,
    (ARRAY['paid', 'pending', 'refunded', 'failed'])[1 + id % 4], left(md5(id::text), 22),
    timestamp '2024-01-01' + id * interval '1 s', timestamp '2024-01-02' + id * interval '1 s'
FROM generate_series({}::bigint, {}) id;"""

DLT = """
import dlt
from dlt.sources.sql_database import sql_table
streaming = {{"return_type": "arrow_stream"}}
rows = sql_table({url!r}, "payments", backend="connectorx", backend_kwargs=streaming)
target = dlt.destinations.filesystem({folder!r} + "/lake")
pipeline = dlt.pipeline("bench", {folder!r} + "/work", destination=target, dataset_name="shop")
pipeline.run(rows, table_format="delta")
"""


def check(bench: Bench, database: Database, tables: list[str], rows: str = "payments") -> None:
    """Stops unless the tables hold what the database's does."""
    database.sql(f"\\copy (SELECT * FROM {rows} r) TO '{bench.folder}/all.csv' CSV")
    types = ["BIGINT", "BIGINT", "DECIMAL(12,2)", "VARCHAR", "VARCHAR", "TIMESTAMP", "TIMESTAMP"]
    copy = f"read_csv('all.csv', header = false, names = {COLUMNS.split(', ')}, types = {types})"
    casts = (f"{name}::{kind}" for name, kind in zip(COLUMNS.split(", "), types, strict=True))
    bench.check_equal(", ".join(casts), [copy, *tables])
    (bench.folder / "all.csv").unlink()


def report_cost(costs: dict[str, Cost], peer: str) -> None:
    ours = costs["silt"]
    if peer in costs:
        ratio = ours.seconds / costs[peer].seconds
        report(f"silt over {peer}", ratio, "at most 2", ratio <= 2)
    report("silt's peak memory in GB", ours.peak_mb / 1000, "under 1", ours.peak_mb < 1000)


def first_load(bench: Bench, database: Database) -> None:
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    program = DLT.format(url=database.url, folder=str(bench.folder / "dlt"))
    contenders = {
        "silt": Contender(silt("run"), lambda: bench.run(silt("drop", "bench.payments", "--yes"))),
        "COPY": Contender([*database.client, "-c", "COPY payments TO STDOUT"]),
        "dlt": Contender([os.environ["DLT_PYTHON"], "-c", program], lambda: bench.remove("dlt")),
    }
    costs = bench.compare(contenders)
    check(bench, database, ["bench.payments", "delta.`dlt/lake/shop/payments`"])
    report_cost(costs, "COPY")


def drain_beside(bench: Bench, database: Database, changes: str, has_peer: bool) -> dict[str, Cost]:
    """Times reading these changes from the log, each time from a copy of the slot."""
    ((slot,),) = database.sql("SELECT slot_name FROM pg_replication_slots")
    ((publication,),) = database.sql("SELECT string_agg(pubname, ',') FROM pg_publication")
    database.sql(f"SELECT pg_copy_logical_replication_slot('{slot}', 'kept')")
    bench.copy("warehouse", "kept")
    database.sql(f"{changes} VACUUM ANALYZE; CHECKPOINT;")
    ((end,),) = database.sql("SELECT pg_current_wal_flush_lsn()")

    def reset() -> None:
        bench.copy("kept", "warehouse")
        database.sql(f"SELECT pg_drop_replication_slot('{slot}')")
        database.sql(f"SELECT pg_copy_logical_replication_slot('kept', '{slot}')")

    drain = [str(PROGRAMS / "pg_recvlogical"), "-d", database.url, "-S", slot, "--start"]
    drain += ["-E", end, "-f", "-", "-o", "proto_version=1"]
    drain += ["-o", f"publication_names={publication}"]
    peer = {"pg_recvlogical": Contender(drain, reset)} if has_peer else {}
    costs = bench.compare({**peer, "silt": Contender(silt("run"), reset)})
    database.sql("SELECT pg_drop_replication_slot('kept')")
    return costs


def follow(bench: Bench, database: Database, changes: str, has_peer: bool) -> None:
    costs = drain_beside(bench, database, changes, has_peer)
    check(bench, database, ["bench.payments"])
    report_cost(costs, "pg_recvlogical")


def mixed_changes(rows: int) -> str:
    """Transactions of 400 scattered updates, 200 scattered deletes and 400 inserts."""
    statements = []
    for turn in range(rows // 10_000):
        keys = (
            "SELECT (n + {} * 1000)::bigint * 7919 % {} + 1 FROM generate_series({}, {}) n".format
        )
        updated, deleted = keys(turn, rows, 1, 400), keys(turn, rows, 401, 600)
        statements += [
            "BEGIN; UPDATE payments SET amount = amount + 1, updated_at = updated_at + '1 day'",
            f"WHERE id = ANY (ARRAY({updated}));",
            f"DELETE FROM payments WHERE id = ANY (ARRAY({deleted}));",
            INSERT.format(rows + turn * 400 + 1, rows + turn * 400 + 400) + "COMMIT;",
        ]
    return "\n".join(statements)


def replicate(bench: Bench) -> None:
    """10M rows from Postgres as one transaction and as a first load, then 1M mixed changes"""
    rows = bench.scaled(10_000_000)
    with Postgres("shared_buffers=2GB", "max_wal_size=8GB", "autovacuum=off") as server:
        database = server.admin
        database.sql(TABLE)
        bench.model(MODEL)
        bench.write("silt.yaml", f"connections:\n  db: {database.url}\n")
        bench.run(silt("run"))
        print(f"  one transaction of {rows:,} rows", file=sys.stderr)
        follow(bench, database, INSERT.format(1, rows), has_peer=False)
        print("  a first load", file=sys.stderr)
        first_load(bench, database)
        print(f"  {rows // 10:,} mixed changes", file=sys.stderr)
        follow(bench, database, mixed_changes(rows), has_peer=True)
