-- Every feed's values with their labels. Only the rows that differ from the table's are written.
MODEL (
  name master.indicators,
  kind INCREMENTAL_BY_UNIQUE_KEY (
    unique_key (indicator, country, year, source),
    delete_missing true
  ),
  constraints (labelled EXPECT (indicator_name IS NOT NULL AND country_name IS NOT NULL))
);
WITH observations AS (
  SELECT *, 'census' AS source FROM feeds.census
  UNION ALL BY NAME
  SELECT *, 'health' AS source FROM feeds.health
  UNION ALL BY NAME
  SELECT *, 'schools' AS source FROM feeds.schools
)
SELECT
  indicator, country, year, source, value,
  indicator_name, unit, country_name,
  loaded_at, file_modified_at
FROM observations
LEFT JOIN labels.indicators USING (indicator)
LEFT JOIN labels.countries USING (country);
