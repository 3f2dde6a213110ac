"""Runs tests/dbt, which needs the peers' environment and its pytest."""

import os
import subprocess

import pytest
from harness import ENVIRONMENT, ROOT

PARTS = ["Snapshot", "Seed and not Snapshot", "Incremental and not Snapshot and not Seed"]


@pytest.mark.parametrize("part", [*PARTS, "not (Snapshot or Seed or Incremental)"])
def test_adapter(part, tmp_path):
    options = ["--quiet", "--tb=short", "-W", "ignore", "-p", "no:cacheprovider", "-k", part]
    places = ["--basetemp", tmp_path / "tests", "--confcutdir", ROOT / "tests/dbt"]
    places += ["--rootdir", tmp_path]  # dbt writes its logs there.
    done = subprocess.run(
        [os.environ["PEERS_PYTHON"], "-m", "pytest", *options, *places, ROOT / "tests/dbt"],
        cwd=tmp_path,
        env={**ENVIRONMENT, "PYTHONPATH": str(ROOT / "build/python"), "TZ": "UTC"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
