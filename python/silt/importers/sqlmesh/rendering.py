"""Has SQLMesh expand a model's macros, and leaves silt's own in place of times and variables."""

import datetime
import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy
from sqlmesh.core import constants
from sqlmesh.core.macros import RuntimeStage
from sqlmesh.core.snapshot import Snapshot, SnapshotChangeCategory

from silt.importers import dialects, secrets, stand_ins
from silt.importers.conversion import Conversion, Name, UnconvertibleError, storable
from silt.importers.sql_text import escape_macros
from silt.importers.sqlmesh.loading import Project

# Gives the trees of some statements, for these keyword arguments of SQLMesh's render methods.
Render = Callable[..., list[Any]]
OWN_TABLE = "__silt_this_model"


class TimeDependentError(UnconvertibleError):
    def __init__(self) -> None:
        super().__init__(
            "a macro computes with the times of the batch",
            "Do that in SQL, on @start_dt and @end_dt, and import again",
        )


def stored_value(model: Any, *keys: str) -> dict[str, Any]:
    """One of the dicts that SQLMesh keeps in a model's Python environment."""
    from sqlmesh.utils.metaprogramming import SqlValue

    payloads = (model.python_env[key].payload for key in keys if key in model.python_env)
    return {k: v for text in payloads for k, v in eval(text, {"SqlValue": SqlValue}).items()}


def variables_of(model: Any) -> dict[str, Any]:
    return stored_value(model, constants.SQLMESH_VARS, constants.SQLMESH_VARS_METADATA)


class Renderer:
    def __init__(self, conversion: Conversion, project: Project) -> None:
        self._conversion = conversion
        self._project = project
        self._models = dict(project.context.models)
        self.catalog: str = project.context.default_catalog or ""
        # Macros may ask for the snapshots, and take the names of their tables apart.
        self.snapshots: dict[str, Any] = {}
        cache: dict[str, Any] = {}
        for fqn, model in self._models.items():
            self.snapshots[fqn] = Snapshot.from_node(model, nodes=self._models, cache=cache)
            self.snapshots[fqn].categorize_as(SnapshotChangeCategory.BREAKING)
        self._by_table = {
            exp.to_table(snapshot.table_name(), dialect=snapshot.model.dialect).name.lower(): fqn
            for fqn, snapshot in self.snapshots.items()
            if not snapshot.is_symbolic
        }

    def name_of(self, model: Any) -> Name:
        return self.name_in(model.fqn, model.dialect)

    def name_in(self, fqn: str, dialect: str) -> Name:
        return dialects.name_of(self.tidy(exp.to_table(fqn), dialect))

    def tidy(self, tree: Any, dialect: str) -> Any:
        """Names tables as silt does, and undoes a dialect's habit of upper case."""
        tree = tree.copy()
        for table in list(tree.find_all(exp.Table)):
            if fqn := self._by_table.get(table.name.lower()):
                for part, value in exp.to_table(fqn).args.items():
                    table.set(part, value)
            # SQLMesh gives each table its own name as an alias.
            if table.alias.lower() == table.name.lower() and not table.alias_column_names:
                table.set("alias", None)
            for part in table.parts if exp.table_name(table, identify=True) in self._models else ():
                part.set("this", storable(part.name))
        strategy = Dialect.get_or_raise(dialect).normalization_strategy
        for node in tree.find_all(exp.Table, exp.Column, exp.Identifier):
            if isinstance(node, exp.Identifier):
                if strategy is NormalizationStrategy.UPPERCASE and node.name.isupper():
                    node.set("this", node.name.lower())
            elif node.text("catalog").lower() == self.catalog.lower():
                node.set("catalog", None)
        return tree

    def text(self, tree: Any, dialect: str) -> str:
        """Of an expression in a header."""
        return dialects.to_duckdb(self.tidy(tree, dialect), is_pretty=False)

    def declared_columns(self, model: Any) -> list[str]:
        return [
            f"{self.text(exp.to_identifier(name, quoted=True), model.dialect)} {kind.sql('duckdb')}"
            for name, kind in model.columns_to_types.items()
            if name not in model.managed_columns
        ]

    def query(self, model: Any, **options: Any) -> Any:
        """A view has no intervals in silt, so an embedded model that needs them is put in place."""
        query = model.render_query(needs_optimization=False, **options)
        if query is None:
            raise UnconvertibleError("its Jinja asks the database")
        query = query.copy()
        for table in dialects.tables_in(query):
            other = self._models.get(exp.table_name(table, identify=True))
            if other is not None and self.is_inlined(other):
                table.replace(self.query(other, **options).subquery(table.alias_or_name))
        return query

    def is_inlined(self, model: Any) -> bool:
        if not model.kind.is_embedded:
            return False
        options = (
            self._options({**stand_ins.PROBES[0], "start": p["start"], "end": p["end"]}, {})
            for p in stand_ins.PROBES
        )
        return len({self.query(model, **each).sql() for each in options}) > 1

    def _options(self, probe: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return {
            "start": probe["start"],
            # SQLMesh takes a microsecond off.
            "end": probe["end"] + datetime.timedelta(microseconds=1),
            "execution_time": probe["execution"],
            "snapshots": self.snapshots,
            "runtime_stage": RuntimeStage.EVALUATING,
            "variables": variables,
            # A real hour could stand in the SQL by chance.
            **{f"{moment}_hour": hour for hour, moment in self._hours(probe).items()},
            "latest_hour": 86420002,
        }

    @staticmethod
    def _hours(probe: dict[str, Any]) -> dict[int, str]:
        return {86420000 + place: moment for place, moment in enumerate(probe)}

    def script(self, model: Any, render: Render) -> tuple[str, set[Name]]:
        """The statements as silt's SQL, and the tables that they read."""

        def trees(probe: dict[str, Any], variables: dict[str, Any]) -> list[Any]:
            return [self.tidy(t, model.dialect) for t in render(**self._options(probe, variables))]

        def plain(probe: dict[str, Any], variables: dict[str, Any]) -> str:
            return ";\n".join(map(dialects.to_duckdb, trees(probe, variables)))

        first = stand_ins.PROBES[0]
        used = {k: v for k, v in variables_of(model).items() if k in self._project.variables()}
        markers = stand_ins.settable(used, lambda variables: plain(first, variables))
        macros = {str(mark): self._project.keep_variable(name) for name, mark in markers.items()}
        texts = []
        for probe in stand_ins.PROBES:
            hours = {str(hour): f"{moment}_hour" for hour, moment in self._hours(probe).items()}
            text = escape_macros(plain(probe, markers))
            for name, value in secrets.secrets_in(text).items():
                macros[value] = stand_ins.variable_name(name)
                self._conversion.variables[macros[value]] = f"${{{name}}}"
            texts.append(stand_ins.with_macros(text, macros | hours | stand_ins.time_texts(probe)))
        if texts[0] != texts[1] and plain(first, {}) != plain(first, {}):
            raise UnconvertibleError(
                "its macros give other SQL each time", "Write the query in SQL"
            )
        if texts[0] != texts[1]:
            raise TimeDependentError
        text = re.sub(
            r"(?:TRY_)?CAST\(@(start|end|execution)_tstz AS TIMESTAMPTZ\)", r"@\1_dt", texts[0]
        )
        reads = {dialects.name_of(t) for tree in trees(first, {}) for t in dialects.tables_in(tree)}
        return text.replace(OWN_TABLE, "@this_model"), reads - {(OWN_TABLE,)}
