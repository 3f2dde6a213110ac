from benchmarks.data import COLUMNS, payments, scattered_ids
from benchmarks.measure import Bench, Contender, duckdb, python, report, silt
from benchmarks.spark import spark

MODEL = """
MODEL (
  name t.payments,
  source FILES (path 'landing', format parquet),
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by updated_at)
);
SELECT * EXCLUDE (_rescued_data) FROM @source;
"""

DELTALAKE_LOAD = """
import deltalake, pyarrow.dataset
deltalake.write_deltalake("deltalake.before", pyarrow.dataset.dataset("base").scanner().to_reader())
"""

DELTALAKE_MERGE = """
import deltalake, pyarrow.parquet
batch = pyarrow.parquet.read_table("landing/batch.parquet")
(deltalake.DeltaTable("deltalake").merge(batch, "t.id = s.id", source_alias="s", target_alias="t")
    .when_matched_update_all("s.updated_at > t.updated_at").when_not_matched_insert_all().execute())
"""

# It starts from silt's table, so that it has the same files and may write deletion vectors.
SPARK_MERGE = """
spark.read.parquet("landing/batch.parquet").createTempView("s")
spark.sql(f'''MERGE INTO delta.`{os.path.abspath("spark")}` t USING s ON t.id = s.id
    WHEN MATCHED AND s.updated_at > t.updated_at THEN UPDATE SET *
    WHEN NOT MATCHED THEN INSERT *''')
"""

DUCKDB_REWRITE = """
COPY (
    FROM 'base/*.parquet' t
    ANTI JOIN 'landing/batch.parquet' s ON t.id = s.id AND s.updated_at > t.updated_at
    UNION ALL
    FROM 'landing/batch.parquet' s
    ANTI JOIN 'base/*.parquet' t ON t.id = s.id AND s.updated_at <= t.updated_at
) TO 'rewritten' (FORMAT parquet, FILE_SIZE_BYTES '128MB')
"""


def scattered(bench: Bench) -> None:
    """200,000 scattered upserts into 20M rows"""
    rows, changes = bench.scaled(20_000_000), bench.scaled(200_000)
    bench.model(MODEL)
    base = payments(f"range({rows})")
    bench.run(duckdb(f"COPY ({base}) TO 'base' (FORMAT parquet, FILE_SIZE_BYTES '128MB')"))
    bench.copy("base", "landing")
    bench.run(silt("run"))
    bench.run(python(DELTALAKE_LOAD))
    bench.copy("warehouse", "warehouse.before")
    print(f"  {rows:,} rows in {bench.megabytes('warehouse'):.0f} MB, {changes:,} upserts")

    ids = scattered_ids(rows, changes)
    # Batches of outdated rows leave the table as it is, but for its index.
    for revision in (-2, -3):
        bench.remove("landing")
        (bench.folder / "landing").mkdir()
        stored = f"(FROM {ids} AS ids(id) WHERE id < {rows})"
        bench.run(duckdb(f"COPY ({payments(stored, revision)}) TO 'landing/old{revision}.parquet'"))
        seconds = bench.run(silt("run")).seconds
    indexes = bench.megabytes("warehouse/t/payments/_silt/indexes")
    print(f"  the run that built an index of {indexes:.0f} MB took {seconds:.2f} s")
    bench.copy("warehouse", "warehouse.indexed")
    bench.remove("landing")
    (bench.folder / "landing").mkdir()
    bench.run(duckdb(f"COPY ({payments(ids, revision=1)}) TO 'landing/batch.parquet'"))
    costs = bench.compare(
        {
            "silt, the first time": Contender(
                silt("run"), lambda: bench.copy("warehouse.before", "warehouse")
            ),
            "silt": Contender(silt("run"), lambda: bench.copy("warehouse.indexed", "warehouse")),
            "deltalake merge": Contender(
                python(DELTALAKE_MERGE), lambda: bench.copy("deltalake.before", "deltalake")
            ),
            "Spark merge": Contender(
                spark(SPARK_MERGE), lambda: bench.copy("warehouse.before/t/payments", "spark")
            ),
            "DuckDB rewrite": Contender(duckdb(DUCKDB_REWRITE), lambda: bench.remove("rewritten")),
        }
    )
    peers = ["delta.`deltalake`", "delta.`spark`", "'rewritten/*.parquet'"]
    bench.check_equal(COLUMNS, ["t.payments", *peers])
    ours = costs.pop("silt")
    del costs["silt, the first time"]
    speedup = min(cost.seconds for cost in costs.values()) / ours.seconds
    report("times faster than the fastest peer", speedup, "at least 15", speedup >= 15)
    report("silt's memory in MB", ours.peak_mb, "under 500", ours.peak_mb < 500)


def one_row(bench: Bench) -> None:
    """a MERGE of 1 row into 100M"""
    rows = bench.scaled(100_000_000)
    bench.write("silt.yaml", "name: bench\n")
    table = f"SELECT id, (hash(id) % 1000000)::BIGINT AS n FROM range({rows}) r(id)"
    properties = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
    bench.run(silt("sql", f"CREATE TABLE t.big {properties} AS {table}"))
    bench.copy("warehouse", "warehouse.before")
    key = rows * 2 // 3
    merge = (
        f"MERGE INTO t.big t USING (SELECT {key} AS id, -1 AS n) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    files = bench.query("SELECT numFiles FROM (DESCRIBE DETAIL t.big)")
    print(f"  {rows:,} rows in {files} files of {bench.megabytes('warehouse'):.0f} MB together")
    contender = Contender(silt("sql", merge), lambda: bench.copy("warehouse.before", "warehouse"))
    cost = bench.compare({"silt": contender})["silt"]
    bench.check_equal("id, n", ["t.big", f"(SELECT id, if(id = {key}, -1, n) AS n FROM ({table}))"])
    history = "FROM (DESCRIBE HISTORY t.big) WHERE operation = 'MERGE'"
    scanned = int(bench.query(f"SELECT operationMetrics['numFilesScanned'] {history}"))
    report("data files read", scanned, "1", scanned == 1)
    report("memory in MB", cost.peak_mb, "under 200", cost.peak_mb < 200)
