-- A row per value, under the publisher's own column names.
MODEL (
  name feeds.health,
  source FILES (path '@{landing}/health.csv'),
  kind INCREMENTAL_BY_UNIQUE_KEY (
    unique_key (indicator, country, year),
    delete_missing true,
    when_matched (
      WHEN MATCHED AND source.value <> target.value THEN UPDATE SET
        target.value = source.value,
        target.loaded_at = source.loaded_at,
        target.file_modified_at = source.file_modified_at
    )
  )
);
SELECT
  series AS indicator,
  area AS country,
  period::INT AS year,
  obs_value::DECIMAL(18, 4) AS value,
  current_timestamp AS loaded_at,
  _metadata.file_modification_time AS file_modified_at
FROM @source
WHERE obs_value IS NOT NULL;
