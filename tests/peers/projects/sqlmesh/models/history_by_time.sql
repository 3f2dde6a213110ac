MODEL (name shop.history_by_time, kind SCD_TYPE_2_BY_TIME (unique_key id, invalidate_hard_deletes true));
SELECT id, name, updated_at FROM raw.customers
