-- A JSON array with an object per value.
MODEL (
  name feeds.schools,
  source FILES (path '@{landing}/schools.json'),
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
  indicator,
  country.code AS country,
  year::INT AS year,
  value::DECIMAL(18, 4) AS value,
  current_timestamp AS loaded_at,
  _metadata.file_modification_time AS file_modified_at
FROM @source
WHERE value IS NOT NULL;
