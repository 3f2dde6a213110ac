{{ config(materialized='incremental', incremental_strategy='append') }}
SELECT * FROM read_parquet('../landing/*.parquet')
{% if is_incremental() %} WHERE updated_at > (SELECT max(updated_at) FROM {{ this }}) {% endif %}
