"""KAFKA against a real broker."""

import json

import pytest
from servers import PASSWORD

pytestmark = pytest.mark.xdist_group("kafka")


def ids(project, table="t.m"):
    return [int(row[0]) for row in project.rows(f"SELECT id FROM {table} ORDER BY 1")]


def numbered(*numbers):
    return [{"id": number} for number in numbers]


def test_offsets_follow_partitions_and_reach_the_group(project, kafka):
    topic = kafka.new_topic(2)
    project.write(
        "models/m.sql",
        f"MODEL (name t.m, source {topic.source('max_messages_per_batch 2')}, kind APPEND);"
        "SELECT *, _metadata.* FROM @source;",
    )
    project.silt("run")
    topic.send(*numbered(1, 2, 3), partition=0, key="k\u00e9", timestamp=1705312800123)
    topic.send(*numbered(4), partition=1, key=b"\xff")
    assert "up to 4 messages" in project.silt("plan").stdout
    project.silt("run")
    assert project.rows("SELECT * EXCLUDE (_rescued_data) FROM t.m WHERE id = 2") == [
        ["2", topic.name, "0", "1", "k\u00e9", "2024-01-15 10:00:00.123+00"]
    ]
    assert project.rows("SELECT key FROM t.m WHERE id = 4") == [["\\xFF"]]
    assert project.rows("SELECT count(*) FROM (DESCRIBE HISTORY t.m)") == [["2"]]
    assert "no new messages" in project.silt("run").stdout

    topic.grow(3)
    topic.send(*numbered(5), partition=2)
    project.silt("run")
    assert ids(project) == [1, 2, 3, 4, 5]
    assert topic.group_offsets("silt.t.m", 3) == [3, 1, 1]
    project.silt("verify", "--strict")

    project.silt("rewind", "t.m", "--to-version", 0)
    project.silt("run")
    assert ids(project) == [1, 2, 3, 4, 5]


def test_only_committed_messages_are_read(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    writer = topic.new_producer(transactional_id="writer")
    writer.init_transactions()
    for number, end in [(1, writer.commit_transaction), (2, writer.abort_transaction), (3, None)]:
        writer.begin_transaction()
        topic.send(*numbered(number), producer=writer)
        if end:
            end()
    topic.send(*numbered(4))
    project.silt("run")
    assert ids(project) == [1]
    writer.commit_transaction()
    writer.begin_transaction()
    topic.send(*numbered(5), producer=writer)
    writer.abort_transaction()
    project.silt("run")
    assert ids(project) == [1, 3, 4]


def test_json_evolves_and_is_rescued_or_quarantined(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    topic.send(b"\xff{", {"id": 1, "at": "2024-01-15 10:00:00"})
    assert f"topic {topic.name}, partition 0, offset 0" in project.silt("run", code=1).stderr
    project.mirror("t.m", topic.source("on_error quarantine, max_messages_per_batch 1"), "APPEND")
    project.silt("run")
    topic.send({"id": "two", "city": {"name": "Oslo"}}, None, b"", b'{\n  "id": 3\n}', b"[1]")
    project.silt("run")
    assert project.rows("SELECT id, city.name, _rescued_data->>'id' FROM t.m ORDER BY ALL") == [
        ["1", "", ""],
        ["3", "", ""],
        ["", "Oslo", "two"],
        ["", "", ""],
    ]
    assert project.rows('SELECT DISTINCT typeof("at") FROM t.m') == [["TIMESTAMP"]]
    assert project.rows("SELECT line, record FROM t.m__quarantine ORDER BY 1") == [
        ["0", "\\xFF{"],
        ["4", ""],
        ["6", "[1]"],
    ]


def test_a_late_column_in_a_large_batch_is_found(project, kafka):
    topic = kafka.new_topic(3)
    project.mirror("t.m", topic.source("max_bytes_per_batch '3MB'"), "APPEND")
    topic.send(*({"id": number, "text": "x" * 100} for number in range(40_000)))
    topic.send({"id": 0.5, "late": True})
    project.silt("run")
    assert project.rows("SELECT count(*), count(DISTINCT id), count(late) FROM t.m") == [
        ["40001", "40001", "1"]
    ]


def test_text_and_tombstones_can_mirror_a_compacted_topic(project, kafka):
    topic = kafka.new_topic()
    project.write(
        "models/m.sql",
        f"""MODEL (name t.m, source {topic.source("format text")}, kind INCREMENTAL_BY_UNIQUE_KEY
              (unique_key key, order_by "offset", delete_when value IS NULL));
            SELECT _metadata.key, _metadata.offset, value FROM @source;""",
    )
    topic.send(b"one", b"two\nlines", key="a")
    topic.send(b"gone", key="b")
    project.silt("run")
    topic.send(None, key="b")
    project.silt("run")
    assert project.rows("SELECT key, value FROM t.m") == [["a", "two\nlines"]]


@pytest.mark.parametrize(
    ("start", "expected"),
    [("latest", [4]), ("'2024-01-15 10:00:02'", [2, 3, 4]), ("""'{"0": 2}'""", [3, 4])],
)
def test_starting_offsets(project, kafka, start, expected):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(f"starting_offsets {start}"), "APPEND")
    for number in (1, 2, 3):
        topic.send(*numbered(number), timestamp=1705312800000 + 1000 * number)
    project.silt("run")
    topic.send(*numbered(4))
    project.silt("run")
    assert ids(project) == expected


def test_lost_messages_stop_the_model_until_they_may_be_skipped(project, kafka):
    topic = kafka.new_topic(2)
    project.mirror("t.m", topic.source(), "APPEND")
    topic.send(*numbered(0), partition=1)
    project.silt("run")
    topic.send(*numbered(1, 2, 3), partition=1)
    topic.delete_before(1, 3)
    assert "partition 1, offsets 1 to 2" in project.silt("run", code=1).stderr
    project.mirror("t.m", topic.source("on_data_loss skip"), "APPEND")
    assert "partition 1, offsets 1 to 2" in project.silt("run").stderr
    assert ids(project) == [0, 3]
    assert "no longer has all messages" in project.silt("verify").stdout


def test_loss_is_seen_before_there_is_a_table(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    project.silt("run")
    topic.send(*numbered(1, 2, 3))
    topic.delete_before(0, 2)
    assert "partition 0, offsets 0 to 1" in project.silt("run", code=1).stderr


def test_a_topic_that_is_missing_or_made_again_is_refused(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    topic.send(*numbered(1))
    project.silt("run")
    topic.delete()
    assert f"has no topic {topic.name}" in project.silt("run", code=1).stderr
    kafka.new_topic(name=topic.name).send(*numbered(2, 3))
    assert "made again" in project.silt("run", code=1).stderr
    project.silt("run", "--full-refresh")
    assert ids(project) == [2, 3]


def test_tls_and_sasl(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(), "APPEND")
    trust = {"ssl_ca_location": str(kafka.certificate)}
    sasl = {"url": f"kafka://127.0.0.1:{kafka.ports['SASL_SSL']}", "user": "silt"}
    mutual = {
        "bootstrap_servers": f"127.0.0.1:{kafka.ports['SSL']}",
        "type": "kafka",
        "security_protocol": "ssl",
        "ssl_certificate_location": str(kafka.certificate),
        "ssl_key_location": str(kafka.key),
    }
    plain = {**sasl, **trust, "password": PASSWORD}
    for number, connection in enumerate(
        [plain, {**plain, "sasl_mechanism": "SCRAM-SHA-512"}, {**mutual, **trust}]
    ):
        topic.send(*numbered(number))
        project.connect(json.dumps(connection))
        project.silt("run")
    assert ids(project) == [0, 1, 2]

    for connection, code, cause in [
        ({**plain, "password": "wrong-s3cret"}, 1, "authentication"),
        ({**sasl, "password": PASSWORD}, 1, "certificate"),
        ({**plain, "sasl_mechanisn": "x"}, 2, "sasl.mechanisn"),
        ({**plain, "isolation_level": "read_uncommitted"}, 2, "silt decides"),
    ]:
        project.connect(json.dumps(connection))
        assert cause in project.silt("run", code=code).stderr.lower()
    for path in (project.folder / "warehouse").rglob("*.json*"):
        assert b"s3cret" not in path.read_bytes()


def test_a_python_model_keeps_a_watermark_for_each_partition(project, kafka):
    topic = kafka.new_topic(2)
    kind = "APPEND (unique_key id, time_column ts, watermark '1 minute')"
    project.write(
        "models/m.py",
        f"import silt\n@silt.model('t.m', source={topic.source()!r}, kind={kind!r})\n"
        "def m(context):\n    return context.source.rows()\n",
    )
    for events in [[(1, 0, "45"), (2, 1, "02")], [(3, 1, "03")]]:
        for key, partition, time in events:
            topic.send({"id": key, "ts": f"2024-01-15 10:{time}:00"}, partition=partition)
        project.silt("run", "--now", "2024-01-15 11:00:00")
    assert project.rows("SELECT id FROM t.m ORDER BY 1") == [["1"], ["2"], ["3"]]


def test_a_lagging_partition_holds_the_watermark_until_it_is_idle(project, kafka):
    topic = kafka.new_topic(2)
    project.write(
        "models/m.sql",
        f"""MODEL (name t.m, source {topic.source()}, kind WINDOWED
              (time_column ts, size '10 minutes', watermark '1 minute', idle_timeout '5 minutes'));
            SELECT minute(window_start), count(*) FROM @source GROUP BY window_start;""",
    )

    def step(now, *events):
        for partition, time in events:
            topic.send({"ts": f"2024-01-15 10:{time}:00"}, partition=partition)
        project.silt("run", "--now", f"2024-01-15 11:{now}:00")
        return project.rows("FROM t.m ORDER BY 1")

    assert step("00", (0, "01"), (0, "45"), (1, "02")) == []
    assert step("01", (1, "03"), (1, "12")) == [["0", "3"]]
    assert step("04", (0, "46")) == [["0", "3"]]
    assert step("07") == [["0", "3"], ["10", "1"]]
    assert project.rows("SELECT count(*) FROM t.m__quarantine") == [["0"]]


def test_a_topic_of_only_bad_messages_is_quarantined_once(project, kafka):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source("on_error quarantine, max_messages_per_batch 1"), "APPEND")
    topic.send(b"one", b"two")
    project.silt("run")
    history = project.rows("DESCRIBE HISTORY t.m__quarantine")
    project.silt("run")
    assert project.rows("DESCRIBE HISTORY t.m__quarantine") == history
    assert project.rows("SELECT record FROM t.m__quarantine ORDER BY line") == [["one"], ["two"]]
    topic.send(b"three", *numbered(1))
    project.silt("run")
    assert ids(project) == [1]
    assert project.rows("SELECT line FROM t.m__quarantine ORDER BY 1") == [["0"], ["1"], ["2"]]
