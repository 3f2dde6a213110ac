{{ config(incremental_strategy='microbatch', event_time='day', begin='2024-01-01', batch_size='day') }}
select min(ordered_at)::date as day, count(*) as orders, sum(amount) as amount,
    (select count(*) from {{ source('raw', 'orders').render() }}) > 0 as has_any
from {{ ref('stg_orders') }}
having count(*) > 0
