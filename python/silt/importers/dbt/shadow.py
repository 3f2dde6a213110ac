"""A DuckDB that has the project's relations as views, for Jinja that asks the database."""

import contextlib
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from silt.importers.conversion import Conversion, UnconvertibleError
from silt.importers.dbt.loading import Project
from silt.quoting import quote, quote_name
from silt.sql_tokens import dotted_names, tokenize


def parts_of(node: Any) -> tuple[str, str, str]:
    return node.database, node.schema, getattr(node, "alias", None) or node.identifier


def mentions(sql: str, parts: tuple[str, ...]) -> bool:
    wanted = [part.lower() for part in parts[-2:]]
    return any(name[-2:] == wanted for _, name in dotted_names(tokenize(sql.lower())))


class Shadow:
    """Where the project's own DuckDB file has a relation, that is used. It is only read."""

    def __init__(self, conversion: Conversion, project: Project) -> None:
        self._project = project
        self._adapter = project.adapter
        self._run = self._adapter.connections.add_query
        self._originals: dict[str, str] = {}  # The attached files, by the databases that they are.
        self._present: set[tuple[str, ...]] = set()  # The schemas that have any relation.
        self._known: set[str] = set()
        self._missing: dict[str, tuple[str, ...]] = {}  # By their names in SQL.
        # What the Jinja has asked since this was last emptied.
        self.questions: list[str] = []
        for catalog, file in conversion.databases.items():
            alias = f"original_{len(self._originals)}"
            if file.is_file() and self._try(f"ATTACH {quote(str(file))} AS {alias} (READ_ONLY)"):
                self._originals[(catalog or project.target.database).lower()] = alias
        self._adapter.connections.add_query = self._overhear
        self._get_relation = self._adapter.get_relation
        self._adapter.get_relation = self._overhear_lookup

    def _try(self, sql: str) -> bool:
        with contextlib.suppress(DbtRuntimeError):
            self._run(sql, auto_begin=False)
            return True
        return False

    def _overhear(self, sql: str, auto_begin: bool = False, *arguments: Any, **options: Any) -> Any:
        self.questions.append(sql)
        return self._run(sql, False, *arguments, **options)

    def _overhear_lookup(self, database: str, schema: str, identifier: str) -> Any:
        self.questions.append(self._name((database, schema, identifier)))
        return self._get_relation(database, schema, identifier)

    _overhear_lookup._is_available_ = True  # type: ignore[attr-defined]

    @staticmethod
    def _name(parts: tuple[str, ...]) -> str:
        return ".".join(quote_name(part or "") for part in parts).lower()

    def add(self, node: Any, query: str | None = None) -> None:
        """`query` is in DuckDB's dialect, with dbt's names."""
        parts = parts_of(node)
        database, schema, name = map(quote_name, parts)
        if parts[0].lower() != self._project.target.database.lower():
            self._try(f"ATTACH IF NOT EXISTS ':memory:' AS {database}")
        self._try(f"CREATE SCHEMA IF NOT EXISTS {database}.{schema}")
        original = self._originals.get(parts[0].lower())
        queries = [f"FROM {original}.{schema}.{name}" if original else None, query]
        view = f"CREATE OR REPLACE VIEW {database}.{schema}.{name} AS"
        if self._name(parts) in self._known or any(
            self._try(f"{view} {q}\n") for q in queries if q
        ):
            self._present.add(parts[:2])
            self._known.add(self._name(parts))
            self._missing.pop(self._name(parts), None)
        else:
            self._missing[self._name(parts)] = parts

    def columns(self, node: Any) -> dict[str, str]:
        with contextlib.suppress(DbtRuntimeError):
            _, cursor = self._run(f"DESCRIBE {self._name(parts_of(node))}", auto_begin=False)
            return {row[0]: row[1] for row in cursor.fetchall()}
        return {}

    def check_answers(self) -> None:
        """Jinja takes a missing table for one without columns, and goes on with wrong SQL."""
        for question in self.questions:
            for name, parts in self._missing.items():
                # Where its schema is at hand, a table that is only looked for may be absent by
                # right.
                is_optional = question == name and parts[:2] in self._present
                if mentions(question, parts) and not is_optional:
                    raise UnconvertibleError(
                        f"its Jinja asks the database about {'.'.join(parts[1:])}, "
                        "which is not at hand",
                        "Build the project into a DuckDB file and import again, or keep it in dbt "
                        "with the adapter for silt",
                    )
