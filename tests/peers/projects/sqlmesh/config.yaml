gateways:
  local:
    connection: {type: duckdb, database: peer.duckdb}
    variables: {large_amount: 7}
default_gateway: local
disable_anonymized_analytics: true

model_defaults:
  dialect: duckdb
  start: 2024-01-01

variables:
  large_amount: 1000
  statuses: [placed, paid, returned]
  area: shop
