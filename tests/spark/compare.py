"""Brings the results of different engines into one form, so that they can be compared."""

import datetime
import re

import duckdb
from harness import ROOT

COMPATIBILITY_PAGE = ROOT / "docs" / "compatibility.md"


def plain(value):
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC)
    if isinstance(value, dict) and list(value) == ["key", "value"]:  # Polars' form of a map entry
        return plain(tuple(value.values()))
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def rows_of(table):
    """The rows of an Arrow table as sorted text, in which NaN equals NaN and 1 is not 1.0."""
    return sorted(repr(plain(row)) for row in table.to_pylist())


def expected_rows(query):
    """What DuckDB alone, with no silt and no Delta table, gives for the query."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return rows_of(connection.sql(query).to_arrow_table())


def by_path(path):
    """The name that both silt and Spark know a table by."""
    return f"delta.`{path}`"


def documented(heading):
    """The table under a heading of docs/compatibility.md, as {row: {column: cell}}."""
    section = re.split(r"\n#+ ", COMPATIBILITY_PAGE.read_text().split(f"# {heading}\n")[1])[0]
    header, _, *rows = (
        [cell.strip(" *").replace("`", "") for cell in line.strip("|").split("|")]
        for line in section.splitlines()
        if line.startswith("|")
    )
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}
