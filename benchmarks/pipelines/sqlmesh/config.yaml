gateways:
  local:
    connection: {type: duckdb, database: peer.duckdb}
disable_anonymized_analytics: true
model_defaults: {dialect: duckdb, start: 2024-01-01}
