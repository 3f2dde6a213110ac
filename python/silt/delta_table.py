"""delta-spark's DeltaTable, on silt's engine."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from silt.errors import MissingTableError
from silt.merge_builder import DeltaMergeBuilder, assignments, column, expression, name_parts
from silt.project import Project, Time, time_text
from silt.quoting import quote, quote_name
from silt.result import Result

Location = str | os.PathLike[str]


def where(condition: str | None) -> str:
    return "" if condition is None else f" WHERE {expression(condition)}"


def project_of(session: object) -> Project:
    return session if isinstance(session, Project) else Project()


@dataclass(frozen=True)
class DeltaOptimizeBuilder:
    project: Project
    table: str
    conditions: tuple[str, ...] = ()

    def where(self, partitionFilter: str) -> "DeltaOptimizeBuilder":
        return replace(self, conditions=(*self.conditions, expression(partitionFilter)))

    def executeCompaction(self) -> Result:
        return self._execute("")

    def executeZOrderBy(self, *cols: str | Iterable[str]) -> Result:
        names = [name for each in cols for name in ([each] if isinstance(each, str) else each)]
        return self._execute(f" ZORDER BY ({', '.join(column(name, None) for name in names)})")

    def _execute(self, order: str) -> Result:
        condition = " AND ".join(self.conditions) or None
        return self.project.sql(f"OPTIMIZE {self.table}{where(condition)}{order}")


@dataclass(frozen=True)
class DeltaTable:
    """A Delta table, always at its newest version. Conditions and values are DuckDB's SQL.

    Where delta-spark takes a SparkSession, give a Project, or anything else or nothing for the
    current folder.
    """

    _project: Project
    _table: str
    _alias: str | None = None

    @classmethod
    def forPath(cls, sparkSession: Any = None, path: Location | None = None) -> "DeltaTable":
        location = os.fspath(sparkSession if path is None else path).replace("`", "``")
        return cls(project_of(sparkSession), f"delta.`{location}`")._checked()

    @classmethod
    def forName(cls, sparkSession: Any = None, tableOrViewName: str | None = None) -> "DeltaTable":
        name = sparkSession if tableOrViewName is None else tableOrViewName
        parts = name_parts(name)
        if len(parts) == 2 and name.lower().startswith("delta.`"):
            return cls.forPath(sparkSession, parts[1])
        return cls(project_of(sparkSession), ".".join(map(quote_name, parts)))._checked()

    @classmethod
    def isDeltaTable(cls, sparkSession: Any = None, identifier: Location | None = None) -> bool:
        try:
            cls.forPath(sparkSession, identifier)
        except MissingTableError:
            return False
        return True

    def alias(self, aliasName: str) -> "DeltaTable":
        return replace(self, _alias=aliasName)

    def toDF(self, versionAsOf: int | None = None, timestampAsOf: Time | None = None) -> Result:
        """The rows now, at a version, or at a time."""
        if versionAsOf is not None and timestampAsOf is not None:
            raise ValueError("give versionAsOf or timestampAsOf, and not both")
        when = "" if versionAsOf is None else f" VERSION AS OF {int(versionAsOf)}"
        if timestampAsOf is not None:
            when = f" TIMESTAMP AS OF {quote(time_text(timestampAsOf))}"
        return self._project.sql(f"FROM {self._table}{when}")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.toDF().__arrow_c_stream__()

    def merge(
        self, source: Any, condition: str, source_alias: str | None = None
    ) -> DeltaMergeBuilder:
        """`source` is any Arrow table or data frame. Its alias is that which the merge uses."""
        expression(condition)
        if isinstance(source, Result | DeltaTable):
            source_alias = source_alias or source._alias
        return DeltaMergeBuilder(
            self._project, self._table, self._alias, source, source_alias, condition
        )

    def update(
        self, condition: str | None = None, set: Mapping[str, object] | None = None
    ) -> Result:
        changes = assignments(set, self._alias)
        return self._project.sql(f"UPDATE {self._aliased()} SET {changes}{where(condition)}")

    def delete(self, condition: str | None = None) -> Result:
        return self._project.sql(f"DELETE FROM {self._aliased()}{where(condition)}")

    def history(self, limit: int | None = None) -> Result:
        """The newest commit comes first."""
        most = "" if limit is None else f" LIMIT {int(limit)}"
        return self._project.sql(
            f"FROM (DESCRIBE HISTORY {self._table}) ORDER BY version DESC{most}"
        )

    def detail(self) -> Result:
        return self._project.sql(f"DESCRIBE DETAIL {self._table}")

    def vacuum(self, retentionHours: float | None = None, retentionCheck: bool = True) -> Result:
        """`retentionCheck` stands for Spark's setting retentionDurationCheck.enabled."""
        check = (
            f"SET spark.databricks.delta.retentionDurationCheck.enabled = {bool(retentionCheck)}"
        )
        kept = "" if retentionHours is None else f" RETAIN {float(retentionHours):f} HOURS"
        return self._project.sql(f"{check}; VACUUM {self._table}{kept}")

    def optimize(self) -> DeltaOptimizeBuilder:
        return DeltaOptimizeBuilder(self._project, self._table)

    def restoreToVersion(self, version: int) -> Result:
        return self._project.sql(f"RESTORE {self._table} TO VERSION AS OF {int(version)}")

    def restoreToTimestamp(self, timestamp: Time) -> Result:
        time = quote(time_text(timestamp))
        return self._project.sql(f"RESTORE {self._table} TO TIMESTAMP AS OF {time}")

    def _aliased(self) -> str:
        return self._table + ("" if self._alias is None else f" AS {quote_name(self._alias)}")

    def _checked(self) -> "DeltaTable":
        self._project.sql(f"FROM {self._table} LIMIT 0")
        return self
