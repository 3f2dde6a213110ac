name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

vars:
  large_amount: 7
  start_date: '2024-01-01'
  statuses: [placed, paid, returned]

models:
  shop:
    +materialized: table
    staging:
      +materialized: view
      +schema: staging
    incremental:
      +materialized: incremental

seeds:
  shop:
    countries:
      +column_types: {code: varchar, dial: varchar, vat: 'decimal(4, 2)'}
    tiers:
      +column_types: {code: varchar}
