MODEL (name lake.gold, kind FULL);
SELECT created_at::DATE AS day, status, count(*) AS payments,
       sum(amount::DECIMAL(12, 2))::DECIMAL(38, 2) AS revenue
FROM lake.silver GROUP BY 1, 2;
