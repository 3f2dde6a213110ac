MODEL (name shop.by_partition, kind INCREMENTAL_BY_PARTITION, partitioned_by (customer_id));
SELECT id, customer_id, status FROM shop.orders WHERE updated_at BETWEEN @start_dt AND @end_dt
