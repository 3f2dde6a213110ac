MODEL (name shop.by_key, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
SELECT id, status, amount FROM shop.orders WHERE updated_at::DATE BETWEEN @start_date AND @end_date
