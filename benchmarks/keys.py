"""Small changes under random keys, in tables of growing size."""

import json
import statistics
import subprocess
from dataclasses import dataclass, replace

from benchmarks.measure import Bench, Cost, duckdb, report, silt

CHANGES = 1000
CUSTOMERS = 1_000_000
COLUMNS = "id, customer_id, amount, status, reference, created_at, updated_at"
REVENUE = """
SELECT region, count(*) AS orders, sum(amount) AS revenue
FROM {orders} o JOIN {customers} c ON o.customer_id = c.id GROUP BY region"""


def uuid(number: str) -> str:
    return f"md5({number}::VARCHAR)::UUID::VARCHAR"


def orders(numbers: str, revision: int) -> str:
    return f"""
        SELECT {uuid("n")} AS id,
               {uuid(f"(-1 - (hash(n, 1) % {CUSTOMERS})::BIGINT)")} AS customer_id,
               (hash(n, 2, {revision}) % 10000000 / 100)::DECIMAL(12, 2) AS amount,
               ['paid', 'pending', 'refunded', 'failed'][1 + (hash(n, 3, {revision}) % 4)::INT]
                   AS status,
               left(md5('r' || n), 22) AS reference,
               TIMESTAMP '2024-01-01' + to_seconds(n) AS created_at,
               TIMESTAMP '2024-01-01' + to_seconds(n + {revision} * 86400) AS updated_at
        FROM {numbers} AS numbers(n)"""


def customers(numbers: str, revision: int) -> str:
    return f"""
        SELECT {uuid("(-1 - n)")} AS id, 'region ' || hash(n, {revision}) % 25 AS region,
               TIMESTAMP '2024-01-01' + to_days({revision}) AS updated_at
        FROM {numbers} AS numbers(n)"""


def random_numbers(rows: int, count: int, seed: int) -> str:
    return f"(SELECT DISTINCT (hash(i, {seed}, 7) % {rows})::BIGINT FROM range({count}) r(i))"


@dataclass
class Shop:
    """A project whose orders and customers are upserted, and summed by a view."""

    bench: Bench
    rows: int
    revision: int = 0

    @classmethod
    def build(cls, bench: Bench, rows: int) -> "Shop":
        shop = cls(replace(bench, folder=bench.folder / str(rows)), rows)
        shop.bench.write("silt.yaml", "name: bench\n")
        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by updated_at)"
        for name in ("orders", "customers"):
            header = f"MODEL (name shop.{name}, source FILES (path '{name}'), kind {kind});"
            query = "SELECT * EXCLUDE (_rescued_data) FROM @source"
            shop.bench.write(f"models/{name}.sql", f"{header} {query}")
        view = REVENUE.format(orders="shop.orders", customers="shop.customers")
        header = "MODEL (name shop.revenue, kind MATERIALIZED_VIEW);"
        shop.bench.write("models/revenue.sql", header + view)
        # A first build from a file would take three times the table's room on disk.
        table = "CREATE TABLE shop.orders TBLPROPERTIES (delta.enableDeletionVectors = true)"
        shop.bench.run(silt("sql", f"{table} AS {orders(f'range({rows})', 0)}"))
        return shop

    def land(self, table: str, query: str) -> None:
        (self.bench.folder / table).mkdir(exist_ok=True)
        self.bench.run(duckdb(f"COPY ({query}) TO '{table}/{self.revision}.parquet'"))

    def change_orders(self, count: int = CHANGES) -> Cost:
        self.revision += 1
        self.land("orders", orders(random_numbers(self.rows, count, self.revision), self.revision))
        return self.timed("shop.orders")

    def change_customers(self) -> Cost:
        """As many as have about 1,000 orders."""
        self.revision += 1
        numbers = random_numbers(CUSTOMERS, CHANGES * CUSTOMERS // self.rows, self.revision)
        self.land("customers", customers(numbers, self.revision))
        return self.timed("shop.customers")

    def timed(self, model: str) -> Cost:
        subprocess.run(["sync"], check=True)
        return self.bench.run(silt("run", model))

    def check_orders(self) -> None:
        newest = "QUALIFY row_number() OVER (PARTITION BY id ORDER BY updated_at DESC) = 1"
        landed = f"(FROM 'orders/*.parquet' {newest})"
        first = orders(f"range({self.rows})", 0)
        expected = f"(FROM {landed} UNION ALL FROM ({first}) ANTI JOIN {landed} USING (id))"
        self.bench.check_equal(COLUMNS, ["shop.orders", expected])

    def print_index_share(self, table: str) -> float:
        folder = f"warehouse/shop/{table}"
        indexes = self.bench.megabytes(f"{folder}/_silt/indexes")
        data = self.bench.megabytes(folder) - indexes
        print(f"  {table}: {data:,.0f} MB of data, {indexes:,.0f} MB of indexes")
        return indexes / data


def series(what: str, steps: dict[int, list[Cost]]) -> dict[int, float]:
    """Prints the first run, which builds indexes, and gives the median of the others."""
    medians = {}
    for rows, (first, *later) in steps.items():
        medians[rows] = statistics.median(cost.seconds for cost in later)
        peak = max(cost.peak_mb for cost in later)
        print(
            f"  {what}, {rows:,} orders: {medians[rows]:.3f} s and {peak:.0f} MB;"
            f" the first time {first.seconds:.2f} s and {first.peak_mb:.0f} MB",
            flush=True,
        )
    return medians


def upsert_uuids(bench: Bench, sizes: dict[int, float]) -> list[Shop]:
    """`sizes` has the most that each may take, against the first."""
    shops = [Shop.build(bench, bench.scaled(rows)) for rows in sizes]
    steps: dict[int, list[Cost]] = {shop.rows: [] for shop in shops}
    for _ in range(1 + 3 * bench.repeats):
        for shop in shops:
            steps[shop.rows].append(shop.change_orders())
    seconds = series("upsert", steps)
    for shop, most in zip(shops, sizes.values(), strict=True):
        shop.check_orders()
        share = shop.print_index_share("orders")
        report("the index over the table", share, "under 0.25", share < 0.25)
        if shop is not shops[0]:
            ratio = seconds[shop.rows] / seconds[shops[0].rows]
            report("times as long", ratio, f"at most {most}", ratio <= most)
    return shops


def random_keys(bench: Bench) -> None:
    """1,000 random UUID keys into 2M orders and into 20M, and a view that joins 1M customers"""
    join_view(bench, upsert_uuids(bench, {2_000_000: 1, 20_000_000: 1.3}))


def upserts_into_huge(bench: Bench) -> None:
    """the same upserts into 2M rows and into 200M, which takes 40 GB of disk"""
    upsert_uuids(bench, {2_000_000: 1, 200_000_000: 1.5})


def recompute_in_duckdb(shop: Shop) -> float:
    """The seconds of a whole process that reads just the live rows. It checks the view too."""
    for table in ("orders", "customers"):
        shop.bench.run(silt("sql", f"CREATE OR REPLACE TABLE plain.{table} AS FROM shop.{table}"))
    files = {table: f"'warehouse/plain/{table}/*.parquet'" for table in ("orders", "customers")}
    command = duckdb(f"COPY ({REVENUE.format(**files)}) TO 'revenue.parquet'")
    seconds = statistics.median(shop.bench.run(command).seconds for _ in range(shop.bench.repeats))
    shop.bench.check_equal("region, orders, revenue", ["shop.revenue", "'revenue.parquet'"])
    print(f"  DuckDB, {shop.rows:,} orders: {seconds:.3f} s")
    return seconds


def follow_series(shop: Shop, duckdb_seconds: float) -> None:
    """Changes of very different sizes, after each of which `refresh auto` chooses."""
    worst = 0.0
    for count in (100, shop.rows // 10, 100, 100, 10_000, 100):
        shop.change_orders(count)
        command = silt("run", "shop.revenue", "--json")
        (run,) = json.loads(subprocess.check_output(command, cwd=shop.bench.folder))
        print(f"  {count:,} orders changed: {run['seconds']:.3f} s, {run['reason']}")
        worst = max(worst, run["seconds"])
    shop.bench.check_equal(
        "region, orders, revenue",
        ["shop.revenue", f"({REVENUE.format(orders='shop.orders', customers='shop.customers')})"],
    )
    print(f"  the slowest refresh over DuckDB's time: {worst / duckdb_seconds:.2f}")


def join_view(bench: Bench, shops: list[Shop]) -> None:
    small, large = shops
    for shop in shops:
        shop.land("customers", customers(f"range({CUSTOMERS})", 0))
        shop.bench.run(silt("run", "shop.customers"))
        print(f"  first build, {shop.rows:,} orders: {shop.timed('shop.revenue').seconds:.3f} s")
    at_large = {}
    for what, change in {"orders": Shop.change_orders, "customers": Shop.change_customers}.items():
        steps: dict[int, list[Cost]] = {shop.rows: [] for shop in shops}
        for _ in range(1 + 3 * bench.repeats):
            for shop in shops:
                change(shop)
                steps[shop.rows].append(shop.timed("shop.revenue"))
        seconds = series(f"after a change of {what}", steps)
        at_large[what] = seconds[large.rows]
        ratio = seconds[large.rows] / seconds[small.rows]
        report("times as long", ratio, "at most 1.3", ratio <= 1.3)
    recompute_in_duckdb(small)
    theirs = recompute_in_duckdb(large)
    for what, ours in at_large.items():
        report(f"times faster than DuckDB, {what}", theirs / ours, "at least 4", theirs >= 4 * ours)
    for table in ("orders", "customers"):
        large.print_index_share(table)
    follow_series(large, theirs)
