"""Keyed kinds tell rows apart, and order them, as they are stored."""

import json

import pytest

UPSERT = "INCREMENTAL_BY_UNIQUE_KEY (unique_key ({keys}), order_by v)"
EVENTS = "APPLY_CHANGES (keys ({keys}), sequence_by v)"
HISTORY = "SCD_TYPE_2_BY_COLUMN (unique_key ({keys}), columns (v))"
DELETING = "INCREMENTAL_BY_UNIQUE_KEY (unique_key ({keys}), order_by v, delete_when gone{more})"


def model(project, kind, query="SELECT id, v FROM @source", keys="id", more="", header=""):
    kind = kind.format(keys=keys, more=more)
    source = "source FILES (path 'in')"
    project.write("models/t.sql", f"MODEL (name t, {source}, kind {kind}{header}); {query}")


def load(project, *records, code=0):
    """Lands one more file, and runs. A record is a dict, or a line of CSV."""
    number = len(list(project.folder.glob("in/*")))
    if isinstance(records[0], dict):
        project.write(f"in/{number}.json", "".join(json.dumps(each) + "\n" for each in records))
    else:
        project.write(f"in/{number}.csv", "\n".join(records) + "\n")
    done = project.silt("run", code=code)
    return done.stdout + done.stderr


@pytest.mark.parametrize("kind", [UPSERT, EVENTS, HISTORY])
def test_a_rescued_key_is_an_error(project, kind):
    model(project, kind)
    load(project, {"id": 1, "v": 1}, {"id": None, "v": 1})
    assert "A7" in load(project, {"id": "A7", "v": 2}, {"id": "B9", "v": 2}, code=1)
    model(project, kind, "SELECT id, v FROM @source WHERE id IS NOT NULL")
    project.silt("run")
    assert project.rows("SELECT id, v FROM t ORDER BY id") == [["1", "1"], ["", "1"]]


def test_a_rescued_order_is_an_error_and_other_rescued_values_are_not(project):
    model(project, UPSERT, "SELECT id, v, n FROM @source")
    load(project, {"id": 1, "v": 1, "n": 1})
    load(project, {"id": None, "v": None, "n": "many"})
    assert "late" in load(project, {"id": 1, "v": "late", "n": 2}, code=1)


@pytest.mark.parametrize(
    "kind", [UPSERT, EVENTS, "APPLY_CHANGES (keys id, sequence_by v, except_columns v)"]
)
def test_an_order_of_numbers_does_not_become_one_of_text(project, kind):
    model(project, kind, "SELECT id, v, label FROM @source")
    load(project, "id,v,label", "1,9,old")
    assert "CAST v" in load(project, "id,v,label", "2,07,other", "1,10,new", code=1)
    model(project, kind, "SELECT id, v::BIGINT AS v, label FROM @source")
    project.silt("run")
    assert project.rows("SELECT label FROM t ORDER BY id") == [["new"], ["other"]]


@pytest.mark.parametrize("kind", [UPSERT, EVENTS, HISTORY])
def test_an_empty_partition_value_is_one_key(project, kind):
    model(project, kind, "SELECT id, p, v FROM @source", "id, p", header=", partitioned_by p")
    for v in (1, 2, 3):
        load(project, {"id": 1, "p": "", "v": v})
    current = "WHERE valid_to IS NULL" if kind == HISTORY else ""
    assert project.rows(f"SELECT v FROM t {current}") == [["3"]]


def test_a_collation_hides_no_difference(project):
    query = "SELECT id COLLATE NOCASE AS id, name COLLATE NOCASE AS name FROM @source"
    model(project, "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)", query)
    load(project, {"id": "a", "name": "bob"}, {"id": "A", "name": "eve"})
    load(project, {"id": "a", "name": "Bob"})
    assert project.rows("FROM t ORDER BY id") == [["A", "eve"], ["a", "Bob"]]
    assert "collated" not in (project.table_path("t") / f"_delta_log/{0:020}.json").read_text()


@pytest.mark.parametrize("more", ["", ", merge_filter true"])
def test_a_deletion_without_an_order_is_oldest(project, more):
    model(project, DELETING, "SELECT id, v, gone FROM @source", more=more)
    load(project, {"id": 1, "v": 5, "gone": False})
    load(project, {"id": 1, "v": None, "gone": True})
    assert project.rows("SELECT id, v FROM t") == [["1", "5"]]


def test_deletions_follow_a_key_that_becomes_text(project):
    model(project, DELETING, "SELECT id, v, gone FROM @source")
    load(project, "id,v,gone", "1,1,false", "7,5,true")
    load(project, "id,v,gone", "007,1,false")
    load(project, "id,v,gone", "A1,1,false", "7,1,false", "B2,9,true")
    load(project, "id,v,gone", "B2,1,false")
    assert project.rows("SELECT id FROM t ORDER BY id") == [["007"], ["1"], ["A1"]]


def test_deletions_are_forgotten_only_for_another_key(project):
    query = "SELECT a, b, v, gone FROM @source"
    model(project, DELETING, query, "a, b")
    load(project, "a,b,v,gone", "1,1,1,false", "2,2,5,true")
    model(project, DELETING, query, "B, a")
    assert "forgotten" not in load(project, "a,b,v,gone", "2,2,1,false")
    assert project.rows("SELECT a FROM t") == [["1"]]
    model(project, DELETING, query, "a")
    assert "t: unique_key or order_by has changed" in load(project, "a,b,v,gone", "3,3,1,false")


def test_a_rebuild_that_meets_a_tie_names_the_way_out(project):
    model(project, "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)")
    load(project, "id,v", "1,1")
    load(project, "id,v", "1,2")
    done = project.silt("run", "--full-refresh", code=1)
    assert "max_files_per_batch 1" in done.stdout + done.stderr


def test_a_rescued_partition_key_is_an_error(project):
    model(project, "INCREMENTAL_BY_PARTITION (partition_key id)")
    load(project, {"id": 1, "v": 1}, {"id": None, "v": 1})
    assert "A7" in load(project, {"id": "A7", "v": 2}, code=1)


@pytest.mark.parametrize(
    ("kind", "query"),
    [
        (UPSERT, "SELECT u.id AS k, v FROM @source"),
        (UPSERT, "SELECT u.id, v, u.id + 0 AS k FROM @source"),
        (UPSERT, "SELECT concat('key', u.id) AS k, v, _metadata.file_name FROM @source"),
        ("APPEND (unique_key (u.id), time_column t, watermark '1 day')", "FROM @source"),
    ],
)
def test_a_rescued_field_is_no_key_either(project, kind, query):
    model(project, kind, query, "k")
    load(project, {"u": {"id": 1, "n": 1}, "v": 1, "t": "2024-01-01"})
    load(project, {"u": {"id": 2, "n": "many"}, "v": 1, "t": "2024-01-01"})
    assert "A7" in load(project, {"u": {"id": "A7"}, "v": 1, "t": "2024-01-01"}, code=1)


@pytest.mark.parametrize("source", ["FILES (path 'in')", "STREAM (table raw)"])
def test_a_key_is_not_computed_from_a_rescued_value(project, source):
    project.mirror("raw", "FILES (path 'in')", "APPEND")
    text = f"MODEL (name t, source {source}, kind {UPSERT.format(keys='k')});"
    text += "SELECT concat(a, id) AS k, v FROM @source"
    project.write("models/t.sql", text)
    load(project, {"a": "x", "id": 1, "v": 1, "other": {"id": 1}})
    load(project, {"a": "x", "id": 2, "v": 1, "other": {"id": "none"}})
    assert "A7" in load(project, {"a": "x", "id": "A7", "v": 1}, code=1)
    project.write("models/t.sql", text + " WHERE id IS NOT NULL")
    project.silt("run")
    assert project.rows("SELECT k FROM t ORDER BY k") == [["x1"], ["x2"]]


def test_a_rescued_order_does_no_harm_in_a_row_that_is_left_out(project):
    model(project, UPSERT, "SELECT id, v FROM @source WHERE id > 0")
    load(project, {"id": 1, "v": 1})
    load(project, {"id": 0, "v": "late"}, {"id": 2, "v": None})
    assert project.rows("SELECT id FROM t ORDER BY id") == [["1"], ["2"]]


def test_sql_takes_an_empty_partition_value_for_null(project):
    project.silt("sql", "CREATE TABLE a (v INT, p VARCHAR) PARTITIONED BY (p)")
    for v in (1, 2):
        project.silt("sql", f"INSERT OVERWRITE a PARTITION (p = '') VALUES ({v})")
    assert project.rows("SELECT v FROM a") == [["2"]]
    project.silt("sql", "CREATE TABLE b (v INT, p VARCHAR NOT NULL) PARTITIONED BY (p)")
    assert "NOT NULL" in project.silt("sql", "INSERT INTO b VALUES (1, '')", code=1).stderr


@pytest.mark.parametrize(
    "exports",
    [
        [["1", "2", "3"], ["1", "2", "2.5"], ["1", "2", "4"]],
        [["1", "1.50", "A"], ["1", "1.50", "2"], ["1", "1.50", "3"]],
        [["2024-01-01", "2024-01-02", day] for day in ("2024-01-03", "2024-01-04 12:00:00")],
    ],
)
def test_a_snapshot_sees_no_change_in_another_inferred_type(project, exports):
    project.mirror("t", "SNAPSHOT (path 'export.csv', key id)", "APPEND")
    for values in exports:
        project.write(
            "export.csv", "id,v\n" + "".join(f"{v},{i or v}\n" for i, v in enumerate(values))
        )
        project.silt("run")
    later = project.rows(
        "SELECT _change_type, count(*) FROM t WHERE _sequence > 1 GROUP BY 1 ORDER BY 1"
    )
    assert later == [[change, str(len(exports) - 1)] for change in ("delete", "insert")]


def test_a_snapshot_sees_no_change_in_values_of_another_type(project):
    project.mirror("t", "SNAPSHOT (path 'export.csv', key id)", "APPEND")
    for last in ("2,2024-01-02", "2.5,2024-01-02 12:00:00"):
        project.write("export.csv", f"id,n,day\n1,1,2024-01-01\n2,{last}\n")
        project.silt("run")
    assert project.rows("SELECT id FROM t WHERE _sequence > 1") == [["2"]]


@pytest.mark.parametrize(
    ("key", "bad"),
    [
        ("* RENAME (n AS k)", {"n": "A7"}),
        ("* FROM (SELECT * REPLACE (concat('x', k) AS k) FROM (SELECT n AS k, v", {"n": "A7"}),
        ("v, concat('c', u.id) AS k", {"u": {"id": "A7"}}),
        ("v, concat('c', u['id']) AS k", {"u": "A7"}),
        ("v, md5(u::VARCHAR) AS k", {"u": {"id": "A7"}}),
        ("v, concat('i', unnest(items).sku) AS k", {"items": [{"sku": 5}, {"sku": "A7"}]}),
        ("v, coalesce(flag, false) AS k", {"flag": "A7"}),
        ("v, concat('m', m['a/b']) AS k", {"m": {"a/b": "A7"}}),
        ("n AS k, coalesce(v, 0) AS v", {"v": "A7"}),
        ("v, id || '-' || n AS k", {"id": "A7", "n": "B9"}),
        ("v, concat(strptime(day::VARCHAR, '%y%m%d')) AS k", {"day": "A7"}),
        ("v, try_strptime(day::VARCHAR, '%y%m%d') AS k", {"day": "A7"}),
        ("v, concat(Übung) AS k", {"Übung": "A7"}),
    ],
)
def test_a_rescued_value_is_followed_into_any_key(project, key, bad):
    source = "FILES (path 'in', schema_hints (m MAP(VARCHAR, INT)))"
    query = f"SELECT {key} FROM @source" + ")" * key.count("(SELECT")
    kind = UPSERT.format(keys="k")
    project.write("models/t.sql", f"MODEL (name t, source {source}, kind {kind}); {query}")
    good = {"id": 1, "n": 1, "v": 1, "u": {"id": 1}, "items": [{"sku": 1}], "flag": True}
    good |= {"day": 240101, "Übung": 1}
    load(project, good)
    assert "A7" in load(project, good | bad, code=1)


@pytest.mark.parametrize(
    ("kind", "query"),
    [
        (UPSERT, "SELECT concat_ws('-', u.id, u.sub) AS k, u.sub AS v FROM @source"),
        (UPSERT, "SELECT u.id + 0 AS k, v FROM @source WHERE id IS NULL OR id < 0"),
        (UPSERT, "SELECT concat(id) AS k, v FROM @source WHERE id > 0 UNION ALL SELECT '', 0"),
        (UPSERT, "SELECT coalesce(id::VARCHAR, _rescued_data ->> 'id') AS k, v FROM @source"),
        (UPSERT, "SELECT uuid()::VARCHAR AS k, v FROM @source"),
        ("APPEND (unique_key (u.id, u.sub), time_column t, watermark '1 day')", "FROM @source"),
    ],
)
def test_a_rescued_value_beside_the_key_is_no_error(project, kind, query):
    model(project, kind, query, "k")
    load(project, {"id": -1, "u": {"id": 1, "sub": 1, "age": 1}, "v": 1, "t": "2024-01-01"})
    said = load(project, {"id": "A7", "u": {"id": 2, "age": "old"}, "v": 1, "t": "2024-01-01"})
    assert "1 with rescued values" in said


def export(project, text, code=0):
    project.write("export.csv", text)
    done = project.silt("run", code=code)
    return done.stdout + done.stderr


def snapshot(project, query, key="id", more=""):
    source = f"SNAPSHOT (path 'export.csv', key {key}{more})"
    kind = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key {key})"
    project.write("models/t.sql", f"MODEL (name t, source {source}, kind {kind}); {query}")


def test_a_snapshot_needs_all_of_its_key(project):
    snapshot(project, "FROM @source", "(id, r)")
    export(project, "id,r\n1,a\n2,b\n")
    assert "does not have" in export(project, "id,region\n1,a\n2,b\n", code=1)


def test_a_rescued_key_of_a_snapshot_is_an_error(project):
    snapshot(project, "SELECT concat('k', id) AS id FROM @source", more=", schema_hints (id INT)")
    assert "A7" in export(project, "id\n1\nA7\n", code=1)


@pytest.mark.parametrize(("other", "stored"), [("A", "1"), ("2.5", "1.0")])
def test_a_key_of_a_snapshot_keeps_its_type_and_place(project, other, stored):
    snapshot(project, "SELECT id::VARCHAR AS id, v FROM @source s(v, id)")
    export(project, f"v,id\nold,1\nold,{other}\n")
    export(project, "v,id\nnew,1\n")
    assert project.rows("FROM t") == [[stored, "new"]]


def test_a_text_key_of_a_snapshot_may_look_like_a_date(project):
    snapshot(project, "SELECT id, v FROM @source")
    export(project, "id,v\na,1\n03/04/2024,1\n")
    export(project, "id,v\n03/04/2024,2\n")
    assert project.rows("FROM t") == [["03/04/2024", "2"]]


@pytest.mark.parametrize("columns", ["k AS id", "* RENAME (k AS id)"])
def test_a_name_in_a_joined_query_is_not_that_of_the_key(project, columns):
    project.silt("sql", "CREATE TABLE d AS SELECT 1 AS k")
    snapshot(project, f"SELECT s.id FROM @source s JOIN (SELECT {columns} FROM d) USING (id)")
    export(project, "id\n1\n2\n")
    assert project.rows("FROM t") == [["1"]]


def test_a_row_that_was_left_out_may_leave_a_snapshot(project):
    snapshot(project, "SELECT id::INT AS id, v FROM @source WHERE id <> 'sum'")
    export(project, "id,v\n1,1\n2,2\nsum,3\n")
    export(project, "id,v\n1,1\n3,2\n")
    assert project.rows("SELECT id FROM t ORDER BY id") == [["1"], ["3"]]
