"""Gives each of dbt's threads a session of the same engine."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState
from dbt.adapters.exceptions import FailedToConnectError
from dbt.adapters.silt.sessions import Cursor, Engine
from dbt.adapters.sql import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

from silt.errors import Error


class SiltConnectionManager(SQLConnectionManager):
    TYPE = "silt"
    _engine: ClassVar[Engine | None] = None
    _engine_lock = threading.Lock()

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        try:
            with cls._engine_lock:
                if cls._engine is None or cls._engine.credentials != connection.credentials:
                    cls._engine = Engine(connection.credentials)
                connection.handle = cls._engine.connect()
        except Error as error:
            connection.handle = None
            connection.state = ConnectionState.FAIL
            raise FailedToConnectError(str(error)) from None
        connection.state = ConnectionState.OPEN
        return connection

    def cleanup_all(self) -> None:
        super().cleanup_all()
        with self._engine_lock:
            type(self)._engine = None

    def cancel(self, connection: Connection) -> None:
        connection.handle.engine.is_cancelled.set()

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise DbtDatabaseError(str(error)) from None

    @classmethod
    def get_response(cls, cursor: Cursor) -> AdapterResponse:
        if cursor.rowcount < 0:
            return AdapterResponse(_message="OK")
        return AdapterResponse(_message=f"OK {cursor.rowcount}", rows_affected=cursor.rowcount)

    def begin(self) -> None:
        """There are no transactions, since each statement is a commit of its own."""

    def commit(self) -> None:
        """See `begin`."""
