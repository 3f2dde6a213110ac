"""Turns a query of DuckDB's into one of Spark's that reads temporary views."""

from typing import Any

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.schema import MappingSchema

from silt.spark.faults import UntranslatableError
from silt.spark.meanings import keep_meanings

# By name in lower case: `columns`, and either the `sql` of a view or a `path` and `version`.
Tables = dict[str, dict[str, Any]]
Macros = dict[str, list[dict[str, Any]]]


def view_names(tables: Tables) -> dict[str, str]:
    stored = (name for name, table in tables.items() if "path" in table)
    return {name: f"silt_input_{i}" for i, name in enumerate(stored)}


def parse(sql: str) -> exp.Expr:
    try:
        # sqlglot takes it for a partial match.
        if any(
            t.text in ("~", "!~") and t.token_type != TokenType.STRING
            for t in sqlglot.tokenize(sql, "duckdb")
        ):
            raise UntranslatableError("there is no translation of the operator ~")
        return sqlglot.parse_one(sql, dialect="duckdb")
    except ParseError as error:
        words = error.errors[0]["start_context"][-30:] + error.errors[0]["highlight"]
        raise UntranslatableError(f"it cannot be translated at: {words.strip()}") from None


def expand_macro(call: exp.Anonymous, macros: Macros) -> exp.Expr:
    named = {
        a.name.lower(): a.expression for a in call.expressions if isinstance(a, exp.PropertyEQ)
    }
    given = [a for a in call.expressions if not isinstance(a, exp.PropertyEQ)]
    for overload in macros[call.name.lower()]:
        parameters = [name.lower() for name in overload["parameters"]]
        if len(parameters) == len(call.expressions):
            values = dict(zip(parameters, given, strict=False)) | named
            body = exp.paren(parse(overload["body"]))
            for column in list(body.find_all(exp.Column)):
                if not column.table and column.name.lower() in values:
                    column.replace(exp.paren(values[column.name.lower()]))
            return expand_macros(body, macros)
    raise UntranslatableError(f"the macro {call.name}() must be given all of its arguments")


def expand_macros(tree: exp.Expr, macros: Macros) -> exp.Expr:
    def expand(node: exp.Expr) -> exp.Expr:
        is_macro = isinstance(node, exp.Anonymous) and node.name.lower() in macros
        return expand_macro(node, macros) if is_macro else node  # type: ignore[arg-type]

    return tree.transform(expand)


def bind_tables(query: exp.Expr, tables: Tables | None) -> exp.Expr:
    """Puts views' queries, and the names of Spark's views, in place of the tables."""
    for table in query.find_all(exp.Table):
        if not isinstance(table.this, exp.Identifier) or table.args.get("when"):
            raise UntranslatableError(f"Spark cannot read {table.sql('duckdb')}")
    if tables is None:
        return query
    uses = [
        source
        for scope in traverse_scope(query)
        for source in scope.sources.values()
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier)
    ]
    for table in {id(use): use for use in uses}.values():
        name = ".".join(part.name for part in table.parts).lower()
        if name not in tables:
            raise UntranslatableError(f"Spark cannot read {table.sql('duckdb')}")
        alias = table.args.get("alias") or exp.TableAlias(this=table.this)
        if "sql" in tables[name]:
            view = bind_tables(parse(tables[name]["sql"]), tables)
            table.replace(exp.Subquery(this=view, alias=alias, joins=table.args.get("joins")))
        else:
            view_name = exp.to_identifier(view_names(tables)[name])
            for key, value in [("this", view_name), ("db", None), ("catalog", None)]:
                table.set(key, value)
            table.set("alias", alias)
    for column in query.find_all(exp.Column):
        if ".".join(part.name for part in column.parts[:-1]).lower() in tables:
            column.set("db", None)
            column.set("catalog", None)
    return query


def translate(sql: str, tables: Tables | None, macros: Macros, now: str) -> str:
    """Without `tables`, it finds just those faults that do not depend on them."""
    try:
        query = expand_macros(bind_tables(parse(sql), tables), macros)
        if tables is not None:
            columns: dict[str, object] = {
                view: dict(tables[name]["columns"]) for name, view in view_names(tables).items()
            }
            schema = MappingSchema(columns, dialect="duckdb")
            query = qualify(query, dialect="duckdb", schema=schema, validate_qualify_columns=False)
            query = annotate_types(query, schema=schema, dialect="duckdb")
        level = ErrorLevel.IGNORE if tables is None else ErrorLevel.RAISE
        return keep_meanings(query, now).sql("spark", unsupported_level=level, comments=False)
    except SqlglotError as error:
        raise UntranslatableError(str(error).split("\n")[0].rstrip(".")) from None
