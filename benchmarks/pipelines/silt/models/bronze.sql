MODEL (name lake.bronze, source FILES (path '../landing'), kind APPEND);
SELECT * EXCLUDE (_rescued_data) FROM @source;
