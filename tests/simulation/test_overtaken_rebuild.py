"""A run that loses its lock while it stages a table starts over, and the table is whole."""

import itertools
import os

import pytest
from harness import Project

from .disk import Disk

pytestmark = pytest.mark.slow

# One write in so many is tried.
STEP = int(os.environ.get("SILT_TEST_STEP", "15"))


def overtake(project, arguments, write):
    """Returns whether the run made that many writes."""
    disk = Disk(project, project.folder.parent / "journal")
    stalled = disk.start(arguments, "stall", write, loses_locks=True)
    stalled.await_stall()
    is_struck = stalled.process.poll() is None
    for run in (disk.start(["run"], loses_locks=True), stalled):
        code, printed = run.finish()
        assert code == 0, (write, printed)
    return is_struck


def test_a_first_load_may_be_overtaken(tmp_path, postgres):
    for write in itertools.count(21 % STEP, STEP):
        database = postgres.new_database()
        database.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
        database.sql("INSERT INTO t SELECT n, 'note' FROM generate_series(1, 700) n")
        project = Project(tmp_path / str(write) / "project")
        project.connect(database.url)
        project.mirror("m", "CDC (connection db, table t, max_bytes_per_batch '20KB')", "REPLICA")
        is_struck = overtake(project, ["run"], write)
        database.sql("DELETE FROM t WHERE id = 1")
        project.silt("run")
        assert project.rows("SELECT count(*), count(DISTINCT id) FROM m") == [["699", "699"]]
        project.silt("drop", "m", "--yes")
        if not is_struck:
            break
    assert write > 30


def test_a_rebuild_may_be_overtaken(tmp_path):
    project = Project(tmp_path / "project")
    project.mirror("m", "FILES (path 'in', max_files_per_batch 1)", "APPEND")
    for number in range(2):
        project.write(f"in/{number}.csv", f"id\n{number}\n")
    project.silt("run")
    for write in itertools.count(0, STEP):
        is_struck = overtake(project, ["run", "--full-refresh"], write)
        assert project.rows("SELECT id FROM m ORDER BY id") == [["0"], ["1"]]
        if not is_struck:
            break
    assert write > 30
