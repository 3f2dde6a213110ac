MODEL (name lake.silver, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
SELECT id, customer_id, amount, status, reference, created_at, updated_at
FROM lake.bronze
WHERE updated_at BETWEEN @start_ts AND @end_ts;
