"""Any split of the same input into batches gives the table that one batch gives."""

import datetime
import json
import random

import pytest
from harness import Project

START = datetime.datetime(2024, 3, 8)
FILES = "source FILES (path '{}', schema_hints (id INT, v VARCHAR, seq INT, at TIMESTAMP))"
SELECT = 'SELECT id, v, seq, "at" FROM @source'
IN_BATCH = 'FROM raw.e WHERE "at" >= @interval_start AND "at" < @interval_end'
DAYS = "start '2024-03-07', timezone 'America/New_York'"
DATED = "unique_key id, updated_at_name at, updated_at_as_valid_from true"

# `shuffled` holds the events in any order, and `ordered` as they happened.
MODELS = {
    "full": f"{FILES.format('shuffled')}, kind FULL); {SELECT}",
    "append": f"{FILES.format('shuffled')}, kind APPEND); {SELECT}",
    "keyed": f"""{FILES.format("shuffled")},
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by seq)); {SELECT}""",
    "soft": f"""{FILES.format("shuffled")}, kind INCREMENTAL_BY_UNIQUE_KEY (
        unique_key id, order_by seq, delete_when v = 'gone')); {SELECT}""",
    "merged": f"""{FILES.format("shuffled")}, kind INCREMENTAL_BY_UNIQUE_KEY (
        unique_key id, order_by seq, delete_when v = 'gone', merge_filter true)); {SELECT}""",
    "followed": f"""source CHANGES (table t.soft),
        kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)); {SELECT} WHERE v <> 'a'""",
    "mirrored": "kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id, delete_missing)); FROM t.soft",
    "by_time": f"{FILES.format('ordered')}, kind SCD_TYPE_2_BY_TIME ({DATED})); {SELECT}",
    "by_column": f"""{FILES.format("ordered")},
        kind SCD_TYPE_2_BY_COLUMN ({DATED}, columns v)); {SELECT}""",
    "ranges": f"kind INCREMENTAL_BY_TIME_RANGE (time_column at, lookback 1), {DAYS}); {IN_BATCH}",
    "appended_days": f"kind APPEND, {DAYS}); {IN_BATCH}",
    "partitions": f"""kind INCREMENTAL_BY_PARTITION, partitioned_by day, start '2024-03-07');
        SELECT *, "at"::DATE AS day {IN_BATCH}""",
}


def random_events(rng):
    return [
        {
            "id": rng.choice([None, *range(6)]),
            "v": rng.choice([None, "a", "b", "gone"]),
            "seq": seq,
            "at": str(START + datetime.timedelta(hours=3 * seq + rng.randrange(3))),
        }
        for seq in range(48)
    ]


def build(folder, events, shuffled, cuts):
    project = Project(folder)
    for name, text in MODELS.items():
        project.write(f"models/{name}.sql", f"MODEL (name t.{name}, {text}")
    project.write("all.json", "\n".join(map(json.dumps, events)))
    project.silt("sql", "CREATE TABLE raw.e AS FROM 'all.json'")
    for first, last in zip([0, *cuts], [*cuts, len(events)], strict=True):
        for name, rows in (("ordered", events), ("shuffled", shuffled)):
            project.write(f"{name}/{first:03}.json", "\n".join(map(json.dumps, rows[first:last])))
        project.silt("run", "--now", events[last]["at"] if last < len(events) else "2024-03-20")
    return project


def tables(project):
    parts = [f"SELECT '{name}', row::VARCHAR FROM t.\"{name}\" row" for name in MODELS]
    return project.rows(" UNION ALL ".join(parts) + " ORDER BY ALL")


@pytest.mark.parametrize("seed", range(6))
def test_splits_agree(tmp_path, seed):
    rng = random.Random(seed)
    events = random_events(rng)
    shuffled = rng.sample(events, len(events))
    cuts = sorted(rng.sample(range(1, len(events)), rng.randint(2, 6)))
    whole = build(tmp_path / "whole", events, shuffled, [])
    split = build(tmp_path / "split", events, shuffled, cuts)
    assert tables(split) == tables(whole)

    newest = {event["id"]: event for event in events}.values()
    expected = sorted(event["seq"] for event in newest if event["v"] != "gone")
    assert split.rows("SELECT seq FROM t.soft ORDER BY 1") == [[str(seq)] for seq in expected]
    assert split.rows("SELECT count(*) FROM t.ranges") == [[str(len(events))]]
    split.silt("verify", "--strict", "--now", "2024-03-20")
