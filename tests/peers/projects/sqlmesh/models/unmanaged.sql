MODEL (name shop.unmanaged, kind INCREMENTAL_UNMANAGED);
SELECT id, status FROM shop.orders
