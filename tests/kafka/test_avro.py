"""Avro values, with their schemas in a real registry."""

import datetime
import decimal
import io

import fastavro
import pytest

pytestmark = pytest.mark.xdist_group("kafka")


def record(name="Row", **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def encode(schema_id, schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()


def send(topic, registry, schema, *values):
    schema_id = registry.register(f"{topic.name}-value", schema)
    topic.send(*(encode(schema_id, schema, value) for value in values))


def test_compatible_schemas_evolve_the_table_and_others_stop(project, kafka, registry):
    topic = kafka.new_topic()
    options = f"format avro, schema_registry '{registry.url}'"
    project.mirror("t.m", topic.source(options), "APPEND")
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day = {"type": "int", "logicalType": "date"}
    first = {"id": 1, "price": decimal.Decimal("-1.05"), "day": datetime.date(2024, 1, 15)}
    send(topic, registry, record(id="int", price=money, day=day), first)
    project.silt("run")
    tags = ["null", {"type": "array", "items": "string"}]
    send(topic, registry, record(id="long", tags=tags), {"id": 2**40, "tags": ["a"]})
    send(topic, registry, record(id="int", price=money, day=day), first)
    project.silt("run")
    rows = [["1", "-1.05", "2024-01-15", ""]] * 2 + [[str(2**40), "", "", "[a]"]]
    assert project.rows("SELECT id, price, day, tags FROM t.m ORDER BY 1") == rows

    send(topic, registry, record(id="string"), {"id": "x"})
    for arguments in [["run"], ["run", "--full-refresh"]]:
        error = project.silt(*arguments, code=1).stderr
        assert "offset 3" in error and "id the type VARCHAR, and the column is BIGINT" in error
    project.write(
        "models/t.m.sql",
        f"MODEL (name t.m, source {topic.source(options + ', schema_hints (id VARCHAR)')},"
        "kind APPEND, on_schema_change sync); FROM @source;",
    )
    project.silt("run")
    assert project.rows("SELECT max(id), count(*) FROM t.m") == [["x", "4"]]


def test_references_and_values_that_are_not_avro(project, kafka, registry):
    topic = kafka.new_topic()
    city = record("City", title="string")
    registry.register("cities", city)
    reference = {"name": "City", "subject": "cities", "version": 1}
    schema_id = registry.register("people", record(home="City"), [reference])
    good = encode(schema_id, record(home=city), {"home": {"title": "Oslo"}})
    topic.send(good, b"{}", b"\0\x7f\0\0\0", good[:-1], good + b"x")

    project.mirror(
        "t.m", topic.source(f"format avro, schema_registry '{registry.url}/x'"), "APPEND"
    )
    assert "status 404" in project.silt("run", code=1).stderr
    connections = f"connections:\n  db: {kafka.url}\n  schemas: {registry.url}\n"
    project.write("silt.yaml", connections)
    source = topic.source("format avro, schema_registry schemas, on_error quarantine")
    project.mirror("t.m", source, "APPEND")
    project.silt("run")
    assert project.rows("SELECT home.title FROM t.m") == [["Oslo"]]
    assert project.rows("SELECT list(line ORDER BY line) FROM t.m__quarantine") == [
        ["[1, 2, 3, 4]"]
    ]


def test_debezium_events_in_avro(project, kafka, registry):
    topic = kafka.new_topic()
    source = topic.source(f"format avro, schema_registry '{registry.url}', envelope debezium")
    project.mirror("t.m", source)
    micros = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    row = record("Value", id="int", seen=["null", micros], note="string")
    schema = record(
        before=["null", row], after=["null", "Value"], source=record("S", lsn="long"), op="string"
    )
    old, new = {"id": 1, "seen": 1, "note": "kept"}, {"id": 2, "seen": None, "note": ""}
    lacking = {**old, "seen": 2, "note": "__debezium_unavailable_value"}
    steps = [("c", None, old), ("c", None, new), ("u", old, lacking), ("d", new, None)]
    events = [
        {"op": op, "before": before, "after": after, "source": {"lsn": lsn}}
        for lsn, (op, before, after) in enumerate(steps)
    ]
    send(topic, registry, schema, *events)
    topic.send(None)
    project.silt("run")
    assert project.rows("SELECT id, seen, note FROM t.m") == [
        ["1", "1970-01-01 00:00:00.000002", "kept"]
    ]


def test_decimals_beyond_38_digits_are_exact_text(project, kafka, registry):
    topic = kafka.new_topic()
    options = f"format avro, schema_registry '{registry.url}', envelope debezium"
    project.mirror("t.m", topic.source(options))
    wide = {"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 2}
    wide["connect.name"] = "org.apache.kafka.connect.data.Decimal"
    schema = record(after=record("Value", id="int", price=wide), op="string")
    prices = ["12.30", "-" + "9" * 50 + ".05"]
    rows = [{"id": i, "price": decimal.Decimal(price)} for i, price in enumerate(prices)]
    send(topic, registry, schema, *({"after": row, "op": "c"} for row in rows))
    project.silt("run")
    assert project.rows("SELECT price FROM t.m ORDER BY id") == [[price] for price in prices]


def test_a_tombstone_with_an_avro_key_deletes_its_row(project, kafka, registry):
    topic = kafka.new_topic()
    options = f"format avro, schema_registry '{registry.url}', envelope debezium"
    project.mirror("t.m", topic.source(options), "INCREMENTAL_BY_UNIQUE_KEY (unique_key day)")
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    event = record("Event", op="string", after=record(day=day), source=record("Source", lsn="long"))
    events = ({"op": "c", "after": {"day": n}, "source": {"lsn": n}} for n in (1, 2))
    send(topic, registry, event, *events)
    project.silt("run")
    key = record("Key", day=day)
    topic.send(None, key=encode(registry.register(f"{topic.name}-key", key), key, {"day": 1}))
    project.silt("run")
    assert project.rows("SELECT day FROM t.m") == [["1970-01-03"]]


def test_a_union_of_records_keeps_their_types(project, kafka, registry):
    topic = kafka.new_topic()
    project.mirror("t.m", topic.source(f"format avro, schema_registry '{registry.url}'"), "APPEND")
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    paid = record("shop.Paid", id="int", price=money, note="int")
    sent = record("shop.Sent", id="long", label="bytes", note="string")
    values = [("shop.Paid", {"id": 1, "price": decimal.Decimal("1.10"), "note": 5})]
    values += [("shop.Sent", {"id": 2, "label": b"\xff", "note": "x"})]
    send(topic, registry, [paid, sent], *values)
    project.silt("run")
    assert project.rows("SELECT record_type, value.* FROM t.m ORDER BY 1") == [
        ["shop.Paid", "1", "1.10", "5", ""],
        ["shop.Sent", "2", "", "x", "\\xFF"],
    ]
