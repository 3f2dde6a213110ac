"""One file copies each table that a feed's change events are about."""

import itertools
import json

import pytest
from harness import wait_for

from .test_avro import encode, record

pytestmark = pytest.mark.xdist_group("kafka")

POSITIONS = itertools.count(1)


def send(topic, op, table, key, db="shop", producer=None, **values):
    source = {"connector": "postgresql", "db": db, "schema": "public", "table": table}
    event = {"op": op, "source": {**source, "lsn": next(POSITIONS)}}
    event["before" if op == "d" else "after"] = None if op == "t" else {**(key or {}), **values}
    message_key = key and json.dumps({"schema": {}, "payload": key})
    topic.send(event if op else None, key=message_key, producer=producer)


def copy_all(project, topic, options="", kind="REPLICA", query=""):
    source = f"KAFKA (connection db, topic '{topic}', envelope debezium{options})"
    project.write(
        "models/all.sql", f"MODEL (name 'bronze.{{table}}', source {source}, kind {kind}); {query}"
    )


def rows(project, table):
    found = project.rows(f"SELECT * EXCLUDE (_rescued_data) FROM bronze.{table} ORDER BY ALL")
    return [" ".join(row) for row in found]


def test_each_topic_of_a_connector_becomes_a_table_with_its_own_key(project, kafka):
    orders, lines = (kafka.new_topic(2, f"each.public.{name}") for name in ("orders", "lines"))
    copy_all(project, "each.*")
    assert "no message so far" in project.silt("run", code=1).stderr
    send(orders, "r", "orders", {"id": 1}, state="new")
    send(orders, "r", "orders", {"id": 2}, state="new")
    for number in (1, 2):
        send(lines, "c", "lines", {"order": 1, "n": number}, item="a")
    project.write(
        "models/view.sql",
        "MODEL (name gold.items, kind MATERIALIZED_VIEW); SELECT state, count(*) AS n "
        'FROM bronze.orders JOIN bronze.lines ON id = "order" GROUP BY 1',
    )
    assert "bronze.lines" in project.silt("plan").stdout
    project.silt("run")
    assert project.rows("FROM gold.items") == [["new", "2"]]

    send(orders, "u", "orders", {"id": 1}, state="paid")
    send(orders, "d", "orders", {"id": 2})
    orders.send(None, key=json.dumps({"schema": {}, "payload": {"id": 2}}))
    send(lines, "d", "lines", {"order": 1, "n": 1})
    send(kafka.new_topic(1, "each.public.users"), "c", "users", {"name": "x"}, age=3)
    project.silt("run")
    assert rows(project, "orders") == ["1 paid"]
    assert rows(project, "lines") == ["1 2 a"]
    assert rows(project, "users") == ["x 3"]
    assert project.rows("FROM gold.items") == [["paid", "1"]]
    project.silt("verify", "--strict")

    send(lines, "t", "lines", None)
    project.silt("run")
    assert rows(project, "lines") == []
    kafka.new_topic(1, "each.transaction").send({"status": "BEGIN"})
    send(orders, "c", "orders", {"id": 3}, state="new")
    assert "topic each.transaction, partition 0, offset 0" in project.silt("run", code=1).stderr
    assert rows(project, "orders") == ["1 paid", "3 new"]
    copy_all(project, "each.*", ", exclude_topics '*.transaction'")
    project.silt("run")


def test_tables_that_cannot_be_copied_fail_by_themselves(project, kafka):
    topic, other = kafka.new_topic(1, "mixed.a"), kafka.new_topic(1, "mixed.b")
    copy_all(project, "mixed.*", ", exclude_tables 'scratch_*'", "REPLICA (soft_deletes true)")
    send(topic, "c", "good", {"id": 1}, n=1)
    send(topic, "c", "good", {"id": 2}, n=2)
    send(topic, "d", "good", {"id": 2})
    send(topic, "c", "scratch_1", None, n=1)
    send(topic, "c", "keyless", None, n=1)
    for each, db in [(topic, "eu"), (other, "us")]:
        send(each, "c", "twice", {"id": 1})
        send(topic, "c", "alike", {"id": 1}, db)
    printed = project.silt("run", code=1).stderr
    assert "the messages of shop.public.keyless name no key" in printed
    assert "come from mixed.a and mixed.b" in printed
    assert "eu.public.alike and us.public.alike would both" in printed
    assert "scratch_1" not in printed
    good = "SELECT id, n, _deleted FROM bronze.good ORDER BY 1"
    assert project.rows(good) == [["1", "1", "false"], ["2", "2", "true"]]
    send(topic, "c", "good", {"id": 1, "n": 5})
    assert "the key is not what it was" in project.silt("run", "bronze.good", code=1).stderr


def test_messages_that_may_have_brought_a_table_are_not_lost_in_silence(project, kafka):
    topic = kafka.new_topic()
    copy_all(project, topic.name, ", starting_offsets latest")
    assert "must here be earliest" in project.silt("run", code=2).stderr
    copy_all(project, topic.name)
    send(topic, "c", "a", {"id": 1})
    project.silt("run")
    send(topic, "c", "b", {"id": 1})
    send(topic, "c", "c", {"id": 1})
    topic.delete_before(0, 2)
    assert "before silt had looked for new tables" in project.silt("run", code=1).stderr
    copy_all(project, topic.name, ", on_data_loss skip")
    project.silt("run")
    assert rows(project, "c") == ["1"]


def test_an_edited_query_shows_as_mixed_logic(project, kafka):
    topic = kafka.new_topic()
    for number, query in [(1, "SELECT id, n FROM @source"), (2, "SELECT id, -n AS n FROM @source")]:
        copy_all(project, topic.name, query=query)
        send(topic, "c", "a", {"id": number}, n=number)
        project.silt("run")
    assert "mixed" in project.silt("status").stdout
    project.silt("run", "--full-refresh", "bronze.a")
    assert project.rows("SELECT n FROM bronze.a ORDER BY id") == [["-1"], ["-2"]]


def test_a_continuous_run_takes_up_a_new_table_of_avro_events(project, kafka, registry):
    topic = kafka.new_topic()
    copy_all(project, topic.name, f", format avro, schema_registry '{registry.url}'")
    key = record("Key", code="string")
    source = record("Source", connector="string", table="string", lsn="long")
    event = record(op="string", after=["null", record("Value", code="string")], source=source)
    key_id = registry.register(f"{topic.name}-key", key)
    event_id = registry.register(f"{topic.name}-value", event)

    def insert(table):
        origin = {"connector": "postgresql", "table": table, "lsn": next(POSITIONS)}
        value = {"op": "c", "after": {"code": table}, "source": origin}
        topic.send(encode(event_id, event, value), key=encode(key_id, key, {"code": table}))

    with project.continuously():
        for table in ("a", "b"):
            insert(table)
            wait_for(
                project.table_path(f"bronze.{table}").joinpath("_delta_log", f"{0:020}.json").exists
            )
    assert rows(project, "a") + rows(project, "b") == ["a", "b"]


def test_a_document_is_deleted_by_the_key_of_its_message(project, kafka):
    topic = kafka.new_topic()
    copy_all(project, topic.name)
    for number, (op, name) in enumerate([("c", "aa"), ("c", "bb"), ("d", "aa")]):
        source = {"connector": "mongodb", "db": "app", "collection": "users", "ts_ms": 1000}
        document = json.dumps({"_id": {"$oid": name}}) if op == "c" else None
        event = {"op": op, "after": document, "source": {**source, "ord": number}}
        topic.send(event, key=json.dumps({"id": json.dumps({"$oid": name})}))
    project.silt("run")
    assert rows(project, "users") == ["bb"]


@pytest.mark.parametrize("parted_by", ["nothing", "batches", "runs"])
def test_a_tombstone_after_a_transactions_marker_deletes_no_row_of_another_table(
    project, kafka, parted_by
):
    topic = kafka.new_topic()
    copy_all(project, topic.name, ", max_messages_per_batch 1" if parted_by == "batches" else "")
    for table, key in [("a", "id"), ("b", "id"), ("c", "code")]:
        send(topic, "c", table, {key: 1})
    project.silt("run")
    writer = topic.new_producer(transactional_id=topic.name)
    writer.init_transactions()
    # The last tombstone is all that compaction has left of a row.
    for op, key in [("d", 1), (None, 1), (None, 2)]:
        writer.begin_transaction()
        send(topic, op, "a", {"id": key}, producer=writer)
        writer.commit_transaction()
        if op and parted_by == "runs":
            wait_for(lambda: project.silt("run") and rows(project, "a") == [])
    send(topic, "c", "a", {"id": 3})
    wait_for(lambda: project.silt("run") and rows(project, "a") == ["3"])
    assert (rows(project, "b"), rows(project, "c")) == (["1"], ["1"])


def test_a_model_stays_with_its_source_table(project, kafka):
    topic = kafka.new_topic()
    for db, other, code in [("shop", "old", 0), ("old", "shop", 1)]:
        send(topic, "c", "a", {"id": code}, db=db)
        copy_all(project, topic.name, f", exclude_tables '{other}.*.a'")
        done = project.silt("run", code=code)
    assert "now stands for old.public.a" in done.stderr


def test_a_branch_that_has_found_a_table_is_promoted(project, kafka):
    topic = kafka.new_topic()
    copy_all(project, topic.name)
    send(topic, "c", "a", {"id": 1})
    project.silt("run")
    send(topic, "c", "b", {"id": 2})
    project.silt("run", "--branch", "new")
    project.silt("promote", "new", "--yes")
    assert rows(project, "b") == ["2"]
