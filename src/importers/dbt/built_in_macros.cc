#include "importers/dbt/project.h"

namespace silt::importers::dbt {
namespace {

// Each gives the values that dbt-duckdb's macro of that name gives.
constexpr std::string_view kCoreMacros = R"jinja(
{% macro type_string() %}TEXT{% endmacro %}
{% macro type_timestamp() %}TIMESTAMP{% endmacro %}
{% macro type_float() %}FLOAT{% endmacro %}
{% macro type_numeric() %}DECIMAL(28, 6){% endmacro %}
{% macro type_int() %}INTEGER{% endmacro %}
{% macro type_bigint() %}BIGINT{% endmacro %}
{% macro type_boolean() %}BOOLEAN{% endmacro %}
{% macro current_timestamp() %}now(){% endmacro %}
{% macro cast(field, type) %}CAST({{ field }} AS {{ type }}){% endmacro %}
{% macro safe_cast(field, type) %}TRY_CAST({{ field }} AS {{ type }}){% endmacro %}
{% macro concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro hash(field) %}md5(CAST({{ field }} AS TEXT)){% endmacro %}
{% macro length(expression) %}length({{ expression }}){% endmacro %}
{% macro any_value(expression) %}arbitrary({{ expression }}){% endmacro %}
{% macro bool_or(expression) %}bool_or({{ expression }}){% endmacro %}
{% macro string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}
{% macro except() %}EXCEPT{% endmacro %}
{% macro intersect() %}INTERSECT{% endmacro %}
{% macro date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}
{% macro replace(field, old_chars, new_chars) -%}
  replace({{ field }}, {{ old_chars }}, {{ new_chars }})
{%- endmacro %}
{% macro right(string_text, length_expression) -%}
  right({{ string_text }}, {{ length_expression }})
{%- endmacro %}
{% macro position(substring_text, string_text) -%}
  position({{ substring_text }} IN {{ string_text }})
{%- endmacro %}
{% macro split_part(string_text, delimiter_text, part_number) -%}
  string_split({{ string_text }}, {{ delimiter_text }})[{{ part_number }}]
{%- endmacro %}
{% macro listagg(measure, delimiter_text="','", order_by_clause=none) -%}
  string_agg({{ measure }}, {{ delimiter_text }}{{ ' ' ~ order_by_clause if order_by_clause }})
{%- endmacro %}
{% macro dateadd(datepart, interval, from_date_or_timestamp) -%}
  ({{ from_date_or_timestamp }} + INTERVAL 1 {{ datepart }} * CAST({{ interval }} AS BIGINT))
{%- endmacro %}
{% macro last_day(date, datepart) -%}
  CAST({{ dbt.dateadd(datepart, 1, dbt.date_trunc(datepart, date)) }} - INTERVAL 1 DAY AS DATE)
{%- endmacro %}
{% macro datediff(first_date, second_date, datepart) -%}
  {% set from = first_date ~ '::TIMESTAMP' -%}
  {% set to = second_date ~ '::TIMESTAMP' -%}
  {% if datepart == 'week' -%}
    ((date_diff('day', {{ from }}, {{ to }}) + dayofweek({{ from }}) - dayofweek({{ to }})) // 7)
  {%- else -%}
    date_diff('{{ datepart }}', {{ from }}, {{ to }})
  {%- endif %}
{%- endmacro %}

{% macro generate_schema_name(custom, node) -%}
  {{ target.schema }}{{ '_' ~ custom | trim if custom }}
{%- endmacro %}
{% macro generate_schema_name_for_env(custom, node) -%}
  {{ custom if custom and target.name == 'prod' else target.schema }}
{%- endmacro %}
{% macro generate_alias_name(custom, node) %}{{ custom or node.name }}{% endmacro %}

{% test relationships(model, column_name, to, field) -%}
SELECT * FROM (SELECT {{ column_name }} AS child_key FROM {{ model }})
ANTI JOIN (SELECT {{ field }} AS parent_key FROM {{ to }}) ON child_key = parent_key
WHERE child_key IS NOT NULL
{%- endtest %}
)jinja";

constexpr std::string_view kUtilityMacros = R"jinja(
{% macro generate_surrogate_key(field_list) -%}
  {% set absent = '' if var('surrogate_key_treat_nulls_as_empty_strings', false)
                  else '_dbt_utils_surrogate_key_null_' -%}
  md5({% for field in field_list -%}
    coalesce(CAST({{ field }} AS TEXT), '{{ absent }}'){{ " || '-' || " if not loop.last }}
  {%- endfor %})
{%- endmacro %}
{% macro star(from, relation_alias=none, except=[], quote_identifiers=true) -%}
  {{ relation_alias ~ '.' if relation_alias }}*
  {%- if except %} EXCLUDE ({{ except | join(', ') }}){% endif %}
{%- endmacro %}
{% macro safe_divide(numerator, denominator) -%}
  ({{ numerator }}) / nullif({{ denominator }}, 0)
{%- endmacro %}
{% macro group_by(n) %}GROUP BY {{ range(1, n + 1) | join(', ') }}{% endmacro %}

{% test unique_combination_of_columns(model, combination_of_columns) -%}
SELECT {{ combination_of_columns | join(', ') }} FROM {{ model }} GROUP BY ALL HAVING count(*) > 1
{%- endtest %}
{% test expression_is_true(model, expression, column_name=none) -%}
SELECT * FROM {{ model }} WHERE NOT ({{ column_name ~ ' ' if column_name }}{{ expression }})
{%- endtest %}
{% test accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) -%}
{% set limits = [] -%}
{% for sign, limit in [('>', min_value), ('<', max_value)] if limit is not none -%}
  {% do limits.append(column_name ~ ' ' ~ sign ~ ('= ' if inclusive else ' ') ~ limit) -%}
{% endfor -%}
SELECT * FROM {{ model }} WHERE NOT ({{ (limits or ['true']) | join(' AND ') }})
{%- endtest %}
{% test not_accepted_values(model, column_name, values, quote=true) -%}
{% set mark = "'" if quote else '' -%}
SELECT * FROM {{ model }}
WHERE {{ column_name }} IN ({{ mark }}{{ values | join(mark ~ ', ' ~ mark) }}{{ mark }})
{%- endtest %}
{% test not_empty_string(model, column_name, trim_whitespace=true) -%}
SELECT * FROM {{ model }} WHERE {{ 'trim' if trim_whitespace }}({{ column_name }}) = ''
{%- endtest %}
{% test at_least_one(model, column_name) -%}
SELECT count(*) AS row_count FROM {{ model }} HAVING count({{ column_name }}) = 0
{%- endtest %}
{% test not_constant(model, column_name) -%}
SELECT count(*) AS row_count FROM {{ model }} HAVING count(DISTINCT {{ column_name }}) = 1
{%- endtest %}
{% test not_null_proportion(model, column_name, at_least, at_most=1) -%}
SELECT count({{ column_name }}) / count(*) AS share FROM {{ model }}
HAVING count(*) > 0 AND share NOT BETWEEN {{ at_least }} AND {{ at_most }}
{%- endtest %}
{% test equal_rowcount(model, compare_model) -%}
SELECT count(*) AS row_count FROM {{ model }}
HAVING count(*) <> (SELECT count(*) FROM {{ compare_model }})
{%- endtest %}
{% test equality(model, compare_model, compare_columns=none, exclude_columns=none) -%}
{% set columns = compare_columns | join(', ') if compare_columns
                 else 'COLUMNS(c -> lower(c) NOT IN ' ~ exclude_columns | map('lower') | list ~ ')'
                 if exclude_columns else '*' -%}
WITH ours AS (SELECT {{ columns }} FROM {{ model }}),
theirs AS (SELECT {{ columns }} FROM {{ compare_model }}),
aligned AS (SELECT * FROM (FROM ours LIMIT 0) UNION ALL BY NAME FROM theirs)
(FROM ours EXCEPT FROM aligned) UNION ALL (FROM aligned EXCEPT FROM ours)
{%- endtest %}
{% test relationships_where(model, column_name, to, field, from_condition='true',
                            to_condition='true') -%}
SELECT * FROM (SELECT {{ column_name }} AS child_key FROM {{ model }} WHERE {{ from_condition }})
ANTI JOIN (SELECT {{ field }} AS parent_key FROM {{ to }} WHERE {{ to_condition }})
  ON child_key = parent_key
WHERE child_key IS NOT NULL
{%- endtest %}
)jinja";

}  // namespace

const std::map<std::string, std::string_view>& BuiltInMacros() {
  static const std::map<std::string, std::string_view> kMacros = {{"dbt", kCoreMacros},
                                                                  {"dbt_utils", kUtilityMacros}};
  return kMacros;
}

}  // namespace silt::importers::dbt
