"""A warehouse's replication slot is its own, and holds no log that no model will read."""

import shutil
import subprocess
import time

import pytest
from harness import Project, wait_for
from servers import PROGRAMS


@pytest.fixture
def database(postgres):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    return database


def follow(folder, database, *names):
    project = Project(folder)
    project.connect(database.url)
    for name in names:
        project.mirror(name, "CDC (connection db, table t)")
    return project


def slots_and_publications(database):
    slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"
    return [
        int(count) for count in database.sql(f"SELECT ({slots}), count(*) FROM pg_publication")[0]
    ]


def in_days(days):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() + days * 86400))


@pytest.mark.parametrize(
    "command", [["run", "--compare"], ["run", "--full-refresh"], ["drop", "m.a", "--yes"]]
)
def test_a_copy_leaves_the_original_alone(tmp_path, database, command):
    original = follow(tmp_path / "original", database, "m.a")
    original.silt("run")
    shutil.copytree(original.folder, tmp_path / "copy")
    copy = follow(tmp_path / "copy", database)
    database.sql("INSERT INTO t VALUES (2)")
    assert "is a copy of" in copy.silt("run", code=1).stderr
    copy.silt(*command)
    for project in (copy, copy, original):
        database.sql("INSERT INTO t SELECT max(id) + 1 FROM t")
        project.silt("run")
        assert project.rows("FROM m.a ORDER BY id") == database.sql("SELECT * FROM t ORDER BY id")
    copy.silt("drop", "m.a", "--yes")
    assert slots_and_publications(database) == [1, 1]
    assert "comparison" not in original.silt("run").stdout


def test_a_project_that_is_moved_goes_on(tmp_path, database):
    follow(tmp_path / "a", database, "m.a").silt("run")
    (tmp_path / "a").rename(tmp_path / "b")
    follow(tmp_path / "b", database).silt("run")
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    shutil.rmtree(tmp_path / "b")
    database.sql("INSERT INTO t VALUES (2)")
    assert "1 change row" in follow(tmp_path / "c", database).silt("run").stdout
    assert slots_and_publications(database) == [1, 1]


def test_a_failed_first_build_leaves_nothing(tmp_path, database):
    project = follow(tmp_path, database)
    model = """MODEL (name m.a, source CDC (connection db, table t), kind APPEND{});
        SELECT {} AS n FROM @source"""
    for audits, value in [("", "missing"), (", audits (not_null (columns := (n)))", "NULL::INT")]:
        project.write("models/a.sql", model.format(audits, value))
        project.silt("run", code=1)
        assert slots_and_publications(database) == [0, 0]
    project.write("models/a.sql", model.format("", "id"))
    project.silt("run")
    project.write("models/a.sql", model.format("", "missing"))
    project.silt("run", "--full-refresh", code=1)
    assert slots_and_publications(database) == [1, 1]


def test_a_deleted_model_holds_the_log_for_a_day(tmp_path, database):
    project = follow(tmp_path, database, "m.a", "m.b", "m.c")
    project.silt("run")
    for name in ("m.b", "m.c"):
        (tmp_path / "models" / f"{name}.sql").unlink()
    for _ in range(2):
        assert project.silt("run").stderr.count("no longer reads") == 2
    assert "publication" in project.silt("drop", "m.c", "--yes").stdout
    project.silt("run", "--now", in_days(0.9))
    assert slots_and_publications(database) == [1, 2]
    assert "m.b" in project.silt("run", "--now", in_days(1.1)).stderr
    assert slots_and_publications(database) == [1, 1]
    assert project.silt("run").stderr == ""
    # Its table has stayed, and it catches up if it comes back.
    database.sql("INSERT INTO t VALUES (2)")
    follow(tmp_path, database, "m.b").silt("run")
    assert project.rows("SELECT count(*) FROM m.b") == [["2"]]
    shutil.rmtree(tmp_path / "models")
    project.write("models/other.sql", "MODEL (name m.other, kind FULL); SELECT 1 AS n")
    for days in (0, 1.1):
        project.silt("run", "--now", in_days(days))
    assert slots_and_publications(database) == [0, 0]


def test_projects_that_share_a_warehouse_keep_their_holds(tmp_path, database):
    projects = [follow(tmp_path / name, database, f"m.{name}") for name in "ab"]
    for name, project in zip("ab", projects, strict=True):
        settings = f"name: {name}\nwarehouse: ../warehouse\nconnections: {{db: '{database.url}'}}"
        project.write("silt.yaml", settings)
        project.silt("run")
    for days in (0, 2):
        assert projects[0].silt("run", "--now", in_days(days)).stderr == ""
    assert slots_and_publications(database) == [1, 2]


@pytest.mark.slow
def test_a_slot_that_another_program_reads_stops_the_run_and_loses_nothing(tmp_path, database):
    project = follow(tmp_path, database, "m")
    project.silt("run")
    slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    ((slot,),) = database.sql(slots)
    ((publication,),) = database.sql("SELECT pubname FROM pg_publication")
    # It never confirms what it has read, so the slot stays where it is.
    options = f"--start -f - -F 0 -s 0 -o proto_version=1 -o publication_names={publication}"
    command = [PROGRAMS / "pg_recvlogical", "-d", database.url, "-S", slot, *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as reader:
        try:
            wait_for(lambda: database.sql(f"{slots} AND active"))
            database.sql("INSERT INTO t VALUES (2)")
            assert "is reading that slot" in project.silt("run", code=1).stderr
        finally:
            reader.kill()
    project.silt("run")
    assert project.rows("SELECT id FROM m ORDER BY id") == [["1"], ["2"]]
