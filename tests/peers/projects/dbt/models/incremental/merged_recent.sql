{{ config(incremental_strategy='merge', unique_key='id',
          incremental_predicates=["DBT_INTERNAL_DEST.ordered_at >= '2024-01-02'"]) }}
select * from {{ ref('stg_orders') }} where {{ only_newer('updated_at') }}
