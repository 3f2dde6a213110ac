"""Work that is large for --memory-limit gives the table that it would without."""

import pytest

pytestmark = pytest.mark.slow

MODEL = """MODEL (name t, source FILES (path 'in'),
    kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by at_step));
    SELECT id, at_step FROM @source"""


def land(project, name, query):
    (project.folder / "in").mkdir(exist_ok=True)
    project.silt("sql", f"COPY ({query}) TO '{project.folder}/in/{name}.parquet'")


def test_an_upsert_is_matched_in_slices(project):
    project.write("silt.yaml", "name: small\n")
    project.write("models/t.sql", MODEL)
    land(project, "a", "SELECT range AS id, 1 AS at_step FROM range(1000000)")
    project.silt("run")
    rows = "SELECT 500000 + range % 2000000 AS id, (range // 1000000)::INT AS at_step"
    land(project, "b", f"{rows} FROM range(4000000)")
    said = project.silt("run", "--memory-limit", "150MB", "--threads", "2").stdout
    assert "1,500,000 inserted, 500,000 updated" in said
    summary = "SELECT at_step, count(*), count(DISTINCT id) FROM t GROUP BY 1 ORDER BY 1"
    assert project.rows(summary) == [
        ["1", "500000", "500000"],
        ["2", "1000000", "1000000"],
        ["3", "1000000", "1000000"],
    ]


def test_many_threads_give_way_to_one(project):
    project.write("silt.yaml", "name: small\n")
    query = "SELECT md5(range::VARCHAR) AS k, count(*) AS n FROM range(1500000) GROUP BY 1"
    project.write("models/t.sql", f"MODEL (name t, kind FULL); {query}")
    project.silt("run", "--memory-limit", "100MB", "--threads", "32")
    assert project.rows("SELECT count(*), sum(n) FROM t") == [["1500000", "1500000"]]


def test_a_held_batch_spills_in_full(project):
    flags = ", ".join(f"true AS flag_{n}" for n in range(24))
    project.write("silt.yaml", "name: small\n")
    project.write("models/t.sql", MODEL.replace("at_step FROM", f"at_step, {flags} FROM"))
    land(project, "a", "SELECT 0::BIGINT AS id, 1 AS at_step")
    project.silt("run")
    land(
        project,
        "b",
        "SELECT range % 1000 AS id, (range // 1000)::INT AS at_step FROM range(10000000)",
    )
    project.silt("run", "--memory-limit", "80MB", "--threads", "1")
    assert project.rows("SELECT count(*), min(at_step) FROM t WHERE flag_23") == [["1000", "9999"]]
