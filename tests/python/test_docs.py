"""The manual's Python examples and models."""

import re
import subprocess
import sys
from pathlib import Path

import silt
from doc_examples import script
from harness import ENVIRONMENT, ROOT, Project


def test_examples(tmp_path):
    project = Project(tmp_path)
    project.silt("init", "shop")
    variables = {**ENVIRONMENT, "PYTHONPATH": str(Path(silt.__file__).parents[1])}
    subprocess.run(
        [sys.executable, "-c", script()], cwd=tmp_path / "shop", env=variables, check=True
    )
    assert project.silt("--version").stdout == f"silt {silt.__version__}\n"


def test_every_model_of_the_manual_is_valid(project):
    text = "\n".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    models = re.findall(r"^```sql\n(MODEL \(.*?)^```", text, re.DOTALL | re.MULTILINE)
    # A file for many tables would ask its server for them.
    models = [model for model in models if "{table}" not in model]
    assert len(models) > 20
    project.write("seeds/countries.csv", "code\nNO\n")
    project.write(
        "silt.yaml",
        """variables: {landing: landing, minimum: 10}
connections: {shop: 'postgresql://127.0.0.1:1/shop', bus: 'kafka://127.0.0.1:1',
  aws: 'kinesis://eu-west-1?endpoint=http://127.0.0.1:1', schemas: 'http://127.0.0.1:1'}""",
    )
    for model in models:
        project.write("models/m.sql", model)
        assert len(silt.Project(project.folder).models()) == 1, model
