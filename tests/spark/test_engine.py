"""Models with engine spark give the tables that silt's own engine does."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Project, wait_for

from spark.cluster import cluster, connect_server, use_spark

MODELS = {
    "bronze": """source FILES (path 'landing'), kind APPEND);
        SELECT * EXCLUDE (_rescued_data), _metadata.file_name AS file FROM @source""",
    "silver": """source STREAM (table m.bronze),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by version), grain id,
        physical_properties (delta.enableChangeDataFeed = true));
        SELECT id, version, region, cents(amount) AS amount, day::DATE AS day FROM @source""",
    "large": """source CHANGES (table m.silver), kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id),
        partitioned_by (region)); SELECT id, region, amount FROM @source WHERE amount > 30""",
    "positive": "kind VIEW); FROM m.silver WHERE amount > 0",
    "daily": """kind INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 1), start '2024-01-01',
        audits (not_null(columns := (total))));
        SELECT day, count(*) AS n, sum(amount) AS total FROM m.positive GROUP BY ALL""",
    "regions": """source FILES (path 'exports'), kind INCREMENTAL_BY_PARTITION,
        partitioned_by (region)); SELECT region, target FROM @source""",
    "report": """kind FULL); SELECT region, avg(l.amount) AS mean, max(r.target) AS target
        FROM m.large l LEFT JOIN m.regions r USING (region) GROUP BY region""",
}
STORED = [name for name in MODELS if name != "positive"]
REGIONS = ["north", "so uth/é%", None]
COUNTS = ["model", "status", "rows_read", "rows_inserted", "rows_updated", "rows_deleted"]
ROUNDS = 3


def pipeline(folder, **address):
    project = Project(folder)
    use_spark(project, **address)
    project.write("macros/cents.sql", "CREATE MACRO cents(x) AS x::DECIMAL(10, 2);")
    for name, rest in MODELS.items():
        project.write(f"models/{name}.sql", f"MODEL (name m.{name}, {rest}")
    return project


def land(project, number):
    chance = random.Random(number)
    rows = [
        {
            "id": key,
            "version": chance.randrange(4 * number + 4),
            "region": chance.choice(REGIONS),
            "amount": chance.randrange(-400, 400) / 4,
            "day": f"2024-01-0{chance.randint(1, number + 2)}",
        }
        for key in chance.sample([None, *range(60)], 40)
    ]
    project.write(f"landing/{number}.json", "".join(json.dumps(r) + "\n" for r in rows + rows[:3]))
    targets = {"region": chance.sample(REGIONS, 2), "target": [number, number + 10]}
    (project.folder / "exports").mkdir(exist_ok=True)
    pq.write_table(pa.table(targets), project.folder / f"exports/{number}.parquet")


def clock(number):
    return ["--now", f"2024-01-0{number + 3}"]


def run(project, number, engine):
    """What the run has counted."""
    results = json.loads(project.silt("run", "--json", "--engine", engine, *clock(number)).stdout)
    for result in results:
        if result["status"] == "changed" and result["model"] != "m.positive":
            assert ("on Spark" in result["reason"]) == (engine == "spark"), result
    return [[result[name] for name in COUNTS] for result in results]


def tables(project):
    found = {name: project.arrow(f"FROM m.{name} ORDER BY ALL") for name in STORED}
    feed = "SELECT * EXCLUDE (_commit_timestamp) FROM table_changes('m.silver', 0) ORDER BY ALL"
    return found | {"feed": project.arrow(feed)}


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """The counts and the tables after each round."""
    project, rounds = pipeline(tmp_path_factory.mktemp("native")), []
    for number in range(ROUNDS):
        land(project, number)
        rounds.append((run(project, number, "native"), tables(project)))
    assert all(sum(row[i] for counts, _ in rounds for row in counts) > 0 for i in (3, 4, 5))
    return rounds


@pytest.fixture(scope="module")
def cluster_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def master(cluster_folder):
    with cluster(cluster_folder) as url:
        yield url


@pytest.fixture(scope="module")
def killed(tmp_path_factory, master):
    """A pipeline that has run natively, and was then killed in the middle of a job."""
    project = pipeline(tmp_path_factory.mktemp("killed"), master=master)
    land(project, 0)
    run(project, 0, "native")
    land(project, 1)
    process = project.start("run", "--engine", "spark", *clock(1))
    silver = project.table_path("m.silver")
    try:
        output = (project.folder / "output").read_text
        wait_for(lambda: list(silver.glob("silt-staged-*/*.snappy.parquet")), output, 600)
    finally:
        process.kill()
        process.wait()
    return project


@pytest.fixture(scope="module")
def connect(tmp_path_factory, master, killed):
    """One session on the cluster for all further jobs, since each takes a minute to warm up. It
    takes both workers, so it starts last."""
    with connect_server(tmp_path_factory.mktemp("connect"), master) as url:
        yield url


@pytest.mark.xdist_group("cluster")
def test_alternating_and_killed(killed, native, connect):
    versions = "SELECT max(version) FROM (DESCRIBE HISTORY m.{})"
    assert [killed.rows(versions.format(m)) for m in ("bronze", "silver")] == [[["1"]], [["0"]]]
    use_spark(killed, connect=connect)
    run(killed, 1, "spark")
    assert tables(killed) == native[1][1]
    land(killed, 2)
    assert run(killed, 2, "native") == native[2][0]
    assert tables(killed) == native[2][1]


@pytest.mark.xdist_group("cluster")
def test_on_a_cluster(tmp_path, native, connect, cluster_folder):
    project = pipeline(tmp_path, connect=connect)
    for number, (counts, expected) in enumerate(native[:2]):
        land(project, number)
        assert run(project, number, "spark") == counts
        assert tables(project) == expected
    for worker in ("worker0", "worker1"):
        logs = (cluster_folder / worker).glob("*/*/stderr")
        assert any("Finished task" in log.read_text() for log in logs)
    assert not list(project.folder.glob("warehouse/m/*/silt-staged-*/_delta_log"))


@pytest.mark.xdist_group("cluster")
def test_audits_constraints_and_ties(project, connect):
    use_spark(project, connect=connect)
    project.silt("sql", "CREATE TABLE raw AS FROM (VALUES (1, 5), (2, -1)) v(id, n)")

    def model(rest):
        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, delete_missing true)"
        project.write("models/a.sql", f"MODEL (name a, engine spark, kind {kind}{rest}); FROM raw")

    model(", audits (accepted_range(column := n, min_v := 0))")
    assert "accepted_range" in project.silt("run", code=1).stderr
    assert not list(project.table_path("a").rglob("*.parquet"))
    model(", constraints (plus EXPECT (n > 0) ON VIOLATION QUARANTINE)")
    project.silt("run")
    assert project.rows("FROM a, (SELECT count(*) FROM a__quarantine)") == [["1", "5", "1"]]
    model("")
    project.silt("sql", "DELETE FROM raw WHERE id = 1; INSERT INTO raw VALUES (2, 7)")
    assert "share the key id = 2" in project.silt("run", code=1).stderr
    project.silt(
        "sql", "DELETE FROM raw WHERE n < 0; ALTER TABLE raw ADD COLUMN tags MAP(TEXT, INT)"
    )
    project.silt("run")
    assert project.rows("FROM a") == [["2", "7", ""]]


@pytest.mark.xdist_group("cluster")
def test_keys_count_as_they_are_stored(project, connect):
    use_spark(project, connect=connect)
    project.mirror("raw", "FILES (path 'in')", "APPEND")
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key (id, p)), partitioned_by p"
    header = f"MODEL (name a, engine spark, source STREAM (table raw), kind {kind});"
    project.write("models/a.sql", f"{header} SELECT id, p, v FROM @source")
    for v, id in enumerate([1, 1, "A7"]):
        project.write(f"in/{v}.json", json.dumps({"id": id, "p": "", "v": v}))
        done = project.silt("run", code=0 if id == 1 else 1)
    assert "A7" in done.stderr
    assert project.rows("SELECT id, v FROM a") == [["1", "1"]]


@pytest.mark.xdist_group("cluster")
def test_one_backfill_goes_to_spark(project, connect):
    use_spark(project, connect=connect)
    rows = "SELECT DATE '2024-01-01' + range::INT AS day, 1 AS n FROM range(3)"
    project.silt("sql", f"CREATE TABLE raw AS {rows}")
    kind = "INCREMENTAL_BY_TIME_RANGE (time_column day)"
    text = "SELECT day::VARCHAR AS day, n FROM raw"
    project.write("models/a.sql", f"MODEL (name a, kind {kind}, start '2024-01-01'); {text}")
    project.write("models/b.sql", "MODEL (name b, kind FULL); SELECT sum(n) AS n FROM a")
    project.silt("run", *clock(1))
    project.silt("sql", "UPDATE raw SET n = 10")
    window = ["--start", "2024-01-02", "--end", "2024-01-03", *clock(1)]
    lines = project.silt("backfill", "a", "--engine", "spark", *window).stdout.splitlines()
    assert ["on Spark" in line for line in lines] == [True, False]
    assert project.rows("FROM b") == [["12"]]


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("kind FULL); SELECT hash(1) AS h", "function hash()"),
        ("kind FULL); FROM read_csv('a.csv')", "READ_CSV"),
        ("kind MATERIALIZED_VIEW); SELECT 1 AS n", "kind MATERIALIZED_VIEW"),
    ],
)
def test_what_spark_cannot_run_is_a_project_error(project, rest, words):
    use_spark(project)
    project.write("a.csv", "n\n1\n")
    project.write("models/a.sql", f"MODEL (name a, engine spark, {rest}")
    for command in ("run", "check"):
        done = project.silt(command, code=2)
        assert words in done.stdout + done.stderr and "models/a.sql:1" in done.stdout + done.stderr
    assert not project.table_path("a").joinpath("_delta_log").exists()
