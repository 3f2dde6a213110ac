"""What a target in profiles.yml can set."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from dbt.adapters.contracts.connection import Credentials


@dataclass
class SiltCredentials(Credentials):
    # The name by which the project's sources and models refer to the warehouse itself.
    database: str = "silt"
    schema: str = "main"
    # A folder or URL. With `project` it may be left out, and is then that project's.
    warehouse: str | None = None
    # A silt project whose views, macros and catalogs the models can use, and its environment.
    project: str | None = None
    env: str | None = None
    table_as_materialized_view: bool = False
    deletion_vectors: bool = True
    iceberg: bool | str = False
    memory_limit: str | None = None
    # These four mean what they do in dbt-duckdb.
    settings: dict[str, Any] = field(default_factory=dict)
    attach: list[dict[str, Any]] = field(default_factory=list)
    external_root: str = "."
    module_paths: list[str] = field(default_factory=list)

    @property
    def type(self) -> str:
        return "silt"

    @property
    def unique_field(self) -> str:
        return hashlib.sha256(f"{self.warehouse} {self.project}".encode()).hexdigest()

    def _connection_keys(self) -> tuple[str, ...]:
        return ("database", "schema", "warehouse", "project", "env", "table_as_materialized_view")
