-- Every record that lands, once, with the file that it came in.
MODEL (
  name bronze.payments,
  source FILES (path @landing, format json),
  kind APPEND
);
SELECT *, _metadata.file_name AS file_name FROM @source;
