"""APPLY_CHANGES gives the table of a naive model, in whatever order and batches events arrive."""

import random
from collections import namedtuple

import pytest

Event = namedtuple("Event", "id op seq a b")
COMMON = "keys id, sequence_by seq, delete_when op = 'd', except_columns (op, seq)"
KINDS = {
    "plain": "truncate_when op = 't'",
    "partial": "truncate_when op = 't', ignore_null_updates true",
    "versions": "scd_type 2",
    "tracked": "scd_type 2, track_history (a), ignore_null_updates true",
}


def merged(event, old, options):
    new = (event.a, event.b)
    if old is None or "ignore_null_updates" not in options:
        return new
    return tuple(was if value is None else value for value, was in zip(new, old, strict=False))


def current_rows(events, options):
    rows = {}
    for event in events:
        if event.op == "t":
            rows.clear()
        elif event.op == "d":
            rows.pop(event.id, None)
        else:
            rows[event.id] = merged(event, rows.get(event.id), options)
    return [(key, *values) for key, values in rows.items()]


def version_rows(events, options):
    tracked = 1 if "track_history" in options else 2
    closed, opened = [], {}
    for event in events:
        if event.op == "t":
            continue
        old = opened.pop(event.id, None)
        new = None if event.op == "d" else merged(event, old, options)
        if old and new and old[:tracked] == new[:tracked]:
            opened[event.id] = (*new, old[2])
            continue
        if old:
            closed.append((event.id, *old, event.seq))
        if new:
            opened[event.id] = (*new, event.seq)
    return closed + [(key, *values, None) for key, values in opened.items()]


def text_of(values, null):
    return [null if value is None else str(value) for value in values]


@pytest.mark.parametrize("seed", range(2))
def test_any_order_and_batching(project, seed):
    rng = random.Random(seed)
    events = [
        Event(rng.randrange(12), op, seq, *rng.choices([None, 1, 2], k=2))
        for seq, op in enumerate(rng.choices("udt", [40, 10, 0.5], k=150))
    ]
    for name, options in KINDS.items():
        kind = f"APPLY_CHANGES ({COMMON}, {options})"
        where = "WHERE op <> 't'" if "scd_type" in options else ""
        header = f"MODEL (name t.{name}, source STREAM (table raw.e), kind {kind});"
        project.write(f"models/{name}.sql", f"{header} SELECT * FROM @source {where};")
    project.silt("sql", "CREATE TABLE raw.e (id INT, op VARCHAR, seq INT, a INT, b INT)")

    waiting, arrived = rng.sample(events + rng.sample(events, 20), 170), set()
    while waiting:
        size = rng.choice([3, 15, 50])
        batch, waiting = waiting[:size], waiting[size:]
        arrived.update(batch)
        values = (", ".join(text_of(event._replace(op=repr(event.op)), "NULL")) for event in batch)
        project.silt("sql", f"INSERT INTO raw.e VALUES ({'), ('.join(values)})")
        project.silt("run")
        in_order = sorted(arrived, key=lambda event: event.seq)
        for name, options in KINDS.items():
            model = version_rows if "scd_type" in options else current_rows
            expected = sorted(text_of(row, "") for row in model(in_order, options))
            assert sorted(project.rows(f"FROM t.{name}")) == expected, name


@pytest.mark.parametrize(("retention", "revived"), [("1 day", "1"), ("30 days", "0"), (None, "0")])
def test_a_tombstone_lasts_for_its_retention(project, retention, revived):
    option = f", tombstone_retention '{retention}'" if retention else ""
    kind = f"APPLY_CHANGES ({COMMON}{option})"
    project.mirror("t.now", "STREAM (table raw.e)", kind)
    project.silt("sql", "CREATE TABLE raw.e (id INT, op VARCHAR, seq INT)")
    for day, event in [(1, "1, 'd', 5"), (10, "2, 'u', 6"), (11, "1, 'u', 4")]:
        project.silt("sql", f"INSERT INTO raw.e VALUES ({event})")
        project.silt("run", "--now", f"2024-01-{day:02}")
    assert project.rows("SELECT count(*) FROM t.now WHERE id = 1") == [[revived]]
