"""silt import lakeflow: the SQL of Databricks' and Spark's declarative pipelines."""

import re
from pathlib import Path
from typing import Any

from sqlglot import exp

from silt.errors import ProjectError
from silt.importers import dialects
from silt.importers.conversion import Conversion, Model, Name, Place, UnconvertibleError, folded
from silt.importers.lakeflow import syntax
from silt.importers.lakeflow.pipeline import cells, files_in, read_pipeline
from silt.importers.lakeflow.queries import SOURCE, Query, Translator
from silt.importers.lakeflow.syntax import Dataset, Flow, Reader, items, unquoted
from silt.importers.sql_text import clause, listed, sql_name, table_name

PYTHON_DATASET = re.compile(
    r"\b(dlt|dp|sdp|pipelines)\.(table|view|materialized_view|temporary_view|create_\w+|apply_changes)\b"
)
# Others would be refused, or make the table unreadable for more programs without need.
KEPT_PROPERTIES = re.compile(
    r"(?!pipelines\.|delta\.)|delta\.(enableChangeDataFeed|appendOnly|\w+RetentionDuration)"
)


def gathers_rows(tree: Any) -> bool:
    """Whether a row of the stream has no result by itself."""
    source = next((table for table in tree.find_all(exp.Table) if table.name == SOURCE), None)
    # Common table expressions lie beside their readers, so with any, all of the query counts.
    return source is not None and any(
        select.args.get("group")
        or select.args.get("distinct")
        or select.args.get("limit")
        or any(node.parent_select is select for node in select.find_all(exp.AggFunc, exp.Window))
        for select in tree.find_all(exp.Select)
        if tree.find(exp.CTE) or any(table is source for table in select.find_all(exp.Table))
    )


class Converter:
    def __init__(self, conversion: Conversion) -> None:
        self.conversion = conversion
        self.pipeline = read_pipeline(conversion)
        self.translator = Translator(conversion, self.pipeline)
        self.flows: list[Flow] = []
        conversion.name = self.pipeline.name

    def run(self) -> None:
        conversion, datasets = self.conversion, self.translator.datasets
        for start, cell in cells(conversion.original):
            for lines, statement in syntax.split(cell, ";"):
                self._read(Place(start.file, start.line + lines), statement)
        for path in files_in(conversion.original, ".py"):
            if found := PYTHON_DATASET.search(path.read_text(encoding="utf-8", errors="replace")):
                place = conversion.place(str(path.relative_to(conversion.original)), found[0])
                with conversion.converting(None, place):
                    raise UnconvertibleError(
                        "its datasets are defined with PySpark", "Write them in SQL"
                    )
        if not datasets and not conversion.lost:
            raise ProjectError(
                f"{conversion.original} is no declarative pipeline: none of its files creates a "
                "streaming table or a materialized view"
            )
        for flow in self.flows:
            with conversion.trying("This flow", flow.place):
                target = datasets.get(folded(self.translator.name(flow.target)))
                if target is None:
                    raise UnconvertibleError(
                        f"its table {table_name(flow.target)} is not converted"
                    )
                target.flows.append(flow)
        for dataset in datasets.values():
            with conversion.converting(dataset.name, dataset.place):
                for model in self._convert(dataset):
                    conversion.add(model)

    def _read(self, place: Place, statement: str) -> None:
        conversion, reader = self.conversion, Reader(statement)
        if reader.accept("SET") and "=" in statement:
            key = "".join(unquoted(token[0]) for token in Reader(reader.until("=")).tokens)
            reader.expect("=")
            self.pipeline.configuration[key] = unquoted(reader.rest().strip())
        elif reader.accept("USE CATALOG"):
            self.pipeline.catalog = unquoted(reader.next())
        elif reader.accept("USE SCHEMA", "USE DATABASE", "USE"):
            conversion.note(
                place,
                "This USE statement is left out",
                "Name the schema in the pipeline's settings",
            )
        elif reader.sees("CREATE FLOW") or reader.sees("APPLY CHANGES") or reader.sees("AUTO CDC"):
            with conversion.converting(None, place):
                self.flows.append(syntax.read_flow(reader, place))
        else:
            self._read_dataset(place, reader)

    def _read_dataset(self, place: Place, reader: Reader) -> None:
        conversion, dataset = self.conversion, None
        with conversion.converting(None, place):
            if named := syntax.read_dataset_name(reader, place):
                named.name, dataset = self.translator.name(named.name), named
        if dataset is not None:
            with conversion.converting(dataset.name, place):
                syntax.read_definition(dataset, reader)
                if (
                    self.translator.datasets.setdefault(folded(dataset.name), dataset)
                    is not dataset
                ):
                    raise UnconvertibleError(
                        "another dataset has the same name", "Rename one of them"
                    )

    def _convert(self, dataset: Dataset) -> list[Model]:
        if not dataset.flows:
            raise UnconvertibleError("no flow writes to it")
        model = self._model(dataset.name, dataset)
        feeders = []
        if len(dataset.flows) == 1:
            query = self._take_flow(model, dataset.flows[0])
        elif any(flow.changes is not None for flow in dataset.flows):
            raise UnconvertibleError(
                "it has several flows, one of them of changes, and a model has one source",
                "Gather the changes in one table first, and import again",
            )
        else:
            for number, flow in enumerate(dataset.flows, 1):
                feeder = self._model(
                    (*dataset.name[:-1], f"{dataset.name[-1]}_flow_{number}"), dataset
                )
                feeders.append(self._finish(feeder, self._take_flow(feeder, flow)))
            union = " UNION ALL BY NAME ".join(
                f"SELECT * FROM {table_name(m.name)}" for m in feeders
            )
            query = Query(dialects.parse(union, "duckdb"))
            model.properties["kind"] = "MATERIALIZED_VIEW"
            self.conversion.note(
                dataset.place,
                f"Each flow of {table_name(dataset.name)} gets a table, and a "
                "materialized view unites them",
                "Allow for the space",
            )
        if dataset.is_view and not dataset.expectations:
            # Those that stream from it have its query in place.
            if query.source is not None and query.followed is None:
                model.properties["kind"] = "APPEND" if query.is_streaming else "FULL"
            else:
                self._read_whole(query)
                model.properties["kind"] = "VIEW"
        self._take_definition(model, dataset, query)
        return [*feeders, self._finish(model, query)]

    def _model(self, name: Name, dataset: Dataset) -> Model:
        stem = re.sub(r"\W", "_", "_".join(name[-1:] if name[0] == self.pipeline.schema else name))
        return Model(name, dataset.place, f"models/{stem}.sql", {"source": None})

    def _finish(self, model: Model, query: Query) -> Model:
        model.properties["source"] = query.source
        model.query, model.paths = self.translator.text(query.tree), query.paths
        tables = {dialects.name_of(table) for table in dialects.tables_in(query.tree)}
        model.reads = (tables - {(SOURCE,)}) | set(filter(None, [query.followed]))
        # Spark never looks at a row again that a join has turned away.
        if query.is_streaming and query.source and len(tables) > 1:
            model.properties["max_wait"] = "off"
        return model

    @staticmethod
    def _read_whole(query: Query) -> None:
        for table in list(query.tree.find_all(exp.Table)):
            if table.name == SOURCE and query.followed:
                table.replace(dialects.table_of(query.followed, table.alias))
        query.source = query.followed = None

    def _take_flow(self, model: Model, flow: Flow) -> Query:
        query = self.translator.query(flow.query, is_streaming=flow.changes is not None)
        kind = "APPEND" if query.is_streaming else "FULL" if query.source else "MATERIALIZED_VIEW"
        if flow.changes is not None:
            kind = self._apply_changes(query, flow.changes)
        elif query.is_streaming and gathers_rows(query.tree):
            if query.followed is None:
                query.is_streaming, kind = False, "FULL"
            else:
                self._read_whole(query)
                kind = "MATERIALIZED_VIEW"
            self.conversion.note(
                flow.place,
                f"The stream of {table_name(model.name)} gathers rows, so its kind is {kind}",
                "Keep its input whole",
            )
        elif flow.is_once and not query.is_streaming:
            self.conversion.note(
                flow.place,
                "This flow ran once, and now follows its input",
                "Keep that input as it is",
            )
        model.properties["kind"] = kind
        return query

    def _apply_changes(self, query: Query, clauses: dict[str, str]) -> str:
        def names(text: str) -> list[str]:
            return [sql_name(unquoted(each)) for each in items(text)]

        def columns(text: str) -> tuple[bool, list[str]]:
            """Whether they are all but those given, and those."""
            reader = Reader(text)
            is_inverse = bool(reader.accept("* EXCEPT", "*"))
            return is_inverse, names(reader.rest())

        if "KEYS" not in clauses or "SEQUENCE BY" not in clauses:
            raise UnconvertibleError("its changes lack KEYS or SEQUENCE BY")
        keys, left_out, order = names(clauses["KEYS"]), [], []
        sequence = self.translator.parse(clauses["SEQUENCE BY"])
        for part in (
            sequence.expressions if isinstance(sequence, exp.Struct | exp.Tuple) else [sequence]
        ):
            part = part.expression if isinstance(part, exp.PropertyEQ) else part
            if isinstance(part, exp.Column) and not part.table:
                order.append(sql_name(part.name))
            else:
                order.append(f"_sequence_{len(order) + 1}")
                left_out.append(order[-1])
                query.tree = query.tree.select(part.as_(order[-1]))
        if "WHERE" in clauses:
            query.tree = query.tree.where(self.translator.parse(clauses["WHERE"]))
        options, needed = [f"keys {listed(keys)}", f"sequence_by {listed(order)}"], set(order)
        for word, option in (
            ("APPLY AS DELETE WHEN", "delete_when"),
            ("APPLY AS TRUNCATE WHEN", "truncate_when"),
        ):
            if word in clauses:
                options.append(f"{option} {self.translator.expression(clauses[word])}")
                needed |= {
                    sql_name(c.parts[0].name)
                    for c in self.translator.parse(clauses[word]).find_all(exp.Column)
                }
        is_inverse, given = columns(clauses.get("COLUMNS", "*"))
        if not is_inverse:
            left_out = sorted(
                name for name in needed if name.lower() not in map(str.lower, given + keys)
            )
            chosen = list(dict.fromkeys([*given, *keys, *left_out]))
            query.tree = exp.select(*chosen, dialect="duckdb").from_(query.tree.subquery())
        if left_out := left_out + (given if is_inverse else []):
            options.append(f"except_columns {listed(left_out)}")
        options += ["ignore_null_updates true"] if "IGNORE NULL UPDATES" in clauses else []
        options += ["scd_type 2"] if clauses.get("STORED AS", "").endswith("2") else []
        is_inverse, tracked = columns(clauses.get("TRACK HISTORY ON", "*"))
        options += [f"track_history {'* EXCEPT ' * is_inverse}{listed(tracked)}"] if tracked else []
        return clause("APPLY_CHANGES", options)

    def _take_definition(self, model: Model, dataset: Dataset, query: Query) -> None:
        properties = model.properties
        properties["description"] = dataset.comment
        # The kind adds columns of its own to changes, so those stay as their source has them.
        if dataset.columns and not properties["kind"].startswith("APPLY_CHANGES"):
            query.tree = self._with_columns(query.tree, dataset)
        properties["constraints"] = [
            " ".join(
                [
                    sql_name(each.name),
                    f"EXPECT ({self.translator.expression(each.condition)})",
                    each.action or "",
                ]
            ).strip()
            for each in dataset.expectations
        ]
        if properties["kind"] != "VIEW":
            properties["partitioned_by"] = list(map(sql_name, dataset.partitioned_by))
            properties["clustered_by"] = list(map(sql_name, dataset.clustered_by))
            kept = {k: v for k, v in dataset.properties.items() if KEPT_PROPERTIES.match(k)}
            properties["physical_properties"] = kept

    def _with_columns(self, tree: Any, dataset: Dataset) -> Any:
        """Columns with types are matched by name, and a list of bare names by position."""
        if not any(kind for _, kind, _ in dataset.columns):
            names = [exp.to_identifier(name, quoted=True) for name, _, _ in dataset.columns]
            alias = exp.TableAlias(this=exp.to_identifier("named"), columns=names)
            return exp.select("*").from_(exp.Subquery(this=tree, alias=alias))
        outputs = []
        for name, kind, generation in dataset.columns:
            value = (
                self.translator.parse(generation) if generation else exp.column(name, quoted=True)
            )
            value = (
                exp.cast(value, exp.DataType.build(kind, dialect="databricks")) if kind else value
            )
            outputs.append(value.as_(name, quoted=True))
        return exp.select(*outputs).from_(tree.subquery())


def convert(conversion: Conversion, scratch: Path, dialect: str | None) -> None:
    if dialect:
        raise ProjectError("--dialect is for dbt. A pipeline's SQL is Spark's.")
    Converter(conversion).run()
