"""A column of bare NULLs is an INTEGER in dbt-duckdb's tables, and text in silt's."""

from collections.abc import Iterable, Sequence
from typing import Any

from silt.quoting import quote_name

NULL_TYPE = '"NULL"'


def with_integer_nulls(query: str, description: Iterable[Sequence[Any]]) -> str:
    """`description` has the rows that DESCRIBE gives for the query."""
    names = [quote_name(name) for name, sql_type, *_ in description if sql_type == NULL_TYPE]
    casts = ", ".join(f"{name}::INTEGER AS {name}" for name in names)
    return f"SELECT * REPLACE ({casts}) FROM (\n{query}\n)" if casts else query
