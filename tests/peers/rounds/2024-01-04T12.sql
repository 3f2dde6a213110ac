-- Two orders change, one is new, and two arrive late: within the lookback, and beyond it.
UPDATE raw.orders SET status = 'paid', amount = 6.00, updated_at = '2024-01-04 07:00:00' WHERE id = 1;
UPDATE raw.orders SET status = 'returned', amount = 0, updated_at = '2024-01-04 08:00:00' WHERE id = 4;
INSERT INTO raw.orders VALUES
  (5, 13, 'placed', 3.25, '2024-01-04 06:00:00', '2024-01-04 06:00:00'),
  (6, 11, 'paid', 9.00, '2024-01-03 22:00:00', '2024-01-04 05:00:00'),
  (7, 10, 'paid', 1.00, '2024-01-01 12:00:00', '2024-01-01 12:00:00');

-- One customer changes, one leaves and one comes.
UPDATE raw.customers SET country = 'DE', updated_at = '2024-01-04 03:00:00' WHERE id = 12;
DELETE FROM raw.customers WHERE id = 19;
INSERT INTO raw.customers VALUES (13, 'Ed', 'SE', '2024-01-04 04:00:00');
