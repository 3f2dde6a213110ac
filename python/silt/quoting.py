"""The only way by which names and values enter SQL."""

import datetime
import decimal
from typing import Any


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def plain(value: Any) -> Any:
    """Python's own value for one of NumPy's or pandas's."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ != "numpy":
        return value
    return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist()


def quote(value: object) -> str:
    """The SQL literal for None, a number, text, bytes, a date or a time stamp."""
    value = plain(value)
    if value is None:
        return "NULL"
    if isinstance(value, str):
        parts = ["'" + part.replace("'", "''") + "'" for part in value.split("\0")]
        return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | decimal.Decimal):
        # In parentheses, or a minus before it would begin a comment.
        return f"({decimal.Decimal(value):f})"
    if isinstance(value, float):
        return f"'{float(value)!r}'::DOUBLE"
    if isinstance(value, bytes):
        return f"from_hex('{value.hex()}')"
    if isinstance(value, datetime.datetime):
        return f"TIMESTAMP{'' if value.tzinfo is None else 'TZ'} '{value.isoformat()}'"
    if isinstance(value, datetime.date):
        return f"DATE '{value.isoformat()}'"
    raise TypeError(f"SQL has no literal for a {type(value).__name__}")
