"""The only way by which names and values enter SQL."""

import datetime
import decimal


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote(value: object) -> str:
    """The SQL literal for None, a number, text, bytes, a date or a time stamp."""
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
