"""The dbt adapter for `type: silt`. Macros that it lacks are taken from dbt-duckdb."""

from dbt.adapters.base import AdapterPlugin
from dbt.adapters.silt.adapter import SiltAdapter
from dbt.adapters.silt.credentials import SiltCredentials
from dbt.include.silt import PACKAGE_PATH

Plugin = AdapterPlugin(
    adapter=SiltAdapter,
    credentials=SiltCredentials,
    include_path=PACKAGE_PATH,
    dependencies=["duckdb"],
)
