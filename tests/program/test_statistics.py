"""File skipping and upserts against naive answers on random data, which SILT_TEST_SEED varies."""

import json
import os
import random

import pytest

SEED = int(os.environ.get("SILT_TEST_SEED", "1"))
LONG = "k" * 32
# Values that lie close together, or where a careless bound would fall on the wrong side.
VALUES = {
    "BIGINT": [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1],
    "DOUBLE": ["-inf", "-0.0", "0.0", "5e-324", "0.1", "1.7976931348623157e308", "inf", "nan"],
    "FLOAT": ["-inf", "0.1", "0.3", "16777216", "nan"],
    "DECIMAL(38, 9)": ["-0.000000001", "0", "9" * 28 + ".000000001", "9" * 28 + ".000000002"],
    "VARCHAR": ["", "K", LONG, LONG + "a", LONG + "😀", "ü" * 40, "\uffff", "\U0010ffff" * 40],
    "DATE": ["0001-01-01", "1969-12-31", "2024-02-29", "9999-12-31"],
    "TIMESTAMP": ["1969-12-31 23:59:59.9995", "1970-01-01", "1970-01-01 00:00:00.0009"],
    "TIMESTAMPTZ": [
        "2024-03-01 08:00:00.2501",
        "2024-03-01 08:00:00.2507",
        "9999-12-31 23:59:59.9999",
    ],
    "BOOLEAN": ["false", "true"],
}


@pytest.fixture
def rng(request):
    print(f"SILT_TEST_SEED={SEED}")
    return random.Random(f"{SEED} {request.node.name}")


def literal(value):
    return "NULL" if value is None else f"'{value}'"


def random_condition(rng, type_):
    a, b = (f"{literal(rng.choice(VALUES[type_]))}::{type_}" for _ in range(2))
    column = rng.choice(["x", "x", "s.x"])
    tests = [f"{column} {operator} {a}" for operator in ["=", "<>", "<", "<=", ">", ">="]] + [
        f"{column} IN ({a}, {b})",
        f"{column} NOT BETWEEN {a} AND {b}",
        f"{column} IS NULL OR {column} > {a}",
        f"{column} IS DISTINCT FROM {a}",
        f"{column} IS NOT NULL",
        f"{column} IN (SELECT x FROM naive WHERE x <= {a})",
    ]
    return rng.choice(tests)


@pytest.mark.parametrize("type_", VALUES)
def test_filters_find_what_a_full_scan_finds(project, rng, type_):
    statements = [f"CREATE TABLE t.a (x {type_}, s STRUCT(x {type_}))"]
    # Twelve files, so that some statistics come from a checkpoint and some from commits.
    for _ in range(12):
        values = [f"{literal(v)}::{type_}" for v in rng.choices([*VALUES[type_], None], k=2)]
        statements.append(
            "INSERT INTO t.a VALUES " + ", ".join(f"({v}, {{x: {v}}})" for v in values)
        )
    project.silt("sql", ";".join(statements))
    conditions = [random_condition(rng, type_) for _ in range(40)]
    counts = " UNION ALL ".join(
        f"SELECT {i}, (SELECT count(*) FROM t.a WHERE {condition}), "
        f"(SELECT count(*) FILTER ({condition}) FROM naive)"
        for i, condition in enumerate(conditions)
    )
    rows = project.rows(f"WITH naive AS MATERIALIZED (FROM t.a) {counts}")
    assert len(rows) == len(conditions)
    assert [conditions[int(i)] for i, found, expected in rows if found != expected] == []


def test_written_statistics_are_plain_json_and_true_bounds(project):
    project.silt(
        "sql",
        "CREATE TABLE t.a AS FROM (VALUES "
        f"(9007199254740993, 'nan'::DOUBLE, '{LONG}z', TIMESTAMPTZ '2024-03-01 08:00:00.2507+00'), "
        "(NULL, 1, 'a', NULL)) v(id, x, s, ts)",
    )
    commit = (project.table_path("t.a") / "_delta_log" / f"{0:020}.json").read_text()
    (add,) = [line["add"] for line in map(json.loads, commit.splitlines()) if "add" in line]
    stats = json.loads(add["stats"], parse_constant=pytest.fail)
    assert (stats["numRecords"], stats["nullCount"]) == (2, {"id": 1, "x": 0, "s": 0, "ts": 1})
    assert stats["minValues"]["id"] == stats["maxValues"]["id"] == 9007199254740993
    assert stats["maxValues"].get("x") != 1
    assert stats["maxValues"]["s"] >= LONG + "z"
    assert stats["maxValues"]["ts"] >= "2024-03-01T08:00:00.250"


def naive_upsert(table, batch):
    """Applies rows of (shop, id, ver, part, n) to a dict, and counts inserts and updates."""
    before = dict(table)
    for row in batch:
        if row[:2] not in table or table[row[:2]][2] <= row[2]:
            table[row[:2]] = row
    return [len(table) - len(before), sum(table[key] != row for key, row in before.items())]


@pytest.mark.parametrize("vectors", ["true", "false"])
@pytest.mark.parametrize("layout", ["", ", partitioned_by part"], ids=["flat", "partitioned"])
def test_upserts_agree_with_a_dict(project, rng, vectors, layout):
    project.write("silt.yaml", f"name: test\ndeletion_vectors: {vectors}\n")
    project.write(
        "models/m.sql",
        "MODEL (name t.m, source STREAM (table raw.e), "
        f"kind INCREMENTAL_BY_UNIQUE_KEY (unique_key (shop, id), order_by ver){layout}); "
        "FROM @source",
    )
    project.write(
        "models/copy.sql",
        "MODEL (name t.copy, source CHANGES (table t.m), "
        "kind INCREMENTAL_BY_UNIQUE_KEY (unique_key (id, shop))); FROM @source",
    )
    project.silt("sql", "CREATE TABLE raw.e (shop STRING, id INT, ver INT, part STRING, n INT)")
    expected = {}
    for round_ in range(6):
        # Ids from a narrow range leave some files untouched; the dict rules out ties in a batch.
        low = rng.randrange(20)
        batch = {
            (
                rng.choice([None, "a", LONG + "a", LONG + "b"]),
                rng.choice([None, *range(low, low + 8)]),
                rng.randrange(round_ + 2),
            ): (rng.choice([None, "p", "q"]), rng.choice([None, 1]))
            for _ in range(rng.choice([1, 20, 100]))
        }
        rows = [key + rest for key, rest in batch.items()]
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        project.silt("sql", f"INSERT INTO raw.e VALUES {values}")
        result = json.loads(project.silt("run", "--json").stdout)[0]
        assert [result["rows_inserted"], result["rows_updated"]] == naive_upsert(expected, rows)
    for name in ["t.m", "t.copy"]:
        stored = [tuple(row.values()) for row in project.arrow(f"FROM {name}").to_pylist()]
        assert sorted(stored, key=repr) == sorted(expected.values(), key=repr)
