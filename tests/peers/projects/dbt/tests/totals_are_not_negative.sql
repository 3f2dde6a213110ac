select * from {{ ref('customer_totals') }} where paid_cents < 0
