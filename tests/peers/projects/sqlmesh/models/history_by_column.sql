MODEL (
  name shop.history_by_column,
  kind SCD_TYPE_2_BY_COLUMN (unique_key id, columns [country], valid_from_name since)
);
-- SQLMesh would fill a NULL in an old version from the new one, which silt does not do.
SELECT id, name, coalesce(country, '?') AS country FROM raw.customers
