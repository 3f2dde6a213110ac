"""Calls Python that was written for SQLMesh. `silt import sqlmesh` writes such calls."""

import datetime
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from silt.errors import Error
from silt.frames import Frames
from silt.models.context import Context
from silt.quoting import quote_name
from silt.result import Result
from silt.sql_tokens import without_database


def times_of(context: Context) -> dict[str, datetime.datetime]:
    """SQLMesh's end is included. A model without intervals gets the day before the run."""
    assert context.now is not None
    end = context.end or context.now.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "start": context.start or end - datetime.timedelta(days=1),
        "end": end - datetime.timedelta(microseconds=1),
        "execution_time": context.now,
    }


class ExecutionContext:
    """The part of SQLMesh's class of this name, and of its engine adapter, that only reads."""

    dialect = "duckdb"
    is_restatement = False

    def __init__(self, context: Context, name: str, catalog: str, dialect: str) -> None:
        self.default_catalog = catalog
        self.default_dialect = dialect
        self.engine_adapter = self
        self.variables: dict[str, Any] = {}
        self.blueprint: dict[str, Any] = {}
        self.columns: Mapping[str, str] = {}
        self.frames = Frames(context.sql)
        self._context = context
        self._name = name

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"silt has no {name} for SQLMesh's context. Use fetchdf to read.")

    @property
    def gateway(self) -> Any:
        return self.var("gateway")

    def var(self, name: str, default: Any = None) -> Any:
        return self.variables.get(name.lower(), default)

    def blueprint_var(self, name: str, default: Any = None) -> Any:
        return self.blueprint.get(name.lower(), default)

    def resolve_table(self, name: str) -> str:
        return without_database(name, self.default_catalog)

    table = resolve_table

    def _run(self, query: Any) -> Result:
        sql = self.resolve_table(query if isinstance(query, str) else query.sql("duckdb"))
        try:
            return self._context.sql(sql)
        except Error:
            if self._context.is_incremental:
                raise
        # SQLMesh creates a model's table before it first calls the model.
        import sqlglot

        nothing = ", ".join(f"NULL::{kind} AS {quote_name(n)}" for n, kind in self.columns.items())
        own: dict[str, Any] = {self._name: sqlglot.parse_one(f"SELECT {nothing} LIMIT 0", "duckdb")}
        tree = sqlglot.exp.expand(sqlglot.parse_one(sql, "duckdb"), own, dialect="duckdb")
        return self._context.sql(tree.sql("duckdb"))

    def _read(self, query: Any) -> Any:
        return self.frames.connection.from_arrow(self._run(query))

    def fetchdf(self, query: Any, quote_identifiers: bool = False) -> Any:
        return self._read(query).df()

    def fetchall(self, query: Any, **_: Any) -> Any:
        return self._read(query).fetchall()

    def fetchone(self, query: Any, **_: Any) -> Any:
        return self._read(query).fetchone()


def call(
    function: Callable[..., Any],
    context: Context,
    *,
    name: str,
    catalog: str,
    dialect: str,
    columns: Mapping[str, str],
    variables: Mapping[str, Any],
    blueprint: Mapping[str, Any],
) -> Iterator[Any]:
    """Gives the function's rows in the declared columns, cast as SQLMesh casts them."""
    theirs = ExecutionContext(context, name, catalog, dialect)
    theirs.variables, theirs.blueprint, theirs.columns = dict(variables), dict(blueprint), columns
    times = times_of(context)
    given = function(context=theirs, **{**variables, **times, "latest": context.now})
    casts = [f"CAST({quote_name(n)} AS {kind}) AS {quote_name(n)}" for n, kind in columns.items()]
    for piece in given if inspect.isgenerator(given) else [given]:
        is_query = isinstance(piece, str) or type(piece).__module__.startswith("sqlglot.")
        rows = theirs._read(piece) if is_query else theirs.frames.as_relation(piece)
        yield rows.project(", ".join(casts))


def render(definition: str | Path, context: Context) -> str:
    """The query of a model whose macros compute with the batch's times. This needs SQLMesh."""
    from sqlmesh.core.macros import RuntimeStage
    from sqlmesh.core.model import SqlModel

    from silt.importers.sql_text import escape_macros

    model = SqlModel.parse_raw(Path(definition).read_text(encoding="utf-8"))
    times = times_of(context)
    times["end"] += datetime.timedelta(microseconds=1)  # The renderer takes that off by itself.
    query = model.render_query_or_raise(runtime_stage=RuntimeStage.EVALUATING, **times)
    return escape_macros(without_database(query.sql("duckdb"), model.default_catalog or ""))
