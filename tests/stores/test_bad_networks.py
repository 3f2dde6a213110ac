"""Requests that fail, and writers that race."""

import itertools
import random
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import SILT, Project, wait_for

COMMIT = re.compile(r"_delta_log/\d{20}\.json")


def add_pipeline(project):
    source = "FILES (path '@{lake}/landing', max_files_per_batch 1)"
    project.mirror("raw.events", source, "APPEND")
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key key, order_by id)"
    project.mirror("raw.latest", "STREAM (table raw.events)", kind)


def land(bucket, number):
    bucket.put(f"landing/{number}.json", f'{{"id": {number}, "key": {number % 3}}}\n')


def check_loaded(project, count):
    for table, first in [("events", 0), ("latest", max(count - 3, 0))]:
        found = project.rows(f"SELECT id FROM raw.{table} ORDER BY id")
        assert found == [[str(number)] for number in range(first, count)]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_faults_change_nothing(project, bucket, proxy, seed):
    chance = random.Random(seed)
    faults = ["throttle", "drop", "lose reply", "cut"] * 3 + ["delay"] + [None] * 87
    proxy.choose = lambda method, path: chance.choice(faults)
    add_pipeline(project)
    for number in range(12):
        land(bucket, number)
        if number % 4 == 3:
            project.silt("run")
    check_loaded(project, 12)


def test_every_write_loses_its_first_reply(project, bucket, proxy):
    seen = set()

    def choose(method, path):
        is_new = method != "GET" and (method, path) not in seen
        seen.add((method, path))
        return "lose reply" if is_new else None

    proxy.choose = choose
    rows = "SELECT range AS id, md5(range::VARCHAR) AS text FROM range(400000)"
    project.silt("sql", f"CREATE TABLE t AS {rows}; INSERT INTO t VALUES (-1, '')")
    assert project.rows("SELECT count(*), count(DISTINCT id) FROM t") == [["400001", "400001"]]
    assert project.rows("SELECT count(*) FROM (DESCRIBE HISTORY t)") == [["2"]]


def test_a_request_that_hangs_is_tried_again(project, bucket, proxy):
    project.silt("sql", "CREATE TABLE t AS SELECT 1 AS id")
    hangs = iter(["hang"])
    proxy.choose = lambda method, path: next(hangs, None) if ".parquet" in path else None
    project.environment["SILT_STORE_TIMEOUT"] = "1"
    assert project.rows("FROM t") == [["1"]]
    assert next(hangs, None) is None


@pytest.mark.parametrize("fault", ["lose reply", "drop"])
def test_killed_at_the_commit(project, bucket, proxy, fault):
    add_pipeline(project)
    for number in range(4):
        land(bucket, number)
    commits, is_reached = itertools.count(), threading.Event()

    def choose(method, path):
        if is_reached.is_set():
            return "hang"
        if method == "PUT" and COMMIT.search(path) and next(commits) == 2:
            is_reached.set()
            return fault

    proxy.choose = choose
    process = project.start("run")
    wait_for(is_reached.is_set)
    process.kill()
    process.wait()
    project.environment |= bucket.store.variables()
    # Its lease has not expired, but this machine can tell that its holder is gone.
    project.silt("run")
    check_loaded(project, 4)


def test_a_store_that_ignores_conditions_is_only_read(project, bucket, proxy):
    project.silt("sql", "CREATE TABLE t AS SELECT 1 AS id")
    before = bucket.times()
    proxy.choose = lambda method, path: "comply"
    assert "If-None-Match" in project.silt("sql", "INSERT INTO t VALUES (2)", code=1).stderr
    assert bucket.times() == before
    assert project.rows("FROM t") == [["1"]]


def test_eight_writers_insert(project, bucket):
    project.silt("sql", "CREATE TABLE t (writer INT, n INT)")

    def write(writer):
        project.silt("sql", "".join(f"INSERT INTO t VALUES ({writer}, {n});" for n in range(6)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert project.rows("FROM t ORDER BY ALL") == [
        [str(writer), str(n)] for writer in range(8) for n in range(6)
    ]


def test_eight_runs_race_without_locks(tmp_path, minio):
    """Leases are taken away as they appear, so that the commits alone keep the runs apart."""
    bucket, project = minio.new_bucket(), Project(tmp_path)
    bucket.hold(project)
    add_pipeline(project)
    for number in range(24):
        land(bucket, number)
    options = {"cwd": project.folder, "env": project.environment, "stdout": subprocess.DEVNULL}
    runs = [subprocess.Popen([SILT, "run"], **options) for _ in range(8)]
    while any(run.poll() is None for run in runs):
        for key in bucket.times("warehouse/_silt/locks/raw."):
            minio.client.delete_object(Bucket=bucket.name, Key=key)
        if len(runs) < 40 and (refused := [run for run in runs if run.poll() == 3]):
            runs[runs.index(refused[0])] = subprocess.Popen([SILT, "run"], **options)
    project.silt("run")
    check_loaded(project, 24)


@pytest.mark.parametrize("store", ["azurite"], indirect=True)  # MinIO ignores the condition.
@pytest.mark.parametrize("cleaning", ["delete", "archive, archive_path '@{lake}/done'"])
def test_cleaning_spares_an_upload_that_comes_just_before_the_deletion(
    project, bucket, proxy, cleaning
):
    def choose(method, path):
        if method == "DELETE" and "landing" in path:
            proxy.choose = lambda method, path: None
            bucket.put("landing/0.json", '{"id": 1, "key": 1}\n')

    source = f"FILES (path '@{{lake}}/landing', retention '0 seconds', clean_source {cleaning})"
    project.mirror("raw.events", source, "APPEND")
    land(bucket, 0)
    proxy.choose = choose
    project.silt("run")
    project.silt("run")
    assert project.rows("SELECT id FROM raw.events ORDER BY id") == [["0"], ["1"]]
    assert not bucket.times("landing/")


def test_a_lease_that_could_not_be_deleted_does_not_hold_up_its_own_process(project, bucket, proxy):
    add_pipeline(project)
    land(bucket, 0)
    proxy.choose = lambda method, path: "refuse" if method == "DELETE" and "/raw." in path else None
    with project.continuously() as running:
        running.await_line("raw.latest", "changed")
        wait_for(lambda: any(proxy.choose(*request) for request in list(proxy.requests)))
        land(bucket, 1)
        running.await_line("raw.latest", "changed")
        assert "another run" not in running.output()
    check_loaded(project, 2)
