"""Alerts, to a webhook on loopback and to a command."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import ENDLESS, wait_for

MODEL = """MODEL (name a, source FILES (path 'landing', format json), kind APPEND,
    freshness '2 hours', constraints (plus EXPECT (n > 0) ON VIOLATION DROP ROW));
    FROM @source WHERE if(n = 13, error('<!channel> & 13'), true)"""


class Webhook(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status = 200
        self.bodies = []

    def take(self):
        bodies, self.bodies = self.bodies, []
        return [f"{a['condition']} {a['state']}" for body in bodies for a in body["alerts"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200 and self.headers["Content-Type"] == "application/json":
            self.server.bodies.append(body)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webhook(project):
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        project.environment["HOOK"] = f"http://127.0.0.1:{server.server_port}/hunter2"
        target = {"webhook": "${HOOK}", "zero_rows_for": "5 hours", "rejected_share": "25%"}
        project.write("silt.yaml", json.dumps({"name": "shop", "alerts": [target]}))
        project.write("models/a.sql", MODEL)
        yield server
        server.shutdown()


def land(project, name, *numbers, **more):
    lines = "".join(json.dumps({"n": n, **more}) + "\n" for n in numbers)
    project.write("next", lines).rename(project.write(f"landing/{name}.json", ""))


def test_once_on_entering_and_once_on_recovery(project, webhook):
    def run(hour, code=0):
        for _ in range(2):
            project.silt("run", "--now", f"2024-01-01 {hour:02}:00", code=code)
        return webhook.take()

    land(project, 1, 1, 1, 1, 0)
    assert run(0) == []
    assert run(3) == ["stale firing"]
    assert run(6) == ["zero_rows firing"]
    land(project, 2, 1, 0)
    assert run(7) == ["rejected_rows firing", "stale resolved", "zero_rows resolved"]
    land(project, 3, 1, extra=True)
    assert run(8) == ["schema_change firing", "rejected_rows resolved"]
    land(project, 4, 13)
    project.silt("run", "--now", "2024-01-01 08:00", code=1)
    text = webhook.bodies[0]["text"]
    assert text.startswith("silt shop: a has failed") and "&lt;!channel&gt; &amp; 13" in text
    assert run(8, code=1) == ["failure firing"]
    land(project, 4, 2)
    assert run(9) == ["failure resolved"]
    project.write("models/b.sql", "MODEL (name b, kind NONE); SELECT 1")
    assert run(9, code=2) == ["failure firing"]
    (project.folder / "models/b.sql").unlink()
    assert run(9) == ["failure resolved"]
    project.silt("status", "--now", "2024-01-01 12:00", code=1)
    assert webhook.take() == []
    project.silt("status", "--notify", "--now", "2024-01-01 12:00", code=1)
    assert webhook.take() == ["stale firing"]


def test_a_failing_webhook_fails_no_run_and_loses_no_alert(project, webhook):
    land(project, 1, 0)
    webhook.status = 500
    said = project.silt("run").stderr
    assert "status 500" in said
    address = project.environment.pop("HOOK")
    said += project.silt("run").stderr
    project.environment["HOOK"] = "not a url/hunter2"
    said += project.silt("run").stderr
    assert said.count("1 alert could not be sent") == 3
    stored = b"".join(p.read_bytes() for p in project.folder.rglob("*") if p.is_file())
    assert "hunter2" not in said and b"hunter2" not in stored
    project.environment["HOOK"], webhook.status = address, 200
    project.silt("run")
    project.silt("run")
    assert webhook.take() == ["rejected_rows firing"]


def test_news_outlasts_a_kill_and_a_removed_model_recovers(project, webhook):
    land(project, 1, 0)
    project.write("models/b.sql", f"MODEL (name b, kind FULL, depends_on (a)); {ENDLESS}")
    process = project.start("run", "--threads", "1")
    try:
        wait_for(lambda: "running" in project.silt("status", "b").stdout)
    finally:
        process.kill()
        process.wait()
    project.silt("status", "--notify")
    assert webhook.take() == ["rejected_rows firing", "failure firing"]
    (project.folder / "models/b.sql").unlink()
    project.silt("run")
    assert webhook.take() == ["failure resolved"]


def test_in_a_continuous_run(project, webhook):
    land(project, 1, 1)
    with project.continuously() as running:
        running.await_line("changed")
        land(project, 2, 13)
        assert wait_for(webhook.take) == ["failure firing"]
        (project.folder / "landing/2.json").unlink()
        assert wait_for(webhook.take) == ["failure resolved"]


def test_a_blocked_model_and_a_source_that_is_gone(project, webhook):
    def run(hour, command="run", code=0):
        project.silt(*command.split(), "--now", f"2024-01-01 {hour:02}:00", code=code)
        alerts = [alert for body in webhook.bodies for alert in body["alerts"]]
        webhook.take()
        return {f"{a['model']} {a['condition']} {a['state']}": a["message"] for a in alerts}

    project.mirror("b", "STREAM (table a)", "APPEND, freshness '1 hour'")
    land(project, 1, 1)
    assert run(0) == {}
    land(project, 2, 13)
    alerts = run(2, code=1)
    assert list(alerts) == ["a failure firing", "b blocked firing", "b stale firing"]
    assert alerts["b blocked firing"] == "b is blocked: a failed"
    assert alerts["b stale firing"].endswith("It is blocked: a failed")
    land(project, 2, 2)
    assert list(run(2)) == ["a failure resolved", "b blocked resolved", "b stale resolved"]
    (project.folder / "landing").rename(project.folder / "moved")
    assert "landing does not exist" in run(2, "status --notify")["a unreachable firing"]
    (project.folder / "moved").rename(project.folder / "landing")
    assert list(run(2)) == ["a unreachable resolved"]


def test_a_server_that_is_gone_is_told_of_without_a_run(project, webhook, postgres):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY)")
    settings = {"connections": {"db": "${DB}"}, "alerts": [{"webhook": "${HOOK}"}]}
    project.write("silt.yaml", json.dumps(settings))
    project.mirror("a", "CDC (connection db, table t)")
    project.write("models/b.sql", "MODEL (name b, kind FULL); SELECT 1 AS n")
    project.environment["DB"] = database.url
    project.silt("run")
    project.environment["DB"] = database.url.replace(database.name, "no_such_database")
    assert "unreachable" in project.silt("status", "--notify").stdout
    project.silt("run", "b")
    assert webhook.take() == ["unreachable firing"]
    project.environment["DB"] = database.url
    project.silt("status", "--notify")
    assert webhook.take() == ["unreachable resolved"]
    project.silt("drop", "a", "--yes")


def test_a_command_gets_only_its_models_and_conditions(project):
    target = {"command": ["tee", "-a", "$(got) it"], "on": "failure", "models": ["b"]}
    project.write("silt.yaml", json.dumps({"alerts": [target, {"command": ["false"]}]}))
    for name in "ab":
        project.write(
            f"models/{name}.sql", f"MODEL (name {name}, kind FULL); SELECT error('$HOME')"
        )
    assert "the command ended with code 1" in project.silt("run", code=1).stderr
    (alert,) = json.loads((project.folder / "$(got) it").read_text())["alerts"]
    assert alert["model"] == "b" and alert["message"].endswith("$HOME")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{on: failure}", "either a webhook or a command"),
        ("{webhook: x, on: [fail]}", "no alert on fail"),
        ("{webhook: x, on: [zero_rows]}", "zero_rows_for"),
        ("{webhook: x, rejected_share: 5}", "such as 5%"),
        ("{command: page me}", "must be a list"),
        ("{webhook: x, models: [nobody]}", "nobody"),
    ],
)
def test_mistakes(project, entry, words):
    project.write("silt.yaml", f"name: a\nalerts:\n  - {entry}\n")
    project.write("models/a.sql", "MODEL (name a); SELECT 1")
    said = project.silt("run", code=2).stderr
    assert words in said and "silt.yaml:3" in said
