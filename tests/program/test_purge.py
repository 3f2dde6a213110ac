"""After silt purge, an erased value is in no file, and the pipeline goes on from where it was."""

import json
import shutil
import uuid
import zipfile

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from traces import traces

# It sorts last, so that statistics have it too.
SECRET = "zz.erase"
ERASE = "DELETE FROM raw.people WHERE id = 7"
CHANGES = "source CHANGES (table raw.people)"
STREAM = "source STREAM (table raw.people, skip_change_commits true)"
KEYED = "kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"


def add_people(project, clauses=""):
    project.silt(
        "sql",
        f"CREATE TABLE raw.people {clauses} AS SELECT i AS id, if(i = 7, '{SECRET}', 'u' || i) AS "
        "email, i % 5 AS team FROM range(400) r(i)",
    )


def add_model(project, name, header, query="FROM @source"):
    project.write(f"models/{name}.sql", f"MODEL (name t.{name}, {header});\n{query}")


def found(project):
    return traces(project.folder / "warehouse", SECRET)


def purge(project, *selectors):
    return json.loads(project.silt("purge", *selectors, "--yes", "--json").stdout)


def run(project):
    return {row["model"]: row for row in json.loads(project.silt("run", "--json").stdout)}


def test_every_copy_goes_and_every_model_stays_incremental(project):
    project.write("silt.yaml", "warehouse: warehouse\niceberg: true\n")
    project.environment["SILT_INDEXES"] = "always"
    add_people(
        project,
        "TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true, "
        "delta.checkpointInterval = 1)",
    )
    add_model(project, "keyed", f"{CHANGES}, {KEYED}")
    events = "kind APPLY_CHANGES (keys id, sequence_by _sequence, ignore_null_updates true)"
    add_model(project, "events", f"{CHANGES}, {events}")
    view = "kind MATERIALIZED_VIEW (refresh incremental)"
    add_model(project, "sums", view, "SELECT email, sum(team) AS n FROM t.keyed GROUP BY 1")
    joined = "SELECT k.email, e.email AS other FROM t.keyed k JOIN t.events e USING (id)"
    add_model(project, "joined", view, joined)
    add_model(project, "plain", "kind VIEW", "FROM t.keyed WHERE id < 9")
    add_model(project, "parts", "kind FULL, partitioned_by email", "FROM t.plain")
    run(project)
    project.silt("sql", "UPDATE raw.people SET team = 9 WHERE id IN (7, 8)")
    run(project)
    project.silt("sql", f"DELETE FROM raw.people WHERE email = '{SECRET}'")
    run(project)
    before = " ".join(found(project))
    for place in ("_change_data", ".checkpoint.", ".index", ".avro", "email=", "sums/_silt/state"):
        assert place in before

    assert "--yes" in project.silt("purge", "raw.people+", code=2).stderr
    assert "t.joined: 3 versions" in project.silt("purge", "raw.people+", "--dry-run").stdout
    assert " ".join(found(project)) == before
    report = purge(project, "raw.people+")
    assert found(project) == []
    assert "t.events keeps the keys of 1 deletion" in report["out_of_reach"][-1]
    assert all(each.startswith("t.events ") for each in report["out_of_reach"])
    assert {row["status"] for row in run(project).values()} == {"unchanged"}

    project.silt("sql", "UPDATE raw.people SET team = 4 WHERE id = 8")
    after = run(project)
    assert [name for name, row in after.items() if row["strategy"] == "full"] == ["t.parts"]
    assert after["t.keyed"]["rows_read"] == 2
    project.silt("verify")
    keyed = project.table_path("t.keyed")
    assert pl.read_delta(str(keyed)).height == 399
    assert project.rows(f"SELECT count(*) FROM iceberg.`{keyed}`") == [["399"]]


def test_history_is_named_until_the_rows_are_deleted_there_too(project):
    add_people(project)
    versions = "kind APPLY_CHANGES (keys id, sequence_by _sequence, scd_type 2)"
    add_model(project, "versions", f"{CHANGES}, {versions}")
    add_model(project, "log", f"{STREAM}, kind APPEND")
    run(project)
    project.silt("sql", f"UPDATE raw.people SET team = 9 WHERE id IN (7, 8); {ERASE}")
    named = " ".join(purge(project, "raw.people+")["out_of_reach"])
    assert "t.versions may keep rows" in named
    assert "t.log may keep rows" in named
    assert {path.split("/")[1] for path in found(project)} == {"versions", "log"}

    project.silt("sql", "DELETE FROM t.versions WHERE id = 7; DELETE FROM t.log WHERE id = 7")
    purge(project, "t.*")
    assert found(project) == []
    project.silt("sql", "UPDATE raw.people SET team = 10 WHERE id = 8")
    run(project)
    assert project.rows(
        "SELECT team, __END_AT IS NULL FROM t.versions WHERE id = 8 ORDER BY __START_AT"
    ) == [["3", "false"], ["9", "false"], ["10", "true"]]


def test_rows_that_were_never_loaded_go_with_their_input(project):
    project.write("silt.yaml", "warehouse: warehouse\nalerts:\n  - command: ['false']\n")
    add_people(project)
    project.silt("sql", "CREATE TABLE raw.teams AS FROM range(2) r(team)")
    rule = "constraints (lucky EXPECT (id NOT IN (7, 13)) ON VIOLATION QUARANTINE)"
    stamped = "SELECT *, now() AS loaded_at FROM @source"
    add_model(project, "picky", f"{CHANGES}, {KEYED}, {rule}", stamped)
    add_model(
        project, "waits", f"{STREAM}, kind APPEND", "FROM @source JOIN raw.teams USING (team)"
    )
    strict = "constraints (lucky EXPECT (id <> 7) ON VIOLATION FAIL UPDATE)"
    add_model(project, "strict", f"{CHANGES}, {KEYED}, {strict}")
    assert SECRET in project.silt("run", code=1).stderr
    project.silt("sql", ERASE)
    before = " ".join(found(project))
    for place in ("__quarantine", "waits/_silt/state", "_silt/runs", "alerts.json"):
        assert place in before

    named = " ".join(purge(project, "raw.people+")["out_of_reach"])
    assert found(project) == []
    assert "t.picky__quarantine holds 1 rejected row" in named
    assert "239 source rows that wait" in named
    assert project.rows("SELECT record->>'id' FROM t.picky__quarantine") == [["13"]]
    assert project.rows("SELECT count(error) FROM silt.runs") == [["1"]]
    project.silt("sql", "INSERT INTO raw.teams VALUES (2), (3), (4)")
    run(project)
    assert project.rows("SELECT count(*) FROM t.waits") == [["399"]]


def test_a_dependant_reads_the_history_before_that_goes(project):
    add_people(project)
    add_model(project, "yearly", f"{CHANGES}, {KEYED}, cron '@yearly'")
    query = "SELECT * REPLACE (if(team < 0, error('no such team'), team) AS team) FROM @source"
    add_model(project, "fragile", f"{CHANGES}, {KEYED}", query)
    run(project)
    project.silt("sql", f"{ERASE}; INSERT INTO raw.people VALUES (500, 'new', -1)")
    assert "t.fragile must read" in project.silt("purge", "raw.people", "--yes", code=1).stderr
    assert project.rows("SELECT count(*) FROM raw.people VERSION AS OF 0") == [["400"]]

    add_model(project, "fragile", f"{CHANGES}, {KEYED}")
    named = " ".join(purge(project, "raw.people")["out_of_reach"])
    assert "t.yearly is made from raw.people, and is not purged" in named
    assert {path.split("/")[0] for path in found(project)} == {"t"}
    assert project.rows("SELECT count(*), max(id) FROM t.yearly") == [["400", "500"]]
    project.silt("verify")


def test_what_was_owed_or_done_before_a_purge_is_so_after_it(project):
    add_people(project)
    project.silt("sql", "CREATE TABLE raw.calls (n INT)")
    counts = "SELECT team, count(*) AS n FROM raw.people GROUP BY 1"
    add_model(project, "edited", "kind MATERIALIZED_VIEW", counts)
    after = "INSERT INTO raw.calls VALUES (1); DELETE FROM t.calling WHERE team = 0"
    add_model(project, "calling", "kind FULL", f"{counts};\n{after}")
    run(project)
    project.silt("sql", "DELETE FROM t.edited WHERE team = 0")
    purge(project, "raw.people+")
    statuses = {name: row["status"] for name, row in run(project).items()}
    assert statuses == {"t.edited": "changed", "t.calling": "unchanged"}
    assert project.rows("SELECT (SELECT count(*) FROM t.edited), count(*) FROM raw.calls") == [
        ["5", "1"]
    ]


def test_only_the_branches_that_use_a_table_are_dropped(project):
    add_people(project)
    add_model(project, "copy", "kind FULL", "FROM raw.people")
    add_model(project, "apart", "kind FULL", "SELECT 1 AS n")
    run(project)
    add_model(project, "apart", "kind FULL", "SELECT 2 AS n")
    project.silt("run", "--branch", "other")
    add_model(project, "apart", "kind FULL", "SELECT 1 AS n")
    add_model(project, "copy", "kind FULL", "FROM raw.people WHERE id > 1")
    project.silt("run", "--branch", "fix")
    add_model(project, "copy", "kind FULL", "FROM raw.people")
    project.silt("sql", ERASE)
    assert purge(project, "raw.people+")["branches"] == ["fix"]
    assert found(project) == []
    assert project.silt("sql", "--branch", "other", "FROM t.apart").stdout.split()[2] == "2"


def test_a_dropped_column_goes_and_a_shallow_clone_is_named(project):
    add_people(project, "TBLPROPERTIES (delta.columnMapping.mode = 'name')")
    clone = f"delta.`{project.folder}/elsewhere`"
    project.silt(
        "sql",
        f"CREATE TABLE {clone} SHALLOW CLONE raw.people; ALTER TABLE raw.people DROP COLUMN email",
    )
    assert "shallow clone" in purge(project, "raw.people")["out_of_reach"][0]
    assert project.rows(f"SELECT email FROM {clone} WHERE id = 7") == [[SECRET]]
    (project.folder / "elsewhere").rename(project.folder / "gone")
    assert purge(project, "raw.people")["out_of_reach"] == []
    assert found(project) == []
    assert project.rows("SELECT count(*), sum(team) FROM raw.people") == [["400", "800"]]


@pytest.mark.parametrize(
    ("kind", "query"),
    [
        (
            "WINDOWED (time_column ts, size '1 hour', watermark '0 seconds')",
            "SELECT window_start, count(email) AS n FROM @source GROUP BY 1",
        ),
        ("APPEND (unique_key email, time_column ts, watermark '1 hour')", "SELECT ts FROM @source"),
    ],
)
def test_state_forgets_what_the_watermark_has_passed(project, kind, query):
    add_model(project, "m", f"source FILES (path 'landing'), kind {kind}", query)
    rows = [f"{SECRET},2024-01-01 00:10:00", *(f"u{i},2024-01-01 09:10:00" for i in range(9))]
    project.write("landing/1.csv", "\n".join(["email,ts", rows[0]]))
    run(project)
    project.write("landing/2.csv", "\n".join(["email,ts", *rows[1:]]))
    run(project)
    assert found(project)
    named = " ".join(purge(project, "t.m")["out_of_reach"])
    assert "FILES (path 'landing')" in named
    assert " 9 " in named
    assert found(project) == []
    project.write("landing/3.csv", "email,ts\nu1,2024-01-01 09:11:00\nu1,2024-01-02 00:00:00")
    run(project)
    total = "sum(n)" if "WINDOWED" in kind else "count(*)"
    assert project.rows(f"SELECT {total} FROM t.m") == [["11" if "WINDOWED" in kind else "10"]]


def test_large_values_that_are_kept_for_debezium_go(project):
    def land(number, operation, id_, email):
        row = {"id": id_, "email": email}
        image = {"before": row} if operation == "d" else {"after": row}
        source = {"connector": "postgresql", "lsn": number, "ts_ms": number}
        project.write(
            f"landing/{number}.json", json.dumps({**image, "op": operation, "source": source})
        )
        run(project)

    add_model(project, "m", f"source FILES (path 'landing', envelope debezium), {KEYED}")
    land(1, "c", 1, "kept")
    land(2, "c", 2, SECRET)
    land(3, "d", 2, SECRET)
    assert "_silt/state" in " ".join(found(project))
    purge(project, "t.m")
    assert found(project) == []
    land(4, "u", 1, "__debezium_unavailable_value")
    assert project.rows("SELECT id, email FROM t.m") == [["1", "kept"]]


def test_only_the_scratch_files_of_ended_processes_go(project, tmp_path):
    scratch = tmp_path / "scratch"
    project.environment["TMPDIR"] = str(scratch)
    left = scratch / f"silt-{uuid.uuid4()}"
    left.mkdir(parents=True)
    (left / "spool").write_text(SECRET)
    (scratch / "silt-notes").mkdir()
    (project.folder / "landing").mkdir()
    with zipfile.ZipFile(project.folder / "landing/a.zip", "w") as archive:
        archive.writestr("a.csv", "id\n1\n")
    add_model(project, "m", "source FILES (path 'landing', format csv), kind APPEND")
    with project.continuously() as running:
        running.await_line("t.m", "1 inserted")
        others = set(scratch.iterdir()) - {left}
        assert len(others) == 2
        purge(project, "t.m")
        assert set(scratch.iterdir()) == others
        project.write("b.csv", "id\n2\n").rename(project.folder / "landing/b.csv")
        running.await_line("t.m", "1 inserted")
    assert project.rows("SELECT sum(id) FROM t.m") == [["3"]]


def test_a_file_goes_though_a_live_one_has_its_name_and_a_strangers_stays(project):
    folder = project.table_path("raw.people")
    rows = pa.table({"id": [1, 7, 8], "email": ["a", SECRET, "b"], "team": [1, 2, 2]})
    pq.write_to_dataset(rows, folder, partition_cols=["team"])
    teams = deltalake.Schema([deltalake.Field("team", "long")])
    deltalake.convert_to_deltalake(folder, partition_by=teams, partition_strategy="hive")
    notes = project.write("warehouse/raw/people/README.md", "")
    project.silt("sql", ERASE)
    assert "README.md" in purge(project, "raw.people")["out_of_reach"][0]
    assert found(project) == []
    assert notes.exists()
    assert project.rows("SELECT sum(id) FROM raw.people") == [["9"]]


def test_whatever_keeps_a_copy_is_named(project):
    add_people(project)
    project.silt("sql", "CREATE TABLE raw.orders AS SELECT id FROM range(10) r(id)")
    lookup = "SELECT id, email FROM @source LEFT JOIN raw.people USING (id)"
    add_model(project, "orders", f"source CHANGES (table raw.orders), {KEYED}", lookup)
    add_model(project, "theirs", f"{CHANGES}, {KEYED}")
    add_model(project, "by_path", "kind FULL", "FROM delta.`warehouse/raw/people`")
    run(project)
    theirs = (project.folder / "models/theirs.sql").rename(project.folder / "theirs.sql")
    named = " ".join(purge(project, "raw.people+", "raw.orders")["out_of_reach"])
    assert "t.orders may keep rows or values" in named
    assert "t.theirs was made from raw.people" in named
    assert "t.by_path" not in named
    theirs.rename(project.folder / "models/theirs.sql")
    project.silt("sql", ERASE)
    assert run(project)["t.theirs"]["rows_deleted"] == 1


def test_a_rejected_row_that_has_only_changed_loses_only_its_old_values(project):
    add_people(project)
    rule = "constraints (lucky EXPECT (id NOT IN (7, 13)) ON VIOLATION QUARANTINE)"
    add_model(project, "m", f"{STREAM}, kind APPEND, {rule}")
    run(project)
    project.silt("sql", "UPDATE raw.people SET email = 'masked' WHERE id = 7")
    assert purge(project, "raw.people+")["removed"] == []
    assert found(project) == []
    assert project.rows("SELECT record FROM t.m__quarantine ORDER BY 1") == [
        ['{"id":13,"email":"u13","team":3}'],
        ['{"id":7,"email":null,"team":2}'],
    ]


def test_the_error_of_a_model_without_a_table_goes(project):
    add_model(project, "m", "source FILES (path 'landing'), kind APPEND")
    project.write("landing/a.csv", f"id,email\n1,a\n8,{SECRET},extra\n")
    assert SECRET in project.silt("run", code=1).stderr
    purge(project, "t.m")
    assert found(project) == []


def test_a_table_that_has_lost_its_log_stops_the_purge(project):
    add_model(project, "m", "source FILES (path 'landing'), kind APPEND")
    project.write("landing/a.csv", f"id,email\n7,{SECRET}\n")
    run(project)
    shutil.rmtree(project.table_path("t.m") / "_delta_log")
    assert "_delta_log is gone" in project.silt("purge", "t.m", "--yes", code=1).stderr


def test_a_purge_deploys_no_edit(project):
    add_people(project)
    add_model(project, "m", "kind FULL", "FROM raw.people")
    run(project)
    project.silt("sql", ERASE)
    add_model(project, "m", "kind FULL", "SELECT 1 AS draft FROM raw.people")
    assert "has been edited" in project.silt("purge", "raw.people+", "--yes", code=1).stderr
    assert project.rows("SELECT count(email) FROM t.m") == [["400"]]
