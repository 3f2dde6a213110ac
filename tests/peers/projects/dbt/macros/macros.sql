{% macro cents(column, scale=100) -%}
  ({{ column }} * {{ scale }})::BIGINT
{%- endmacro %}

{% macro label(text) %}{{ return(adapter.dispatch('label')(text)) }}{% endmacro %}
{% macro default__label(text) %}'other'{% endmacro %}
{% macro duckdb__label(text) %}'{{ text | replace("_", " ") | title }}'{% endmacro %}

{% macro only_newer(column) %}
  {% if is_incremental() %}{{ column }} > (select max({{ column }}) from {{ this }})
  {% else %}true{% endif %}
{% endmacro %}

{% test at_most(model, column_name, limit_value) %}
select * from {{ model }} where {{ column_name }} > {{ limit_value }}
{% endtest %}

{# Snapshots take the time from the database, whose clock the test cannot set. #}
{% macro duckdb__snapshot_get_time() %}'{{ env_var("ROUND_TIME", "") }}'::timestamp{% endmacro %}
