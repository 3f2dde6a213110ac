"""What CDC keeps of the source's rows is purged, and it goes on without a comparison."""

from following import Following
from traces import traces


def test_the_rows_kept_for_history_are_purged(project, postgres):
    rows = "INSERT INTO t VALUES (1, 'zz.erase'), (2, 'kept')"
    following = Following(
        project, postgres.new_database(), f"CREATE TABLE t (id INT PRIMARY KEY, v TEXT); {rows}"
    )
    following.after("DELETE FROM t WHERE id = 1")
    project.silt("sql", "DELETE FROM m.history WHERE id = 1; DELETE FROM m.trail WHERE id = 1")
    assert "trail/_silt/state" in " ".join(traces(project.folder, "zz.erase"))
    project.silt("purge", "m.*", "--yes")
    assert traces(project.folder, "zz.erase") == []
    assert "compar" not in following.after("UPDATE t SET v = 'new'")
