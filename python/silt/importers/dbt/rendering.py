"""Has dbt render a node's Jinja, and leaves silt's macros in place of times and variables."""

import datetime
import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from dbt.clients.jinja import add_rendered_test_kwargs, get_rendered
from dbt.context.providers import generate_runtime_model_context
from dbt.contracts.graph.nodes import BatchContext, GenericTestNode
from sqlglot import exp

from silt.importers import dialects, secrets, stand_ins
from silt.importers.conversion import Conversion, Name, Place, UnconvertibleError, folded, storable
from silt.importers.dbt.loading import Project
from silt.importers.dbt.shadow import Shadow, mentions, parts_of
from silt.importers.sql_text import (
    escape_macros,
    merge_by_increment,
    rename_tables,
    table_name,
    without_semicolon,
)
from silt.sql_tokens import without_database

BACKTICK_DIALECTS = ("bigquery", "databricks", "spark", "hive", "mysql")


@dataclass
class Rendering:
    """One pass over a node's Jinja."""

    probe: dict[str, datetime.datetime]
    is_incremental: bool
    # By "var name" or "env NAME": values in place of the real ones, and the real ones that it used.
    given: dict[str, Any]
    used: dict[str, Any] = field(default_factory=dict)

    def value(self, key: str, real: Any) -> Any:
        # One name may have several defaults, and then no single value stands for it.
        self.used[key] = real if self.used.get(key, real) == real else None
        return self.given.get(key, real)


class Variables:
    """dbt's `var`, overheard."""

    def __init__(self, var: Any, rendering: Rendering) -> None:
        self.has_var = var.has_var
        self._var = var
        self._rendering = rendering

    def __call__(self, var_name: str, *default: Any, **options: Any) -> Any:
        return self._rendering.value(f"var {var_name}", self._var(var_name, *default, **options))


def clock_modules(modules: dict[str, Any], now: datetime.datetime) -> dict[str, Any]:
    class Time(datetime.datetime):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return now.astimezone(tz) if tz else now.replace(tzinfo=None)

        @classmethod
        def utcnow(cls) -> Any:
            return cls.now()

        today = utcnow

    class Date(datetime.date):
        @classmethod
        def today(cls) -> Any:
            return now.date()

    return {**modules, "datetime": {**modules["datetime"], "datetime": Time, "date": Date}}


class Renderer:
    def __init__(self, conversion: Conversion, project: Project) -> None:
        self._conversion = conversion
        self._project = project
        self.shadow = Shadow(conversion, project)
        relations = [*project.manifest.sources.values(), *project.manifest.nodes.values()]
        self._names = {
            tuple(part.lower() for part in parts_of(node)): table_name(self.name_of(node))
            for node in relations
            if node.resource_type in ("model", "seed", "snapshot", "source")
        }
        if project.dialect in BACKTICK_DIALECTS:
            # Those dialects take a name in double quotes for a string.
            type(project.adapter).quote = classmethod(lambda _, name: f"`{name}`")
            type(project.adapter).quote.__func__._is_available_ = True
            project.adapter.Column.quoted = property(lambda column: f"`{column.column}`")

    def name_of(self, node: Any) -> Name:
        parts: Name = parts_of(node)
        parts = parts if node.resource_type == "source" else tuple(map(storable, parts))
        return parts[1:] if parts[0].lower() == self._project.target.database.lower() else parts

    def raw(self, node: Any, code: str, rendering: Rendering) -> str:
        """What dbt would compile, in the project's own dialect."""
        probe, project = rendering.probe, self._project
        if getattr(node.config, "incremental_strategy", None) == "microbatch":
            node.batch = BatchContext("batch", probe["start"], probe["end"])
        context = generate_runtime_model_context(node, project.config, project.manifest)

        def env_var(var: str, default: str | None = None) -> Any:
            if default is None and var not in os.environ:
                project.unset.add(var)
            real = os.environ.get(var, f"unset_{var.lower()}" if default is None else default)
            return rendering.value(f"env {var}", real)

        context.update(
            var=Variables(context["var"], rendering),
            env_var=env_var,
            is_incremental=lambda: rendering.is_incremental,
            run_started_at=probe["execution"],
            modules=clock_modules(context["modules"], probe["execution"]),
        )
        if isinstance(node, GenericTestNode):
            add_rendered_test_kwargs(context, node)
        return str(get_rendered(code, context, node))

    def translate(self, sql: str) -> str:
        """Into DuckDB's dialect, with silt's names."""
        project = self._project
        sql = without_semicolon(sql)
        if project.dialect == "duckdb" or not sql:
            return without_database(rename_tables(sql, self._names), project.target.database)
        quote = "`" if project.dialect in BACKTICK_DIALECTS else '"'
        sql = rename_tables(sql, {k: name.replace('"', quote) for k, name in self._names.items()})
        tree = dialects.parse(without_database(sql, project.target.database), project.dialect)
        while call := next(
            (c for c in tree.find_all(exp.Anonymous) if c.name == "silt_deferred"), None
        ):
            text, *arguments = call.expressions
            filled = exp.paren(dialects.parse(bytes.fromhex(text.name).decode(), "duckdb"))
            for gap in list(filled.find_all(exp.Column)):
                if gap.name.startswith("silt_gap_"):
                    gap.replace(exp.paren(arguments[int(gap.name[-1])].copy()))
            call.replace(filled)
        names_casts = project.dialect in ("postgres", "redshift", "databricks", "spark")
        return dialects.to_duckdb(dialects.name_casts(tree) if names_casts else tree)

    def render(self, node: Any, code: str, place: Place, is_incremental: bool = False) -> str:
        """The SQL for a silt model's file."""
        self.shadow.questions.clear()
        first = Rendering(stand_ins.PROBES[0], is_incremental, {})
        try:
            real = self.raw(node, code, first)
        finally:
            self.shadow.check_answers()
        self._note_questions(node, place)

        def again(given: dict[str, Any], probe: dict[str, Any] = first.probe) -> str:
            return self.raw(node, code, Rendering(probe, is_incremental, given))

        markers = stand_ins.settable(first.used, lambda given: again(given) if given else real)
        macros = {
            str(mark): self._keep(key, first.used[key], place) for key, mark in markers.items()
        }
        for key in first.used.keys() - markers.keys():
            self._note_fixed(key, place)
        texts: list[tuple[str, dict[str, str]]] = []
        for probe in stand_ins.PROBES:
            # A microbatch's filter has the bounds of a half-open range.
            bounds = {str(probe[end]): f"interval_{end}" for end in ("start", "end")}
            times = stand_ins.time_texts({"execution": probe["execution"]}) | bounds
            texts.append((again(markers, probe) if markers or texts else real, times))
        if len({stand_ins.with_macros(text, times) for text, times in texts}) > 1:
            raise UnconvertibleError(
                "its Jinja computes with the time of the run", "Do that in SQL, and import again"
            )
        text, times = texts[0]
        sql = stand_ins.with_macros(escape_macros(self.translate(text)), macros | times)
        return re.sub(r"'@\{(interval_\w+)\}'", r"@\1", sql)

    def query(self, node: Any, place: Place) -> tuple[str, str]:
        """A model's query, and that of its first build without silt's macros."""
        first = self.render(node, node.raw_code, place)
        plain = self.translate(
            self.raw(node, node.raw_code, Rendering(stand_ins.PROBES[0], False, {}))
        )
        self.shadow.add(node, plain)
        if node.config.materialized != "incremental":
            return first, plain
        later = self.render(node, node.raw_code, place, is_incremental=True)
        own = {folded(self.name_of(node)): "@this_model"}
        return rename_tables(merge_by_increment(first, later), own), plain

    def _note_questions(self, node: Any, place: Place) -> None:
        about_rows = [
            q
            for q in self.shadow.questions
            if not re.search(r'^"|describe|information_schema', q, re.I)
        ]
        if node.resource_type == "model" and any(mentions(q, parts_of(node)) for q in about_rows):
            raise UnconvertibleError(
                "its Jinja reads the model's own rows in each run",
                "Read them in a subquery of its SQL, and import again",
            )
        if about_rows:
            self._conversion.note(
                place,
                "Its Jinja has queried the database, and the present answer is "
                "written into the SQL",
                "Edit the model when that answer changes",
            )
        elif self.shadow.questions:
            self._conversion.note_once(
                place,
                "Where Jinja asks for a table's columns, its present ones are written into the SQL",
                "Edit those models when the tables get others",
            )

    def _keep(self, key: str, value: Any, place: Place) -> str:
        """Puts the variable into silt.yaml, and gives its name there."""
        origin, name = key.split(" ", 1)
        if origin == "env" and (name in os.environ or name in self._project.unset):
            value = f"${{{name}}}"
        elif origin == "env":
            self._conversion.note_once(
                self._conversion.place(place.file, name),
                f"The environment variable {name} is not set, so silt.yaml has its default",
                f'Write "${{{name}}}" there to read it',
            )
        elif isinstance(value, str):
            value = secrets.masked(value)
            for unset in self._project.unset:
                value = value.replace(f"unset_{unset.lower()}", f"${{{unset}}}")
        # Jinja writes a text of digits into the SQL as a number.
        if (
            isinstance(value, str)
            and stand_ins.is_number(value)
            and str(json.loads(value)) == value
        ):
            value = json.loads(value)
        kept = stem = stand_ins.variable_name(name)
        number = 1
        while self._conversion.variables.setdefault(kept, value) != value:
            kept = f"{stem}_{(number := number + 1)}"
        return kept

    def _note_fixed(self, key: str, place: Place) -> None:
        origin, name = key.split(" ", 1)
        if origin == "env" and (
            name in self._project.unset or (name in os.environ and secrets.is_secret(name))
        ):
            raise UnconvertibleError(
                f"the text of its SQL depends on ${{{name}}}",
                "Set that, or use it only inside a string, and import again",
            )
        self._conversion.note_once(
            self._conversion.place(place.file, name),
            f"The variable {name} shapes the SQL, so its current value is written into it",
            "To change it, edit the models or import again",
        )
