{# Nothing is built under another name and renamed: a commit is atomic, and keeps the history. #}

{# Runs the hooks before a build, and makes room for a relation of another sort. #}
{% macro silt_begin(target) %}
  {% set existing = load_cached_relation(this) %}
  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}
  {% if existing is not none and existing.is_view != target.is_view %}
    {% if model['language'] == 'sql' %}
      {# A query with a mistake must not cost the old relation. #}
      {% do run_query(get_empty_subquery_sql(sql, config.get('sql_header'))) %}
    {% endif %}
    {% do adapter.drop_relation(existing) %}
    {{ return(none) }}
  {% endif %}
  {{ return(existing) }}
{% endmacro %}

{% macro silt_end(target) %}
  {% do apply_grants(target, config.get('grants')) %}
  {% do persist_docs(target, model) %}
  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {{ run_hooks(post_hooks, inside_transaction=false) }}
  {# The cache would keep the old type. #}
  {% do adapter.forget_relation(target) %}
  {{ return({'relations': [target]}) }}
{% endmacro %}

{% materialization view, adapter='silt' %}
  {% set target = this.incorporate(type='view') %}
  {% do silt_begin(target) %}
  {% call statement('main') %}{{ get_create_view_as_sql(target, sql) }}{% endcall %}
  {{ return(silt_end(target)) }}
{% endmaterialization %}

{% materialization table, adapter='silt', supported_languages=['sql', 'python'] %}
  {% set choice = config.get('table_as_materialized_view') %}
  {% if (adapter.profile_setting('table_as_materialized_view') if choice is none else choice)
        and model['language'] == 'sql' and not config.get('contract').enforced %}
    {{ return(silt_materialized_view()) }}
  {% endif %}
  {% set target = this.incorporate(type='table') %}
  {% do silt_begin(target) %}
  {% call statement('main', language=model['language']) -%}
    {{ create_table_as(false, target, compiled_code, model['language']) }}
  {%- endcall %}
  {{ return(silt_end(target)) }}
{% endmaterialization %}

{% materialization materialized_view, adapter='silt' %}
  {{ return(silt_materialized_view()) }}
{% endmaterialization %}

{% macro silt_materialized_view() %}
  {% set target = this.incorporate(type='materialized_view') %}
  {% set existing = silt_begin(target) %}
  {% set starts_over = existing is not none and (should_full_refresh() or not existing.is_materialized_view) %}
  {% if existing is not none and not starts_over and silt_has_other_partitions(existing) %}
    {% set choice = config.get('on_configuration_change') %}
    {% set finding = 'Configuration changes were identified and `on_configuration_change` was set to `' ~ choice ~ '` for `' ~ target ~ '`' %}
    {% if choice == 'fail' %}
      {{ exceptions.raise_fail_fast_error(finding) }}
    {% elif choice == 'continue' %}
      {{ exceptions.warn(finding) }}
      {% do store_raw_result('main', message='skip ' ~ target, code='skip', rows_affected='-1') %}
      {{ return(silt_end(target)) }}
    {% endif %}
    {% set starts_over = true %}
  {% endif %}
  {{ log('Applying ' ~ ('CREATE' if existing is none else 'REPLACE' if starts_over else 'REFRESH') ~ ' to: ' ~ target) }}
  {% if config.get('sql_header') %}{% do run_query(config.get('sql_header')) %}{% endif %}
  {% if config.get('contract').enforced %}{% do get_assert_columns_equivalent(sql) %}{% endif %}
  {% do write(sql) %}
  {% set options = {
    'refresh': config.get('refresh') or 'auto',
    'partitioned_by': silt_partition_columns(),
    'clustered_by': silt_cluster_columns(),
    'tblproperties': config.get('tblproperties'),
    'description': model['description'] if config.persist_relation_docs() else none,
  } %}
  {% do store_result('main', adapter.refresh_materialized_view(target, adapter.typed_query(sql, graph, model.unique_id), options, starts_over)) %}
  {{ return(silt_end(target)) }}
{% endmacro %}

{% macro silt_has_other_partitions(relation) %}
  {% set stored = run_query('select unnest(partitionColumns) from (describe detail ' ~ relation ~ ')') %}
  {% set wanted = silt_partition_columns() | map('replace', '"', '') | map('lower') | list %}
  {{ return(stored.rows | map('first') | map('lower') | list != wanted) }}
{% endmacro %}

{% materialization incremental, adapter='silt', supported_languages=['sql', 'python'] %}
  {% set language = model['language'] %}
  {% set target = this.incorporate(type='table') %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy') or 'default') %}
  {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change'), default='ignore') %}
  {% set existing = silt_begin(target) %}
  {% if existing is none or not existing.is_table or should_full_refresh() %}
    {% call statement('main', language=language) -%}
      {{ create_table_as(false, target, compiled_code, language) }}
    {%- endcall %}
  {% else %}
    {% set batch = make_temp_relation(target) %}
    {% call statement('batch', language=language) -%}
      {{ create_table_as(true, batch, compiled_code, language) }}
    {%- endcall %}
    {% set columns = process_schema_changes(on_schema_change, batch, existing) or adapter.get_columns_in_relation(existing) %}
    {% set write_sql = strategy({
      'target_relation': target,
      'temp_relation': batch,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns,
      'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
    }) %}
    {% call statement('main') %}{{ write_sql }}{% endcall %}
    {% do run_query('drop table ' ~ batch) %}
  {% endif %}
  {{ return(silt_end(target)) }}
{% endmaterialization %}

{% materialization seed, adapter='silt' %}
  {% set target = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% if existing is not none and existing.is_view %}
    {{ exceptions.raise_compiler_error("Cannot seed to '" ~ existing ~ "', it is a view") }}
  {% endif %}
  {% set rows = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=rows) %}
  {% do silt_begin(target) %}
  {% set loaded = make_temp_relation(target) %}
  {% do silt_load_seed(loaded, rows) %}
  {% call statement('store') %}
    create or replace table {{ target }}{{ silt_table_clauses() }} as from {{ loaded }};
    drop table {{ loaded }}
  {% endcall %}
  {% set code = 'CREATE' if should_full_refresh() else 'INSERT' %}
  {% do store_raw_result('main', message=code ~ ' ' ~ rows.rows | length, code=code, rows_affected=rows.rows | length) %}
  {{ return(silt_end(target)) }}
{% endmaterialization %}

{# As in dbt-duckdb, DuckDB reads the file, unless `fast: false` asks for the values as dbt has parsed them. #}
{% macro silt_load_seed(relation, rows) %}
  {% set types = config.get('column_types') or {} %}
  {% call statement('seed_columns') %}
    create temporary table {{ relation }} (
      {%- for name in rows.column_names %}
        {{ adapter.quote_seed_column(name | string, config.get('quote_columns')) }}
        {{ duckdb__seed_column_type(types[name]) if name in types else adapter.convert_type(rows, loop.index0) }}{{ ',' if not loop.last }}
      {%- endfor %}
    )
  {% endcall %}
  {% if rows.rows and config.get('fast', true) %}
    {% call statement('seed_rows') %}
      copy {{ relation }} from {{ adapter.quote_value(adapter.get_seed_file_path(model)) }}
        (format csv, header, delimiter {{ adapter.quote_value(config.get('delimiter', ',')) }}, nullstr ['', 'null', 'NULL', 'Null'])
    {% endcall %}
  {% else %}
    {% for chunk in rows.rows | batch(get_batch_size()) %}
      {% set row = '(' ~ (['%s'] * rows.column_names | length) | join(', ') ~ ')' %}
      {% set values = [] %}
      {% for each in chunk %}{% do values.extend(each) %}{% endfor %}
      {% do adapter.add_query('insert into ' ~ relation ~ ' values ' ~ ([row] * chunk | length) | join(', '), bindings=values, abridge_sql_log=true) %}
    {% endfor %}
  {% endif %}
{% endmacro %}

{% materialization table_function, adapter='silt' %}
  {{ exceptions.raise_compiler_error('A silt warehouse stores no functions. Make the model a view, or create the macro in on-run-start.') }}
{% endmaterialization %}
