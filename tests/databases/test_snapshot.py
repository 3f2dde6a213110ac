"""SNAPSHOT compares more rows than fit in memory."""

import pytest


@pytest.mark.slow
def test_larger_than_the_memory_limit(project):
    project.mirror("t.s", "SNAPSHOT (path 'export.parquet', key id)")
    digest = "SELECT count(*), sum(hash(id, a, b)) FROM "
    for turn in (0, 1):
        columns = f"id, repeat(md5(id::VARCHAR), 3) AS a, if(id % 100 = 0, {turn}, 0) AS b"
        rows = f"SELECT {columns} FROM range({turn * 1000}, {turn * 1000 + 4_000_000}) r(id)"
        project.silt("sql", f"COPY ({rows}) TO 'export.parquet'")
        project.silt("run", "--memory-limit", "250MB", "--threads", 2)
        assert project.rows(digest + "t.s") == project.rows(digest + "'export.parquet'")
