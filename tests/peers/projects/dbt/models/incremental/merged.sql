{{ config(incremental_strategy='merge', unique_key='id') }}
with fresh as (
    select * from {{ ref('stg_orders') }} where {{ only_newer('updated_at') }}
)
select *, {{ 'true' if is_incremental() else 'false' }} as came_later from fresh
