-- Rebuilt whenever silver.payments has changed.
MODEL (
  name gold.daily_revenue,
  kind FULL
);
SELECT paid_at::DATE AS day, count(*) AS payments, sum(amount) AS revenue
FROM silver.payments
WHERE status = 'paid'
GROUP BY day
ORDER BY day;
