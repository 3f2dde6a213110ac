"""Dicts as rows. A column's type comes from its Python values, so text stays as it is written."""

import datetime
import decimal
import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silt.quoting import plain, quote, quote_name

# A SQL type, a struct's fields, a list of the elements' type, or None where all values are.
Type = str | dict[str, "Type"] | list["Type"] | None

DECIMAL_DIGITS = 18
WIDE_INTEGER = "DECIMAL(38, 0)"
DECIMAL = f"DECIMAL(38, {DECIMAL_DIGITS})"
# In each, a type holds the values of those before it.
WIDENINGS = [["BIGINT", WIDE_INTEGER, DECIMAL, "DOUBLE"], ["DATE", "TIMESTAMP", "TIMESTAMPTZ"]]


def scalar(value: Any) -> tuple[Any, str]:
    """As it goes into JSON, and its type."""
    if isinstance(value, bool):
        return value, "BOOLEAN"
    if isinstance(value, int):
        return (value, "BIGINT") if value.bit_length() < 64 else (str(value), WIDE_INTEGER)
    if isinstance(value, float):
        return value, "DOUBLE"
    if isinstance(value, decimal.Decimal):
        text = f"{value:f}"
        if len(text.partition(".")[2].rstrip("0")) > DECIMAL_DIGITS:
            raise ValueError(f"{text} has more than {DECIMAL_DIGITS} decimals. Round it.")
        return text, DECIMAL
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value), "BLOB"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" "), "TIMESTAMP" if value.tzinfo is None else "TIMESTAMPTZ"
    if isinstance(value, datetime.date):
        return value.isoformat(), "DATE"
    if isinstance(value, str | uuid.UUID | datetime.time):
        return value if isinstance(value, str) else str(value), "VARCHAR"
    raise TypeError(f"a row cannot hold a {type(value).__name__}. Convert it, as to text.")


def encode(value: Any, known: Type) -> tuple[Any, Type]:
    """The value as it goes into JSON, and the type that holds both it and what `known` does."""
    value = plain(value)
    if value is None:
        return None, known
    if isinstance(value, Mapping):
        fields, record = known if isinstance(known, dict) else {}, {}
        for name, item in value.items():
            record[str(name)], fields[str(name)] = encode(item, fields.get(str(name)))
        return record, fields if known is None or known is fields else "VARCHAR"
    if isinstance(value, list | tuple):
        element: list[Type] = known if isinstance(known, list) else [None]
        items = []
        for item in value:
            encoded, element[0] = encode(item, element[0])
            items.append(encoded)
        return items, element if known is None or known is element else "VARCHAR"
    encoded, own = scalar(value)
    if known is None or known == own:
        return encoded, own
    for order in WIDENINGS:
        if own in order and isinstance(known, str) and known in order:
            return encoded, max(own, known, key=order.index)
    return encoded, "VARCHAR"


def sql_type(kind: Type, blob: str = "BLOB") -> str:
    if isinstance(kind, list):
        return f"{sql_type(kind[0], blob)}[]"
    if isinstance(kind, dict) and kind:
        fields = (f"{quote_name(name)} {sql_type(each, blob)}" for name, each in kind.items())
        return f"STRUCT({', '.join(fields)})"
    return blob if kind == "BLOB" else kind if isinstance(kind, str) else "VARCHAR"


class Records:
    """Gathers them in a file of JSON lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = path.open("w")
        self.columns: dict[str, Type] = {}

    def add(self, record: Mapping[str, Any]) -> None:
        self.lines.write(json.dumps(encode(record, self.columns)[0]) + "\n")

    def query(self, stored: Mapping[str, str]) -> str | None:
        """None if there are none. A column of NULLs takes its `stored` type, if it has one."""
        if not self.columns:
            return None
        types, outputs = [], []
        for name, kind in self.columns.items():
            types.append(f"{quote(name)}: {quote(sql_type(kind, blob='VARCHAR'))}")
            wanted = stored.get(name.lower(), "VARCHAR") if kind is None else sql_type(kind)
            outputs.append(f"{quote_name(name)}::{wanted} AS {quote_name(name)}")
        options = "format = 'newline_delimited', hive_partitioning = false"
        source = f"read_json({quote(str(self.path))}, {options}, columns = {{{', '.join(types)}}})"
        return f"SELECT {', '.join(outputs)} FROM {source}"
