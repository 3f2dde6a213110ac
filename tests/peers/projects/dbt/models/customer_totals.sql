{# One row for each customer, with a column for each status. #}
select
    c.id,
    k.dial,
    {{ label('big_spender') }} as label,
    {% for status in var('statuses') %}
    count(*) filter (o.status = '{{ status }}') as {{ status }}_orders,
    {% endfor %}
    count(*) filter (o.amount > {{ var('large_amount') }}) as large_orders,
    (select {{ cents('sum(amount)') }} from {{ ref('paid_orders') }} where customer_id = c.id) as paid_cents
from {{ source('raw', 'people') }} as c
left join {{ ref('stg_orders') }} as o on o.customer_id = c.id
left join {{ ref('countries') }} as k on k.code = c.country
group by all
