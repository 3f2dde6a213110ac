{{ config(unique_key='customer_id', on_schema_change='append_new_columns') }}
select * from {{ ref('stg_orders') }} where {{ only_newer('updated_at') }}
