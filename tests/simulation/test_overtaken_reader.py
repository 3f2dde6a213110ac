"""A run that stands still, and loses its lock, leaves the slot usable for the next."""

import itertools

import pytest

from .disk import Disk


@pytest.mark.slow
def test_it_may_be_overtaken_at_any_write(tmp_path_factory, project, postgres):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int)")
    project.connect(database.url)
    project.mirror("m", "CDC (connection db, table t)")
    project.silt("run")
    disk = Disk(project, tmp_path_factory.mktemp("journal"))
    for write in itertools.count(0, 2):
        database.sql(f"INSERT INTO t VALUES ({write})")
        stalled = disk.start(["run"], "stall", write, loses_locks=True)
        stalled.await_stall()
        has_ended = stalled.process.poll() is not None
        database.sql("INSERT INTO other VALUES (1)")
        for run in (disk.start(["run"], loses_locks=True), stalled):
            code, printed = run.finish()
            assert code == 0, (write, printed)
        project.silt("run")
        if has_ended:
            break
    assert project.rows("SELECT count(*) FROM m") == [[str(write // 2 + 1)]]
