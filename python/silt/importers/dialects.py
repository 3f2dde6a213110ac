"""Turns sqlglot's trees into the SQL that silt runs."""

import re
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

from silt.importers.conversion import Name, UnconvertibleError
from silt.importers.sql_text import sql_name
from silt.null_columns import NULL_TYPE


def parse(sql: str, dialect: str) -> Any:
    try:
        return with_time_formats(sqlglot.parse_one(sql, read=dialect), dialect)
    except sqlglot.errors.SqlglotError as error:
        found = next(iter(getattr(error, "errors", [])), None)
        cause = f"{found['description']} at {found['highlight']!r}" if found else str(error)
        raise UnconvertibleError(f"its SQL cannot be read as {dialect}: {cause}") from None


def with_time_formats(tree: Any, dialect: str) -> Any:
    """sqlglot translates TO_CHAR only if it knows the value for a time, which the format shows."""
    for call in list(tree.find_all(exp.ToChar)):
        form = call.args.get("format")
        if form and form.is_string and re.search(r"(?i)YY|MM|MON|DD|HH", form.name):
            ours = sqlglot.Dialect.get_or_raise(dialect).format_time(form)
            call.replace(exp.TimeToStr(this=call.this, format=ours))
    return tree


def to_duckdb(tree: Any, is_pretty: bool = True) -> str:
    """Names are quoted only where they must be."""
    tree = tree.copy()
    for name in tree.find_all(exp.Identifier):
        if name.quoted and sql_name(name.name) == name.name:
            name.set("quoted", False)
        elif name.name.isidentifier() and sql_name(name.name) != name.name and is_label(name):
            name.set("quoted", True)
    try:
        return str(tree.sql("duckdb", pretty=is_pretty, unsupported_level=sqlglot.ErrorLevel.RAISE))
    except sqlglot.errors.UnsupportedError as error:
        raise UnconvertibleError(
            f"DuckDB's SQL has no counterpart for a part of it: {str(error).rstrip('.')}",
            "Write that part in another way, and import again",
        ) from None


def is_label(name: Any) -> bool:
    """sqlglot also takes some keywords for identifiers, such as DEFAULT or a unit of time."""
    return isinstance(name.parent, exp.Alias | exp.TableAlias | exp.Table) or (
        isinstance(name.parent, exp.Column) and bool(name.parent.table)
    )


def name_casts(tree: Any) -> Any:
    """Gives `id::INT` the name id, as SQLMesh, Spark and Postgres do, and DuckDB does not."""
    for select in tree.find_all(exp.Select):
        for output in select.expressions:
            if isinstance(output, exp.Cast) and isinstance(output.this, exp.Column):
                output.replace(exp.alias_(output.copy(), output.this.this.copy()))
    return tree


def tables_in(tree: Any) -> list[Any]:
    """Those that are no common table expressions, files or functions."""
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    return [
        table
        for table in tree.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier)
        and not any(mark in table.name for mark in "./")
        and (table.db or table.name.lower() not in ctes)
    ]


def name_of(table: Any) -> Name:
    return tuple(part.name for part in table.parts)


def table_of(name: Name, alias: str | None = None) -> Any:
    parts = dict(zip(("this", "db", "catalog"), reversed(name), strict=False))
    return exp.table_(parts["this"], parts.get("db"), parts.get("catalog"), True, alias or None)


def tables_read(sql: str) -> set[Name]:
    """Of plain DuckDB SQL. It is empty if sqlglot cannot parse that, which silt may still run."""
    try:
        return {name_of(table) for table in tables_in(parse(sql, "duckdb"))}
    except UnconvertibleError:
        return set()


def output_names(sql: str) -> list[str]:
    """Of a query's columns. It is empty where the text alone does not tell them."""
    try:
        tree = qualify(parse(sql, "duckdb"), dialect="duckdb", validate_qualify_columns=False)
    except (UnconvertibleError, sqlglot.errors.SqlglotError):
        return []
    return list(tree.named_selects) if isinstance(tree, exp.Query) and not tree.is_star else []


def null_outputs(sql: str) -> list[tuple[str, str]]:
    """What DESCRIBE would say of the outputs that are written as NULL."""
    try:
        tree = parse(sql, "duckdb")
    except UnconvertibleError:
        return []
    outputs = tree.expressions if isinstance(tree, exp.Select) else []
    return [
        (each.alias, NULL_TYPE)
        for each in outputs
        if isinstance(each.this, exp.Null) and isinstance(each, exp.Alias)
    ]


def type_in_duckdb(text: str, dialect: str) -> str:
    return str(exp.DataType.build(text, dialect=dialect, udt=True).sql("duckdb"))
