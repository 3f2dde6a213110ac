"""silt import dbt."""

import graphlib
from pathlib import Path
from typing import Any

from dbt_common.clients import agate_helper

from silt.importers import dialects, stand_ins, statements
from silt.importers.conversion import Conversion, Model, Place, UnconvertibleError, folded
from silt.importers.dbt.checks import Checks
from silt.importers.dbt.kinds import Kind
from silt.importers.dbt.loading import Project
from silt.importers.dbt.rendering import Renderer, Rendering
from silt.importers.paths import rebase_paths
from silt.importers.sql_text import clause, listed, rename_tables, sql_name, table_name
from silt.null_columns import with_integer_nulls
from silt.quoting import quote

NULL_WORDS = ("null", "NULL", "Null")
EXTERNAL_COPY = """
{%- set location = render(config.get('location', external_location(this, config))) -%}
{%- set options = adapter.external_write_options(location, render_write_options(config)) %}
COPY {{ this }} TO '{{ location }}' ({{ options }})
"""
WITHOUT_COUNTERPART = ("exposures", "metrics", "semantic_models", "saved_queries", "functions")


class Converter:
    def __init__(self, conversion: Conversion, scratch: Path, dialect: str | None) -> None:
        self.conversion = conversion
        self.project = Project(conversion, scratch, dialect)
        self.manifest = self.project.manifest
        conversion.name = str(self.project.config.project_name)
        files = self.project.target.files.items()
        conversion.databases = {name: conversion.original / file for name, file in files}
        self.models: dict[str, Model] = {}  # By dbt's ids.

    def run(self) -> None:
        conversion = self.conversion
        self.renderer = Renderer(conversion, self.project)
        for node in self.manifest.nodes.values():
            if node.config.materialized == "ephemeral":
                node.config.materialized = "view"
        for source in self.manifest.sources.values():
            place = conversion.place(self.project.file_of(source), source.source_name, source.name)
            conversion.declared[folded(self.renderer.name_of(source))] = place
            self.renderer.shadow.add(source)
        self._convert_run_hooks()
        for node in self._in_order():
            name, place = self.renderer.name_of(node), Place(self.project.file_of(node))
            with conversion.converting(name, place):
                try:
                    model = self._convert(node, Model(name, place, self._file_of(node)))
                finally:
                    self.renderer.shadow.add(node)
                conversion.add(model)
                self.models[node.unique_id] = model
        Checks(conversion, self.project, self.renderer, self.models).convert()
        self._list_the_rest()

    def _in_order(self) -> list[Any]:
        """Seeds come first, since a source may name one. A cycle is for the review to find."""
        nodes = {
            k: n
            for k, n in sorted(self.manifest.nodes.items())
            if n.resource_type in ("seed", "model", "snapshot")
        }
        seeds = [key for key, node in nodes.items() if node.resource_type == "seed"]
        graph = {
            key: [] if key in seeds else [*seeds, *n.depends_on.nodes] for key, n in nodes.items()
        }
        while True:
            try:
                order = graphlib.TopologicalSorter(graph).static_order()
                return [nodes[key] for key in order if key in nodes]
            except graphlib.CycleError as cycle:
                graph[cycle.args[1][0]] = []

    def _file_of(self, node: Any) -> str:
        is_own = node.package_name == self.project.config.project_name
        folder = {"seed": "seeds", "snapshot": "snapshots"}.get(node.resource_type)
        path = Path(folder, node.name) if folder else Path(node.path).with_suffix("")
        ending = ".py" if getattr(node, "language", "") == "python" else ".sql"
        return f"{Path('models', '' if is_own else node.package_name, path)}{ending}"

    def _convert_run_hooks(self) -> None:
        for node in self.manifest.nodes.values():
            if node.resource_type == "operation":
                place = self.conversion.place(self.project.file_of(node), node.tags[0])
                with self.conversion.trying(f"This {node.tags[0]} hook", place):
                    sql = self.renderer.raw(
                        node, node.raw_code, Rendering(stand_ins.PROBES[0], False, {})
                    )
                    statements.take_before(
                        self.conversion, place, self.renderer.translate(sql), False
                    )

    def _convert(self, node: Any, model: Model) -> Model:
        conversion, renderer = self.conversion, self.renderer
        if fault := self.project.broken.get(model.origin.file):
            raise UnconvertibleError(f"dbt cannot parse it: {fault}")
        if node.resource_type == "seed":
            self._convert_seed(node, model)
        else:
            if node.config.get("sql_header"):
                statements.take_before(
                    conversion, model.origin, node.config.get("sql_header"), True
                )
            plain = ""
            if node.language == "python":
                self._convert_function(node, model)
            else:
                query, plain = renderer.query(node, model.origin)
                model.reads = dialects.tables_read(plain)
                if node.config.materialized != "view":
                    query = with_integer_nulls(query, dialects.null_outputs(plain))
                model.query = rebase_paths(conversion, model, query)
            model.reads |= self._inputs(node, is_named_in=model.query)
            model.reads = {name for name in model.reads if folded(name) != folded(model.name)}
            columns = list(renderer.shadow.columns(node)) or dialects.output_names(plain)
            Kind(conversion, node, model, columns).convert(self.project.target.type)
        model.properties |= {
            "description": node.description.strip(),
            "tags": list(map(quote, node.tags)),
        }
        model.comments = [
            f"{c.name}: {c.description}" for c in node.columns.values() if c.description
        ]
        self._convert_hooks(node, model)
        for setting in ("grants", "indexes"):
            if node.config.get(setting):
                problem = f"The setting {setting} has no counterpart here, and is left out"
                conversion.note_once(model.origin, problem, "Check that nothing relies on it")
        return model

    def _inputs(self, node: Any, is_named_in: str) -> set[tuple[str, ...]]:
        """Those that dbt knows of. A query may leave one out, and a source may be a file."""
        names = {self.renderer.name_of(self.manifest.expect(key)) for key in node.depends_on.nodes}
        return {name for name in names if table_name(name) in is_named_in}

    def _convert_seed(self, node: Any, model: Model) -> None:
        """It gets the types that dbt would give it."""
        path, config = self.conversion.original / model.origin.file, node.config
        file = (
            model.file.replace("models/", "seeds/", 1)
            .replace("/seeds/", "/", 1)
            .removesuffix(".sql")
            + ".csv"
        )
        content = self.conversion.files[file] = path.read_bytes()
        rows = agate_helper.from_csv(
            path, text_columns=config.column_types, delimiter=config.delimiter
        )
        types = {}
        for place, name in enumerate(rows.column_names):
            given = config.column_types.get(name) or self.project.adapter.convert_type(rows, place)
            dialect = self.project.dialect if name in config.column_types else "duckdb"
            types[name] = dialects.type_in_duckdb(given, dialect)
        nulls = [quote(word) for word in NULL_WORDS if word.encode() in content]
        options = [f"path {quote(file)}", f"delimiter {quote(config.delimiter)}"]
        options += [f"null_values {listed(nulls)}"] if nulls else []
        model.properties["kind"] = clause("SEED", options)
        model.properties["columns"] = [f"{sql_name(name)} {kind}" for name, kind in types.items()]
        columns = ", ".join(f"{quote(name)}: {quote(kind)}" for name, kind in types.items())
        self.renderer.shadow.add(
            node,
            f"FROM read_csv({quote(str(path))}, header = true, delim = {quote(config.delimiter)}, "
            f"nullstr = {['', *NULL_WORDS]}, columns = {{{columns}}})",
        )

    def _convert_function(self, node: Any, model: Model) -> None:
        calls = {}
        for ref in node.refs:
            names = [*filter(None, [ref.package]), ref.name]
            key = ".".join([*names, *([f"v{ref.version}"] if ref.version else [])])
            calls[key] = f"ref({', '.join(map(repr, names))}, v={ref.version!r})".replace(
                "v=None", "v=none"
            )
        calls |= {".".join(names): f"source{tuple(names)!r}" for names in node.sources}
        inputs = {
            key: rebase_paths(
                self.conversion,
                model,
                "FROM " + self.renderer.render(node, f"{{{{ {call} }}}}", model.origin),
            )[5:]
            for key, call in calls.items()
        }
        keys = node.config.get("config_keys_used") or []
        config = {key: node.config.get(key) for key in keys if node.config.get(key) is not None}
        config |= {"meta": node.config.meta} if node.config.meta else {}
        this = (node.database, node.schema, node.alias, table_name(model.name))
        model.reads = self._inputs(node, is_named_in=" ".join(inputs.values()))
        model.properties["depends_on"] = sorted(map(table_name, model.reads))
        model.code = f"{node.raw_code.strip()}\n\n\nimport silt.models.dbt"
        arguments = [
            "model",
            "context",
            f"this=silt.models.dbt.This{this!r}",
            f"inputs={inputs!r}",
            f"config={config!r}",
        ]
        model.call = (
            "return silt.models.dbt.call(\n" + "".join(f"    {a},\n" for a in arguments) + ")"
        )

    def _convert_hooks(self, node: Any, model: Model) -> None:
        conversion, renderer = self.conversion, self.renderer
        for hook in node.config.pre_hook:
            place = conversion.place(model.origin.file, "pre_hook")
            for is_incremental in {False, node.config.materialized == "incremental"}:
                sql = renderer.render(node, hook.sql, place, is_incremental)
                statements.take_before(conversion, place, sql, is_of_model=True)
        codes = [EXTERNAL_COPY] if node.config.materialized == "external" else []
        for code in codes + [hook.sql for hook in node.config.post_hook]:
            place = conversion.place(model.origin.file, "post_hook")
            with conversion.trying("This post-hook", place):
                sql = rename_tables(
                    renderer.render(node, code, place), {folded(model.name): "@this_model"}
                )
                statements.take_after(conversion, place, model, sql)

    def _list_the_rest(self) -> None:
        conversion, project = self.conversion, self.project
        for kind in WITHOUT_COUNTERPART:
            for node in getattr(self.manifest, kind, {}).values():
                place = conversion.place(project.file_of(node), kind)
                conversion.note_once(
                    place, f"silt has no {kind}", "Keep them in dbt, if they are needed"
                )
        for node in self.manifest.nodes.values():
            if node.resource_type == "analysis":
                place = Place(project.file_of(node))
                conversion.note(
                    place, "This analysis is left out", "Compile it, and run it with silt sql"
                )
        known = {project.file_of(node) for node in self.manifest.nodes.values()}
        for file, fault in project.broken.items():
            if file not in known:
                conversion.note(
                    Place(file),
                    f"dbt cannot parse this file: {fault}",
                    "Fix that, and import again",
                )


def convert(conversion: Conversion, scratch: Path, dialect: str | None) -> None:
    converter = Converter(conversion, scratch, dialect)
    with converter.project.adapter.connection_named("import"):
        converter.run()
