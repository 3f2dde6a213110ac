{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
SELECT * FROM {{ ref('bronze') }}
{% if is_incremental() %} WHERE updated_at > (SELECT max(updated_at) FROM {{ this }}) {% endif %}
