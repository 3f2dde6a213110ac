"""Each record of a stream lands once, in its key's order."""

import collections
import itertools
import json
import random
import time

from object_stores import SECRET
from simulation.disk import Disk

from .emulator import Stream, aggregate, as_it_is

DAY_SECONDS = 24 * 3600


def add_model(project, stream, options="", kind="APPEND", query="FROM @source", name="m"):
    source = f"KINESIS (connection db, stream '{stream.name}'{options})"
    project.write(
        f"models/{name}.sql", f"MODEL (name {name}, source {source}, kind {kind}); {query}"
    )


def ids(project):
    return [int(row[0]) for row in project.rows("SELECT id FROM m ORDER BY 1")]


def test_every_record_lands_once_and_in_order_across_resharding_and_kills(
    project, kinesis, proxy, tmp_path_factory
):
    stream = Stream(kinesis, 2)
    query = "SELECT *, _metadata.partition AS shard FROM @source"
    add_model(project, stream, ", max_messages_per_batch 7", query=query)
    disk = Disk(project, tmp_path_factory.mktemp("journal"))
    chance = random.Random(1)
    numbers = itertools.count()
    reshardings = [lambda: stream.split(0, 0.25), lambda: stream.merge(3, 1), lambda: None]
    for reshard in reshardings:
        stream.send(*({"id": id_, "n": next(numbers)} for id_ in [*range(10)] * 2))
        reshard()
        stream.send(*({"id": id_, "n": next(numbers)} for id_ in range(10)))
        code, printed = disk.start(["run"], "crash", chance.randrange(15, 45)).finish()
        assert code < 0, printed
        disk.cut_power(chance)
    project.silt("run")
    assert project.rows("SELECT count(*), count(DISTINCT n), count(DISTINCT shard) FROM m") == [
        ["90", "90", "5"]
    ]
    last = int(project.rows("SELECT max(version) FROM (DESCRIBE HISTORY m)")[0][0])
    each = (
        f"SELECT {version} AS version, id, n FROM m VERSION AS OF {version}"
        for version in range(last + 1)
    )
    firsts = f"SELECT id, n, min(version) AS version FROM ({' UNION ALL '.join(each)}) GROUP BY ALL"
    overtaken = "version < lag(version) OVER (PARTITION BY id ORDER BY n)"
    assert project.rows(f"FROM ({firsts}) QUALIFY {overtaken}") == []
    assert "no new messages" in project.silt("run").stdout


def test_empty_pages_expired_iterators_and_throttling_lose_nothing(project, kinesis, proxy):
    stream = Stream(kinesis, 2)
    stream.send(*({"id": id_} for id_ in range(12)))
    tricks = itertools.cycle(["empty", "throttled", "short", "expired", "short"])
    played = collections.Counter()

    def answer(action, request, forward):
        if action == "ListShards":
            shards = forward(action, {"StreamName": stream.name})["Shards"]
            more = {} if "NextToken" in request else {"NextToken": "more"}
            return {"Shards": shards[:1] if more else shards[1:], **more}
        if action != "GetRecords":
            return as_it_is(action, request, forward)
        trick = next(tricks)
        played[trick] += 1
        if trick == "short":
            page = forward(action, {**request, "Limit": 4})
            return {**page, "MillisBehindLatest": 5 if page["Records"] else 0}
        if trick == "empty":
            iterator = request["ShardIterator"]
            return {"Records": [], "NextShardIterator": iterator, "MillisBehindLatest": 9000}
        kinds = {"throttled": "ProvisionedThroughputExceeded", "expired": "ExpiredIterator"}
        return {"__type": f"{kinds[trick]}Exception"}

    proxy.answer = answer
    add_model(project, stream)
    assert "new messages of" in project.silt("plan").stdout
    project.silt("run")
    assert ids(project) == list(range(12))
    assert min(played.values()) > 1


def test_aggregated_records_are_unpacked(project, kinesis, proxy):
    # The hash keys of 1 and 2 lie in the upper half, and that of 6 in the lower.
    stream = Stream(kinesis, 2)

    def send(name, keys, first_id, spoil=b""):
        records = [(key, b'{"id": %d}' % (first_id + i)) for i, key in enumerate(keys)]
        data = aggregate(records) + spoil
        stream.call("put_record", Data=data, PartitionKey=name, ExplicitHashKey=str(2**128 - 1))

    send("a", ["1", "2"], 0)
    send("a", ["1", "6"], 10)  # The library sends these again.
    send("1", ["1", "6"], 20)
    send("a", ["1", "2"], 30, spoil=b"!")
    query = "SELECT id, _metadata.key, _metadata.subsequence_number AS place FROM @source"
    add_model(project, stream, ", on_error quarantine, max_messages_per_batch 1", query=query)
    project.silt("run")
    assert project.rows("FROM m ORDER BY id") == [
        ["0", "1", "0"],
        ["1", "2", "1"],
        ["20", "1", "0"],
        ["21", "6", "1"],
    ]
    [[place]] = project.rows("SELECT file_path FROM m__quarantine")
    assert place.startswith(f"{stream.name}/shardId-000000000001/4")


def test_records_lost_to_retention_are_an_error_and_an_idle_shard_is_not(project, kinesis, proxy):
    def run_days_ago(days, code=0):
        proxy.clock_lead = -days * DAY_SECONDS
        return project.silt("run", code=code)

    stream = Stream(kinesis, 1)
    stream.send({"id": 1})
    add_model(project, stream)
    run_days_ago(5)
    # The record that it read last is still there, and so are all after it.
    run_days_ago(3)

    def without_expired(action, request, forward):
        reply = as_it_is(action, request, forward)
        return {**reply, "Records": reply["Records"][1:]} if "Records" in reply else reply

    proxy.answer = without_expired
    run_days_ago(2.2)
    run_days_ago(1.4)
    stream.send({"id": 2})
    message = run_days_ago(0, code=1).stderr
    assert "shardId-000000000000, whatever came between" in message
    assert "on_data_loss skip" in message
    add_model(project, stream, ", on_data_loss skip")
    assert "skipped" in project.silt("run").stderr
    assert ids(project) == [1, 2]
    add_model(project, stream)
    project.silt("run")


def test_latest_is_settled_by_the_first_run_and_another_stream_is_noticed(project, kinesis, proxy):
    stream = Stream(kinesis, 1)
    stream.send({"id": 1})
    time.sleep(1.1)  # The server tells its time in whole seconds.
    add_model(project, stream, ", starting_offsets latest")
    project.silt("run")
    stream.send({"id": 2})
    time.sleep(1.1)
    project.silt("run")
    project.silt("run", "--full-refresh")
    assert ids(project) == [2]

    def made_again(action, request, forward):
        reply = as_it_is(action, request, forward)
        reply.get("StreamDescriptionSummary", {})["StreamCreationTimestamp"] = 1
        return reply

    proxy.answer = made_again
    assert "deleted and made again" in project.silt("run", code=1).stderr
    proxy.answer = as_it_is
    stream.name = "missing"
    add_model(project, stream)
    message = project.silt("run", code=1).stderr
    assert "ResourceNotFoundException" in message
    assert SECRET not in message


def test_the_slowest_shard_holds_the_watermark(project, kinesis, proxy):
    stream = Stream(kinesis, 2)
    kind = "WINDOWED (time_column ts, size '1 hour', watermark '0 seconds')"
    query = "SELECT window_start, count(*) AS n FROM @source GROUP BY 1"
    add_model(project, stream, kind=kind, query=query)

    def run_after(*pairs):
        stream.send(*({"id": id_, "ts": f"2024-01-01 {time}:00"} for id_, time in pairs))
        project.silt("run")
        return project.rows("SELECT n FROM m ORDER BY window_start")

    assert run_after((1, "00:10"), (1, "05:00"), (6, "00:20")) == []
    assert run_after((6, "00:30"), (6, "01:00")) == [["3"]]


def test_change_events_come_through_a_stream(project, kinesis, proxy):
    stream = Stream(kinesis, 1)
    for lsn, (operation, id_) in enumerate([("c", 1), ("c", 2), ("d", 1)], 1):
        row = {"before" if operation == "d" else "after": {"id": id_}}
        event = {**row, "op": operation, "source": {"connector": "postgresql", "lsn": lsn}}
        stream.call("put_record", Data=json.dumps(event), PartitionKey=str(id_))
    add_model(project, stream, ", envelope debezium", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)")
    project.silt("run")
    assert ids(project) == [2]


def test_each_table_of_a_dms_task_becomes_a_replica(project, kinesis, proxy):
    stream = Stream(kinesis, 2)
    seconds = itertools.count(10)

    def send(table, operation, data=None, key=None):
        metadata = {
            "timestamp": f"2024-01-15T10:00:{next(seconds)}.000000Z",
            "record-type": "data" if data else "control",
            "operation": operation,
            "schema-name": "shop",
            "table-name": table,
        }
        content = {"data": data} if data else {"control": {"table-def": {"primary-key": key}}}
        message = json.dumps({**content, "metadata": metadata})
        stream.call("put_record", Data=message, PartitionKey=f"shop.{table}")

    def copy_all(options=""):
        source = f"KINESIS (connection db, stream '{stream.name}', envelope dms{options})"
        project.write(
            "models/all.sql", f"MODEL (name '{{schema}}.{{table}}', source {source}, kind REPLICA);"
        )

    copy_all()
    send("items", "create-table", key=["code"])
    send("awsdms_status", "insert", {"task": "t"})
    send("items", "load", {"code": "a", "id": 1})
    send("items", "load", {"code": "b", "id": 1})
    project.silt("run")
    send("items", "delete", {"code": "a", "id": 1})
    send("notes", "insert", {"id": 1, "text": "old"})
    send("notes", "update", {"id": 1, "text": "new"})
    assert "IncludeControlDetails" in project.silt("run", code=1).stderr
    copy_all(", key id")
    assert "awsdms" not in project.silt("run").stdout
    assert project.rows("SELECT code FROM shop.items") == [["b"]]
    assert project.rows("SELECT text FROM shop.notes") == [["new"]]
