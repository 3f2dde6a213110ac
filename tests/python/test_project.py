"""silt.Project, in the tests' own process."""

import datetime
import decimal
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import deltalake
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import silt
from harness import ENDLESS, wait_for

DAYS = """MODEL (name days, kind INCREMENTAL_BY_TIME_RANGE (time_column day), start '2024-01-01');
    FROM raw WHERE day BETWEEN @start_ds AND @end_ds"""


@pytest.fixture
def opened(project):
    return silt.Project(project.folder, now="2024-01-04")


def test_commands(project, opened):
    project.write("models/days.sql", DAYS)
    opened.sql(
        "CREATE TABLE raw AS SELECT DATE '2024-01-01' + range::INT AS day, 1 n FROM range(3)"
    )
    assert [(row["action"], row["definition_changes"]) for row in opened.plan()] == [("build", [])]
    assert opened.status().rows()[0]["pending_items"] == 3
    (row,) = opened.run("days", start=datetime.date(2024, 1, 1), end="2024-01-03")
    assert (row["status"], row["rows_inserted"]) == ("changed", 2)
    assert row["started_at"] == datetime.datetime(2024, 1, 4, tzinfo=datetime.UTC)
    opened.run()
    opened.sql("UPDATE raw SET n = 2 WHERE day = '2024-01-02'")
    with pytest.raises(silt.VerifyError, match="days: differs") as caught:
        opened.verify()
    assert caught.value.result.rows()[0]["missing"] == 1
    window = ("2024-01-02", "2024-01-03")
    assert opened.backfill("days", *window, dry_run=True).rows()[0]["action"] == "update"
    assert opened.backfill("days", *window).rows()[0]["rows_inserted"] == 1
    assert opened.verify().rows()[0]["result"] == "equal"
    assert [(row["state"], row["lag_seconds"]) for row in opened.status()] == [("ok", 0)]


def test_a_branch(project, opened):
    model = "MODEL (name t, kind FULL, grain id); SELECT 1 AS id, {} AS n"
    project.write("models/t.sql", model.format(1))
    opened.run()
    project.write("models/t.sql", model.format(2))
    branch = silt.Project(project.folder, branch="two")
    branch.run()
    assert [each.sql("SELECT n FROM t").rows() for each in (opened, branch)] == [
        [{"n": 1}],
        [{"n": 2}],
    ]
    (row,) = branch.diff()
    assert (row["state"], row["changed"], row["changed_columns"]) == ("differs", 1, '{"n":1}')


def test_exceptions(project, opened):
    project.write("models/bad.sql", "MODEL (name bad, kind FULL); SELECT error('no') AS n")
    project.write("models/good.sql", "MODEL (name good, kind FULL); SELECT 1 AS n")
    with pytest.raises(silt.RunError, match=r"bad: models/bad\.sql:1: no") as caught:
        opened.run()
    assert [row["status"] for row in caught.value.result] == ["failed", "changed"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    for call in (
        lambda: opened.run("nobody"),
        lambda: opened.run(start="2024-01-01"),
        lambda: opened.run(start="soon", end="later"),
        lambda: silt.Project(project.folder, "prod").plan(),
        lambda: silt.Project(project.folder, memory_limit="much").plan(),
        lambda: silt.Project(project.folder / "absent"),
    ):
        with pytest.raises(silt.ProjectError):
            call()
    with pytest.raises(silt.MissingTableError):
        opened.sql("FROM absent")
    with pytest.raises(silt.Error, match="syntax error"):
        opened.sql("SELEC 1")
    with pytest.raises(TypeError, match="no table"):
        opened.sql("FROM t", {"t": 3})


def test_results_go_to_each_library_any_number_of_times(project, opened):
    query = "SELECT range AS id, {'a': [range], 'b': 'x' || range} AS nested FROM range(100000)"
    result = opened.sql(f"CREATE TABLE t AS {query}; FROM t ORDER BY id")
    expected = duckdb.sql(query).to_arrow_table().to_pylist()
    assert pa.table(result).to_pylist() == pl.DataFrame(result).to_dicts() == expected
    assert pd.DataFrame.from_arrow(result).id.sum() == sum(range(100000))
    assert duckdb.sql("SELECT count(*) FROM result a JOIN result b USING (id)").fetchall() == [
        (100000,)
    ]
    column = result.to_arrow()["nested"]
    del result
    assert column[99999].as_py() == expected[-1]["nested"]
    assert deltalake.DeltaTable(project.table_path("t")).version() == 0
    assert opened.sql("FROM t LIMIT 0").to_arrow().schema.names == ["id", "nested"]
    assert len(opened.sql("SET threads = 1")) == 0


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -3,
        1.5,
        float("inf"),
        decimal.Decimal("-1.25"),
        "it's -- \\ \0 é `a` ; @x",
        b"\0\xff\\'a",
        datetime.date(2024, 2, 29),
        datetime.datetime(2024, 1, 1, 1, 2, 3, 500),
        datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
    ],
)
def test_values_come_back_as_they_went(opened, value):
    assert opened.sql(f"SELECT {silt.quote(value)} AS v").rows() == [{"v": value}]


def test_frames_as_tables(opened):
    data = {"id": [1, 2], "name": ["a", None]}
    frames = [
        pa.table(data),
        pa.table(data).to_reader(),
        pd.DataFrame(data).astype({"name": "category"}),
        pl.DataFrame(data),
        pl.LazyFrame(data),
        duckdb.sql("FROM (VALUES (1, 'a'), (2, NULL)) v(id, name)"),
    ]
    for frame in frames:
        twice = opened.sql('FROM "a b" JOIN "a b" o USING (id) ORDER BY id', {"a b": frame})
        assert [row["name"] for row in twice] == ["a", None]

    def batches():
        yield pa.record_batch(data)
        raise ValueError("the reader broke")

    broken = pa.RecordBatchReader.from_batches(pa.table(data).schema, batches())
    with pytest.raises(silt.Error, match="the reader broke"):
        opened.sql("CREATE TABLE t AS FROM broken", {"broken": broken})


def test_relative_paths_start_at_the_project(project, opened):
    project.write("in/a.csv", "n\n1\n")
    before = os.getcwd()  # noqa: PTH109
    result = opened.sql("COPY (FROM 'in/a.csv') TO 'in/b.csv'; SELECT filename FROM 'in/*.csv'")
    assert [row["filename"] for row in result] == ["in/a.csv", "in/b.csv"]
    assert os.getcwd() == before  # noqa: PTH109


def test_threads_share_a_project(opened):
    opened.sql("CREATE TABLE t (n INT)")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(opened.sql, (f"INSERT INTO t VALUES ({n})" for n in range(12))))
    assert opened.sql("SELECT sum(n) AS n FROM t").rows() == [{"n": 66}]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("slow.sql", f"MODEL (name slow, kind FULL); {ENDLESS}"),
        ("slow.py", "import silt, time\nsilt.model('slow')(lambda: time.sleep(600))"),
    ],
)
def test_other_threads_run_and_ctrl_c_stops(project, opened, file, text):
    project.write(f"models/{file}", text)
    # A shell starts background jobs with SIGINT ignored, and Python then sets no handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    refusals = []

    def interrupt():
        try:
            wait_for(lambda: opened.status().rows()[0]["running"])
            wait_for(lambda: list(project.folder.glob("warehouse/_silt/locks/slow")))
            with pytest.raises(silt.BusyError) as caught:
                opened.run()
            refusals.append(caught.value)
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        opened.run()
    assert refusals
    assert [(row["running"], row["version"]) for row in opened.status()] == [(False, None)]
