"""Compaction leaves only the tombstone of a Debezium deletion."""

import json

import pytest
from confluent_kafka import Consumer, TopicPartition
from harness import wait_for

pytestmark = pytest.mark.xdist_group("kafka")

HISTORY = "APPLY_CHANGES (keys id, sequence_by _sequence, scd_type 2)"


def send(topic, op, key, lsn, table="t", key_extra=None):
    """An op of None stands for a tombstone."""
    row = {"id": key, "code": f"c{key}", "at": lsn}
    source = {"connector": "postgresql", "schema": "public", "table": table, "lsn": lsn}
    event = op and {"op": op, "before" if op == "d" else "after": row, "source": source}
    topic.send(event, key=json.dumps({"id": key, **(key_extra or {})}))


def count_messages(topic):
    consumer = Consumer({**topic.kafka.settings, "group.id": "count", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic.name, 0, 0)])
    count = 0
    while not consumer.poll(60).error():
        count += 1
    consumer.close()
    return count


def test_a_compacted_topic(project, kafka):
    topic = kafka.new_topic(compacts=True)
    source = topic.source("envelope debezium")
    project.mirror("t.rows", source)
    project.mirror("t.history", source, HISTORY)
    project.mirror("t.trail", source, "APPEND")
    project.mirror("t.by_code", source, "INCREMENTAL_BY_UNIQUE_KEY (unique_key code)")
    for key in (1, 2):
        send(topic, "c", key, 10 * key)
    project.silt("run")
    send(topic, "d", 1, 30)
    send(topic, None, 1, 30)

    def is_compacted():
        # The broker leaves the segment alone that it writes to.
        send(topic, "u", 2, 40)
        return count_messages(topic) <= 3

    wait_for(is_compacted)
    assert "its key does not show code" in project.silt("run", code=1).stderr
    assert project.rows("SELECT id FROM t.rows") == [["2"]]
    assert project.rows("SELECT __START_AT, __END_AT FROM t.history WHERE id = 1") == [["10", "11"]]
    trail = project.rows("SELECT _change_type FROM t.trail WHERE id = 1 ORDER BY _sequence")
    assert trail == [["insert"], ["delete"]]
    send(topic, "c", 1, 50)
    project.silt("run", "t.rows")
    assert project.rows("SELECT id FROM t.rows ORDER BY id") == [["1"], ["2"]]


@pytest.mark.parametrize("batch_size", [1, 2, 100])
def test_the_tombstone_of_a_repeated_deletion_deletes_nothing(project, kafka, batch_size):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(f"envelope debezium, max_messages_per_batch {batch_size}"))
    for op, lsn in [("c", 10), ("d", 20), (None, 20), ("c", 30), ("d", 20), (None, 20)]:
        send(topic, op, 1, lsn)
    project.silt("run")
    assert project.rows('SELECT id, "at" FROM t.m') == [["1", "30"]]
    send(topic, "c", 1, 30)
    send(topic, "u", 1, 40)
    send(topic, None, 1, 0)
    project.silt("run")
    assert project.rows("FROM t.m") == []


def test_the_tombstones_of_other_tables_are_passed_over(project, kafka):
    topic = kafka.new_topic()
    project.mirror(
        "t.m", topic.source("envelope debezium, table public.t, max_messages_per_batch 1")
    )
    for key in (1, 2, 3):
        send(topic, "c", key, key)
    send(topic, "d", 1, 10, table="u")
    send(topic, None, 1, 10)
    for key, table in [(2, "u"), (3, "t")]:
        send(
            topic, None, key, 0, key_extra={"__dbz__physicalTableIdentifier": f"db.public.{table}"}
        )
    project.silt("run")
    assert project.rows("SELECT id FROM t.m ORDER BY id") == [["1"], ["2"]]


def test_a_batch_reads_on_to_the_event_that_has_a_large_value(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source("envelope debezium, max_messages_per_batch 2"))
    notes = [(1, 9, "__debezium_unavailable_value"), (2, 2, "b"), (3, 3, "c"), (4, 4, "d")]
    for key, lsn, note in [*notes, (1, 1, "a"), (5, 5, "e"), (6, 6, "f")]:
        topic.send({"op": "u", "after": {"id": key, "note": note}, "source": {"lsn": lsn}})
    project.silt("run")
    assert project.rows("SELECT string_agg(note, '' ORDER BY id) FROM t.m") == [["abcdef"]]
