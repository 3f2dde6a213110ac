{{ config(incremental_strategy='merge', unique_key='id', merge_exclude_columns=['amount'],
          merge_update_condition="DBT_INTERNAL_SOURCE.status <> 'returned'") }}
with final as (select o.id, status, amount, updated_at as changed_at from {{ ref('stg_orders') }} as o)
select * from final
