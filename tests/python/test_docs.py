"""The manual's Python examples."""

import subprocess
import sys
from pathlib import Path

import silt
from doc_examples import script
from harness import ENVIRONMENT, Project


def test_examples(tmp_path):
    project = Project(tmp_path)
    project.silt("init", "shop")
    variables = {**ENVIRONMENT, "PYTHONPATH": str(Path(silt.__file__).parents[1])}
    subprocess.run(
        [sys.executable, "-c", script()], cwd=tmp_path / "shop", env=variables, check=True
    )
    assert project.silt("--version").stdout == f"silt {silt.__version__}\n"
