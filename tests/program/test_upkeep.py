"""Checkpoints, compaction and log clean-up, which nobody has to ask for."""

import json
import os
import time

import polars as pl
import pytest

DAY_SECONDS = 24 * 3600


def add_model(project, kind="APPEND", properties="team = 'data'"):
    project.write(
        "models/m.sql",
        f"MODEL (name t.m, source STREAM (table raw.n), kind {kind}, "
        f"physical_properties ({properties})); FROM @source",
    )


def insert_each(project, ids):
    project.silt("sql", ";".join(f"INSERT INTO raw.n VALUES ({id_})" for id_ in ids))


def load_each(project, ids):
    for id_ in ids:
        insert_each(project, [id_])
        project.silt("run")


def log_of(project, table):
    return project.table_path(table) / "_delta_log"


def versions(project, table, ending):
    return sorted(int(path.name[:20]) for path in log_of(project, table).glob(f"0*{ending}"))


def age(project, table, days):
    then = time.time() - days * DAY_SECONDS
    for path in project.table_path(table).rglob("*"):
        os.utime(path, (then, then))


def ids_by_polars(project, table):
    return sorted(pl.read_delta(str(project.table_path(table)))["id"])


def test_every_tenth_commit_gets_a_checkpoint_that_stands_alone(project):
    project.silt(
        "sql",
        "CREATE TABLE raw.n TBLPROPERTIES (delta.enableDeletionVectors = true) AS "
        "FROM range(5) r(id); DELETE FROM raw.n WHERE id = 0",
    )
    insert_each(project, range(5, 25))
    assert versions(project, "raw.n", ".checkpoint.parquet") == [10, 20]
    assert json.loads((log_of(project, "raw.n") / "_last_checkpoint").read_text())["version"] == 20
    for version in range(20):
        (log_of(project, "raw.n") / f"{version:020}.json").unlink()
    assert project.arrow("FROM raw.n ORDER BY id")["id"].to_pylist() == list(range(1, 25))
    assert ids_by_polars(project, "raw.n") == list(range(1, 25))


@pytest.mark.parametrize("kind", ["APPEND", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"])
def test_a_model_compacts_its_files_unseen_by_its_dependants(project, kind):
    project.silt("sql", "CREATE TABLE raw.n (id INT)")
    add_model(project, kind)
    project.write(
        "models/next.sql",
        "MODEL (name t.next, source STREAM (table t.m), kind APPEND); FROM @source",
    )
    load_each(project, range(18))
    assert int(project.rows("SELECT numFiles FROM (DESCRIBE DETAIL t.m)")[0][0]) <= 4
    assert versions(project, "t.m", ".checkpoint.parquet") == [10]
    assert ids_by_polars(project, "t.m") == ids_by_polars(project, "t.next") == list(range(18))


def test_a_model_cleans_its_log_and_keeps_its_progress(project):
    project.silt("sql", "CREATE TABLE raw.n (id INT)")
    add_model(project, properties="delta.checkpointInterval = 2")
    load_each(project, range(5))
    age(project, "t.m", days=31)
    # Commits by hand push the model's last commit behind a checkpoint, and then out of the log.
    project.silt("sql", "INSERT INTO t.m VALUES (-1); INSERT INTO t.m VALUES (-2)")
    age(project, "t.m", days=31)
    project.silt("sql", "INSERT INTO t.m VALUES (-3); INSERT INTO t.m VALUES (-4); VACUUM t.m")
    assert versions(project, "t.m", ".json") == [6, 7, 8]
    assert len(list(project.table_path("t.m").glob("_silt/progress/*"))) <= 2
    load_each(project, [5])
    assert ids_by_polars(project, "t.m") == list(range(-4, 6))


@pytest.mark.parametrize(
    ("days", "setting", "oldest"),
    [
        (29, "team = 'data'", 0),
        (31, "team = 'data'", 4),
        (31, "delta.enableExpiredLogCleanup = false", 0),
        (3, "delta.logRetentionDuration = 'interval 2 days'", 4),
    ],
)
def test_the_log_is_kept_for_its_retention(project, days, setting, oldest):
    project.silt(
        "sql",
        f"CREATE TABLE raw.n (id INT) TBLPROPERTIES (delta.checkpointInterval = 2, {setting})",
    )
    insert_each(project, range(5))
    age(project, "raw.n", days)
    insert_each(project, [5])
    assert versions(project, "raw.n", ".json") == list(range(oldest, 7))
    assert project.rows(f"SELECT count(*) FROM raw.n VERSION AS OF {oldest}") == [[str(oldest)]]


def test_commits_that_a_model_has_not_read_outlive_the_retention(project):
    project.silt("sql", "CREATE TABLE raw.n (id INT) TBLPROPERTIES (delta.checkpointInterval = 2)")
    add_model(project)
    project.silt("run")
    insert_each(project, range(5))
    age(project, "raw.n", days=90)
    load_each(project, [5])
    assert ids_by_polars(project, "t.m") == list(range(6))
    insert_each(project, [6, 7])
    assert versions(project, "raw.n", ".json")[0] == 4


def test_a_checkpoint_keeps_other_writers_transactions(project):
    project.silt("sql", "CREATE TABLE raw.n (id INT) TBLPROPERTIES (delta.checkpointInterval = 2)")
    foreign = {"txn": {"appId": "spark-stream", "version": 41}}
    (log_of(project, "raw.n") / f"{1:020}.json").write_text(json.dumps(foreign) + "\n")
    insert_each(project, range(3))
    checkpoint = pl.read_parquet(log_of(project, "raw.n") / f"{4:020}.checkpoint.parquet")
    assert [(txn["appId"], txn["version"]) for txn in checkpoint["txn"].drop_nulls()] == [
        ("spark-stream", 41)
    ]


def test_a_damaged_checkpoint_is_named_with_the_remedy(project):
    project.silt("sql", "CREATE TABLE raw.n (id INT) TBLPROPERTIES (delta.checkpointInterval = 2)")
    insert_each(project, range(3))
    checkpoint = log_of(project, "raw.n") / f"{2:020}.checkpoint.parquet"
    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    message = project.silt("sql", "FROM raw.n", code=1).stderr
    assert checkpoint.name in message
    assert "delete" in message.lower()
    checkpoint.unlink()
    assert project.rows("SELECT count(*) FROM raw.n") == [["3"]]


def test_checkpoints_carry_each_tombstone_once_and_drop_those_of_restored_files(project):
    properties = "delta.checkpointInterval = 2, delta.enableDeletionVectors = true"
    statements = [f"CREATE TABLE t TBLPROPERTIES ({properties}) AS FROM range(9) r(id)"]
    statements += [f"DELETE FROM t WHERE id = {number}" for number in range(5)]
    statements += ["RESTORE t VERSION AS OF 1", "DELETE FROM t WHERE id = 8"]
    statements += ["RESTORE t VERSION AS OF 2"]
    project.silt("sql", ";".join(statements))

    def deleted_rows(action, version):
        path = f"warehouse/t/_delta_log/{version:020}.checkpoint.parquet"
        count = f'coalesce("{action}".deletionVector.cardinality, 0)'
        rows = project.rows(f"SELECT {count} FROM '{path}' WHERE \"{action}\" IS NOT NULL")
        return sorted(int(row[0]) for row in rows)

    assert (deleted_rows("add", 6), deleted_rows("remove", 6)) == ([1], [0, 2, 3, 4, 5])
    assert (deleted_rows("add", 8), deleted_rows("remove", 8)) == ([2], [0, 1, 2, 3, 4, 5])
    expiry = "ALTER TABLE t SET TBLPROPERTIES (delta.deletedFileRetentionDuration = '0 seconds')"
    project.silt("sql", f"{expiry}; INSERT INTO t VALUES (1)")
    assert deleted_rows("remove", 10) == []


BRIEF = "delta.checkpointInterval = 2, delta.deletedFileRetentionDuration = '0 seconds'"


def data_files(project, table):
    folder = project.table_path(table)
    return {path for form in ("*.parquet", "*.bin") for path in folder.glob(form)}


@pytest.mark.parametrize("iceberg", ["false", "true"])
def test_files_go_with_the_last_version_that_has_them(project, iceberg):
    project.write("silt.yaml", f"warehouse: warehouse\niceberg: {iceberg}\n")
    project.write(
        "models/m.sql",
        "MODEL (name t.m, source FILES (path 'landing', max_files_per_batch 1), kind APPLY_CHANGES "
        f"(keys id, sequence_by n), physical_properties ({BRIEF})); FROM @source",
    )
    folder = project.table_path("t.m")
    counts = []
    for month in range(5):
        for n in range(4 * month, 4 * month + 4):
            project.write(f"landing/{n:02}.csv", f"id,n\n1,{n}\n2,{n}\n")
        project.silt("run")
        if month == 3:
            project.silt("rewind", "t.m", "--to-version", versions(project, "t.m", ".json")[0])
            project.silt("run")
        kept = versions(project, "t.m", ".json")
        each = (f"SELECT count(n) FROM t.m VERSION AS OF {version}" for version in kept)
        assert project.rows(" UNION ALL ".join(each)) == [["2"]] * len(kept)
        assert len(data_files(project, "t.m")) <= len(kept)
        counts.append(len(list(folder.glob("_silt/*/*"))))
        age(project, "t.m", days=31)
    assert counts[4] <= counts[1] + 2
    assert project.rows("SELECT min(n) FROM t.m") == [["19"]]
    if iceberg == "true":
        assert project.rows(f"SELECT min(n) FROM iceberg.`{folder}`") == [["19"]]


def test_a_file_that_a_retained_restore_has_brought_back_stays(project):
    def overwrite(*ids):
        project.silt("sql", ";".join(f"INSERT OVERWRITE raw.n VALUES ({id_})" for id_ in ids))

    project.silt("sql", f"CREATE TABLE raw.n TBLPROPERTIES ({BRIEF}) AS SELECT 0 AS id")
    overwrite(1, 2, 3, 4, 5, 6)
    project.silt("sql", "RESTORE raw.n VERSION AS OF 3")
    overwrite(8, 9)
    # The first sweep learns of the restore, and the second must remember it.
    for newest_expired, ids in ((2, [10]), (6, [11, 12])):
        for version in versions(project, "raw.n", ".json"):
            if version <= newest_expired:
                os.utime(log_of(project, "raw.n") / f"{version:020}.json", (0, 0))
        overwrite(*ids)
    assert versions(project, "raw.n", ".json")[0] == 6
    assert project.rows("FROM raw.n VERSION AS OF 7") == [["3"]]
    assert len(data_files(project, "raw.n")) == 7


def test_a_sweep_takes_what_crashes_left_and_nothing_of_others(project):
    outside = f"delta.`{project.folder}/outside`"
    project.silt(
        "sql",
        f"CREATE TABLE {outside} TBLPROPERTIES ({BRIEF}) AS SELECT 0 AS id; "
        f"CREATE TABLE raw.n SHALLOW CLONE {outside}",
    )
    name = "part-00000000-0000-0000-0000-000000000000.parquet"
    orphan = project.write(f"warehouse/raw/n/{name}", "")
    others = [project.write(f"warehouse/raw/n/{each}", "") for each in ("a.csv", f"export/{name}")]
    others += project.folder.glob("outside/*.parquet")
    for _ in range(2):
        for path in project.folder.rglob("*"):
            os.utime(path, (0, 0))
        writes = [f"INSERT OVERWRITE {table} VALUES (1)" for table in ("raw.n", outside)]
        project.silt("sql", ";".join(writes * 2))
    assert versions(project, "raw.n", ".json") == [2, 3, 4]
    assert not orphan.exists()
    assert all(path.exists() for path in others)
