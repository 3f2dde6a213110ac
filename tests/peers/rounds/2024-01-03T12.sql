CREATE OR REPLACE TABLE raw.orders AS FROM (VALUES
  (1, 10, 'placed', 5.00::DECIMAL(8, 2), TIMESTAMP '2024-01-01 00:00:00', TIMESTAMP '2024-01-01 08:00:00'),
  (2, 10, 'paid', 7.50, '2024-01-01 23:59:59.5', '2024-01-02 01:00:00'),
  (3, 11, 'paid', NULL, '2024-01-02 10:00:00', '2024-01-02 10:00:00'),
  (4, 12, 'placed', 20.00, '2024-01-03 09:00:00', '2024-01-03 09:00:00')
) AS t(id, customer_id, status, amount, ordered_at, updated_at);

CREATE OR REPLACE TABLE raw.customers AS FROM (VALUES
  (10, 'Ada', 'NL', TIMESTAMP '2023-12-01 00:00:00'),
  (11, 'Bo', 'SE', '2023-12-02 00:00:00'),
  (12, 'Cy', NULL, '2023-12-03 00:00:00'),
  (19, 'Di', 'NL', '2023-12-04 00:00:00')
) AS t(id, name, country, updated_at);
