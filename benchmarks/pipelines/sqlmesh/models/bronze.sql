MODEL (name lake.bronze, kind INCREMENTAL_BY_TIME_RANGE (time_column updated_at));
SELECT id::BIGINT, customer_id::BIGINT, amount::DOUBLE, status::TEXT, reference::TEXT,
       created_at::TIMESTAMP, updated_at::TIMESTAMP
FROM read_parquet('../landing/*.parquet')
WHERE updated_at BETWEEN @start_ts AND @end_ts;
