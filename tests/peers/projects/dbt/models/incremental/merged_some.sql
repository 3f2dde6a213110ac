{{ config(incremental_strategy='merge', unique_key=['id', 'customer_id'], merge_update_columns=['status']) }}
select * from {{ ref('stg_orders') }}
