"""The FILES source on archives, workbooks, encodings and the corners of Parquet."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from landing import avro, load


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(table, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(table), buffer, **options)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def column(project, name="id"):
    return [row[0] for row in project.rows(f"SELECT {name} FROM t.m ORDER BY 1")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("shift_jis", "東京"),
        ("gbk", "北京"),
        ("koi8-r", "Москва"),
        ("cp850", "Köln"),
        ("utf-16be", "😀"),
        ("ibm037", "Åre"),
    ],
)
def test_encoding_takes_the_names_of_iconv(project, encoding, text):
    lines = "id,city\n" + "".join(f"{i},{text}\n" for i in range(70_000))
    assert "encoding" in load(project, {"a.csv": lines.encode(encoding)}, code=1).stderr
    load(project, {}, f", encoding '{encoding}'")
    assert project.rows("SELECT city, count(*) FROM t.m GROUP BY 1") == [[text, "70000"]]


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("", "id,v\n1,é\n2,".encode() + b"\xe9\n" + "3,é\n".encode()),
        (", encoding 'cp1252'", b"id,v\n1,\xe9\n2,\x81\n3,\xe9\n"),
        ("", "id,v\n1,é\n2,\ud83d\n3,é\n".encode("utf-16", "surrogatepass")),
        ("", "id,v\n1,é\n2,\ud83d\n3,é\n".encode("utf-32", "surrogatepass")),
    ],
)
def test_a_bad_byte_spoils_its_own_record(project, options, content):
    load(project, {"a.csv": content}, options + ", on_error quarantine")
    assert project.rows("SELECT id, v FROM t.m ORDER BY 1") == [["1", "é"], ["3", "é"]]
    assert project.rows("SELECT line, reason LIKE '%encoding%' FROM t.m__quarantine") == [
        ["3", "true"]
    ]


def test_each_member_of_an_archive_is_a_file(project):
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w:gz") as archive:
        member = tarfile.TarInfo("./d.csv")
        member.size = 5
        archive.addfile(member, io.BytesIO(b"id\n7\n"))
    members = {"day=1/März.csv": "id\n1\n", "b.json.gz": gzip.compress(b'{"id": 2}')}
    members |= {"README.txt": "Hello", "__MACOSX/._b.json": "\0", "empty.csv": ""}
    members |= {"in.zip": zipped({"c.xlsx": workbook(s=[["id"], [3]])})}
    files = {"a.zip": zipped(members), "p.zip": zipped({"p.parquet": written({"id": [4]})})}
    files |= {"b.csv.bz2": bz2.compress(b"id\n5\n"), "c.CSV.XZ": lzma.compress(b"id\n6\n")}
    assert "a.zip/README.txt" in load(project, files | {"d.tar.gz": tar.getvalue()}).stdout
    assert column(project) == list("1234567")
    assert project.rows("SELECT id FROM t.m WHERE day = 1") == [["1"]]
    assert "unchanged" in project.silt("run").stdout


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", lambda data: zipped({"a.csv": data})),
        ("a.csv.bz2", bz2.compress),
        ("a.csv.xz", lzma.compress),
    ],
)
def test_a_packed_file_loads_only_once_it_is_whole(project, name, pack):
    whole = pack(b"id\n" + b"".join(b"%d\n" % i for i in range(5000)))
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for damaged in (whole[:-30], bytes(flipped)):
        assert name in load(project, {name: damaged}, code=1).stderr
    load(project, {"0.csv": "id\n-1\n"}, ", on_error quarantine")
    load(project, {name: whole}, ", on_error quarantine")
    assert project.rows("SELECT count(*) FROM t.m") == [["5001"]]


def test_expansion_has_a_limit(project):
    line = b"x" * (2**20 - 1) + b"\n"
    bomb = lzma.compress(line * 8, preset=1) * 40
    assert "1,000 times" in load(project, {"a.txt.xz": bomb}, code=1).stderr


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_avro_in_blocks_of_bzip2_and_xz(project, codec):
    load(project, {"a.avro": avro({"id": "long"}, [{"id": i} for i in range(3000)], codec)})
    assert project.rows("SELECT count(DISTINCT id) FROM t.m") == [["3000"]]


def test_a_sheet_is_read_by_the_rules_of_csv(project):
    noon = dt.datetime(2024, 1, 15, 12, 30, 1)
    rows = [["Sales, January"], [], ["id", "name", "day", "at", "paid", "amount", "zip"]]
    rows += [[1, 'A "b",\nc', noon.date(), noon, True, 0.1 + 0.2, "01067"], [2], []]
    load(project, {"a.xlsx": workbook(Sales=[*rows, ["Source: the shop"]])})
    assert project.arrow("SELECT * EXCLUDE (_rescued_data) FROM t.m ORDER BY id").to_pylist() == [
        dict(zip(rows[2], [*rows[3][:5], pytest.approx(0.3), "01067"], strict=True)),
        dict.fromkeys(rows[2]) | {"id": 2},
    ]


def test_a_workbook_with_several_sheets_asks_which(project):
    book = {"a.xlsx": workbook(One=[["id"], [1]], Two=[["id"], [2]], Sum=[["id"], ["=1+2"]])}
    assert "Set sheet" in load(project, book, code=1).stderr
    assert "One, Two" in load(project, {}, ", sheet 'Three'", code=1).stderr
    assert "never been computed" in load(project, {}, ", sheet 4", code=1).stderr
    load(project, {}, ", sheet 'two'")
    assert column(project) == ["2"]


def test_text_stays_text_in_a_workbook_that_silt_writes(project):
    query = """SELECT '=1+1' AS "=a", '007' AS b, e'<&\\r\\n _x0041_' AS c, 12.5 AS d, true AS e,
        9007199254740993 AS f, DATE '2024-01-15' AS g, TIMESTAMP '2024-01-15 10:00:01' AS h,
        NULL AS i, [1] AS j, 'nan'::DOUBLE AS k"""
    project.write("in/.keep", "")
    project.silt("sql", "--output", "in/out.xlsx", query)
    header, row = openpyxl.load_workbook(project.folder / "in/out.xlsx").active.rows
    assert {cell.data_type for cell in (header[0], row[0], row[1], row[5])} == {"s"}
    assert [cell.value for cell in row if cell.column != 3] == [
        *["=1+1", "007", 12.5, True, "9007199254740993", dt.datetime(2024, 1, 15)],
        *[dt.datetime(2024, 1, 15, 10, 0, 1), None, "[1]", "nan"],
    ]
    load(project, {})
    assert project.arrow("SELECT c FROM t.m")["c"].to_pylist() == ["<&\r\n _x0041_"]
    failed = project.silt("sql", "--output", "a.xlsx", "SELECT repeat('x', 40000)", code=1)
    assert "32,767" in failed.stderr


def test_xml_has_one_layout_for_a_batch_and_those_after_it(project):
    first = """<?xml version="1.0" encoding="windows-1251"?>\n<all xmlns:n="urn:n"><head>x</head>
        <n:order id="1"><city>Омск</city><sum>2.5</sum><item>a</item></n:order></all>"""
    second = """<all><order id="2"><sum unit="EUR">3</sum><item>b</item><item><![CDATA[<c>]]></item>
        <city/></order></all>"""
    files = {"1.xml": first.encode("cp1251"), "2.xml.gz": gzip.compress(second.encode())}
    assert "row_tag" in load(project, files, code=1).stderr
    assert "head, order" in load(project, {}, ", row_tag 'row'", code=1).stderr
    load(project, {}, ", row_tag 'order'")
    third = '<order id="3"><sum>4</sum><item>d</item></order>'
    load(project, {"3.xml": third, "4.xml": "<all/>"}, ", row_tag 'order'")
    assert project.rows(
        "SELECT _id + 1, city, sum._VALUE, sum._unit, item FROM t.m ORDER BY 1"
    ) == [
        ["2", "Омск", "2.5", "", "[a]"],
        ["3", "", "3.0", "EUR", "[b, <c>]"],
        ["4", "", "4.0", "", "[d]"],
    ]
    outside = '<!DOCTYPE a [<!ENTITY e SYSTEM "silt.yaml">]><order id="5">&e;</order>'
    assert "5.xml" in load(project, {"5.xml": outside}, ", row_tag 'order'", code=1).stderr


@pytest.mark.parametrize("indent", [None, 1])
def test_a_wrapper_of_any_size_gives_each_element_once(project, indent):
    items = [{"id": i, "note": '],"' + "x" * 200} for i in range(90_000)]
    wrapper = {"page": 1, "data": {"items": items}, "tags": ["a"], "made": "last"}
    text = "\n".join(json.dumps(each, indent=indent) for each in [wrapper, wrapper | {"page": 2}])
    load(project, {"a.json": text + "\n"})
    with (project.folder / "in/a.json").open("a") as file:
        file.write('{"page": 3}\n')
    project.silt("run")
    assert project.rows(
        """SELECT page, sum(len(data.items)), sum(len(tags)), count(*) = count(made),
           sum(list_sum([item.id FOR item IN data.items])) FROM t.m GROUP BY 1 ORDER BY 1"""
    ) == [[page, "90000", "1", "true", str(sum(range(90_000)))] for page in "12"] + [
        ["3", "", "", "false", ""]
    ]


@pytest.mark.parametrize("seed", range(3))
def test_json_may_be_broken_into_lines_anywhere(project, seed):
    rng = random.Random(seed)
    tokens = [
        "{",
        '"id"',
        ":",
        "1",
        ",",
        '"a"',
        ":",
        "[",
        "{",
        '"b"',
        ":",
        "{",
        '"c"',
        ":",
        "1",
        "}",
        "}",
        ",",
        "{",
        '"b"',
        ":",
        "{",
        '"c"',
        ":",
        "2",
        "}",
        "}",
        "]",
        "}",
    ]
    files = {
        f"{i}.json": "".join(token + rng.choice(["", "", "\n", "\r\n"]) for token in document)
        for i, document in enumerate([tokens, ["[", *tokens, "]"]] * 100)
    }
    load(project, files)
    assert project.rows("SELECT id, a[2].b.c, count(*) FROM t.m GROUP BY ALL") == [
        ["1", "2", "200"]
    ]


def test_wide_decimals_keep_their_digits_at_any_depth(project):
    wide = pa.decimal256(65, 30)
    value = Decimal("-12345678901234567890123456789012345.000000000000000000000000000001")
    nested = pa.struct(
        [("n", pa.int64()), ("l", pa.list_(wide)), ("m", pa.map_(pa.string(), wide))]
    )
    table = {"a": pa.array([value, None], wide)}
    table["s"] = pa.array([{"n": 1, "l": [value], "m": [("k", value)]}, None], nested)
    load(project, {"a.parquet": written(table)})
    assert project.rows("SELECT a, s.l[1], s.m['k'], s IS NULL FROM t.m ORDER BY 4") == [
        [str(value)] * 3 + ["false"],
        ["", "", "", "true"],
    ]


@pytest.mark.parametrize(
    ("codec", "version"), [("snappy", "1.0"), ("zstd", "2.0"), ("gzip", "1.0")]
)
def test_decimals_in_split_byte_streams(project, codec, version):
    values = [None if i % 7 == 0 else Decimal(i * 1001) / 100 for i in range(5000)]
    table = {"id": range(5000), "d": pa.array(values, pa.decimal128(20, 2))}
    table["l"] = pa.array([[value, value] for value in values], pa.list_(pa.decimal128(20, 2)))
    options = {"compression": codec, "data_page_version": version, "data_page_size": 4000}
    options |= {"column_encoding": "BYTE_STREAM_SPLIT", "use_dictionary": False}
    load(project, {"a.parquet": written(table, **options, write_page_checksum=True)})
    assert project.arrow("SELECT id, d, l FROM t.m ORDER BY id").to_pylist() == (
        pa.table(table).to_pylist()
    )


@pytest.mark.parametrize("has_checksums", [False, True])
def test_a_damaged_page_names_its_file_and_obeys_on_error(project, has_checksums):
    table = {"id": range(1000), "other": [f"text {i}" for i in range(1000)]}
    damaged = bytearray(written(table, write_page_checksum=has_checksums, compression="zstd"))
    damaged[30:90] = bytes(60)
    files = {"a.parquet": written({"id": [1]}), "b.parquet": bytes(damaged)}
    assert "b.parquet" in load(project, files, code=1).stderr
    load(project, {}, ", on_error quarantine")
    assert project.rows("FROM t.m") == [["1", ""]]
    assert project.rows("SELECT file_path LIKE '%b.parquet' FROM t.m__quarantine") == [["true"]]


def test_large_integers_of_parquet_do_not_widen_to_double(project):
    load(project, {"a.parquet": written({"id": [2**53 + 1], "Größe": [1]})})
    load(project, {"b.parquet": written({"id": [0.5], "GRÖßE": [1.5]})})
    assert project.rows('SELECT id, "Größe" FROM t.m ORDER BY 1') == [
        [str(2**53 + 1), "1.0"],
        ["", "1.5"],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_rotated_logs_are_loaded_once(project, seed):
    rng = random.Random(seed)
    copies, compresses = seed % 2, seed // 2
    folder, count = project.folder / "in", 0
    load(project, {"app.log": ""}, ", format json")
    for _ in range(12):
        with (folder / "app.log").open("a") as log:
            for _ in range(rng.randrange(1, 4)):
                log.write(f'{{"id": {count}}}\n')
                count += 1
        if rng.random() < 0.6:
            ending = ".gz" * compresses
            for turn in range(12, 1, -1):
                if (old := folder / f"app.log.{turn}{ending}").exists():
                    old.rename(folder / f"app.log.{turn + 1}{ending}")
            if (last := folder / "app.log.1").exists() and compresses:
                (folder / "app.log.2.gz").write_bytes(gzip.compress(last.read_bytes()))
                last.unlink()
            elif last.exists():
                last.rename(folder / "app.log.2")
            if copies:
                last.write_bytes((folder / "app.log").read_bytes())
                (folder / "app.log").write_bytes(b"")
            else:
                (folder / "app.log").rename(last)
        if rng.random() < 0.7:
            project.silt("run")
    project.silt("run")
    assert column(project) == [str(i) for i in range(count)]
