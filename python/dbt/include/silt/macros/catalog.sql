{# For dbt docs generate. silt's catalog shows the schema of the table a.b.c as "a.b". #}
{% macro silt__get_catalog(information_schema, schemas) -%}
  {% set folder = api.Relation.create(information_schema.database, '-', '-').name_parts[:-2] %}
  {% set query %}
    with schemas(table_schema, schema_name) as (values
      {%- for schema in schemas %}
        ({{ adapter.quote_value(schema) }}, {{ adapter.quote_value((folder + [schema]) | join('.') | lower) }}){{ ',' if not loop.last }}
      {%- endfor %}
    ), relations as (
      select database_name, schema_name, table_name, 'BASE TABLE' as table_type, comment from duckdb_tables()
      union all
      select database_name, schema_name, view_name, 'VIEW', comment from duckdb_views()
    )
    select
      {{ adapter.quote_value(information_schema.database) }} as table_database,
      schemas.table_schema,
      table_name,
      table_type,
      relations.comment as table_comment,
      column_name,
      column_index,
      data_type as column_type,
      columns.comment as column_comment,
      null as table_owner
    from relations
    join duckdb_columns() as columns using (database_name, schema_name, table_name)
    join schemas on schemas.schema_name = lower(relations.schema_name)
    where database_name = current_database()
    order by table_schema, table_name, column_index
  {% endset %}
  {{ return(run_query(query)) }}
{%- endmacro %}
