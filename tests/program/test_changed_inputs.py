"""Edits to a model's source, and accidents to its input or table, lose and repeat nothing."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id"


def ids(project):
    return [int(id) for (id,) in project.rows("SELECT id FROM t ORDER BY id")]


def load_from(project, path, options=""):
    project.mirror("t", f"FILES (path '{path}'{options})", "APPEND")
    project.silt("run")


def failure(project, *arguments, code=1):
    done = project.silt(*arguments, code=code)
    return done.stdout + done.stderr


@pytest.mark.parametrize(("before", "after"), [("in/x", "in"), ("in", "in/x")])
def test_a_grown_file_is_recognized_under_another_path(project, before, after):
    project.write("in/x/1.csv", "id\n1\n2\n")
    load_from(project, before)
    project.write("in/x/1.csv", "id\n1\n2\n3\n")
    load_from(project, after)
    assert ids(project) == [1, 2, 3]


def test_a_run_that_fails_after_a_change_of_path_is_continued(project):
    project.write("in/x/2.csv", "id\n1\n")
    project.write("in/x/3.csv", "id\n2\n")
    load_from(project, "in/x")
    project.write("in/0.csv", "id\n3\n")
    project.write("in/1.csv", "id\n4,4,4\n")
    project.write("in/x/2.csv", "id\n1\n5\n")
    project.write("in/3.csv", "id\n6\n")
    project.mirror("t", "FILES (path 'in', max_files_per_batch 1)", "APPEND")
    project.silt("run", code=1)
    project.write("in/1.csv", "id\n4\n")
    project.silt("run")
    assert ids(project) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("sibling", ["id\n1\n", "id\n1\n2\n"])
def test_a_wider_path_loads_a_file_that_resembles_a_loaded_one(project, sibling):
    project.write("in/x/1.csv", "id\n1\n")
    load_from(project, "in/x")
    project.write("in/a/1.csv", sibling)
    load_from(project, "in")
    assert ids(project) == [1, *map(int, sibling.split()[1:])]


@pytest.mark.parametrize("steps", [["in"], ["in/y", "in"], ["in/*.json", "in"], ["in", "in/x"]])
def test_a_file_that_stays_in_place_is_known_whatever_the_path(project, steps):
    project.write("in/x/1.csv", "id\n1\n")
    load_from(project, "in/x")
    project.write("in/x/1.csv", "id\n2\n")
    for path in steps:
        load_from(project, path, ", on_change ignore")
    assert ids(project) == [1]


def test_a_moved_folder_is_recognized(project):
    for name in (1, 2, 3):
        project.write(f"old/{name}.csv", f"id\n{name}\n")
    load_from(project, "old", ", on_change ignore")
    project.write("old/1.csv", "id\n99\n")
    project.silt("run")
    shutil.copytree(project.folder / "old", project.folder / "new")
    project.write("new/3.csv", "id\n3\n4\n")
    load_from(project, "new", ", on_change ignore")
    assert ids(project) == [1, 2, 3, 4]


def test_files_may_be_moved_after_the_path(project):
    for name in (1, 2, 3):
        project.write(f"old/{name}.csv", f"id\n{name}\n")
    load_from(project, "old")
    (project.folder / "new").mkdir()
    project.write("old/3.csv", "id\n3\n4\n")
    for name in (1, 2, 3):
        load_from(project, "new")
        (project.folder / f"old/{name}.csv").rename(project.folder / f"new/{name}.csv")
    project.silt("run")
    assert ids(project) == [1, 2, 3, 4]
    project.silt("verify")


@pytest.mark.parametrize("last", ["in/old", "in"])
def test_a_file_that_was_copied_is_still_known(project, last):
    project.write("in/old/1.csv", "id\n1\n")
    load_from(project, "in/old")
    project.write("in/new/1.csv", "id\n1\n")
    load_from(project, "in/new")
    project.write("in/new/1.csv", "id\n1\n2\n")
    project.silt("run")
    load_from(project, last)
    assert ids(project) == [1, 2]


@pytest.mark.parametrize("text", ["id\n2\n", "id\n1\n2\n"])
def test_a_folder_may_take_the_place_of_an_earlier_one(project, text):
    project.write("a/d.csv", "id\n1\n")
    load_from(project, "a")
    project.write("b/d.csv", text)
    load_from(project, "b")
    shutil.rmtree(project.folder / "a")
    (project.folder / "b").rename(project.folder / "a")
    load_from(project, "a")
    assert ids(project) == [1, 2]


@pytest.mark.parametrize(("text", "loaded"), [("id\n3\n", [1, 3]), ("id\n2\n3\n", [1])])
def test_an_ignored_file_is_told_by_content_too(project, text, loaded):
    for value in (1, 2):
        project.write("old/d.csv", f"id\n{value}\n")
        load_from(project, "old", ", on_change ignore")
    project.write("new/d.csv", text)
    load_from(project, "new", ", on_change ignore")
    assert ids(project) == loaded


def test_a_file_that_has_moved_frees_its_place(project):
    project.write("in/now/d.csv", "id\n1\n")
    load_from(project, "in/now")
    (project.folder / "in/now").rename(project.folder / "in/then")
    load_from(project, "in")
    project.write("in/now/d.csv", "id\n2\n")
    project.silt("run")
    assert ids(project) == [1, 2]


def test_a_name_is_free_in_another_folder(project):
    project.write("x/d.csv", "id\n1\n")
    load_from(project, "x")
    load_from(project, "y")
    project.write("y/d.csv", "id\n2\n")
    project.silt("run")
    assert ids(project) == [1, 2]


def test_a_path_may_change_back(project):
    project.write("x/d.csv", "id\n1\n")
    project.write("y/d.csv", "id\n2\n")
    for path in "xyxy":
        load_from(project, path)
    assert ids(project) == [1, 2]


def test_a_copy_under_another_name_is_new_once_the_path_has_changed(project):
    project.write("in/x/1.csv", "id\n1\n")
    load_from(project, "in/x")
    load_from(project, "in")
    project.write("in/2.csv", "id\n1\n")
    project.silt("run")
    assert ids(project) == [1, 1]


def test_an_ignored_rewrite_stays_ignored_after_its_retention(project):
    options = "on_change ignore, clean_source delete, retention '1 day'"
    project.mirror("t", f"FILES (path 'in', {options})", "APPEND")
    for text, now in [("id\n1\n", "2024-01-01"), ("id\n22\n", "2024-01-01"), (None, "2024-01-05")]:
        if text:
            project.write("in/1.csv", text)
        project.silt("run", "--now", now)
    assert ids(project) == [1]


def test_a_rewritten_file_is_not_added_up_twice(project):
    adding = "when_matched (WHEN MATCHED THEN UPDATE SET target.n = target.n + source.n))"
    project.mirror("t", "FILES (path 'in')", f"{KEYED}, {adding}")
    project.write("in/1.csv", "id,n\n1,5\n2,1\n")
    project.silt("run")
    project.write("in/1.csv", "id,n\n1,5\n2,20\n")
    assert "on_change" in failure(project, "run")


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("FILES (path 'in')", "FULL"),
        ("FILES (path 'in')", f"{KEYED}, delete_missing true)"),
        ("FILES (path 'in')", "INCREMENTAL_BY_PARTITION (partition_key id)"),
        ("SNAPSHOT (path 'in', key id)", f"{KEYED})"),
    ],
)
def test_files_that_belong_together_are_not_split_by_format(project, source, kind):
    project.mirror("t", source, kind)
    project.write("in/1.csv", "id\n1\n")
    pq.write_table(pa.table({"id": [2]}), project.folder / "in/2.parquet")
    assert "only one is Parquet" in failure(project, "run")


def test_a_folder_that_has_gone_does_not_empty_the_table(project):
    project.mirror("t", "FILES (path 'in')", "FULL")
    project.write("in/1.csv", "id\n1\n")
    project.silt("run")
    shutil.rmtree(project.folder / "in")
    assert "does not exist" in failure(project, "run")
    assert ids(project) == [1]
    (project.folder / "in").mkdir()
    project.silt("run")
    assert ids(project) == []


def test_a_log_that_has_gone_is_no_first_build(project):
    project.write("in/1.csv", "id\n1\n")
    project.write("in/2.csv", "id\n2\n")
    load_from(project, "in", ", max_files_per_batch 1")
    shutil.rmtree(project.table_path("t") / "_delta_log")
    assert "_delta_log" in failure(project, "run")
    project.silt("run", "--full-refresh")
    assert ids(project) == [1, 2]


def test_an_append_that_loses_its_source_does_not_repeat_its_rows(project):
    project.write("in/1.csv", "id\n1\n")
    load_from(project, "in")
    project.write("models/t.sql", "MODEL (name t, kind APPEND); FROM 'in/1.csv'")
    assert "--full-refresh" in failure(project, "run")


def test_a_history_warns_when_it_reads_its_source_again(project):
    project.write("in/1.csv", "id,v\n1,1\n")
    project.mirror("h", "STREAM (table t)", "SCD_TYPE_2_BY_COLUMN (unique_key id, columns (v))")
    load_from(project, "in")
    project.silt("run", "t", "--full-refresh")
    assert "t was rebuilt, so all of it is read again" in project.silt("run").stderr
    assert project.rows("SELECT count(*) FROM h") == [["1"]]


def test_verify_sees_what_the_stored_type_would_round_away(project):
    project.write("in/1.csv", "v\n1.4\n")
    header = "MODEL (name t, source FILES (path 'in'), kind APPEND);"
    project.write("models/t.sql", f"{header} SELECT v::INT AS v FROM @source")
    project.silt("run")
    project.write("models/t.sql", f"{header} SELECT v FROM @source")
    assert "1.4" in failure(project, "verify")


def test_the_table_of_a_renamed_model_is_left_to_sql(project):
    project.write("in/1.csv", "id\n1\n")
    load_from(project, "in")
    (project.folder / "models/t.sql").unlink()
    project.mirror("u", "FILES (path 'in')", "APPEND")
    project.silt("sql", "CREATE TABLE by_hand (id INT)")
    assert "DROP TABLE" in failure(project, "drop", "by_hand", "--yes", code=2)
    project.silt("sql", "ALTER TABLE t RENAME TO u")
    project.silt("run")
    assert project.rows("SELECT id FROM u") == [["1"]]


def test_a_snapshot_catches_up_with_a_column_that_is_no_longer_ignored(project):
    for v, ignored in [(1, ", ignore_columns v"), (2, ", ignore_columns v"), (None, "")]:
        if v:
            project.write("export.csv", f"id,v\n1,{v}\n")
        project.mirror("t", f"SNAPSHOT (path 'export.csv', key id{ignored})", f"{KEYED})")
        project.silt("run")
    assert project.rows("SELECT v FROM t") == [["2"]]


def test_sessions_that_the_table_shows_keep_their_meaning(project):
    kind = "WINDOWED (time_column t, gap '1 hour', watermark '1 day', output_mode update)"
    text = f"MODEL (name s, source FILES (path 'in'), kind {kind});"
    text += "SELECT u, window_end, {} AS n FROM @source e WHERE {} GROUP BY u, window_end"
    edits = [("count(*)", "u > 0 AND u < 9"), ("count(u)", "e.u < 9 AND U > 0")]
    for day, (total, where) in enumerate(edits, 1):
        project.write(f"in/{day}.csv", f"u,t\n1,2024-01-0{day} 10:00:00\n")
        project.write("models/s.sql", text.format(total, where))
        project.silt("run")
    project.write("in/3.csv", "u,t\n1,2024-01-03 10:00:00\n")
    project.write("models/s.sql", text.format("count(u)", "u > 1"))
    assert "--full-refresh" in failure(project, "run")


def test_sessions_go_by_the_key_of_a_map_as_it_is_spelled(project):
    source = "FILES (path 'in', schema_hints (m MAP(VARCHAR, VARCHAR)))"
    kind = "WINDOWED (time_column t, gap '1 hour', watermark '1 day', output_mode update)"
    query = "SELECT m.userId AS u, window_end, count(*) AS n FROM @source GROUP BY ALL"
    project.write("models/s.sql", f"MODEL (name s, source {source}, kind {kind}); {query}")
    for user, time in [("a", "10:00"), ("b", "10:50"), ("a", "11:40")]:
        record = {"m": {"userId": user}, "t": f"2024-01-01 {time}:00"}
        project.write(f"in/{time}.json", json.dumps(record))
    project.silt("run")
    assert project.rows("SELECT count(*) FROM s") == [["3"]]


@pytest.mark.parametrize("unit", ["day", "hour"])
@pytest.mark.parametrize(
    ("zone", "code"),
    [("-05:00", 1), ("+00:30", 1), (" Asia/Tokyo", 1), ("+00:00", 0), ("Z", 0), (" UTC", 0)],
)
def test_a_time_range_does_not_guess_at_a_zone_in_text(project, unit, zone, code):
    kind = "INCREMENTAL_BY_TIME_RANGE (time_column at)"
    header = f"MODEL (name t, kind {kind}, start '2024-01-01', interval_unit {unit});"
    project.write("models/t.sql", f"{header} SELECT 1 AS id, '2024-01-01T23:30:00{zone}' AS \"at\"")
    said = failure(project, "run", "--now", "2024-01-03", code=code)
    assert "TIMESTAMPTZ" in said if code else ids(project) == [1]
