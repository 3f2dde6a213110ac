"""delta-spark's DeltaMergeBuilder, which here writes a MERGE statement."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from silt.project import Project
from silt.quoting import quote, quote_name
from silt.result import Result

NAME = r"`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|[^\W\d]\w*"
SOURCE = "__silt_merge_source"


def name_parts(path: str) -> list[str]:
    """The parts of a.`b c`. Text that is no such path is one name."""
    if not re.fullmatch(rf"(?:{NAME})(?:\.(?:{NAME}))*", path):
        return [path]
    return [
        part[1:-1].replace(2 * part[0], part[0]) if part[0] in '`"' else part
        for part in re.findall(NAME, path)
    ]


def expression(value: object) -> str:
    """As in delta-spark, text is SQL. Other values stand for themselves."""
    if type(value).__name__ == "Column":
        raise TypeError("give SQL as text, as in 's.amount + 1', in place of a Spark Column")
    if not isinstance(value, str):
        return quote(value)
    # Spark writes this one with parentheses, and DuckDB without.
    sql = re.sub(r"(?i)('[^']*')|\b(current_timestamp)\(\)", lambda m: m[1] or m[2], value)
    return f"({sql}\n)"


def column(path: str, alias: str | None) -> str:
    parts = name_parts(path)
    is_qualified = len(parts) > 1 and parts[0].lower() == (alias or "").lower()
    return ".".join(map(quote_name, parts[is_qualified:]))


def assignments(values: Mapping[str, object] | None, alias: str | None) -> str:
    if not values:
        raise ValueError("give a dict of the columns to set, as in set={'amount': 's.amount'}")
    return ", ".join(f"{column(name, alias)} = {expression(v)}" for name, v in values.items())


@dataclass(frozen=True)
class DeltaMergeBuilder:
    """Each clause gives a new builder, and `execute` commits."""

    project: Project
    target: str
    alias: str | None
    source: Any
    source_alias: str | None
    condition: str
    clauses: tuple[str, ...] = ()
    evolves_schema: bool = False

    def whenMatchedUpdate(
        self, condition: str | None = None, set: Mapping[str, object] | None = None
    ) -> "DeltaMergeBuilder":
        return self._when("MATCHED", condition, f"UPDATE SET {assignments(set, self.alias)}")

    def whenMatchedUpdateAll(self, condition: str | None = None) -> "DeltaMergeBuilder":
        return self._when("MATCHED", condition, "UPDATE SET *")

    def whenMatchedDelete(self, condition: str | None = None) -> "DeltaMergeBuilder":
        return self._when("MATCHED", condition, "DELETE")

    def whenNotMatchedInsert(
        self, condition: str | None = None, values: Mapping[str, object] | None = None
    ) -> "DeltaMergeBuilder":
        if not values:
            raise ValueError("give a dict of the columns to insert, as in values={'id': 's.id'}")
        names = ", ".join(column(name, self.alias) for name in values)
        row = ", ".join(map(expression, values.values()))
        return self._when("NOT MATCHED", condition, f"INSERT ({names}) VALUES ({row})")

    def whenNotMatchedInsertAll(self, condition: str | None = None) -> "DeltaMergeBuilder":
        return self._when("NOT MATCHED", condition, "INSERT *")

    def whenNotMatchedBySourceUpdate(
        self, condition: str | None = None, set: Mapping[str, object] | None = None
    ) -> "DeltaMergeBuilder":
        action = f"UPDATE SET {assignments(set, self.alias)}"
        return self._when("NOT MATCHED BY SOURCE", condition, action)

    def whenNotMatchedBySourceDelete(self, condition: str | None = None) -> "DeltaMergeBuilder":
        return self._when("NOT MATCHED BY SOURCE", condition, "DELETE")

    def withSchemaEvolution(self) -> "DeltaMergeBuilder":
        return replace(self, evolves_schema=True)

    def execute(self) -> Result:
        """Gives the numbers of affected, updated, deleted and inserted rows."""
        statement = [
            f"MERGE {'WITH SCHEMA EVOLUTION ' * self.evolves_schema}INTO {self.target}",
            f"AS {quote_name(self.alias or 'target')} USING {SOURCE}",
            f"AS {quote_name(self.source_alias or self._alias_in_use())}",
            f"ON {expression(self.condition)}",
            *self.clauses,
        ]
        return self.project.sql(" ".join(statement), {SOURCE: self.source})

    def _when(self, case: str, condition: str | None, action: str) -> "DeltaMergeBuilder":
        test = "" if condition is None else f" AND {expression(condition)}"
        return replace(self, clauses=(*self.clauses, f"WHEN {case}{test} THEN {action}"))

    def _alias_in_use(self) -> str:
        """Only Spark's frames carry an alias, so it is the first name that is not the target's."""
        text = "\n".join([self.condition, *self.clauses])
        for path in re.findall(rf"'[^']*'|((?:{NAME})(?:\.(?:{NAME}))*)", text):
            first, *rest = name_parts(path)
            if rest and first.lower() != (self.alias or "target").lower():
                return first
        return "source"
