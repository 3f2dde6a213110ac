MODEL (name lake.gold, kind MATERIALIZED_VIEW);
SELECT created_at::DATE AS day, status, count(*) AS payments,
       sum(amount::DECIMAL(12, 2)) AS revenue
FROM lake.silver GROUP BY ALL;
