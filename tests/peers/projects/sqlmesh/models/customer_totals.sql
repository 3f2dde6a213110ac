MODEL (name shop.customer_totals, kind FULL, grain id, audits (is_not_negative));

@DEF(scale, 100);
@DEF(cents, x -> (x * @scale)::BIGINT);

SELECT
  c.id,
  k.vat,
  @EACH(@statuses, s -> count(*) FILTER (o.status = s) AS @{s}_orders),
  count(*) FILTER (o.amount > @large_amount) AS large_orders,
  @cents(sum(p.amount)) AS paid_cents
FROM raw.customers AS c
LEFT JOIN shop.orders AS o ON o.customer_id = c.id
LEFT JOIN shop.paid_orders AS p ON p.id = o.id
LEFT JOIN shop.countries AS k ON k.code = c.country
GROUP BY c.id, k.vat;

AUDIT (name is_not_negative);
SELECT * FROM @this_model WHERE paid_cents < 0;
