snapshots:
  - name: orders_checked
    relation: ref('stg_orders')
    config:
      schema: history
      unique_key: id
      strategy: check
      check_cols: all
      updated_at: updated_at
      hard_deletes: invalidate
      snapshot_meta_column_names: {dbt_valid_from: since, dbt_valid_to: until}
