select * from {{ source('raw', 'orders') }} where ordered_at >= '{{ var("start_date") }}'
