MODEL (name shop.latest, kind FULL);
WITH latest AS (@DEDUPLICATE(raw.orders, [customer_id], ['ordered_at DESC'])),
days AS (@DATE_SPINE('day', '2024-01-01', '2024-01-05'))
SELECT date_day, @PIVOT(status, ['paid', 'placed'])
FROM days LEFT JOIN latest ON ordered_at::DATE = date_day
GROUP BY date_day
