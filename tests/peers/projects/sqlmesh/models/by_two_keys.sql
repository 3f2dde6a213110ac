MODEL (name shop.by_two_keys, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key [id, status]));
SELECT id, status, amount FROM shop.orders
