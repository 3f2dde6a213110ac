"""Turns dbt's data tests and contracts into audits, and its unit tests into silt's."""

import csv
import io
import re
from typing import Any

import yaml

from silt.importers.conversion import Audit, Conversion, Model, Place, UnconvertibleError, folded
from silt.importers.dbt.loading import Project
from silt.importers.dbt.rendering import Renderer
from silt.importers.paths import rebase_paths
from silt.importers.sql_text import escape_macros, listed, rename_tables, sql_name, table_name
from silt.importers.stand_ins import variable_name
from silt.quoting import quote

# These look only at a batch's own rows or keys, where a query would read the whole table.
BUILT_IN = {"not_null": "not_null", "unique": "unique_values", "accepted_values": "accepted_values"}


class Checks:
    """`models` are by dbt's ids, each after those that it reads."""

    def __init__(
        self, conversion: Conversion, project: Project, renderer: Renderer, models: dict[str, Model]
    ) -> None:
        self._conversion = conversion
        self._project = project
        self._renderer = renderer
        self._models = models

    def convert(self) -> None:
        conversion, manifest = self._conversion, self._project.manifest
        for node in manifest.nodes.values():
            if node.resource_type == "test":
                generic = getattr(node, "test_metadata", None)
                words = [node.column_name or "", generic.name] if generic else []
                place = conversion.place(self._project.file_of(node), *words)
                with conversion.trying(f"The test {generic.name if generic else node.name}", place):
                    self._convert_data_test(node, place)
        for key, model in self._models.items():
            node = manifest.nodes[key]
            if node.resource_type == "model" and node.contract.enforced:
                with conversion.trying("This contract", model.origin):
                    self._convert_contract(node, model)
        tests: dict[str, dict[str, Any]] = {}
        for node in manifest.unit_tests.values():
            place = conversion.place(self._project.file_of(node), node.name)
            with conversion.trying(f"The unit test {node.name}", place):
                tests.setdefault(node.model, {})[node.name] = self._convert_unit_test(node)
        for name, bodies in tests.items():
            text = yaml.safe_dump(bodies, sort_keys=False, allow_unicode=True)
            conversion.files[f"tests/test_{name}.yaml"] = text.encode()

    def _convert_contract(self, node: Any, model: Model) -> None:
        rules = [(rule, rule.columns) for rule in node.constraints]
        rules += [(rule, [c.name]) for c in node.columns.values() for rule in c.constraints]
        for number, (rule, names) in enumerate(rules, 1):
            kind, columns = rule.type.value, [f"columns := {listed(map(sql_name, names))}"]
            if kind in ("not_null", "primary_key"):
                model.add_audit(Audit(model.origin, "not_null", columns))
            if kind in ("unique", "primary_key"):
                filled = " AND ".join(f"{sql_name(name)} IS NOT NULL" for name in names)
                arguments = [*columns, f"condition := {filled}"]
                model.add_audit(Audit(model.origin, "unique_combination_of_columns", arguments))
            elif kind == "check":
                query = self._renderer.translate(f"SELECT * FROM t WHERE NOT ({rule.expression})")
                query = re.sub(r"\bFROM t\b", "FROM @this_model", escape_macros(query), count=1)
                model.add_audit(Audit(model.origin, f"{node.name}_check_{number}", query=query))
            elif kind != "not_null":
                problem = f"The {kind} constraint of {table_name(model.name)} is left out"
                self._conversion.note(model.origin, problem, "Write an audit for it")

    def _convert_data_test(self, node: Any, place: Place) -> None:
        """It goes to the last of the models that it reads, so it can close no cycle."""
        if fault := self._project.broken.get(place.file):
            raise UnconvertibleError(fault)
        inputs = [key for key in node.depends_on.nodes if not key.startswith("source.")]
        if not inputs or not self._models.keys() >= set(inputs):
            problem = "a model that it reads is not" if inputs else "it reads no model"
            raise UnconvertibleError(problem, "Check that in a model which reads the table")
        host = self._models[max(inputs, key=list(self._models).index)]
        config = node.config
        is_plain = (config.fail_calc, config.error_if, config.warn_if) == (
            "count(*)",
            "!= 0",
            "!= 0",
        )
        blocks = config.severity.lower() == "error"
        audit = (
            self._built_in(node, place) if is_plain and len(node.depends_on.nodes) == 1 else None
        )
        if audit is None:
            if "TIME_RANGE" in host.properties["kind"] and len(inputs) > 1:
                raise UnconvertibleError("an audit of a microbatch model sees only the batch")
            query = rename_tables(
                self._renderer.render(node, node.raw_code, place),
                {folded(host.name): "@this_model"},
            )
            if not is_plain:
                limit = config.error_if if blocks else config.warn_if
                counted = f"SELECT {config.fail_calc} AS failures FROM (\n{query}\n)"
                query = f"FROM ({counted})\nWHERE failures {limit}"
            # The audits of a Python model lie in audits/, where dbt's names tell them apart.
            audit = Audit(place, node.name, query=rebase_paths(self._conversion, host, query))
        audit.is_blocking = blocks
        host.add_audit(audit)

    def _built_in(self, node: Any, place: Place) -> Audit | None:
        generic = getattr(node, "test_metadata", None)
        column = generic.kwargs.get("column_name", "") if generic else ""
        macros = node.depends_on.macros
        if (
            not generic
            or f"macro.dbt.test_{generic.name}" not in macros
            or generic.name not in BUILT_IN
        ):
            return None
        values = generic.kwargs.get("values", [])
        is_foreign = node.config.where and self._project.dialect != "duckdb"
        if is_foreign or not re.fullmatch(r"\w+", column) or "{" in f"{values}{node.config.where}":
            return None
        arguments = [f"columns := ({sql_name(column)})"]
        if generic.name == "accepted_values":
            texts = [quote(str(v)) if generic.kwargs.get("quote", True) else str(v) for v in values]
            arguments = [f"column := {sql_name(column)}", f"is_in := {listed(texts)}"]
        conditions = [f"({node.config.where})"] if node.config.where else []
        # dbt's unique passes over NULLs.
        conditions += [f"{sql_name(column)} IS NOT NULL"] if generic.name == "unique" else []
        arguments += [f"condition := {' AND '.join(conditions)}"] if conditions else []
        return Audit(place, BUILT_IN[generic.name], arguments)

    def _convert_unit_test(self, node: Any) -> dict[str, Any]:
        manifest = self._project.manifest
        key = node.depends_on.nodes[0]
        if key not in self._models:
            raise UnconvertibleError("its model is not")
        tested, overrides = manifest.nodes[key], node.overrides
        macros = dict(overrides.macros) if overrides else {}
        is_incremental = bool(macros.pop("is_incremental", False))
        variables = {**overrides.vars, **overrides.env_vars} if overrides else {}
        fixed = [
            name for name in variables if variable_name(name) not in self._conversion.variables
        ]
        if macros or fixed:
            raise UnconvertibleError(
                f"it overrides {', '.join([*macros, *fixed])}, whose SQL is written into the model",
                "Write the test anew for silt test",
            )
        inputs = {}
        for given in node.given:
            if given.input.strip() == "this" and not is_incremental:
                continue
            upstream = self._node_of(given.input, tested)
            rows = self._rows(given)
            if "query" not in rows and (columns := self._renderer.shadow.columns(upstream)):
                rows = {"columns": columns, **rows}
            inputs[table_name(self._renderer.name_of(upstream))] = rows
        return {
            "model": table_name(self._models[key].name),
            **({"description": node.description} if node.description else {}),
            **({"vars": {variable_name(k): v for k, v in variables.items()}} if variables else {}),
            "inputs": inputs,
            "outputs": {"query": {"partial": True, **self._rows(node.expect)}},
        }

    def _node_of(self, call: str, tested: Any) -> Any:
        names = re.findall(r"""["']([^"']+)["']""", call)
        for key in tested.depends_on.nodes if names else []:
            node = self._project.manifest.expect(key)
            if node.name in names[-2:] and key.startswith("source.") == call.strip().startswith(
                "source"
            ):
                return node
        if names:
            raise UnconvertibleError(f"its model does not read {call}")
        return tested

    def _rows(self, fixture: Any) -> dict[str, Any]:
        if fixture.format == "sql":
            return {"query": self._renderer.translate(fixture.rows)}
        rows = fixture.rows or []
        if isinstance(rows, str):
            rows = [
                {k: v or None for k, v in row.items()} for row in csv.DictReader(io.StringIO(rows))
            ]
        return {"rows": [dict(row) for row in rows]}
