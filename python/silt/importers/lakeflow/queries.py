"""Turns the query of a dataset or flow into a silt query and its source."""

import re
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from silt.importers import dialects, stand_ins
from silt.importers.conversion import Conversion, Name, UnconvertibleError, folded
from silt.importers.lakeflow.files import FORMATS, arguments_of, files_options
from silt.importers.lakeflow.pipeline import Pipeline
from silt.importers.lakeflow.syntax import Dataset, Reader
from silt.importers.paths import rebased, resolved
from silt.importers.sql_text import clause, escape_macros, table_name

STREAM = "silt_stream"
SOURCE = "silt_source"
PARAMETER = re.compile(r"\$\{([^}]+)\}")


@dataclass
class Query:
    tree: Any
    source: str | None = None
    is_streaming: bool = False
    # The table that it follows, if its source is one.
    followed: Name | None = None
    paths: set[str] = field(default_factory=set)


def with_plain_streams(sql: str) -> str:
    """Writes STREAM x and STREAM(x) in a form that sqlglot takes for a function's call."""
    reader, text, copied = Reader(sql), "", 0
    while not reader.is_done:
        if not reader.accept("FROM STREAM", "JOIN STREAM"):
            reader.next()
            continue
        start = reader.tokens[reader.at - 1].start()
        if reader.sees("("):
            inner = reader.enclosed()
        else:
            first = reader.tokens[reader.at].start()
            reader.name()
            if reader.sees("("):
                reader.enclosed()
            inner = sql[first : reader.tokens[reader.at - 1].end()]
        text += f"{sql[copied:start]}{STREAM}((SELECT * FROM {inner}))"
        copied = reader.tokens[reader.at - 1].end()
        if reader.sees("WATERMARK"):
            raise UnconvertibleError("it has a watermark", "Write the model with the kind WINDOWED")
    return text + sql[copied:]


def unnest_inner_structs(tree: Any) -> None:
    """DuckDB's star takes one name before it, and Spark's a whole path into a struct."""
    for select in tree.find_all(exp.Select):
        tables = {table.alias_or_name.lower() for table in select.find_all(exp.Table)}
        for output in select.expressions:
            path = output.sql("duckdb").removesuffix(".*")
            names = path.replace('"', "").lower().split(".")
            if output.is_star and len(names) > 1 and names[-1] not in tables:
                output.replace(exp.Anonymous(this="unnest", expressions=[exp.var(path)]))


class Translator:
    def __init__(self, conversion: Conversion, pipeline: Pipeline) -> None:
        self._conversion = conversion
        self._pipeline = pipeline
        self.datasets: dict[Name, Dataset] = {}  # By their folded names in silt.
        self._markers: dict[str, str] = {}  # The variables, by the texts that stand in for them.

    def name(self, written: Name) -> Name:
        parts = tuple(self.filled(part) for part in written)
        if len(parts) == 1 or (len(parts) == 2 and parts[0].lower() == "live"):
            return (self._pipeline.schema, parts[-1])
        is_own = len(parts) == 3 and parts[0].lower() == self._pipeline.catalog.lower()
        return parts[1:] if is_own else parts

    def _value(self, key: str) -> str:
        if key not in self._pipeline.configuration:
            raise UnconvertibleError(
                f"the parameter ${{{key}}} has no value",
                "Set it with SET, or in the pipeline's configuration, and import again",
            )
        return self._pipeline.configuration[key]

    def filled(self, text: str) -> str:
        return PARAMETER.sub(lambda found: self._value(found[1]), text)

    def _with_markers(self, sql: str) -> str:
        """A parameter in a string, or one that is a number, stays a variable."""

        def marker(key: str) -> str:
            name, value = stand_ins.variable_name(key), self._value(key)
            self._conversion.variables[name] = (
                int(value) if value.isdigit() and value[0] != "0" else value
            )
            mark = str(stand_ins.marker(value or "-", list(self._conversion.variables).index(name)))
            self._markers[mark] = name
            return mark

        reader, text, copied = Reader(sql), "", 0
        for token in reader.tokens:
            whole = PARAMETER.fullmatch(token[0])
            is_value = token[0][0] in "'\"" or (
                whole and stand_ins.is_number(self._value(whole[1]))
            )
            new = (
                PARAMETER.sub(lambda found: marker(found[1]), token[0])
                if is_value
                else self.filled(token[0])
            )
            text, copied = text + sql[copied : token.start()] + new, token.end()
        return text + sql[copied:]

    def parse(self, sql: str) -> Any:
        return dialects.parse(with_plain_streams(self._with_markers(sql)), "databricks")

    def text(self, tree: Any, is_pretty: bool = True) -> str:
        sql = escape_macros(dialects.to_duckdb(dialects.name_casts(tree), is_pretty))
        return stand_ins.with_macros(sql, self._markers).replace(SOURCE, "@source")

    def expression(self, sql: str) -> str:
        return self.text(self.parse(sql), is_pretty=False)

    def query(self, sql: str, is_streaming: bool = False) -> Query:
        """With `is_streaming`, a table that it reads first is followed even without STREAM."""
        query = Query(self.parse(sql))
        if not isinstance(query.tree, exp.Query):
            raise UnconvertibleError("its query is no SELECT")
        for table in list(query.tree.find_all(exp.Table)):
            if isinstance(table.this, exp.Anonymous) and table.this.name == STREAM:
                inner = table.this.expressions[0].find(exp.Table)
                inner.meta["is_stream"] = True
                inner.set("alias", table.args.get("alias"))
                inner.set("joins", table.args.get("joins"))
                table.replace(inner)
        tables = list(query.tree.find_all(exp.Table))
        if is_streaming and tables:
            tables[0].meta["is_stream"] = True
        own = dialects.tables_in(query.tree)
        for table in tables:
            function = table.this.name.lower() if isinstance(table.this, exp.Anonymous) else ""
            if function in ("read_files", "cloud_files"):
                self._take_files(query, table, function, *arguments_of(table.this))
            elif function.startswith("read_"):
                raise UnconvertibleError(
                    f"it reads with {function}", "Write the model with a source such as KAFKA"
                )
            elif table.db.lower() in FORMATS and "/" in table.name:
                self._take_files(query, table, "read_files", table.name, {"format": table.db})
            elif any(table is each for each in own):
                self._take_table(query, table)
        unnest_inner_structs(query.tree)
        return query

    def _set_source(self, query: Query, source: str, is_streaming: bool) -> None:
        if query.source is not None:
            raise UnconvertibleError(
                "it reads several streams or sets of files, and a model has one source",
                "Give each a streaming table of its own, join those in a "
                "materialized view, and import again",
            )
        query.source, query.is_streaming = (
            stand_ins.with_macros(source, self._markers),
            is_streaming,
        )

    def _take_files(
        self, query: Query, table: Any, function: str, path: str, options: dict[str, str]
    ) -> None:
        path = re.sub(r"^(dbfs|file):(//)?(?=/)", "", path).replace("s3a://", "s3://")
        whole = resolved(self._conversion, stand_ins.with_macros(f"'{path}'", self._markers)[1:-1])
        if rebased(self._conversion, whole) != whole:
            path, whole = rebased(self._conversion, path), rebased(self._conversion, whole)
        given, columns = files_options(function, path, options)
        is_streaming = bool(table.meta.get("is_stream")) or function == "cloud_files"
        self._set_source(query, clause("FILES", given), is_streaming)
        query.paths.add(whole)
        source: Any = exp.table_(SOURCE)
        # With a schema, Spark gives just those columns.
        if columns:
            metadata = ["_metadata"] if "_metadata" in query.tree.sql() else []
            source = exp.select(*columns, *metadata, dialect="duckdb").from_(source).subquery()
        source.set("alias", table.args.get("alias"))
        table.replace(source)

    def _take_table(self, query: Query, table: Any) -> None:
        name, alias = self.name(dialects.name_of(table)), table.alias_or_name
        dataset = self.datasets.get(folded(name))
        if not table.meta.get("is_stream"):
            for part, value in dialects.table_of(name).args.items():
                if part in ("this", "db", "catalog"):
                    table.set(part, value)
        elif dataset is not None and dataset.is_view and dataset.flows and not dataset.expectations:
            # A view has no log to follow, so its query takes its place.
            inner = self.query(dataset.flows[0].query)
            if not inner.is_streaming or inner.source is None:
                raise UnconvertibleError(f"it streams from {table_name(name)}, which is no stream")
            self._set_source(query, inner.source, True)
            query.followed, query.paths = inner.followed, query.paths | inner.paths
            table.replace(inner.tree.subquery(alias))
        else:
            self._set_source(query, clause("STREAM", [f"table {table_name(name)}"]), True)
            query.followed = name
            table.replace(exp.table_(SOURCE, alias=alias))
