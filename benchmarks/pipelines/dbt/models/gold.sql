{{ config(materialized='table') }}
SELECT created_at::DATE AS day, status, count(*) AS payments,
       sum(amount::DECIMAL(12, 2)) AS revenue
FROM {{ ref('silver') }} GROUP BY ALL
