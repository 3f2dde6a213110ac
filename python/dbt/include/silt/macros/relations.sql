{# Creating, changing and dropping relations. A table is always replaced in one commit. #}

{% macro silt_columns(names) %}
  {{ return(normalize_string_or_list(config.get(names[0]) or config.get(names[1]), names[0])) }}
{% endmacro %}

{% macro silt_partition_columns() %}
  {{ return(silt_columns(['partition_by', 'partitioned_by'])) }}
{% endmacro %}

{% macro silt_cluster_columns() %}
  {{ return(silt_columns(['cluster_by', 'clustered_by'])) }}
{% endmacro %}

{% macro silt_table_clauses() -%}
  {%- set grows = config.get('materialized') in ('incremental', 'snapshot') -%}
  {%- set given = dict(config.get('tblproperties') or {}) -%}
  {%- if grows and config.get('unique_key') and adapter.profile_setting('deletion_vectors') -%}
    {%- do given.setdefault('delta.enableDeletionVectors', true) -%}
  {%- endif -%}
  {%- set properties = adapter.table_properties(given, grows) -%}
  {%- if silt_partition_columns() %} partitioned by ({{ silt_partition_columns() | join(', ') }}){% endif -%}
  {%- if silt_cluster_columns() %} cluster by ({{ silt_cluster_columns() | join(', ') }}){% endif -%}
  {%- if properties %} tblproperties ({{ properties }}){% endif -%}
{%- endmacro %}

{# The further arguments are those of dbt-duckdb's create_table_as, which dispatches to this. #}
{% macro silt__create_table_as(temporary, relation, compiled_code, language='sql', partitioned_by=none, sorted_by=none, table_options=none) -%}
  {%- if language == 'python' -%}
{{ compiled_code }}

silt_statement = {{ silt__create_table_as(temporary, relation, 'from __dbt_python_rows') | tojson }}
  {%- elif temporary -%}
    {%- if config.get('contract').enforced %}{{ get_assert_columns_equivalent(compiled_code) }}{% endif %}
    {{ config.get('sql_header') or '' }}
    create or replace temporary table {{ relation.include(database=false, schema=false) }} as (
      {{ adapter.typed_query(compiled_code) }}
    );
  {%- elif config.get('contract').enforced -%}
    {{ silt_create_table_by_contract(relation, compiled_code) }}
  {%- else -%}
    {{ config.get('sql_header') or '' }}
    create or replace table {{ relation }}{{ silt_table_clauses() }} as select * from (
      {{ adapter.typed_query(compiled_code, graph, model.unique_id) }}
    );
  {%- endif -%}
{%- endmacro %}

{# The rows pass the constraints in a temporary table, so a breach leaves the old table alone. #}
{% macro silt_create_table_by_contract(relation, sql) %}
  {%- set checked = make_temp_relation(relation) -%}
  {{ get_assert_columns_equivalent(sql) }}
  {{ config.get('sql_header') or '' }}
  create temporary table {{ checked }} {{ get_table_columns_and_constraints() }};
  insert into {{ checked }} {{ get_column_names() }} ({{ get_select_subquery(sql) }});
  create or replace table {{ relation }}{{ silt_table_clauses() }} as from {{ checked }};
  drop table {{ checked }};
  {%- if config.get('materialized') == 'incremental' %}{{ silt_keep_constraints(relation) }}{% endif %}
{% endmacro %}

{% macro silt_keep_constraints(relation) %}
  {%- set conditions = model['constraints'] | selectattr('type', 'equalto', 'check') | map(attribute='expression') | list -%}
  {%- set required = model['constraints'] | selectattr('type', 'equalto', 'not_null') | map(attribute='columns') | sum(start=[]) -%}
  {%- for column in model['columns'].values() -%}
    {%- do conditions.extend(column['constraints'] | selectattr('type', 'equalto', 'check') | map(attribute='expression')) -%}
    {%- if 'not_null' in column['constraints'] | map(attribute='type') %}{% do required.append(column['name']) %}{% endif -%}
  {%- endfor -%}
  {%- for name in required %}
    alter table {{ relation }} alter column {{ adapter.quote(name) }} set not null;
  {%- endfor %}
  {#- Delta takes NULL for a breach, and SQL's CHECK does not. -#}
  {%- for condition in conditions %}
    alter table {{ relation }} add constraint contract_{{ loop.index }} check (coalesce({{ condition }}, true));
  {%- endfor %}
{% endmacro %}

{% macro silt__create_view_as(relation, sql) -%}
  {%- if config.get('contract').enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
  {{ config.get('sql_header') or '' }}
  create or replace view {{ relation }} as
    {{ sql }}
  ;
{%- endmacro %}

{% macro silt_noun(relation) %}{{ 'view' if relation.is_view else 'table' }}{% endmacro %}

{% macro silt__drop_relation(relation) -%}
  {% call statement('drop_relation') %}drop {{ silt_noun(relation) }} if exists {{ relation }}{% endcall %}
{%- endmacro %}

{% macro silt__rename_relation(from_relation, to_relation) -%}
  {% call statement('rename_relation') %}
    alter {{ silt_noun(from_relation) }} {{ from_relation }} rename to {{ to_relation }}
  {% endcall %}
{%- endmacro %}

{% macro silt__create_schema(relation) %}{% endmacro %}

{% macro silt__drop_schema(relation) %}{% do adapter.drop_schema(relation) %}{% endmacro %}

{# Dropping or retyping a column rewrites the table, so that it needs no column mapping. #}
{% macro silt_rewrite(relation, columns) %}
  {% call statement('rewrite') %}
    create or replace table {{ relation }}{{ silt_table_clauses() }} as select {{ columns }} from {{ relation }};
    {% if config.get('contract').enforced %}{{ silt_keep_constraints(relation) }}{% endif %}
  {% endcall %}
{% endmacro %}

{% macro silt__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% if add_columns %}
    {% call statement('add_columns') %}
      alter table {{ relation }} add columns (
        {%- for column in add_columns %}{{ adapter.quote(column.name) }} {{ column.dtype }}{{ ', ' if not loop.last }}{% endfor -%}
      )
    {% endcall %}
  {% endif %}
  {% if remove_columns %}
    {% do silt_rewrite(relation, '* exclude (' ~ get_quoted_csv(remove_columns | map(attribute='name')) ~ ')') %}
  {% endif %}
{% endmacro %}

{% macro silt__create_columns(relation, columns) %}
  {% do silt__alter_relation_add_remove_columns(relation, columns, []) %}
{% endmacro %}

{% macro silt__alter_column_type(relation, column_name, new_column_type) %}
  {% set name = adapter.quote(column_name) %}
  {% do silt_rewrite(relation, '* replace (cast(' ~ name ~ ' as ' ~ new_column_type ~ ') as ' ~ name ~ ')') %}
{% endmacro %}

{% macro silt__sync_column_schemas(on_schema_change, target_relation, schema_changes_dict) %}
  {% do default__sync_column_schemas(on_schema_change, target_relation, schema_changes_dict) %}
{% endmacro %}

{# A temporary table has types that a Delta table stores as others, which is no change of schema. #}
{% macro silt__diff_column_data_types(source_columns, target_columns) %}
  {% set changes = [] %}
  {% for source in source_columns %}
    {% for target in target_columns if target.name | lower == source.name | lower %}
      {% if adapter.stored_type(source.dtype) != target.dtype %}
        {% do changes.append({'column_name': target.name, 'new_type': source.dtype}) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(changes) }}
{% endmacro %}

{# silt builds the indexes that it needs by itself. #}
{% macro silt__create_indexes(relation) %}{% endmacro %}

{% macro silt__apply_grants(relation, grant_config, should_revoke=true) %}
  {% if grant_config %}
    {% do adapter.warn_once('silt has no grants. Control access to the warehouse in its storage.') %}
  {% endif %}
{% endmacro %}

{# A view has no place for comments. #}
{% macro silt__persist_docs(relation, model, for_relation, for_columns) %}
  {% if not relation.is_view %}
    {% do default__persist_docs(relation.incorporate(type='table'), model, for_relation, for_columns) %}
  {% endif %}
{% endmacro %}
