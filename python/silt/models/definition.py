"""@silt.model, which writes the MODEL header that a .sql file would have."""

import datetime
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from silt.quoting import quote, quote_name

Function = TypeVar("Function", bound=Callable[..., Any])

TEXTS = {"description", "owner", "start", "end", "cron", "timezone", "freshness"}


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Any]
    header: str
    is_sql: bool
    line: int


# Since the file that is being loaded began, or None while none is.
collected: list[Definition] | None = None


def option(name: str, value: Any) -> str:
    if isinstance(value, datetime.date):
        return quote(value.isoformat())
    if name in TEXTS:
        return quote(str(value))
    if name == "columns" and isinstance(value, Mapping):
        value = [f"{quote_name(column)} {sql_type}" for column, sql_type in value.items()]
    elif isinstance(value, Mapping):
        texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in value.items()}
        value = [f"{quote(key)} = {quote(text)}" for key, text in texts.items()]
    elif name in ("audits", "constraints") and isinstance(value, str):
        value = [value]
    return f"({', '.join(map(str, value))})" if isinstance(value, list | tuple) else str(value)


def model(
    name: str,
    *,
    kind: str = "FULL",
    source: str | None = None,
    is_sql: bool = False,
    **properties: Any,
) -> Callable[[Function], Function]:
    """Makes a function a model. It may take a silt.Context.

    `kind`, `source` and the other properties are those of a MODEL header. With `is_sql`, which
    views imply, the function is called once, when the project is read, and gives the query.
    """
    if not isinstance(name, str):
        raise TypeError('name the model, as in @silt.model("silver.rates")')
    given = {"name": name, "kind": kind, "source": source, **properties}
    options = [f"{k} {option(k, v)}" for k, v in given.items() if v not in (None, [], ())]
    is_view = kind.split("(")[0].strip().upper() in ("VIEW", "MATERIALIZED_VIEW")
    frame = inspect.currentframe()
    line = frame.f_back.f_lineno if frame and frame.f_back else 1

    def register(function: Function) -> Function:
        if collected is not None:
            header = f"MODEL ({', '.join(options)});"
            collected.append(Definition(function, header, is_sql or is_view, line))
        return function

    return register
