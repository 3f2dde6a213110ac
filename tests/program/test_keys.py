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
