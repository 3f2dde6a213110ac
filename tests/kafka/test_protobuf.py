"""Protobuf values from Confluent's serializer, with their schemas in a real registry."""

import base64
import json
import random

import pytest
from confluent_kafka.serialization import MessageField
from google.protobuf import json_format, text_format
from protobuf_types import compile_types, serialize

pytestmark = pytest.mark.xdist_group("kafka")

CITY = 'syntax = "proto3"; package geo; message City { string title = 1; uint32 people = 2; }'
WELL_KNOWN = ["timestamp", "duration", "wrappers", "struct", "empty"]
ORDER = "".join(f'import "google/protobuf/{name}.proto";' for name in WELL_KNOWN).join(
    [
        'syntax = "proto3";',
        """import "city.proto"; import "google/type/date.proto"; import "google/type/money.proto";
        import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message Other { string other = 1; }
        message Shop {
          map<string, int32> before = 1;
          message Order {
            enum State { NEW = 0; PAID = 1; }
            int32 id = 1; sint64 delta = 2; uint64 large = 3; bytes raw = 4; State state = 5;
            optional int32 rank = 6; repeated geo.City cities = 7; map<int32, string> notes = 8;
            oneof payment { string card = 9; bool cash = 10; }
            google.protobuf.Timestamp seen = 11; google.protobuf.Duration took = 12;
            google.protobuf.DoubleValue weight = 13; google.protobuf.Struct extra = 14;
            google.protobuf.Empty gift = 15; google.type.Date day = 16;
            confluent.type.Decimal price = 17 [(confluent.field_meta) = {
              params: [{key: "precision", value: "9"}, {key: "scale", value: "2"}]}];
            google.type.Money fee = 18; Shop.Order parent = 19;
          }
        }""",
    ]
)
FULL_ORDER = r"""
    id: 1 delta: -5 large: 18446744073709551615 raw: "\377" state: PAID rank: 0
    cities { title: "Oslo" people: 4000000000 } cities {} notes { key: -7 value: "a\"b" }
    cash: false
    seen { seconds: 1705312800 nanos: 123456000 } took { nanos: -500000000 } weight {} gift {}
    extra { fields { key: "a" value { list_value { values { string_value: "x" } values {} } } } }
    day { year: 2024 month: 2 day: 29 } price { value: "\377\227" scale: 2 }
    fee { currency_code: "EUR" units: 3 } parent { id: 9 }"""


def source_of(topic, registry, options=""):
    return topic.source(f"format protobuf, schema_registry '{registry.url}'{options}")


def rows_of(project, query):
    return [json.loads(row[0]) for row in project.rows(f"SELECT to_json(r) FROM ({query}) r")]


def register_text(registry, subject, text):
    """As Confluent's registry hands schemas out. Returns the frame's first five bytes."""
    body = {"schema": text, "schemaType": "PROTOBUF"}
    return b"\0" + registry.request(f"subjects/{subject}/versions", body)["id"].to_bytes(4)


def test_types_references_and_message_indexes(project, kafka, registry):
    topic = kafka.new_topic()
    project.mirror("t.m", source_of(topic, registry), "APPEND")
    types = compile_types(ORDER, city=CITY)
    order = types("Shop.Order")
    odd = order(id=3, state=7, seen={"nanos": 1}, day={"month": 2})
    messages = [text_format.Parse(FULL_ORDER, order()), order(id=2), odd, types("Other")(other="x")]
    topic.send(*(serialize(registry, topic.name, message) for message in messages))
    project.silt("run")

    full, bare, strange, other = rows_of(project, "FROM t.m ORDER BY id")
    assert json.loads(full.pop("parent"))["id"] == 9
    assert full == {
        **{"id": 1, "delta": -5, "large": 2**64 - 1, "raw": "\\xFF", "state": "PAID", "rank": 0},
        "cities": [{"title": "Oslo", "people": 4_000_000_000}, {"title": "", "people": 0}],
        **{"notes": {"-7": 'a"b'}, "card": None, "cash": False, "took": -0.5, "weight": 0.0},
        **{"seen": "2024-01-15 10:00:00.123456+00", "extra": '{"a":["x",null]}', "gift": True},
        **{"day": "2024-02-29", "price": -1.05, "other": None, "_rescued_data": None},
        "fee": {"currency_code": "EUR", "units": 3, "nanos": 0},
    }
    defaults = {"delta": 0, "large": 0, "raw": "", "state": "NEW", "cities": [], "notes": {}}
    assert {name: value for name, value in bare.items() if value is not None} == {
        "id": 2,
        **defaults,
    }
    rescued = json.loads(strange["_rescued_data"])
    assert (strange["state"], rescued["day"]["month"]) == ("7", 2)
    assert rescued["seen"] == "1970-01-01T00:00:00.000000001Z"
    assert (other["other"], other["id"]) == ("x", None)
    assert project.rows("SELECT typeof(price), typeof(id), typeof(large) FROM t.m LIMIT 1") == [
        ["DECIMAL(9,2)", "INTEGER", "DECIMAL(20,0)"]
    ]


def test_schemas_as_text_evolve_and_bad_messages_are_quarantined(project, kafka, registry):
    topic = kafka.new_topic()
    project.mirror("t.m", source_of(topic, registry, ", on_error quarantine"), "APPEND")

    def frame(text):
        return register_text(registry, f"{topic.name}-value", f'syntax = "proto3"; {text}')

    # A map's entry counts among the nested messages only if the text spells it out.
    first = frame("message A { map<string, int32> m = 1; message B { int32 id = 1; } }") + b"\4\0\0"
    topic.send(first + b"\x08\1", first + b"\x08\2\x18\7")
    project.silt("run")
    second = frame(
        """message Row { int64 id = 1; string name = 2; repeated TagsEntry tags = 4;
          message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }"""
    )
    good = second + b"\0\x08" + b"\x80" * 5 + b"\1\x12\1a\x22\5\x0a\1k\x10\5"
    bad = [good[:-1], second + b"\0\x12\1\xff", second + b"\2\2", second + b"\1", b"\0\x7f\0\0\0\0"]
    topic.send(good, *bad, b"{}")
    project.silt("run")
    assert project.rows(
        "SELECT id, name, tags, _rescued_data->>'$._unknown_fields[0].bytes' FROM t.m ORDER BY 1"
    ) == [["1", "", "", ""], ["2", "", "", "GAc="], [str(2**35), "a", "{k=5}", ""]]
    reasons = project.rows("SELECT reason FROM t.m__quarantine ORDER BY line")
    causes = ["damaged", "UTF-8", "message indexes", "zero byte", "no Protobuf schema", "zero byte"]
    assert [cause in row[0] for cause, row in zip(causes, reasons, strict=True)] == [True] * 6

    topic.send(frame("message Row { double id = 1; }") + b"\0")
    assert "id the type DOUBLE, and the column is BIGINT" in project.silt("run", code=1).stderr


def test_merged_messages_read_as_the_library_reads_them(project, kafka, registry):
    row = compile_types(
        """syntax = "proto2";
        message Part { optional sint32 a = 1; repeated fixed32 b = 2 [packed = true];
          oneof choice { string c = 3; Leaf d = 4; } }
        message Leaf { optional bool e = 1; repeated sfixed32 f = 2; }
        message Row { optional Part part = 1; repeated Part parts = 2; map<string, Leaf> named = 3;
          optional group Old = 4 { optional int32 g = 5; optional bytes h = 6; } }"""
    )("Row")
    draw = random.Random(1)

    def some(**fields):
        return {name: value for name, value in fields.items() if draw.random() < 0.6}

    def leaf():
        return some(e=draw.random() < 0.5, f=[draw.randint(-(2**31), 9)])

    def part():
        choice = some(c=draw.choice(["", "\u00e9\n"])) or some(d=leaf())
        return some(a=draw.randint(-(2**31), 9), b=[draw.getrandbits(32), 0]) | choice

    def piece():
        named = {draw.choice("xy"): leaf()}
        old = some(g=draw.randint(-9, 9), h=b"z")
        return row(**some(part=part(), parts=[part()], named=named, old=old)).SerializeToString()

    def plain(value, name=None):
        if isinstance(value, dict):
            return {
                k: plain(v, k) for k, v in value.items() if v not in (None, [], {}) or k in "xy"
            }
        if isinstance(value, list):
            return [plain(each) for each in value]
        return base64.b64decode(value).decode() if name == "h" and value != "z" else value

    def pruned(value):
        while (simpler := plain(value)) != value:
            value = simpler
        return value

    topic = kafka.new_topic()
    payloads = [piece() + piece() + piece() for _ in range(300)]
    frame = serialize(registry, topic.name, row())
    topic.send(*(frame + payload for payload in payloads))
    project.write(
        "models/m.sql",
        f"MODEL (name t.m, source {source_of(topic, registry)}, kind APPEND);"
        "SELECT *, _metadata.offset AS place FROM @source;",
    )
    project.silt("run")
    loaded = rows_of(project, "SELECT * EXCLUDE (place) FROM t.m ORDER BY place")
    expected = [json_format.MessageToDict(row.FromString(payload)) for payload in payloads]
    assert [pruned(each) for each in loaded] == [pruned(each) for each in expected]


def test_debezium_events_and_their_tombstones(project, kafka, registry):
    topic = kafka.new_topic()
    project.mirror("t.m", source_of(topic, registry, ", envelope debezium"))
    types = compile_types(
        """syntax = "proto3"; message Key { int32 id = 1; }
        message Envelope { Value before = 1; Value after = 2; Source source = 3; string op = 4;
          message Value { int32 id = 1; string name = 2; } message Source { int64 lsn = 1; } }"""
    )
    steps = [
        ("c", None, {"id": 1}),
        ("c", None, {"id": 2}),
        ("u", {"id": 2}, {"id": 2, "name": "b"}),
    ]
    for lsn, (op, before, after) in enumerate(steps, 1):
        event = types("Envelope")(op=op, before=before, after=after, source={"lsn": lsn})
        topic.send(serialize(registry, topic.name, event))
    project.silt("run")
    topic.send(None, key=serialize(registry, topic.name, types("Key")(id=1), MessageField.KEY))
    project.silt("run")
    assert project.rows("SELECT id, name FROM t.m") == [["2", "b"]]
