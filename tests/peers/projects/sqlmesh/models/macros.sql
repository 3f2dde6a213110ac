MODEL (name shop.macros, kind FULL);
SELECT
  @STAR(raw.orders, o, exclude := [updated_at]),
  @GENERATE_SURROGATE_KEY(id, amount) AS digest,
  @SAFE_ADD(amount, id) AS added,
  @SAFE_SUB(amount, amount) AS nothing,
  @SAFE_DIV(id + 1, customer_id - 10) AS ratio,
  @REDUCE([id, customer_id, 1], (a, b) -> a + b) AS total,
  @EACH([1, 2], n -> id = n AS is_@n),
  @IF(@large_amount > 100, 'left out' AS absent),
  @IF(@large_amount > 5, 'high', 'low') AS level,
  @VAR('missing', 3) AS fallback,
  @'in_@area' AS place,
  @AND(id > 1 OR id < 0, NULL, @IF(@large_amount > 100, FALSE)) AS is_late
FROM raw.orders AS o
@WHERE(@large_amount = 7) status <> 'returned'
