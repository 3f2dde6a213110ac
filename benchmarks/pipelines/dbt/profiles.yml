pipeline:
  target: dev
  outputs:
    dev: {type: duckdb, path: peer.duckdb, schema: lake}
