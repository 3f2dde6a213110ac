"""Random histories of a table, delivered with repeats and in any batches, give that table."""

import itertools
import json
import random

import pytest

MARKER = "__debezium_unavailable_value"
KINDS = {
    "upserted": "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)",
    "applied": "APPLY_CHANGES (keys id, sequence_by _sequence)",
    "versions": "APPLY_CHANGES (keys id, sequence_by _sequence, scd_type 2)",
}


def history(chance):
    """The events, and the rows that they leave."""
    rows, events = {}, []
    for lsn in range(10, 800, 10):
        key = chance.randrange(8)
        event = {"op": "c", "source": {"connector": "postgresql", "lsn": lsn}}
        if chance.random() < 0.02:
            event["op"] = "t"
            rows.clear()
        elif key in rows and chance.random() < 0.25:
            event |= {"op": "d", "before": {"id": key, "n": 0, "note": ""}}
            del rows[key]
        elif key in rows and chance.random() < 0.4 and (key + 1) % 8 not in rows:
            events.append({**event, "op": "d", "before": {"id": key, "n": 0, "note": ""}})
            row = rows[(key + 1) % 8] = {**rows.pop(key), "id": (key + 1) % 8, "n": lsn}
            event["after"] = {**row, "note": MARKER}
        elif key in rows and chance.random() < 0.6:
            rows[key] = {**rows[key], "n": lsn}
            event |= {"op": "u", "after": {**rows[key], "note": MARKER}}
        else:
            event["op"] = "u" if key in rows else "c"
            event["after"] = rows[key] = {"id": key, "n": lsn, "note": f"note {lsn}"}
        events.append(event)
    return events, rows


@pytest.mark.parametrize("seed", range(6))
def test_repeats_change_nothing(project, seed):
    chance = random.Random(seed)
    events, rows = history(chance)
    delivered, position = [], 0
    while position < len(events):
        delivered.append(events[position])
        position += 1 if chance.random() < 0.93 else -chance.randint(0, min(position, 9))
    delivered += events[: chance.randrange(len(events))]
    moves = [n for n, event in enumerate(delivered) if event["op"] == "c" and MARKER in str(event)]
    cuts = {*chance.sample(range(5, len(delivered)), 7), *moves[::2]}
    cuts = [0, *sorted(cuts), len(delivered)]
    for number, (start, end) in enumerate(itertools.pairwise(cuts)):
        lines = (json.dumps(event) + "\n" for event in delivered[start:end])
        project.write(f"landing/{number}.json", "".join(lines))
    source = "FILES (path 'landing', envelope debezium, max_files_per_batch 1)"
    query = "SELECT id, n, upper(note) AS note FROM @source WHERE n % 30 > 0"
    for name, kind in KINDS.items():
        project.write(
            f"models/{name}.sql", f"MODEL (name {name}, source {source}, kind {kind}); {query};"
        )
    project.mirror("trail", source, "APPEND")
    project.silt("run")

    expected = [
        [str(key), str(row["n"]), row["note"].upper()]
        for key, row in sorted(rows.items())
        if row["n"] % 30 > 0
    ]
    for table in ["upserted", "applied", "versions WHERE __END_AT IS NULL"]:
        assert project.rows(f"SELECT id, n, note FROM {table} ORDER BY 1") == expected, table
    positions = [[str(event["source"]["lsn"])] for event in events]
    assert project.rows("SELECT _sequence FROM trail ORDER BY 1") == positions
