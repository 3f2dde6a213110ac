"""Well-formed inputs for each fuzz target to start from."""

import io
import json
import re
import struct
import tarfile
import tempfile
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
from harness import Project

TESTS = Path(__file__).resolve().parent.parent


def from_scenarios(pattern):
    texts = (path.read_text() for path in sorted(TESTS.glob("scenarios/*/*.scenario")))
    return [found.encode() for text in texts for found in re.findall(pattern, text, re.M | re.S)]


def files(ending):
    return from_scenarios(rf"^@file \S+\.{ending}\n(.*?)(?=^[@$?!#])")


def sql():
    scripts = from_scenarios(r"^\? (.*?)(?=^\S)")
    statements = [part for script in scripts for part in script.split(b";")]
    target = rb"\b(INTO|UPDATE|FROM|ALTER TABLE|OPTIMIZE|VACUUM|RESTORE|HISTORY|DETAIL) [\w.]+"
    return [re.sub(target, rb"\1 t", statement) for statement in statements]


def in_fixture(pattern):
    with tarfile.open(TESTS / "simulation" / "format-1.tar.xz") as archive:
        return {
            m.name: archive.extractfile(m).read() for m in archive if re.search(pattern, m.name)
        }


def delta_log():
    tables = {}
    for name, text in sorted(in_fixture(r"_delta_log/\d+\.json$").items()):
        tables[Path(name).parent] = tables.get(Path(name).parent, b"") + text
    return list(tables.values())


def deletion_vector():
    stored = list(in_fixture(r"deletion_vector.*\.bin$").values())
    native = b"\x64\x39\xd3\xd0" + struct.pack(">II", 1, len(stored[0]) - 25) + stored[0][21:-4]
    framed = b"\1" + struct.pack(">I", len(native)) + native + struct.pack(">I", zlib.crc32(native))
    example = b"wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"  # From the Delta protocol.
    return [*stored, *(file[9:-4] for file in stored), framed, example]


def with_lengths(*parts):
    return b"".join(bytes([len(part)]) + part for part in parts)


def pgoutput():
    table = struct.pack(">I", 1)
    columns = b"\1id\0" + struct.pack(">Ii", 20, -1) + b"\0name\0" + struct.pack(">Ii", 25, -1)
    relation = b"R" + table + b"public\0t\0d\0\2" + columns
    key = b"\0\2t\0\0\0\0011"
    changes = [b"I" + table + b"N" + key + b"t\0\0\0\1a", b"U" + table + b"N" + key + b"u"]
    changes += [b"U" + table + b"O" + key + b"t\0\0\0\1aN" + key + b"u"]
    changes += [b"D" + table + b"K" + key + b"n", b"T" + table + b"\0" + table]
    return [with_lengths(b"B" + bytes(20), relation, one, b"C" + bytes(25)) for one in changes]


def binlog():
    document = b"\0\1\0\x0c\0\x0b\0\1\0\5\7\0a"
    # A type's code, its details in the table map, and a value.
    columns = [(3, b"", b"\1\0\0\0"), (5, b"\x08", bytes(8)), (10, b"", b"\x21\xd0\x0f")]
    columns += [(15, b"\x10\0", b"\2ab"), (16, b"\1\0", b"\1"), (17, b"\6", b"\1" * 7)]
    columns += [(18, b"\3", b"\x99" * 7), (19, b"\1", b"\x80" * 4), (246, b"\5\2", b"\x80\1\1")]
    columns += [(245, b"\1", with_lengths(document)), (252, b"\1", b"\1a"), (254, b"\xf7\1", b"\1")]
    seeds = [document, b"ALTER TABLE `db`.t /* c */ ADD COLUMN a INT DEFAULT 'x'", b"TRUNCATE t"]
    for code, details, value in columns:
        optional = b"\4\2\1a" + b"\1\1\x80" + b"\2\1\x3f" + b"\6\3\1\1x"
        table = bytes([1, code]) + with_lengths(details) + b"\0" + optional
        seeds.append(with_lengths(table) + b"\0" + value)
    return seeds


def binlog_events():
    def framed(code, body, is_checked):
        event = struct.pack("<IBIIIH", 1, code, 1, 19 + len(body) + 4 * is_checked, 99, 0) + body
        return event + struct.pack("<I", zlib.crc32(event)) * is_checked

    def statement(sql):
        return 2, bytes(8) + b"\2" + bytes(4) + b"db\0" + sql

    table, row = b"\1" + bytes(7), b"\0\7\0\0\0"
    start = [statement(b"BEGIN"), (19, table + b"\2db\0\1t\0" + b"\1\3\0\0" + b"\4\2\1a")]
    rows = table + b"\2\0\1\1"
    middles = [(30, rows + row), (31, rows + b"\1" + row * 2), (32, rows + row), (39, rows)]
    middles += [statement(b"TRUNCATE t"), statement(b"ROLLBACK"), (38, b"")]
    end = [(16, bytes(8)), (4, struct.pack("<Q", 4) + b"binlog.000002")]
    seeds = []
    for is_checked in (False, True):
        first = framed(15, bytes(8) + bytes([is_checked]), True)
        for middle in middles:
            events = (framed(*event, is_checked) for event in (*start, middle, *end))
            seeds.append(with_lengths(first, *events))
    return seeds


def avro():
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = [("long", 1), ("float", 1.5), ("boolean", True), (["null", "string", "int"], "a")]
    fields += [
        (decimal, Decimal("1.25")),
        ({"type": "int", "logicalType": "date"}, date(2024, 1, 1)),
    ]
    fields += [({"type": "long", "logicalType": "timestamp-micros"}, moment), (["null", "r"], None)]
    fields += [({"type": "array", "items": {"type": "map", "values": "double"}}, [{"a": 1.0}])]
    fields += [({"type": "enum", "name": "e", "symbols": ["a"]}, "a")]
    fields += [({"type": "fixed", "name": "f", "size": 2}, b"ab")]
    seeds = []
    for kind, value in fields:
        for codec in ("null", "deflate"):
            schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": kind}]}
            fastavro.writer(file := io.BytesIO(), schema, [{"a": value}] * 2, codec)
            seeds.append(file.getvalue())
    return seeds


def json_lines(word):
    return [line for text in files("json") for line in text.splitlines() if word in line]


def protobuf():
    """Each field of the target's message type, in each wire type."""
    inner = [b"", b"\x08\xe8\x0f\x10\2\x18\3", b"\x0a\1a\x12\2\x08\1", b"\x0a\5\x0a\1k\x12\0"]
    values = [(0, b"\x96\1"), (1, bytes(8)), (5, bytes(4))]
    values += [(2, with_lengths(message)) for message in inner]

    def tag(number, wire_type):
        return bytes([0x80 | number % 16 << 3 | wire_type, number // 16])

    fields = [tag(number, kind) + value for number in range(1, 58) for kind, value in values]
    fields.append(tag(10, 3) + b"\x28\1" + tag(10, 4))
    return [b"\0\0\0\0\1\0" + field for field in fields] + [b"\1" + bytes(16) + b"\2\0"]


def debezium():
    seeds = json_lines(b'"op"')
    source = {
        "connector": "mysql",
        "file": "b.000003",
        "pos": 4,
        "row": 1,
        "table": "t",
        "ts_ms": 1,
    }
    names = ["Date", "MicroTimestamp", "NanoTimestamp", "MicroTime", "Time", "ZonedTimestamp"]
    kinds = [({"type": "int64", "name": f"io.debezium.time.{name}"}, 19000) for name in names]
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    variable = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}
    kinds += [({"type": "bytes", **decimal}, "BNI="), (variable, {"scale": 1, "value": "BNI="})]
    kinds += [({"type": "array", "items": {"type": "string"}}, ["a"])]
    for kind, value in kinds:
        row = {"type": "struct", "fields": [{**kind, "field": "a"}]}
        schema = {
            "type": "struct",
            "fields": [{**row, "field": "before"}, {**row, "field": "after"}],
        }
        payload = {"op": "u", "before": {"a": value}, "after": {"a": value}, "source": source}
        seeds.append(json.dumps({"schema": schema, "payload": payload}).encode())
    return seeds


def iceberg():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        project.rows(
            """CREATE TABLE t (a TIMESTAMP, b DECIMAL(9, 2), c STRUCT<d: INT[]>) PARTITIONED BY (b)
            TBLPROPERTIES (silt.iceberg = v3, delta.enableDeletionVectors = true);
            INSERT INTO t VALUES ('2024-01-01', 1.5, NULL), (NULL, 1.5, NULL);
            DELETE FROM t WHERE a IS NULL"""
        )
        return [path.read_bytes() for path in project.table_path("t").glob("metadata/*.*")]


SEEDS = {
    "model": lambda: files("sql"),
    "sql": sql,
    "delta_log": delta_log,
    "deletion_vector": deletion_vector,
    "iceberg": iceberg,
    "pgoutput": pgoutput,
    "binlog": binlog,
    "binlog_events": binlog_events,
    "protobuf": protobuf,
    "aggregate": lambda: [b"\x0a\1k\x12\0017\x1a\x0d\x08\0\x10\0\x1a\2{}\x22\3\x0a\1t"],
    "census": lambda: [
        event + b'\n{"schema": {}, "payload": {"id": 1}}'
        for word in (b'"op"', b'"record-type"', b'"op_type"')
        for event in json_lines(word)
    ],
    "avro": avro,
    "csv": lambda: files("csv"),
    "json": lambda: files("json"),
    "debezium": debezium,
    "dms": lambda: json_lines(b'"record-type"'),
    "dms_csv": lambda: [b'I,t,s,1,2.5,"a\n""b"\nU,t,s,1,,2024-01-15\r\nD,t,s,1,,\n'],
    "goldengate": lambda: json_lines(b'"op_type"'),
}
