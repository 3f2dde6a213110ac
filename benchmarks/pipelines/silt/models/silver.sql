MODEL (
  name lake.silver,
  source STREAM (table lake.bronze),
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by updated_at)
);
SELECT * FROM @source;
