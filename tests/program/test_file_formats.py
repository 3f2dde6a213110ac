"""The FILES source on formats and sizes that a scenario cannot hold as text."""

import datetime as dt
import decimal
import gzip
import io
import json
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from landing import avro, load


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def test_avro_keeps_its_types(project):
    fields = {
        "i": "int",
        "l": "long",
        "f": "float",
        "d": "double",
        "s": ["null", "string"],
        "b": "bytes",
        "e": {"type": "enum", "name": "e", "symbols": ["x", "y"]},
        "day": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "money": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        "tags": {"type": "array", "items": "e"},
        "counts": {"type": "map", "values": "int"},
        "inner": {"type": "record", "name": "n", "fields": [{"name": "k", "type": "boolean"}]},
    }
    record = {
        "i": -1,
        "l": 2**63 - 1,
        "f": 0.5,
        "d": 0.1 + 0.2,
        "s": '2024-01-15 "ö"\n',
        "b": b"\x00\xff",
        "e": "y",
        "day": dt.date(1969, 12, 31),
        "at": dt.datetime(2024, 1, 15, 1, 2, 3, 456789, dt.UTC),
        "money": decimal.Decimal("-1234567890123456789012345.07"),
        "tags": ["x", "y"],
        "counts": {"a": 1},
        "inner": {"k": True},
    }
    load(project, {"1.avro": avro(fields, [record])})
    table = project.arrow("FROM t.m")
    assert table.to_pylist() == [{**record, "counts": [("a", 1)], "_rescued_data": None}]
    assert (table["i"].type, table["f"].type) == (pa.int32(), pa.float32())


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_avro_widens_and_grows(project, codec):
    load(project, {"1.avro": avro({"n": "int"}, [{"n": n} for n in range(5000)], codec)})
    load(project, {"2.avro": avro({"n": "long", "new": "string"}, [{"n": 2**40, "new": "x"}])})
    assert project.rows("SELECT count(*), max(n), max(new) FROM t.m") == [["5001", str(2**40), "x"]]


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("1.avro", avro({"n": "long"}, [{"n": n} for n in range(5000)])),
        ("1.parquet", parquet(n=range(5000))),
        ("1.csv.gz", gzip.compress(b"n\n" + b"".join(b"%d\n" % n for n in range(5000)), mtime=0)),
        ("1.json", json.dumps([{"n": n} for n in range(5000)]).encode()),
    ],
    ids=["avro", "parquet", "gzip", "array"],
)
def test_a_half_written_file_loads_once_when_it_is_whole(project, name, whole):
    half = {name: whole[: len(whole) // 2]}
    assert name in load(project, half, code=1).stderr
    load(project, half, ", on_error quarantine")
    assert project.rows("SELECT count(*), count(line) FROM t.m__quarantine") == [["1", "0"]]
    load(project, {name: whole}, ", on_error quarantine")
    assert project.rows("SELECT count(*), count(DISTINCT n) FROM t.m") == [["5000", "5000"]]


def test_parquet_evolves_and_rescues(project):
    load(project, {"day=2024-01-15/1.parquet": parquet(id=pa.array([1], pa.int32()), qty=[2])})
    later = parquet(ID=[2**40, 3], qty=["many", "4"], extra=[{"a": 1}, None])
    load(project, {"day=2024-01-16/2.parquet": later})
    assert project.rows(
        "SELECT id, qty, day + 1, extra.a, _rescued_data ->> 'qty' FROM t.m ORDER BY id"
    ) == [
        ["1", "2", "2024-01-16", "", ""],
        ["3", "4", "2024-01-17", "", ""],
        [str(2**40), "", "2024-01-17", "1", "many"],
    ]
    assert project.rows("SELECT sum(rows_read), sum(rows_rescued) FROM silt.runs") == [["3", "1"]]


def test_parquet_nanoseconds_are_rescued(project):
    load(project, {"1.parquet": parquet(t=pa.array([1_000, 1_001], pa.timestamp("ns")))})
    assert project.rows("SELECT t, _rescued_data ->> 't' FROM t.m ORDER BY 2") == [
        ["1970-01-01 00:00:00.000001", "1970-01-01 00:00:00.000001001"],
        ["1970-01-01 00:00:00.000001", ""],
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16le", "utf-16be", "cp1252"])
@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_encodings_hold_across_blocks(project, encoding, compression):
    word = "Öl €" if encoding == "cp1252" else "Öl €𝄞"
    data = ("id,word\r\n" + "".join(f"{n},{word}\r\n" for n in range(60_000))).encode(encoding)
    data = pa.compress(data, compression, asbytes=True) if compression else data
    has_mark = encoding in ("utf-8-sig", "utf-16")
    load(project, {"1.csv": data}, "" if has_mark else f", encoding '{encoding}'")
    assert project.rows("SELECT word, count(DISTINCT id) FROM t.m GROUP BY 1") == [[word, "60000"]]


@pytest.mark.parametrize("layout", ["lines", "array", "indented", "csv"])
def test_the_end_of_a_large_file_counts_for_the_schema(project, layout):
    rows = [{"id": n, "price": n, "note": f'a,"{n}"\n'} for n in range(100_000)]
    rows[-1] |= {"price": 0.5, "id": "last"}
    text = {
        "lines": lambda: "\n".join(map(json.dumps, rows)),
        "array": lambda: json.dumps(rows),
        "indented": lambda: "\n".join(json.dumps(row, indent=2) for row in rows),
        "csv": lambda: (
            "id,price,note\n"
            + "".join(f'{r["id"]},{r["price"]},"a,""{n}""\n"\n' for n, r in enumerate(rows))
        ),
    }[layout]()
    load(project, {"1.csv" if layout == "csv" else "1.json": text})
    got = project.arrow("SELECT * EXCLUDE (_rescued_data) FROM t.m").to_pylist()
    assert {row["note"]: row for row in got} == {
        row["note"]: row | {"id": str(row["id"])} for row in rows
    }


def test_a_column_that_only_a_late_record_has_can_be_selected(project):
    lines = [json.dumps({"id": str(uuid.UUID(int=n))}) for n in range(80_000)]
    project.write("in/1.json", "\n".join([*lines, '{"late": [1, 2]}']))
    model = "MODEL (name t.m, source FILES (path 'in'), kind APPEND); SELECT late FROM @source"
    project.write("models/m.sql", model)
    project.silt("run")
    assert project.rows("SELECT count(*), max(late[2]) FROM t.m") == [["80001", "2"]]


def test_long_lists_survive(project):
    rows = [{"id": n, "items": [{"v": [i, None]} for i in range(n * 700)]} for n in range(8)]
    load(project, {"1.json": "\n".join(map(json.dumps, rows))})
    assert project.arrow("SELECT id, items FROM t.m ORDER BY id").to_pylist() == rows


@pytest.mark.parametrize(
    ("record", "limit"),
    [
        ('{"a": "' + "x" * 40_000_000 + '"}', "16 MiB"),
        ('{"a":' * 99_999 + "1" + "}" * 99_999, "64"),
    ],
    ids=["long", "deep"],
)
def test_a_record_past_a_limit_is_refused(project, record, limit):
    files = {"1.json": f'{{"id": 1}}\n{record}\n{{"id": 3}}\n'}
    said = load(project, files, code=1).stderr
    assert "in/1.json:2" in said
    assert limit in said
    load(project, files, ", on_error quarantine")
    assert project.rows("SELECT * EXCLUDE (_rescued_data) FROM t.m ORDER BY 1") == [["1"], ["3"]]
    assert project.rows("SELECT line FROM t.m__quarantine") == [["2"]]


def test_state_grows_with_the_batch_and_stays_in_few_segments(project):
    load(project, {f"{n}.csv": f"id\n{n}\n" for n in range(3000)}, ", max_files_per_batch 100")
    state = project.table_path("t.m") / "_silt" / "state"
    before = set(state.iterdir())
    load(project, {"new.csv": "id\n-1\n"})
    (segment,) = set(state.iterdir()) - before
    assert segment.stat().st_size < 200
    record = json.loads(max((state.parent / "progress").iterdir()).read_text())
    assert len(record["state_files"]) <= 6
    assert project.rows("SELECT count(*), count(DISTINCT id) FROM t.m") == [["3001", "3001"]]
