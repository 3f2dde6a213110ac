"""Gives code that was written for DuckDB's Python package the tables of a silt warehouse."""

import contextlib
from collections.abc import Callable
from typing import Any

from silt.errors import Error
from silt.quoting import quote_name
from silt.result import Result


class Frames:
    """A DuckDB in memory, into which the tables that the code asks for are read."""

    def __init__(self, query: Callable[[str], Result]) -> None:
        import duckdb

        self._query = query
        self._offered: set[str] = set()
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute("SET TimeZone = 'UTC'")
        self.session = Session(self)

    def load(self, relation: str) -> Any:
        """`relation` is what can follow FROM."""
        return self.connection.from_arrow(self._query(f"FROM {relation}"))

    def offer_tables_of(self, sql: str) -> None:
        """Lets the connection read the warehouse's tables that the SQL names with a schema."""
        import sqlglot

        with contextlib.suppress(sqlglot.errors.SqlglotError):
            for statement in filter(None, sqlglot.parse(sql, "duckdb")):
                for table in statement.find_all(sqlglot.exp.Table):
                    if table.db:
                        self._offer([quote_name(part.name) for part in table.parts])

    def _offer(self, parts: list[str]) -> None:
        name = ".".join(parts)
        if name.lower() in self._offered:
            return
        self._offered.add(name.lower())
        with contextlib.suppress(Error):
            held = f"table {len(self._offered)}"
            self.connection.register(held, self.load(name))
            if len(parts) == 3:
                self.connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {parts[0]}")
            self.connection.execute(
                f"CREATE SCHEMA IF NOT EXISTS {'.'.join(parts[:-1])}; "
                f'CREATE VIEW {name} AS FROM "{held}"'
            )

    def as_relation(self, frame: Any) -> Any:
        """The rows, with the types that DuckDB gives them."""
        import duckdb

        if isinstance(frame, duckdb.DuckDBPyRelation):
            return frame
        self.connection.register("returned_rows", frame)
        return self.connection.table("returned_rows")


class Session:
    """Stands in for the DuckDB connection, and reads each table when SQL first names it."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._frames.connection, name)
        if name not in ("sql", "query", "from_query", "execute", "table"):
            return member

        def call(text: Any, *arguments: Any, **options: Any) -> Any:
            self._frames.offer_tables_of(f"FROM {text}" if name == "table" else str(text))
            return member(str(text), *arguments, **options)

        return call
