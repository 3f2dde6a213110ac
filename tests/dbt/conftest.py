"""dbt's own suite for adapters. It runs in the peers' environment, with a pytest of its own."""

import gc
import os

import pytest
from dbt_common.behavior_flags import BehaviorFlagRendered

os.environ |= {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
pytest_plugins = ["dbt.tests.fixtures.project"]
# Neither changes what dbt does, and together they halve the suite's time. dbt walks the whole stack
# for the name of a module, which only a warning shows.
BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")
gc.set_threshold(200_000, 50, 100)


@pytest.fixture(scope="class")
def dbt_profile_target(tmp_path_factory):
    return {"type": "silt", "warehouse": str(tmp_path_factory.mktemp("warehouse")), "threads": 2}
