MODEL (
  name shop.by_time,
  kind INCREMENTAL_BY_TIME_RANGE (time_column ordered_at, lookback 1, forward_only true)
);
SELECT id, status, amount, ordered_at FROM shop.orders WHERE ordered_at BETWEEN @start_ts AND @end_ts
