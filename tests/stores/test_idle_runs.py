"""A run with nothing to do asks little, and still misses nothing."""

import json

import pytest

MODELS = {
    "bronze": "source FILES (path '@{lake}/landing'), kind APPEND); FROM @source",
    "silver": """source STREAM (table m.bronze), kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
        SELECT id FROM @source""",
    "both": "kind VIEW); SELECT id FROM m.silver UNION ALL SELECT id FROM outside",
    "gold": "kind MATERIALIZED_VIEW); SELECT count(*) AS n FROM m.both",
    "daily": """kind INCREMENTAL_BY_TIME_RANGE (time_column day), start '2024-01-01');
        SELECT day::DATE AS day
        FROM range(@interval_start, @interval_end, INTERVAL 1 DAY) r(day)""",
}


def changed(project, now="2024-01-03 10:00"):
    results = json.loads(project.silt("run", "--json", "--now", now).stdout)
    return {result["model"][2:] for result in results if result["status"] == "changed"}


@pytest.fixture
def built(project, bucket):
    for name, rest in MODELS.items():
        project.write(f"models/{name}.sql", f"MODEL (name m.{name}, {rest}")
    project.silt("sql", "CREATE TABLE outside AS SELECT 0 AS id")
    bucket.put("landing/0.json", '{"id": 0}')
    assert changed(project) == set(MODELS)


def test_requests_do_not_grow_with_age(project, bucket, proxy, built):
    counts = set()
    for number in range(1, 13):
        proxy.requests.clear()
        assert not changed(project)
        counts.add(len(proxy.requests))
        bucket.put(f"landing/{number}.json", f'{{"id": {number}}}')
        assert changed(project) == {"bronze", "silver", "gold"}
    assert len(counts) == 1 and counts.pop() < 3 * len(MODELS)


def test_every_cause_of_work_is_seen(project, bucket, built):
    project.silt("sql", "INSERT INTO outside VALUES (1)")
    assert changed(project) == {"gold"}
    project.silt(
        "sql", "DROP TABLE outside; CREATE TABLE outside AS SELECT 5 AS id; DELETE FROM outside"
    )
    assert changed(project) == {"gold"}
    project.silt("sql", "DELETE FROM m.gold")
    assert changed(project) == {"gold"}
    project.write("models/both.sql", "MODEL (name m.both); FROM range(7) r(id)")
    assert changed(project) == {"both", "gold"}
    project.silt("drop", "m.silver", "--yes")
    assert changed(project) == {"silver"}
    assert not changed(project, "2024-01-03 23:59")
    assert changed(project, "2024-01-04") == {"daily"}
    bucket.put("warehouse/_silt/quiet.json", '{"marks": 3}')
    assert not changed(project, "2024-01-04")
    assert project.rows("FROM m.gold") == [["7"]]
