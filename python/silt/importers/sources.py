"""Copies the tables that no model writes out of the project's DuckDB files."""

from pathlib import Path

from silt.errors import Error
from silt.importers import program
from silt.importers.conversion import Conversion, Name, Place, folded
from silt.importers.sql_text import table_name
from silt.quoting import quote, quote_name


def outside_tables(conversion: Conversion) -> dict[Name, Place]:
    """Those that the models read and none writes, each with where that shows."""
    written = {folded(model.name) for model in conversion.models}
    written |= {folded(lost.name) for lost in conversion.lost if lost.name}
    found: dict[Name, Place] = {}
    for model in conversion.models:
        for name in sorted(map(folded, model.reads)):
            if name not in written and name[0] not in ("information_schema", "pg_catalog"):
                found.setdefault(name, conversion.declared.get(name, model.origin))
    return found


class SourceTables:
    def __init__(self, conversion: Conversion, scratch: Path) -> None:
        self._conversion = conversion
        self.files: dict[Name, Path] = {}
        wanted = outside_tables(conversion)
        for catalog, file in conversion.databases.items():
            names = {
                name for name in wanted if name[:-2] == ((catalog.lower(),) if catalog else ())
            }
            if not names or not file.is_file():
                continue
            query = "SELECT table_schema AS s, table_name AS t FROM information_schema.tables"
            try:
                script = f"{self._attach(file)}; {query} WHERE table_catalog = 'original'"
                rows = program.ask(scratch, "sql", script=script)
            except Error as error:
                conversion.note(
                    wanted[min(names)],
                    f"The source tables cannot be read from {file.name}: {error}",
                    "End the program that has it open, and import again",
                )
                continue
            held = {(row["s"].lower(), row["t"].lower()) for row in rows}
            self.files |= {name: file for name in names if name[-2:] in held}

    @staticmethod
    def _attach(file: Path) -> str:
        return f"ATTACH {quote(str(file))} AS original (READ_ONLY)"

    def copy(self, project: Path, with_rows: bool) -> None:
        """A table that is in the warehouse already stays as it is. One that fails is forgotten."""
        for name, file in sorted(self.files.items()):
            source = ".".join(map(quote_name, ("original", *name[-2:])))
            script = f"CREATE TABLE IF NOT EXISTS {table_name(name)} AS FROM {source}"
            try:
                limit = "" if with_rows else " LIMIT 0"
                program.ask(project, "sql", script=f"{self._attach(file)}; {script}{limit}")
            except Error as error:
                del self.files[name]
                self._conversion.note(
                    outside_tables(self._conversion).get(name, Place(file.name)),
                    f"{table_name(name)} cannot be copied from {file.name}: {error}",
                    "Copy it with silt sql",
                )
