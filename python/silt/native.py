"""Calls into the engine."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from silt.errors import Error, MissingTableError, error_for

if TYPE_CHECKING:
    from silt._core import Connection, Rows

PACKAGE = Path(__file__).absolute().parent
# How long an interrupted call gets to tidy up, which a server that does not answer can prevent.
PATIENCE_SECONDS = 5


def table_of(data: Any) -> Any:
    """The same rows, in something that has __arrow_c_stream__."""
    # What a filter leaves of a pandas frame's row numbers would become a column.
    if hasattr(type(data), "reset_index") and not any(data.index.names):
        data = data.reset_index(drop=True)
    elif type(data).__name__ == "LazyFrame":
        data = data.collect()
    elif hasattr(data, "toArrow") and not hasattr(type(data), "__arrow_c_stream__"):
        data = data.toArrow()
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"a value of type {type(data).__name__} is no table. Give an Arrow table, a data "
            "frame, or anything else that has __arrow_c_stream__."
        )
    return data


def call(
    task: str,
    tables: Mapping[str, Any] | None = None,
    *,
    connection: "Connection | None" = None,
    is_cancelled: Callable[[], bool] = lambda: False,
    **request: Any,
) -> "tuple[dict[str, Any], Rows | None]":
    """Waits without the GIL. Without a `folder`, there is no project.

    A `connection` keeps what its first call has opened. Otherwise nothing outlasts the call.
    """
    from silt import _core

    host = {"interpreter": sys.executable, "package": str(PACKAGE), "folder": str(PACKAGE)}
    streams = {name: table_of(data).__arrow_c_stream__() for name, data in (tables or {}).items()}
    job = _core.Job(connection, json.dumps({**host, **request, "task": task}), streams)
    try:
        # Signal handlers run between two waits.
        while not job.wait(0.05):
            if is_cancelled():
                job.cancel()
    except BaseException:
        for _ in range(20 * PATIENCE_SECONDS):
            job.cancel()
            if job.wait(0.05):
                break
        raise
    reply = json.loads(job.reply())
    if "error" in reply:
        failure = MissingTableError if reply["is_missing_table"] else Error
        raise error_for(reply["exit_code"], failure)(reply["error"])
    return reply, job.rows()
