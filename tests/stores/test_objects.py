"""What is different in an object store."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import deltalake
import pytest
from object_stores import SECRET

EVENTS = "FILES (path '@{lake}/landing')"


def ids(project, table="raw.events"):
    return [int(row[0]) for row in project.rows(f"SELECT id FROM {table} ORDER BY id")]


def test_landing_in_a_bucket(project, bucket):
    project.write(
        "models/events.sql",
        f"MODEL (name raw.events, source {EVENTS}, kind APPEND);\n"
        "SELECT id, _metadata.file_path AS path, _metadata.file_modification_time AS time "
        "FROM @source",
    )
    keys = ["landing/a b+c%20=é&?#.json", "landing/day=1/b.json"]
    for number, key in enumerate([*keys, "landing/_x/c.json", "landing-old/d.json"]):
        bucket.put(key, f'{{"id": {number}}}\n')
    bucket.put("landing/marker/", "")
    bucket.put("landing/empty.json", "")
    project.silt("run")
    times = bucket.times("landing/")
    assert project.rows("SELECT path, floor(epoch(time))::BIGINT FROM raw.events ORDER BY id") == [
        [f"{bucket.url}/{key}", str(int(times[key].timestamp()))] for key in keys
    ]
    bucket.put(keys[0], '{"id": 0}\n')
    bucket.put(keys[1], '{"id": 1}\n{"id": 7}\n')
    bucket.put("landing/e.json.gz", gzip.compress(b'{"id": 8}\n'))
    project.silt("run")
    assert ids(project) == [0, 1, 7, 8]
    bucket.put(keys[0], '{"id": 9}\n')
    assert "rewritten" in project.silt("run", code=1).stderr


def test_files_patterns_and_archives(project, bucket):
    for key, number in {"in/a.csv": 1, "in/b.csv": 2, "in/c.txt": 3, "export": 4}.items():
        bucket.put(key, f"id,v\n{number},x\n")
    project.write("local/a.csv", "id,v\n5,x\n")
    archive = "clean_source archive, retention '0 seconds', archive_path '@{lake}/done'"
    project.mirror("raw.one", "FILES (path '@{lake}/export', format csv)", "APPEND")
    project.mirror("raw.some", f"FILES (path '@{{lake}}/in/*.csv', {archive})", "APPEND")
    project.mirror("raw.local", f"FILES (path 'local', {archive})", "APPEND")
    project.silt("run")
    assert [ids(project, f"raw.{name}") for name in ("one", "some", "local")] == [[4], [1, 2], [5]]
    assert list(bucket.times("in/")) == ["in/c.txt"]
    assert sorted(bucket.times("done/")) == ["done/a.csv", "done/a.csv.2", "done/b.csv"]
    assert not (project.folder / "local/a.csv").exists()


def test_queries_read_and_write_urls(project, bucket):
    for ending in ("csv", "json", "parquet"):
        for part in (0, 1):
            rows = f"SELECT range AS id FROM range({part}, 200000, 2)"
            project.silt("sql", f"COPY ({rows}) TO '{bucket.url}/out/{part}.{ending}'")
        total = f"SELECT count(*), sum(id) FROM '{bucket.url}/out/*.{ending}'"
        assert project.rows(total) == [["200000", str(sum(range(200000)))]]


def test_listings_have_pages(project, minio):
    bucket = minio.new_bucket()
    bucket.hold(project)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.put(f"landing/{n}.json", f'{{"id": {n}}}'), range(1100)))
    project.mirror("raw.events", EVENTS, "APPEND")
    project.silt("run")
    assert ids(project) == list(range(1100))


def test_large_files_go_in_parts(project, bucket, proxy):
    rows = "SELECT range AS id, md5(range::VARCHAR) AS text FROM range(900000)"
    project.silt("sql", f"COPY ({rows}) TO '{bucket.url}/landing/big.csv'")
    assert sum("partNumber" in path or "blockid" in path for _, path in proxy.requests) >= 4
    project.mirror("raw.events", EVENTS, "APPEND")
    project.silt("run")
    summary = "SELECT count(*), bit_xor(hash(id, text)) FROM "
    assert project.rows(summary + "raw.events") == project.rows(f"{summary}({rows})")


def test_upkeep_and_dropping(project, bucket, proxy):
    brief = "delta.deletedFileRetentionDuration = '0 hours'"
    inserts = "".join(f"INSERT INTO raw.events VALUES ({n});" for n in range(25))
    project.silt("sql", f"CREATE TABLE raw.events (id INT) TBLPROPERTIES ({brief}); {inserts}")
    proxy.requests.clear()
    assert ids(project, "RAW.Events") == list(range(25))
    assert not any(path.endswith(f"{3:020}.json") for _, path in proxy.requests)
    project.silt("sql", "OPTIMIZE raw.events; VACUUM raw.events RETAIN 0 HOURS")
    assert len(bucket.times("warehouse/raw/events/part-")) == 1
    assert ids(project) == list(range(25))
    refusal = project.silt("sql", "ALTER TABLE raw.events RENAME TO raw.b", code=1).stderr
    assert "cannot rename" in refusal
    project.silt("sql", "DROP TABLE raw.events")
    assert not bucket.times()


def test_deltalake_shares_a_table(project, minio):
    bucket = minio.new_bucket()
    bucket.hold(project)
    options = {name: value for name, value in minio.variables().items() if value}
    options |= {"AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
    place = f"{bucket.url}/warehouse/raw/events"
    project.silt("sql", "CREATE TABLE raw.events PARTITIONED BY (p) AS SELECT 1 AS id, 'a b' AS p")
    rows = project.arrow("SELECT 2 AS id, 'c/d' AS p")
    deltalake.write_deltalake(place, rows, mode="append", storage_options=options)
    assert project.rows("FROM raw.events ORDER BY id") == [["1", "a b"], ["2", "c/d"]]
    theirs = deltalake.DeltaTable(place, storage_options=options)
    found = deltalake.QueryBuilder().register("t", theirs).execute("SELECT p FROM t ORDER BY id")
    assert found.read_all()["p"].to_pylist() == ["a b", "c/d"]


def test_another_store_can_stand_in_for_gs(project, minio):
    bucket = minio.new_bucket()
    project.environment |= minio.variables()
    table = f"delta.`gs://{bucket.name}/t`"
    project.silt("sql", f"CREATE TABLE {table} AS SELECT 5 AS id")
    assert ids(project, table) == [5]


def test_leases(project, bucket):
    project.write("models/a.sql", "MODEL (name raw.events, kind FULL); SELECT 1 AS id")
    for seconds, code in [(60, 3), (-1, 0)]:
        lease = {"machine": "another", "process": 1, "expires_at": 1000 * (time.time() + seconds)}
        bucket.put("warehouse/_silt/locks/raw.events", json.dumps(lease))
        project.silt("run", code=code)
    assert not bucket.times("warehouse/_silt/locks/")
    assert project.rows("SELECT status FROM silt.runs ORDER BY run_id") == [
        ["skipped"],
        ["changed"],
    ]


def test_wrong_credentials_and_names(project, bucket):
    absent = project.silt("sql", f"FROM delta.`{bucket.url.replace('bucket', 'no')}/t`", code=1)
    assert "Create it" in absent.stderr
    project.environment |= bucket.store.variables(secret=SECRET + "x")
    said = project.silt("sql", "FROM raw.events", code=1).stderr
    assert "credentials" in said and bucket.url in said and SECRET not in said


@pytest.mark.parametrize(
    ("url", "words"), [("ftp://a/t", "s3://"), (f"s3://me:{SECRET}@a/t", "environment")]
)
def test_malformed_places(project, minio, url, words):
    project.environment |= minio.variables()
    said = project.silt("sql", f"FROM delta.`{url}`", code=1).stderr
    assert words in said and SECRET not in said
