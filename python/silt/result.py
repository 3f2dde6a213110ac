"""What a call gives back."""

import datetime
import decimal
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from silt import native

if TYPE_CHECKING:
    from silt._core import Rows


def parse_time(text: str) -> datetime.datetime | str:
    """Text stays for what Python's calendar lacks, such as infinity."""
    match = re.fullmatch(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.(\d+))?(\+00)?", text)
    if match is None:
        return text
    return datetime.datetime.fromisoformat(match[1]).replace(
        microsecond=int((match[2] or "").ljust(6, "0")[:6]),
        tzinfo=datetime.timezone.utc if match[3] else None,
    )


# For DuckDB's text form of each type.
PARSERS: dict[str, Callable[[str], Any]] = {
    r".*\]|(STRUCT|MAP|UNION)\(.*": json.loads,
    r"BOOLEAN": lambda text: text == "true",
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,0\)": int,
    r"FLOAT|DOUBLE": float,
    r"DECIMAL.*": decimal.Decimal,
    r"DATE": lambda text: datetime.date.fromisoformat(text) if len(text) == 10 else text,
    r"TIMESTAMP.*": parse_time,
    r"BLOB": lambda text: text.encode().decode("unicode_escape").encode("latin-1"),
    r".*": str,
}


class Result:
    """Rows in Arrow's memory, which pandas, Polars, PyArrow and DuckDB take as they are."""

    def __init__(self, rows: "Rows", alias: str | None = None) -> None:
        self._rows = rows
        self._alias = alias

    def alias(self, name: str) -> "Result":
        """The same rows, under this name as the source of a merge."""
        return Result(self._rows, name)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.export()

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows())

    def __repr__(self) -> str:
        return f"<silt.Result of {len(self)} row{'' if len(self) == 1 else 's'}>"

    def rows(self) -> list[dict[str, Any]]:
        """As Python's values. This is for small results, and needs no other library."""
        reply, _ = native.call("text", {"rows": self})
        parsers = [
            next(parse for form, parse in PARSERS.items() if re.fullmatch(form, name, re.DOTALL))
            for name in reply["types"]
        ]
        return [
            {
                name: None if text is None else parse(text)
                for name, parse, text in zip(reply["names"], parsers, row, strict=True)
            }
            for row in reply["rows"]
        ]

    def to_arrow(self) -> Any:
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self)
