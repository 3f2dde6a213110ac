MODEL (name shop.paid_orders, kind EMBEDDED);
SELECT id, customer_id, amount FROM shop.orders WHERE status = 'paid'
