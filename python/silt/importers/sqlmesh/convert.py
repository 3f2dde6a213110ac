"""silt import sqlmesh."""

import io
from pathlib import Path
from typing import Any

from sqlglot import exp
from sqlmesh.core.audit.builtin import BUILT_IN_AUDITS
from sqlmesh.core.macros import MacroEvaluator
from sqlmesh.core.renderer import render_statements
from sqlmesh.utils import yaml

from silt.errors import ProjectError
from silt.importers import dialects, statements
from silt.importers.conversion import Audit, Conversion, Model, Place, UnconvertibleError, folded
from silt.importers.paths import rebase_paths
from silt.importers.sql_text import rename_tables, table_name
from silt.importers.sqlmesh import python_models
from silt.importers.sqlmesh.header import Header
from silt.importers.sqlmesh.loading import Project
from silt.importers.sqlmesh.rendering import OWN_TABLE, Renderer, TimeDependentError, variables_of
from silt.importers.stand_ins import variable_name
from silt.sql_tokens import without_database


def with_declared_columns(query: Any, model: Any) -> Any:
    """SQLMesh takes the declared columns by name, and rounds where silt would refuse to."""
    types = {
        k: v for k, v in (model.columns_to_types_ or {}).items() if k not in model.managed_columns
    }
    outputs = [(each.alias_or_name, getattr(each.unalias(), "to", None)) for each in query.selects]
    if not types or outputs == list(types.items()):
        return query
    casts = [
        exp.cast(exp.column(n, quoted=True), kind).as_(n, quoted=True) for n, kind in types.items()
    ]
    # The common table expressions stay outermost, where unit tests look for them.
    ctes = query.args.get("with_")
    query.set("with_", None)
    outer = exp.select(*casts).from_(query.subquery())
    outer.set("with_", ctes)
    return outer


def with_named_outputs(query: Any) -> Any:
    """SQLMesh numbers the columns that have no name, where DuckDB would take their text."""
    for place, output in enumerate(query.selects):
        is_several = output.is_star or output.find(exp.Columns, exp.Explode, exp.Unnest)
        if not isinstance(output, exp.Alias | exp.Column) and not is_several:
            output.replace(output.as_(output.output_name or f"_col_{place}"))
    return query


class Converter:
    def __init__(self, conversion: Conversion, scratch: Path) -> None:
        self.conversion = conversion
        self.project = Project(conversion, scratch)
        self.context = self.project.context
        self.renderer = Renderer(conversion, self.project)

    def run(self) -> None:
        conversion = self.conversion
        conversion.name = self.project.config.project
        self._convert_run_statements()
        for fqn in self.context.dag.sorted:
            if (theirs := self.context.models.get(fqn)) is None:
                continue
            name, place = self.renderer.name_of(theirs), self._place_of(theirs)
            if theirs.kind.is_external:
                conversion.declared[folded(name)] = conversion.place(place.file, name[-1])
                continue
            with conversion.converting(name, place):
                conversion.add(self._convert(theirs, Model(name, place, self._file_of(theirs))))
        for audit in self.context.standalone_audits.values():
            with conversion.trying(f"The audit {audit.name}", self._place_of(audit)):
                self._convert_standalone(audit)
        for path in sorted((conversion.original / "tests").rglob("test*.y*ml")):
            place = Place(str(path.relative_to(conversion.original)))
            with conversion.trying("This file of tests", place):
                self._convert_tests(path, place)
        for metric in self.context.metrics.values():
            place = self._place_of(metric) if hasattr(metric, "_path") else Place("metrics")
            conversion.note_once(
                place, "silt has no metrics", "Write those that are needed as views"
            )

    def _place_of(self, node: Any) -> Place:
        path = Path(node._path or self.conversion.original / self.project.file)
        return Place(str(path.relative_to(self.conversion.original)))

    def _file_of(self, theirs: Any) -> str:
        path = Path(self._place_of(theirs).file)
        # One file of blueprints gives several models.
        if sum(other._path == theirs._path for other in self.context.models.values()) > 1:
            path = path.with_stem("_".join(self.renderer.name_of(theirs)[-1:]))
        return str(path.with_suffix(".py" if theirs.is_python else ".sql"))

    def _convert_run_statements(self) -> None:
        for each in self.context._environment_statements:
            place = self.conversion.place(self.project.file, "_all")
            with self.conversion.trying("A statement of before_all or after_all", place):
                dialect = self.project.config.dialect or "duckdb"
                for text in render_statements(
                    each.before_all + each.after_all,
                    dialect,
                    self.renderer.catalog,
                    each.python_env,
                    each.jinja_macros,
                ):
                    statement = self.renderer.text(dialects.parse(text, dialect), dialect)
                    statements.take_before(self.conversion, place, statement, is_of_model=False)

    def _convert(self, theirs: Any, ours: Model) -> Model:
        conversion, renderer = self.conversion, self.renderer
        needs = {renderer.name_in(fqn, theirs.dialect) for fqn in theirs.depends_on}
        if theirs.is_python:
            python_models.convert_function(conversion, self.project, renderer, theirs, ours)
        elif theirs.is_sql:
            try:
                self._convert_query(theirs, ours)
            except TimeDependentError:
                python_models.keep_rendering(conversion, theirs, ours)
        if ours.code is not None or theirs.depends_on_:
            declared = needs if ours.code is not None else needs - ours.reads
            ours.properties["depends_on"] = sorted(map(table_name, declared - {ours.name}))
            ours.reads |= needs
        # The first batch finds the model's own table empty, for which silt must know its columns.
        if ours.name in ours.reads and ours.code is None and theirs.annotated:
            ours.properties["columns"] = renderer.declared_columns(theirs)
        ours.reads.discard(ours.name)
        Header(conversion, renderer, theirs, ours).convert()
        ours.properties = {"kind": ours.properties.pop("kind"), **ours.properties}
        ours.comments = [f"{k}: {v}" for k, v in (theirs.column_descriptions_ or {}).items()]
        self._convert_statements(theirs, ours)
        for audit, arguments in theirs.audits_with_args:
            place = conversion.place(ours.origin.file, audit.name)
            with conversion.trying(f"The audit {audit.name}", place):
                if not audit.skip:
                    ours.add_audit(self._convert_audit(theirs, audit, arguments, place))
        return ours

    def _convert_query(self, theirs: Any, ours: Model) -> None:
        is_inlined = self.renderer.is_inlined(theirs)

        def render(**options: Any) -> list[Any]:
            if is_inlined:
                # Its readers have its query in place, so the view itself covers all time.
                options |= {"start": "1970-01-01", "end": "2199-12-31"}
            query = dialects.name_casts(self.renderer.query(theirs, **options))
            return [with_declared_columns(with_named_outputs(query), theirs)]

        text, ours.reads = self.renderer.script(theirs, render)
        ours.query = rebase_paths(self.conversion, ours, text)
        for name in variables_of(theirs).keys() & self.project.variables().keys():
            if f"@{variable_name(name)}" not in text.replace("{", ""):
                self.conversion.note_once(
                    self.conversion.place(ours.origin.file, name),
                    f"The variable {name} shapes the SQL, so its current value is written into it",
                    "To change it, edit the models or import again",
                )

    def _convert_statements(self, theirs: Any, ours: Model) -> None:
        conversion, place = self.conversion, ours.origin
        if theirs.pre_statements:
            text, _ = self.renderer.script(theirs, theirs.render_pre_statements)
            statements.take_before(conversion, place, text, is_of_model=True)
        if theirs.post_statements:
            with conversion.trying("What follows the query", place):
                text, _ = self.renderer.script(theirs, theirs.render_post_statements)
                statements.take_after(conversion, place, ours, text)
        if theirs.on_virtual_update:
            conversion.note(
                conversion.place(place.file, "on_virtual_update"),
                "The statements of ON_VIRTUAL_UPDATE are left out",
                "If they are needed, write them after the query",
            )

    def _convert_audit(
        self, theirs: Any, audit: Any, arguments: dict[str, Any], place: Place
    ) -> Audit:
        blocking = arguments.pop("blocking", None)
        ours = Audit(place, audit.name.lower())
        ours.is_blocking = audit.blocking if blocking is None else blocking == exp.true()
        if BUILT_IN_AUDITS.get(audit.name) is audit:
            ours.name = ours.name.removesuffix("_non_blocking")
            evaluator = MacroEvaluator(theirs.dialect, python_env=theirs.python_env)
            for name, tree in arguments.items():
                value = evaluator.transform(tree)
                items = value.expressions if isinstance(value, exp.Array | exp.Tuple) else value
                if isinstance(items, list):
                    text = (
                        "(" + ", ".join(self.renderer.text(i, theirs.dialect) for i in items) + ")"
                    )
                else:
                    text = self.renderer.text(value, theirs.dialect)
                ours.arguments.append(f"{name} := {text}")
            return ours

        def render(snapshots: Any, **options: Any) -> list[Any]:
            given = {**options, **arguments, "needs_optimization": False}
            query = theirs.render_audit_query(audit, this_model=OWN_TABLE, **given).copy()
            for table in list(query.find_all(exp.Table)):
                if table.name.lower() == OWN_TABLE:
                    # silt itself narrows it to the batch, for which SQLMesh adds a subquery.
                    whole = table.find_ancestor(exp.Subquery) if theirs.time_column else table
                    whole.replace(exp.table_(OWN_TABLE, alias=whole.alias or None))
            return [query]

        ours.query, _ = self.renderer.script(theirs, render)
        # The audits of a Python model lie in audits/, where their names must differ from all
        # others.
        ours.name += f"_{theirs.view_name.lower()}" if theirs.is_python else ""
        return ours

    def _convert_standalone(self, audit: Any) -> None:
        """It goes to the last of the models that it reads, and only warns."""
        text, reads = self.renderer.script(
            audit,
            lambda snapshots, **options: [
                audit.render_audit_query(needs_optimization=False, **options)
            ],
        )
        hosts = [m for m in self.conversion.models if folded(m.name) in map(folded, reads)]
        if not hosts:
            raise UnconvertibleError("it reads no model", "Run its query with silt sql")
        query = rename_tables(text, {folded(hosts[-1].name): "@this_model"})
        hosts[-1].add_audit(
            Audit(self._place_of(audit), audit.name, query=query, is_blocking=False)
        )

    def _convert_tests(self, path: Path, place: Place) -> None:
        """Adds the types that SQLMesh knows of the inputs, where silt could not tell them."""
        tests = yaml.load(path, variables=self.project.variables())
        for test in tests.values():
            test["model"] = without_database(test["model"], self.renderer.catalog)
            if "vars" in test:
                times = ("start", "end", "execution_time")
                test["vars"] = {
                    k if k in times else variable_name(k): v for k, v in test["vars"].items()
                }
            for key in ("gateway", "schema"):
                test.pop(key, None)
            inputs = {}
            for name, given in (test.get("inputs") or {}).items():
                rows = dict(given) if isinstance(given, dict) else {"rows": given}
                model = self.context.get_model(name, raise_if_missing=False)
                if model is not None and model.annotated and "query" not in rows:
                    known = {k.lower(): v.sql("duckdb") for k, v in model.columns_to_types.items()}
                    rows["columns"] = known | {
                        k.lower(): v for k, v in rows.get("columns", {}).items()
                    }
                inputs[without_database(name, self.renderer.catalog)] = rows
            test |= {"inputs": inputs} if inputs else {}
            for rows in [*inputs.values(), *(test.get("outputs") or {}).values()]:
                if isinstance(rows, dict) and isinstance(rows.get("path"), str):
                    self.conversion.files[rows["path"]] = (
                        self.conversion.original / rows["path"]
                    ).read_bytes()
        text = io.StringIO()
        yaml.dump(tests, text)
        self.conversion.files[place.file] = text.getvalue().encode()


def convert(conversion: Conversion, scratch: Path, dialect: str | None) -> None:
    if dialect:
        raise ProjectError("--dialect is for dbt. A SQLMesh project names its own.")
    Converter(conversion, scratch).run()
