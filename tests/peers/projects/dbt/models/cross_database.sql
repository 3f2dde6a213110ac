select
    {{ dbt.dateadd('quarter', 'id', 'ordered_at') }} as later,
    {{ dbt.datediff('ordered_at', 'updated_at', 'hour') }} as hours,
    {{ dbt.datediff('ordered_at', '(updated_at + to_days(id * 3 - 15))', 'week') }} as weeks,
    {{ dbt.last_day('ordered_at', 'quarter') }} as quarter_end,
    {{ dbt.date_trunc('hour', 'updated_at') }} as whole_hour,
    {{ dbt.hash(dbt.concat(['status', "'-'", 'amount'])) }} as digest,
    {{ dbt.split_part('status', "'a'", 2) }} as piece,
    {{ dbt.right('status', 2) }} as ending,
    {{ dbt.position("'a'", 'status') }} as first_a,
    {{ dbt.safe_cast('status', dbt.type_int()) }} as nothing,
    {{ dbt.cast('amount', dbt.type_numeric()) }} as wide
from {{ ref('stg_orders') }}
