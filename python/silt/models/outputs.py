"""Turns what a model's function gives into SQL, or into Parquet files."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from silt import native
from silt.models.context import IBIS_SOURCE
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
    if isinstance(value, Iterator | list | tuple) and not hasattr(value, "__arrow_c_stream__"):
        for item in value:
            yield from pieces_of(item)
    elif is_ibis(value):
        yield value.as_table().to_pyarrow()
    # A pandas frame made from no records has no columns either.
    elif value is not None and getattr(value, "shape", (0, 1))[1:] != (0,):
        yield value


class Spool:
    """Writes as the pieces come, so that a generator's rows need not fit in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[str] = []
        self._tables: dict[str, Any] = {}
        self._row_count = 0

    def take(self, pieces: Iterable[Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        records = self.folder / "records.json"
        with records.open("w") as lines:
            for piece in pieces:
                if isinstance(piece, Mapping):
                    lines.write(json.dumps(dict(piece), default=str) + "\n")
                else:
                    self._add(piece)
        self._flush()
        if records.stat().st_size > 0:
            # No number of keys makes a record a map.
            options = (
                "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"
            )
            self._write(f"FROM read_json({quote(str(records))}, records = true, {options})")

    def _add(self, table: Any) -> None:
        self._tables[f"piece_{len(self._tables)}"] = table
        self._row_count += len(table) if isinstance(table, Sized) else MOST_ROWS
        if self._row_count >= MOST_ROWS or len(self._tables) >= MOST_PIECES:
            self._flush()

    def _flush(self) -> None:
        if self._tables:
            self._write(" UNION ALL BY NAME ".join(f"FROM {name}" for name in self._tables))
        self._tables, self._row_count = {}, 0

    def _write(self, query: str) -> None:
        self.files.append(str(self.folder / f"{len(self.files)}.parquet"))
        native.call("sql", self._tables, script=f"COPY ({query}) TO {quote(self.files[-1])}")
