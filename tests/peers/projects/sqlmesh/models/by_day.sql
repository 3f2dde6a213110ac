MODEL (
  name shop.by_day,
  kind INCREMENTAL_BY_TIME_RANGE (time_column (day, '%Y%m%d'), batch_size 1),
  start '2024-01-02'
);
SELECT strftime(ordered_at, '%Y%m%d') AS day, count(*) AS orders, @start_ds AS first_day, @end_ts AS last_time
FROM shop.orders
GROUP BY 1
