{% snapshot customers_timed %}
{{ config(target_schema='history', unique_key='id', strategy='timestamp', updated_at='updated_at',
          invalidate_hard_deletes=true) }}
select * from {{ source('raw', 'people') }}
{% endsnapshot %}

{% snapshot customers_checked %}
{{ config(target_schema='history', unique_key='id', strategy='check', check_cols=['country']) }}
select id, name, country from {{ source('raw', 'people') }}
{% endsnapshot %}
