"""How dbt's three-part names become silt's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from dbt.adapters.contracts.relation import ComponentName
from dbt.adapters.duckdb.relation import DuckDBRelation
from dbt_common.exceptions import DbtRuntimeError


@dataclass(frozen=True, eq=False, repr=False)
class SiltRelation(DuckDBRelation):
    """The profile's database is the warehouse itself, so names leave it out.

    Any other is a folder of the warehouse, a catalog or an attached database.
    """

    own_database: ClassVar[str] = "silt"

    @classmethod
    def create_from_source(cls, quoting: Any, source: Any, **options: Any) -> Any:
        if "plugin" in {**source.source_meta, **source.meta, **source.config.meta}:
            raise DbtRuntimeError(
                f"The source {source.source_name}.{source.name} needs a plugin of "
                "dbt-duckdb, which silt does not run. Load it with a silt model, or give it an "
                "external_location."
            )
        return super().create_from_source(quoting, source, **options)

    def _render_iterator(self) -> Iterator[tuple[ComponentName | None, str | None]]:
        is_own = (self.database or "").lower() == self.own_database.lower()
        for component, part in super()._render_iterator():
            yield component, None if is_own and component == ComponentName.Database else part

    @property
    def name_parts(self) -> list[str]:
        is_own = (self.database or self.own_database).lower() == self.own_database.lower()
        return [*([] if is_own else [self.database]), self.schema, self.identifier]
