"""A purge may be killed at any write, and loses no commit of a writer that it overtakes."""

import contextlib
import itertools
import random
import shutil
import subprocess

import pytest
from harness import Project
from traces import traces

from .disk import Disk

PURGE = ["purge", "a+", "--yes"]


@pytest.fixture
def copies(tmp_path):
    """Gives new projects in which a row has been deleted, each with its disk."""
    first = Project(tmp_path / "first")
    first.mirror("b", "CHANGES (table a)")
    view = "MODEL (name c, kind MATERIALIZED_VIEW (refresh incremental));"
    first.write("models/c.sql", f"{view} SELECT email, count(*) AS n FROM b GROUP BY 1")
    first.silt("sql", "CREATE TABLE a AS FROM (VALUES (1, 'zz.erase'), (2, 'kept')) v(id, email)")
    first.silt("run")
    first.silt("sql", "DELETE FROM a WHERE id = 1")
    first.silt("run")

    def copy(name):
        project = Project(shutil.copytree(first.folder, tmp_path / str(name)))
        return project, Disk(project, tmp_path / f"journal {name}")

    return copy


@pytest.mark.slow
def test_the_power_may_fail_throughout_a_purge(copies):
    for write in itertools.count(0, 5):
        project, disk = copies(write)
        code, _ = disk.start(PURGE, "crash", write).finish()
        disk.cut_power(random.Random(write))
        project.silt("sql", f"INSERT INTO a VALUES ({write + 3}, 'kept')")
        project.silt("run")
        if code != 0:
            project.silt(*PURGE)
        assert traces(project.folder, "zz.erase") == []
        assert project.rows("FROM c") == [["kept", "2"]]
        if code == 0:
            break
    assert write > 40


def test_a_write_that_a_purge_overtakes_is_made_or_reported(copies):
    for write in itertools.count():
        project, disk = copies(write)
        stalled = disk.start(["sql", "INSERT INTO a VALUES (3, 'late')"], "stall", write)
        stalled.await_stall()
        has_ended = stalled.process.poll() is not None
        # The purge's commit is then not the one that the stalled write is after.
        project.silt("sql", "INSERT INTO a VALUES (4, 'other')")
        project.silt("purge", "a", "--yes")
        code, printed = stalled.finish()
        count = project.rows("SELECT count(*) FROM a WHERE email = 'late'")
        assert count == [["1"]] if code == 0 else count in ([["0"]], [["1"]]), printed
        if has_ended:
            break
    assert write > 3


def test_a_purge_waits_for_the_first_build_of_a_reader(copies):
    for write in itertools.count():
        project, disk = copies(write)
        project.mirror("d", "CHANGES (table a)")
        stalled = disk.start(["run", "d"], "stall", write)
        stalled.await_stall()
        if any(project.table_path("d").glob("*.parquet")):
            break
        stalled.finish()
    for number in (3, 4):
        project.silt("sql", f"INSERT INTO a VALUES ({number}, 'late')")
    purge = project.start(*PURGE)
    with contextlib.suppress(subprocess.TimeoutExpired):
        purge.wait(2)
    assert (stalled.finish()[0], purge.wait()) == (0, 0)
    project.silt("run")
    assert project.rows("SELECT id FROM d ORDER BY id") == [["2"], ["3"], ["4"]]


def test_what_a_killed_first_build_has_written_is_erased_or_named(tmp_path):
    rule = "constraints (lucky EXPECT (id > 1) ON VIOLATION QUARANTINE)"
    header = f"name m, source FILES (path 'landing'), kind APPEND, partitioned_by id, {rule}"
    seen = set()
    for write in itertools.count(0, 2):
        project = Project(tmp_path / str(write))
        project.write("models/m.sql", f"MODEL ({header}); FROM @source")
        project.write("landing/a.csv", "id,email\n1,zz.erase\n2,zz.erase\n")
        Disk(project, tmp_path / f"journal {write}").start(["run"], "crash", write).finish()
        if any(project.table_path("m").glob("_delta_log/*.json")):
            break
        report = project.silt("purge", "m", "--yes").stdout
        for folder in {path.split("/")[0] for path in traces(project.folder / "warehouse", "zz.e")}:
            seen.add(folder)
            assert ("unfinished first build" if folder == "m" else folder) in report
        theirs = project.write("warehouse/m/id=3/part-00000.parquet", "")
        project.silt("drop", "m", "--yes")
        assert theirs.exists()
        theirs.unlink()
        assert traces(project.folder / "warehouse", "zz.e") == []
        project.silt("run")
        assert project.rows("SELECT id FROM m") == [["2"]]
    assert seen == {"m", "m__quarantine"}


@pytest.mark.parametrize("writer", ["statement", "reader", "deleted reader"])
def test_a_killed_copy_that_is_not_selected_is_named(copies, writer):
    left_rows = 0
    for write in itertools.count(0, 2):
        project, disk = copies(str(write))
        query = "SELECT email || '.copied' AS email FROM a"
        if writer == "statement":
            disk.start(["sql", f"CREATE TABLE s.d AS {query}"], "crash", write).finish()
        else:
            model = project.write("models/d.sql", f"MODEL (name s.d, kind FULL); {query}")
            disk.start(["run", "s.d"], "crash", write).finish()
            if writer == "deleted reader":
                model.unlink()
        report = project.silt("purge", "a", "--dry-run").stdout
        named = "s.d has an unfinished" if writer == "reader" else "s/d has a table's files"
        if any(project.table_path("s.d").glob("_delta_log/*.json")):
            assert named not in report
            break
        if traces(project.folder / "warehouse", "kept.copied"):
            left_rows += 1
            assert named in report
    assert left_rows > 0
