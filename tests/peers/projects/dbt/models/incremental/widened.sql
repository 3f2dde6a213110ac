{{ config(incremental_strategy='delete+insert', unique_key=['id'], on_schema_change='append_new_columns') }}
select id, updated_at{% if is_incremental() %}, status, amount{% endif %}
from {{ ref('stg_orders') }} where {{ only_newer('updated_at') }}
