"""The server's routes and guards, and the metrics."""

import base64
import json
import re
import subprocess

import pytest
from harness import ROOT, wait_for
from serving import get, serving, url_in

PROMTOOL = ROOT / ".dev/servers/bin/promtool"
EXAMPLES = ROOT / "examples/monitoring"


@pytest.fixture
def loaded(project):
    project.mirror("a", "FILES (path 'landing')")
    project.write("landing/1.csv", "id\n1\n2\n")
    project.silt("run")
    return project


def test_it_only_reads_and_follows_edits(loaded):
    before = sorted(loaded.folder.glob("warehouse/**/*"))
    with serving(loaded) as url:
        assert "<title>silt</title>" in get(url)[1]
        assert json.loads(get(f"{url}api/model?name=a")[1])["runs"][0]["rows_inserted"] == 2
        for path in ("api/model?name=b", "silt.yaml", "../silt.yaml", "api"):
            assert get(url + path)[0] == 404
        assert get(url, "DELETE")[0] == 405
        assert get(url, Host="rebound.example:80")[0] == 403
        assert get(url, Host="localhost:1")[0] == 200
        assert "--port" in loaded.silt("serve", "--port", url.split(":")[2][:-1], code=1).stderr
        loaded.write("models/b.sql", "MODEL (name b, kind NONE); FROM a")
        status, text = get(f"{url}api/overview")
        assert status == 500 and "models/b.sql:1" in text
        loaded.write("models/b.sql", "MODEL (name b); FROM a")
        assert json.loads(get(f"{url}api/overview")[1])["models"][1]["parents"] == ["a"]
    assert sorted(loaded.folder.glob("warehouse/**/*")) == before


def test_the_token(loaded):
    assert "SILT_TOKEN" in loaded.silt("serve", "--host", "0.0.0.0", code=2).stderr
    loaded.environment["SILT_TOKEN"] = "hunter2"
    with serving(loaded) as url:
        for path in ("", "app.js", "metrics", "api/overview"):
            assert get(url + path)[0] == 401
        for wrong in ("Bearer hunter", "Bearer hunter2hunter2", "Bearer", "Basic !", "hunter2"):
            assert get(url, Authorization=wrong)[0] == 401
        login = base64.b64encode(b"anyone:hunter2").decode()
        for right in ("Bearer hunter2", f"Basic {login}"):
            assert get(url, Authorization=right, Host="proxy.example")[0] == 200
    assert "hunter2" not in (loaded.folder / "output").read_text()


def test_beside_a_continuous_run(loaded):
    with loaded.continuously("--serve", "--port", "0") as running:
        url = url_in(running.output)
        loaded.write("next", "id\n3\n").rename(loaded.folder / "landing/2.csv")
        wait_for(lambda: 'model="a",operation="insert"} 3\n' in get(f"{url}metrics")[1])


def test_metrics_serve_the_dashboard_the_rules_and_the_manual(project, postgres):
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

    def names(text):
        return set(re.findall(r"\bsilt_[a-z_]+", text))

    for text in (written, served):
        subprocess.run([PROMTOOL, "check", "metrics"], input=text, text=True, check=True)
        assert 'model="files",rule="plus"} 1\n' in text
        assert names(text) == names((ROOT / "docs/monitoring.md").read_text())
    assert len(names((EXAMPLES / "dashboard.json").read_text())) > 10
    for file in EXAMPLES.iterdir():
        assert names(file.read_text()) <= names(served)

    panels = json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]
    queries = [p["targets"][0]["expr"].replace("$__rate_interval", "5m") for p in panels]
    rules = [{"record": f"panel_{i}", "expr": query} for i, query in enumerate(queries)]
    as_rules = project.write("panels.yml", json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    subprocess.run([PROMTOOL, "check", "rules", EXAMPLES / "alerts.yml", as_rules], check=True)
