"""The operator and the tasks for each model, under Airflow's dag.test()."""

import os
import subprocess

from doc_examples import file_example
from harness import ROOT, Project

PROGRAMS = ROOT / ".dev/airflow/bin"
DAYS = """MODEL (name gold.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day),
    start '2024-01-01');
    SELECT paid_at::DATE AS day, count(*) AS n FROM silver.payments
    WHERE paid_at >= @interval_start AND paid_at < @interval_end GROUP BY ALL"""
TRY = """
import datetime, pathlib, runpy
dag = runpy.run_path("dags/shop.py")["dag"]
assert {task.task_id: task.upstream_task_ids for task in dag.tasks} == {
    "load": set(),
    "silver.payments": {"load"},
    "gold.daily_revenue": {"silver.payments"},
    "gold.days": {"silver.payments"},
}
when = datetime.datetime(2024, 1, 16, 12, tzinfo=datetime.UTC)
run = dag.test(run_after=when, logical_date=when)
assert run.state == "success"
print("interval", run.data_interval_start.date(), run.data_interval_end.date())
pathlib.Path("landing/bad.json").write_text("no json")
assert dag.test().state == "failed"
"""


def test_a_dag_runs_its_data_interval(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "silt.yaml").unlink()
    project.silt("init")
    project.write("models/days.sql", DAYS)
    project.write("dags/shop.py", file_example("dags/shop.py"))
    variables = {
        **project.environment,
        "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
        "PYTHONPATH": str(next(ROOT.glob("build/package/*/python"))),
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__METRICS__OTEL_ON": "false",
        "SCARF_ANALYTICS": "false",
        # Nothing is compiled yet, and Airflow has thousands of modules.
        "PYTHONDONTWRITEBYTECODE": "",
    }
    for command in (["-m", "airflow", "db", "migrate"], ["-c", TRY]):
        done = subprocess.run(
            [PROGRAMS / "python", *command],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert "interval 2024-01-15 2024-01-16" in done.stdout and "bad.json" in done.stdout
    assert project.rows("SELECT day FROM gold.days") == [["2024-01-15"]]
