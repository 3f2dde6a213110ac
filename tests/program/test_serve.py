"""The server's routes and guards."""

import base64
import json

import pytest
from harness import wait_for
from serving import get, serving, url_in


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
        status, text = get(f"{url}metrics")
        assert status == 500 and "models/b.sql:1" in text
        assert "models/b.sql:1" in json.loads(get(f"{url}api/overview")[1])["mistake"]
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


def test_a_sample_shows_no_secret_and_any_page_number_gives_a_page(project):
    project.write("silt.yaml", "variables: {salt: '${SALT}'}")
    project.environment["SALT"] = "hunter2"
    project.write("models/a.sql", "MODEL (name a, kind FULL); SELECT 'with ' || @salt AS s")
    project.silt("run")
    with serving(project) as url:
        for page in ("0", "-1", "x", str(2**63 - 1)):
            text = get(f"{url}api/model?name=a&runs={page}&versions={page}&whole='")[1]
            view = json.loads(text)
            assert view["sample"]["rows"][0][0]["text"].startswith("with ")
            assert (len(view["runs"]), len(view["versions"]), view["faults"]) == (1, 1, [])
            assert "hunter2" not in text
