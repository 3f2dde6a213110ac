{# Each strategy is one statement, and so one commit. `merge` is dbt-duckdb's own. #}

{% macro silt__get_incremental_default_sql(arguments) %}
  {{ return(get_incremental_delete_insert_sql(arguments)) }}
{% endmacro %}

{# Deletes the rows that have a key of the batch, and inserts the batch. #}
{% macro silt_replace_by_keys(target, source, keys, columns, predicates, equality) %}
  merge into {{ target }} as DBT_INCREMENTAL_TARGET
  using (
    select distinct true as __deletes
      {%- for key in keys %}, {{ key }} as __key_{{ loop.index }}{% endfor %}
    from {{ source }}
    union all by name
    select false as __deletes
      {%- for column in columns %}, {{ adapter.quote(column.name) }} as __value_{{ loop.index }}{% endfor %}
    from {{ source }}
  ) as DBT_INTERNAL_SOURCE
  on __deletes
    {%- for key in keys %} and ({{ key }}) {{ equality }} __key_{{ loop.index }}{% endfor %}
    {%- for predicate in normalize_incremental_predicates(predicates) %} and ({{ predicate }}){% endfor %}
  when matched then delete
  when not matched and not __deletes then
    insert ({{ get_quoted_csv(columns | map(attribute='name')) }})
    values ({% for column in columns %}__value_{{ loop.index }}{{ ', ' if not loop.last }}{% endfor %})
{% endmacro %}

{% macro silt__get_delete_insert_merge_sql(target, source, unique_key, dest_columns, incremental_predicates) %}
  {% if not unique_key %}
    {{ return(get_insert_into_sql(target, source, dest_columns)) }}
  {% endif %}
  {# A text such as 'a, b' names several columns. #}
  {% set keys = unique_key if unique_key is not string else [unique_key] if '(' in unique_key else unique_key.split(',') %}
  {{ silt_replace_by_keys(target, source, keys, dest_columns, incremental_predicates, '=') }}
{% endmacro %}

{% macro silt__get_incremental_insert_overwrite_sql(arguments) %}
  {% set columns = arguments['dest_columns'] %}
  {% if silt_partition_columns() %}
    {{ silt_replace_by_keys(arguments['target_relation'], arguments['temp_relation'], silt_partition_columns(),
                            columns, arguments['incremental_predicates'], 'is not distinct from') }}
  {% else %}
    {% set names = get_quoted_csv(columns | map(attribute='name')) %}
    insert overwrite {{ arguments['target_relation'] }} ({{ names }}) select {{ names }} from {{ arguments['temp_relation'] }}
  {% endif %}
{% endmacro %}

{% macro silt__get_incremental_microbatch_sql(arguments) %}
  {% if not model.get('batch') %}
    {{ exceptions.raise_compiler_error('The microbatch strategy needs event_time, batch_size and begin.') }}
  {% endif %}
  {% set names = get_quoted_csv(arguments['dest_columns'] | map(attribute='name')) %}
  {% set period -%}
    {{ config.get('event_time') }} >= '{{ model.batch.event_time_start }}' and {{ config.get('event_time') }} < '{{ model.batch.event_time_end }}'
  {%- endset %}
  insert into {{ arguments['target_relation'] }} ({{ names }})
  replace where {{ period }}
    {%- for predicate in normalize_incremental_predicates(arguments['incremental_predicates']) %} and ({{ predicate }}){% endfor %}
  select {{ names }} from {{ arguments['temp_relation'] }} where {{ period }}
{% endmacro %}

{% macro silt__snapshot_merge_sql(target, source, insert_cols) %}
  {% set names = config.get('snapshot_table_column_names') or get_snapshot_table_column_names() %}
  merge into {{ target }} as stored
  using {{ source }} as staged
  on stored.{{ names.dbt_scd_id }} = staged.{{ names.dbt_scd_id }} and staged.dbt_change_type <> 'insert'
  when matched and (
    stored.{{ names.dbt_valid_to }} is null
    {%- if config.get('dbt_valid_to_current') %} or stored.{{ names.dbt_valid_to }} = {{ config.get('dbt_valid_to_current') }}{% endif %}
  ) then update set {{ names.dbt_valid_to }} = staged.{{ names.dbt_valid_to }}
  when not matched and staged.dbt_change_type = 'insert' then
    insert ({{ insert_cols | join(', ') }})
    values ({% for name in insert_cols %}staged.{{ name }}{{ ', ' if not loop.last }}{% endfor %})
{% endmacro %}
