"""What dbt and the macros can ask of a silt warehouse."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from dbt.adapters.base import AdapterConfig, available
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.capability import CapabilityDict
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.contracts.relation import RelationType
from dbt.adapters.duckdb.impl import DuckDBAdapter
from dbt.adapters.silt.connections import SiltConnectionManager
from dbt.adapters.silt.python_models import run_python_model
from dbt.adapters.silt.relation import SiltRelation
from dbt.adapters.silt.sessions import Session
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.exceptions import DbtRuntimeError

from silt.errors import Error, MissingTableError
from silt.null_columns import with_integer_nulls
from silt.quoting import quote, quote_name

# The table property that tells a materialized view from a table.
MATERIALIZED = "dbt.materialized"


@dataclass
class SiltConfig(AdapterConfig):
    partition_by: str | list[str] | None = None
    cluster_by: str | list[str] | None = None
    tblproperties: dict[str, Any] | None = None
    refresh: str | None = None
    table_as_materialized_view: bool | None = None


def refuse_text_for_readers(column: str, sql_type: str, graph: Any, model_id: str | None) -> None:
    for node in graph["nodes"].values():
        if node["resource_type"] != "test" and model_id in node["depends_on"].get("nodes", ()):
            raise DbtRuntimeError(
                f"Delta has no {sql_type}, so {column} would be stored as text, and {node['name']} "
                "would sort and compare it as text. Store a number instead, or confirm that with "
                f"{column}::varchar."
            )


class SiltAdapter(DuckDBAdapter):
    ConnectionManager = SiltConnectionManager
    Relation = SiltRelation
    AdapterSpecificConfigs = SiltConfig
    # The batches of one model would only make each other's commits start over.
    _capabilities = CapabilityDict({})
    CONSTRAINT_SUPPORT: ClassVar = {
        ConstraintType.check: ConstraintSupport.ENFORCED,
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.unique: ConstraintSupport.NOT_ENFORCED,
        ConstraintType.primary_key: ConstraintSupport.NOT_ENFORCED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_SUPPORTED,
    }

    def __init__(self, config: Any, mp_context: Any) -> None:
        super().__init__(config, mp_context)
        SiltRelation.own_database = config.credentials.database

    @property
    def _session(self) -> Session:
        session: Session = self.connections.get_thread_connection().handle
        return session

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = self.connections.add_select_query(sql)[1].fetchall()
        return rows

    # dbt-duckdb's macros ask about its other kinds of catalog, of which a warehouse is none.

    @classmethod
    def is_cancelable(cls) -> bool:
        return True

    @available
    def is_motherduck(self) -> bool:
        return False

    @available
    def is_ducklake(self, relation: SiltRelation) -> bool:
        return False

    @available
    def uses_remote_temp_schema(self, relation: SiltRelation) -> bool:
        return False

    @available
    def disable_transactions(self) -> bool:
        return True

    @available
    def get_binding_char(self) -> str:
        return "%s"

    def _resolve_catalog_capabilities(self, database: str | None) -> Any:
        return super()._resolve_catalog_capabilities(None)

    def pre_model_hook(self, config: Any) -> None:
        """There are no foreign keys to lock."""

    def post_model_hook(self, config: Any, context: Any) -> None:
        """Temporary tables end with their session."""

    @available
    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "merge", "insert_overwrite", "microbatch"]

    # Names.

    def _names(self, statement: str) -> list[list[str]]:
        return [name.split(".") for (name,) in self._rows(statement)]

    def list_schemas(self, database: str | None) -> list[str]:
        folder = self.Relation.create((database or "").strip('"') or None, "-", "-").name_parts[:-2]
        names = (["main", *name][-max(2, len(name)) :] for name in self._names("SHOW TABLES"))
        return sorted({name[-2] for name in names if name[:-2] == folder})

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.list_schemas(database))

    def create_schema(self, relation: SiltRelation) -> None:
        """A schema is a folder, which comes into being with its first table."""

    def drop_schema(self, relation: SiltRelation) -> None:
        for each in self.list_relations_without_caching(relation):
            self.drop_relation(each)
        self.cache.drop_schema(relation.database, relation.schema)

    def list_relations_without_caching(self, schema_relation: SiltRelation) -> list[SiltRelation]:
        folder = schema_relation.name_parts[:-1]
        place = ".".join(map(quote_name, folder))
        views = self._names(f"SHOW VIEWS IN {place}")
        return [
            self.Relation.create(
                database=schema_relation.database,
                schema=schema_relation.schema,
                identifier=name[-1],
                type=RelationType.View if name in views else self._type_of_table(name),
            )
            for name in self._names(f"SHOW TABLES IN {place}")
            if len(name) == len(folder) + 1
        ]

    def _type_of_table(self, name: list[str]) -> RelationType:
        table = ".".join(map(quote_name, name))
        try:
            rows, _ = self._session.run(f"SHOW TBLPROPERTIES {table} ({quote(MATERIALIZED)})")
        except MissingTableError:
            rows = None  # Another thread has just dropped it.
        return RelationType.MaterializedView if rows else RelationType.Table

    @available
    def forget_relation(self, relation: SiltRelation) -> None:
        if (relation.database, relation.schema) in self.cache:
            self.cache.drop(relation)

    def _make_match(
        self, relations_list: Iterable[SiltRelation], database: str, schema: str, identifier: str
    ) -> list[SiltRelation]:
        """Names ignore letter case, quoted or not. The list is that of one schema."""
        return [each for each in relations_list if each.identifier.lower() == identifier.lower()]

    # Writing.

    @available
    def quote_value(self, value: Any) -> str:
        return quote(value)

    @available
    def table_properties(self, given: dict[str, Any] | None, is_incremental: bool = False) -> str:
        """What stands in the parentheses of TBLPROPERTIES. It may be empty."""
        credentials = self.config.credentials
        properties: dict[str, Any] = {}
        if credentials.iceberg:
            properties["silt.iceberg"] = credentials.iceberg
        if is_incremental:
            properties["delta.autoOptimize.autoCompact"] = True
        properties |= given or {}
        texts = {
            k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in properties.items()
        }
        return ", ".join(f"{quote(name)} = {quote(text)}" for name, text in texts.items())

    @available.parse_none
    def stored_type(self, sql_type: str) -> str:
        """The type with which a column of this one is read back from a Delta table."""
        return self._session.stored_type(sql_type)

    @available
    def typed_query(self, sql: str, graph: Any = None, model_id: str | None = None) -> str:
        """The query with the types that dbt-duckdb would store. With dbt's `graph`, it is refused
        if other models would read one of its columns in another order than on dbt-duckdb."""
        try:
            rows, _ = self._session.run(f"DESCRIBE FROM (\n{sql}\n)")
        except Error:
            return sql  # The statement that it is for will name the mistake.
        assert rows is not None
        description = [list(row.values()) for row in rows.to_arrow().to_pylist()]
        for name, sql_type, *_ in description if graph else ():
            if sql_type == "INTERVAL" or sql_type.startswith("ENUM"):
                refuse_text_for_readers(name, sql_type.split("(")[0], graph, model_id)
        return with_integer_nulls(sql, description)

    @available
    def profile_setting(self, name: str) -> Any:
        return getattr(self.config.credentials, name)

    @available.parse_none
    def refresh_materialized_view(
        self, relation: SiltRelation, sql: str, options: dict[str, Any], full_refresh: bool
    ) -> AdapterResponse:
        if options["refresh"] not in ("auto", "incremental", "full"):
            raise DbtRuntimeError(
                f"refresh is {options['refresh']!r}, and must be auto, incremental or full"
            )
        given = {**(options["tblproperties"] or {}), MATERIALIZED: "materialized_view"}
        properties = [f"physical_properties ({self.table_properties(given)})"] + [
            f"{name} ({', '.join(options[name])})"
            for name in ("partitioned_by", "clustered_by")
            if options[name]
        ]
        if options["description"]:
            properties.append(f"description {quote(options['description'])}")
        with self.connections.exception_handler(sql):
            reply = self._session.refresh(
                name=relation.name_parts,
                query=sql,
                properties=properties,
                refresh=options["refresh"],
                full_refresh=full_refresh,
            )
        return AdapterResponse(
            _message=reply["summary"],
            code=reply["result"]["strategy"],
            rows_affected=sum(reply["result"][f"rows_{how}"] for how in ("inserted", "deleted")),
        )

    def submit_python_job(
        self, parsed_model: dict[str, Any], compiled_code: str
    ) -> AdapterResponse:
        with self.connections.exception_handler(compiled_code):
            run_python_model(self._session, parsed_model["alias"], compiled_code)
        return AdapterResponse(_message="OK")
