"""The metrics, and the examples that use them, as promtool judges them."""

import json
import os
import re
import subprocess

from harness import ROOT, wait_for
from serving import get, serving

EXAMPLES = ROOT / "examples/monitoring"


def test_metrics_serve_the_dashboard_the_rules_and_the_manual(project, postgres):
    promtool = os.environ["PROMTOOL"]
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY)")
    settings = {"name": 'a "b"\\\n', "metrics_file": "out/silt.prom"}
    project.write("silt.yaml", json.dumps({**settings, "connections": {"db": database.url}}))
    project.mirror("copy", "CDC (connection db, table t)")
    rest = "APPEND, freshness '1 hour', constraints (plus EXPECT (id > 0) ON VIOLATION DROP ROW)"
    project.mirror("files", "FILES (path 'landing')", rest)
    project.write("landing/1.csv", "id\n1\n0\n")
    project.silt("run")
    written = (project.folder / "out/silt.prom").read_text()
    with serving(project) as url:
        wait_for(lambda: get(f"{url}metrics")[1].count("silt_model_source_up{") == 2)
        served = get(f"{url}metrics")[1]
    project.silt("drop", "copy", "--yes")
    project.write("models/bad.sql", "SELECT 1")
    project.silt("run", code=2)
    assert re.search(r"silt_project_valid.* 0\n", (project.folder / "out/silt.prom").read_text())

    def names(text):
        return set(re.findall(r"\bsilt_[a-z_]+", text))

    for text in (written, served):
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
        assert 'model="files",rule="plus"} 1\n' in text
        assert names(text) == names((ROOT / "docs/monitoring.md").read_text())
    assert len(names((EXAMPLES / "dashboard.json").read_text())) > 10
    for file in EXAMPLES.iterdir():
        assert names(file.read_text()) <= names(served)

    panels = json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]
    queries = [p["targets"][0]["expr"].replace("$__rate_interval", "5m") for p in panels]
    rules = [{"record": f"panel_{i}", "expr": query} for i, query in enumerate(queries)]
    as_rules = project.write("panels.yml", json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    subprocess.run([promtool, "check", "rules", EXAMPLES / "alerts.yml", as_rules], check=True)
