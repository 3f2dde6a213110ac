-- A column per year, turned into a row per year. UNPIVOT leaves out the empty cells.
MODEL (
  name feeds.census,
  source FILES (path '@{landing}/census.csv', header true),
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
  "Indicator Code" AS indicator,
  "Country Code" AS country,
  year::INT AS year,
  value,
  current_timestamp AS loaded_at,
  file_modified_at
FROM (
  SELECT
    "Indicator Code",
    "Country Code",
    COLUMNS('^\d{4}$')::DECIMAL(18, 4),
    _metadata.file_modification_time AS file_modified_at
  FROM @source
) UNPIVOT (value FOR year IN (COLUMNS('^\d{4}$')));
