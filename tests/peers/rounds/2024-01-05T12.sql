DELETE FROM raw.orders WHERE id = 5;
UPDATE raw.orders SET status = 'returned', updated_at = '2024-01-05 02:00:00' WHERE id = 6;
INSERT INTO raw.orders VALUES
  (8, 13, 'paid', 40.00, '2024-01-04 23:00:00', '2024-01-05 01:00:00'),
  (9, 12, 'placed', 2.00, '2024-01-05 03:00:00', '2024-01-05 03:00:00');

-- Only a name changes, and a country changes with no new updated_at.
UPDATE raw.customers SET name = 'Bob', updated_at = '2024-01-05 05:00:00' WHERE id = 11;
UPDATE raw.customers SET country = 'BE' WHERE id = 10;
