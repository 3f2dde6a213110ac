"""Sessions of one silt engine, in the shape of the DB-API that dbt expects."""

import itertools
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dbt.adapters.silt.credentials import SiltCredentials

from silt import _core, native
from silt.errors import ProjectError
from silt.quoting import quote, quote_name
from silt.result import Result
from silt.sql_tokens import without_database


class Engine:
    """What dbt's threads share: one memory limit, one pool of threads, and the macros of hooks."""

    def __init__(self, credentials: SiltCredentials) -> None:
        if credentials.warehouse is None and credentials.project is None:
            raise ProjectError("the profile names no warehouse. Add `warehouse: PATH` to it.")
        self.credentials = credentials
        self.macros: list[str] = []
        self.macros_lock = threading.Lock()
        self.is_cancelled = threading.Event()
        self._root = _core.Connection()
        warehouse = credentials.warehouse
        if warehouse is not None and "://" not in warehouse:
            warehouse = str(Path(warehouse).expanduser().resolve())
        native.call(
            "sql",
            connection=self._root,
            script=";".join(map(attach_statement, credentials.attach)),
            folder=str(Path(credentials.project or os.curdir).expanduser().resolve()),
            env=credentials.env,
            settings=None if credentials.project else self._settings(),
            warehouse=warehouse,
            memory_limit=credentials.memory_limit,
            ignores_transactions=True,
        )

    def _settings(self) -> str:
        return f"deletion_vectors: {self.credentials.deletion_vectors}"

    def connect(self) -> "Session":
        session = Session(self, self._root.fork())
        for name, value in self.credentials.settings.items():
            session.run(f"SET {quote_name(name)} = {quote(str(value))}")
        return session


def attach_statement(database: Mapping[str, Any]) -> str:
    alias = f" AS {quote_name(database['alias'])}" if database.get("alias") else ""
    return (
        f"ATTACH {quote(database['path'])}{alias}{' (READ_ONLY)' * bool(database.get('read_only'))}"
    )


class Session:
    """It has its own temporary tables. Each statement is a commit of its own."""

    def __init__(self, engine: Engine, connection: _core.Connection) -> None:
        self.engine = engine
        self._connection: _core.Connection | None = connection
        self._macros: set[int] = set()  # The places of the engine's macros that it has defined.

    def _call(
        self, task: str, tables: Mapping[str, Any] | None = None, **request: Any
    ) -> tuple[dict[str, Any], _core.Rows | None]:
        assert self._connection is not None, "the session is closed"
        is_cancelled = self.engine.is_cancelled.is_set
        return native.call(
            task, tables, connection=self._connection, is_cancelled=is_cancelled, **request
        )

    def _take_up_macros(self) -> None:
        for place, statement in enumerate(self.engine.macros):
            if place not in self._macros:
                self._macros.add(place)
                self._call("sql", script=statement)

    def run(
        self, script: str, tables: Mapping[str, Any] | None = None
    ) -> tuple[Result | None, bool]:
        """The last statement's rows, and whether they only count what it has done."""
        self._take_up_macros()
        reply, rows = self._call("sql", tables, script=self._in_warehouse(script))
        for statement in reply.get("macros", []):
            with self.engine.macros_lock:
                self._macros.add(len(self.engine.macros))
                self.engine.macros.append(statement)
        return None if rows is None else Result(rows), reply.get("is_summary", False)

    def refresh(self, query: str, **view: Any) -> dict[str, Any]:
        """Makes a materialized view's table equal its query."""
        self._take_up_macros()
        return self._call(
            "refresh", query=self._in_warehouse(query), macros=list(self.engine.macros), **view
        )[0]

    def _in_warehouse(self, sql: str) -> str:
        """A macro may spell a name out, with `target.database` before it."""
        return without_database(sql, self.engine.credentials.database)

    def stored_type(self, sql_type: str) -> str:
        reply, _ = self._call("describe", query=f"SELECT NULL::{sql_type}")
        (stored,) = reply["types"]
        rows, _ = self.run(f"SELECT typeof(NULL::{stored})")
        assert rows is not None
        return str(rows.to_arrow()[0][0])

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def rollback(self) -> None:
        """dbt calls this after a failure. The statement that failed has changed nothing."""

    def close(self) -> None:
        self._connection = None


class Cursor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows: Iterator[tuple[Any, ...]] = iter(())
        self.description: list[tuple[str, str]] | None = None
        self.rowcount = -1

    def execute(self, sql: str, bindings: Sequence[Any] | None = None) -> None:
        result, is_summary = self._session.run(
            sql % tuple(map(quote, bindings)) if bindings else sql
        )
        if result is None:
            return
        table = result.to_arrow()
        self.description = [(field.name, str(field.type)) for field in table.schema]
        self._rows = (
            row
            for batch in table.to_batches()
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        )
        if is_summary and table.column_names[0] == "num_affected_rows":
            self.rowcount = table[0][0].as_py()

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._rows, None)

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self._rows, size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)
