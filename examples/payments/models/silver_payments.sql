-- The newest state of each payment.
MODEL (
  name silver.payments,
  source STREAM (table bronze.payments),
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key payment_id, order_by updated_at)
);
SELECT payment_id, shop, status, amount::DECIMAL(12, 2) AS amount, paid_at, updated_at
FROM @source;
