"""What a model's function is told, and can ask for."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from silt import native
from silt.errors import Error
from silt.project import Project
from silt.quoting import quote
from silt.result import Result

# Stands for @source in an Ibis expression, where that could not be a table's name.
IBIS_SOURCE = "__silt_ibis_source"


@dataclass
class Context:
    """One batch of a Python model."""

    _ask: Callable[[dict[str, Any]], dict[str, Any]] = field(repr=False)
    # The half-open range of the batch's intervals, in UTC. None for a model without intervals.
    start: datetime.datetime | None = None
    end: datetime.datetime | None = None
    # The run's clock, in UTC.
    now: datetime.datetime | None = None
    # Whether the table has been built, and is not starting over.
    is_incremental: bool = False
    # What the last committed batch left here. It must stay small, and be JSON.
    state: dict[str, Any] = field(default_factory=dict)

    def var(self, name: str, default: str | None = None) -> str | None:
        """A variable of silt.yaml."""
        value: str | None = self._ask({"asks": "variable", "name": name.lower()})["value"]
        return default if value is None else value

    def sql(self, query: str) -> Result:
        """Runs a query as the batch's own would be run, with @source and the other macros."""
        reply = self._ask({"asks": "sql", "sql": query})
        if "fault" in reply:
            raise Error(reply["fault"])
        read = f"FROM read_parquet({quote(reply['file'])}, hive_partitioning = false)"
        result = Project(native.PACKAGE).sql(read)
        Path(reply["file"]).unlink()
        return result

    @property
    def source(self) -> Result:
        """The rows of @source."""
        return self.sql("FROM @source")

    def ibis(self, name: str) -> Any:
        """A model, or "@source", as an Ibis table. It has the columns, and reads no rows."""
        import ibis

        schema = ibis.Schema.from_pyarrow(self.sql(f"FROM {name} LIMIT 0").to_arrow().schema)
        *schemas, table = name.split(".")
        if name == "@source":
            return ibis.table(schema, IBIS_SOURCE)
        places = dict(zip(("database", "catalog"), reversed(schemas), strict=False))
        return ibis.table(schema, table, **places)
