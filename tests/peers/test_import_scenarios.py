"""Plays the scenarios of `silt import`, which needs dbt and SQLMesh."""

from pathlib import Path

import pytest
from harness import Project
from scenario_player import play_all

SCENARIOS = sorted(Path(__file__).resolve().parent.glob("imports/*.scenario"))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(path, tmp_path, request):
    project = Project(tmp_path / "project")
    # It holds Spark's libraries, whose versions SQLMesh does not take.
    project.environment.pop("PYTHONPATH", None)
    play_all(path, project, tmp_path / "bin", request)
