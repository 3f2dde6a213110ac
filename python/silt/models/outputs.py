"""Turns what a model's function gives into SQL, or into Parquet files."""

import importlib.util
from collections.abc import Iterable, Iterator, Mapping, Sized, ValuesView
from pathlib import Path
from typing import Any

from silt import native
from silt.models.context import IBIS_SOURCE
from silt.models.records import Records
from silt.quoting import quote

# Pieces are gathered up to these, since each file costs a call into the engine.
MOST_ROWS = 200_000
MOST_PIECES = 100


def is_ibis(value: object) -> bool:
    return type(value).__module__.startswith("ibis.")


def as_sql(value: Any) -> str | None:
    """None unless it is a query on silt's tables."""
    if isinstance(value, str):
        return value
    if not is_ibis(value):
        return None
    import ibis
    import ibis.expr.operations as operations

    # One that has data of its own is computed where that lies.
    if value.op().find((operations.DatabaseTable, operations.InMemoryTable)):
        return None
    query = str(ibis.to_sql(value.as_table(), dialect="duckdb"))
    return query.replace(f'"{IBIS_SOURCE}"', "@source")


def pieces_of(value: Any) -> Iterator[Any]:
    """Dicts, each a row, and tables."""
    if isinstance(value, Iterator | list | tuple | ValuesView) and not hasattr(
        value, "__arrow_c_stream__"
    ):
        for item in value:
            yield from pieces_of(item)
    elif is_ibis(value):
        yield value.as_table().to_pyarrow()
    # A pandas frame made from no records has no columns either.
    elif value is not None and getattr(value, "shape", (0, 1))[1:] != (0,):
        yield value


def copied(table: Any) -> Any:
    import pyarrow

    whole, memory = pyarrow.table(table), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(memory, whole.schema) as writer:
        writer.write_table(whole)
    return pyarrow.ipc.open_stream(memory.getvalue()).read_all()


class Spool:
    """Writes as the pieces come, so that a generator's rows need not fit in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[str] = []
        self._tables: dict[str, Any] = {}
        self._row_count = 0

    def take(self, pieces: Iterable[Any], stored_types: Mapping[str, str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        records = Records(self.folder / "records.json")
        with records.lines:
            for piece in pieces:
                if isinstance(piece, Mapping):
                    records.add(piece)
                else:
                    self._add(piece)
        self._flush()
        if query := records.query(stored_types):
            self._write(query)

    def _add(self, table: Any) -> None:
        """The generator may fill the same memory again, so a piece is written or copied now."""
        table = native.table_of(table)
        size = len(table) if isinstance(table, Sized) else MOST_ROWS
        self._row_count += size
        is_full = self._row_count >= MOST_ROWS or len(self._tables) >= MOST_PIECES
        waits = not is_full and importlib.util.find_spec("pyarrow") is not None
        self._tables[f"piece_{len(self._tables)}"] = copied(table) if waits else table
        if not waits:
            self._flush()

    def _flush(self) -> None:
        if self._tables:
            self._write(" UNION ALL BY NAME ".join(f"FROM {name}" for name in self._tables))
        self._tables, self._row_count = {}, 0

    def _write(self, query: str) -> None:
        self.files.append(str(self.folder / f"{len(self.files)}.parquet"))
        native.call("sql", self._tables, script=f"COPY ({query}) TO {quote(self.files[-1])}")
