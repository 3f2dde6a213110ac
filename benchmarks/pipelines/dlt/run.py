"""Appends the new files to bronze, merges them into silver, and rebuilds gold if there were any."""

from pathlib import Path
from typing import Any

import dlt
from dlt.sources.filesystem import filesystem, read_parquet

GOLD = """
CREATE OR REPLACE TABLE gold AS
SELECT created_at::DATE AS day, status, count(*) AS payments, sum(amount::DECIMAL(12, 2)) AS revenue
FROM silver GROUP BY ALL
"""


def new_rows(name: str) -> Any:
    files = filesystem(str(Path("../landing").resolve()), file_glob="*.parquet")
    files.apply_hints(incremental=dlt.sources.incremental("modification_date"))
    rows = files.with_name(f"{name}_files") | read_parquet(chunksize=500_000, use_pyarrow=True)
    return rows.with_name(name)


destination = dlt.destinations.duckdb("peer.duckdb")
pipeline = dlt.pipeline("pipeline", "state", destination=destination, dataset_name="lake")
silver = new_rows("silver").apply_hints(write_disposition="merge", primary_key="id")
if pipeline.run([new_rows("bronze"), silver]).loads_ids:
    with pipeline.sql_client() as client:
        client.execute("SET TimeZone = 'UTC'")
        client.execute(GOLD)
