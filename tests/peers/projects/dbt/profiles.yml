shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: peer.duckdb, threads: 1}
