"""In an object store, an index takes a few requests where a scan would read the table."""

import pytest

KEYS = "SELECT md5(i::VARCHAR) AS id, {} AS n FROM range({}, 600000, {}) r(i)"


@pytest.mark.slow
def test_a_merge_of_scattered_keys_reads_no_large_file(project, bucket, proxy):
    properties = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
    project.silt("sql", f"CREATE TABLE t {properties} AS {KEYS.format(0, 0, 1)}")
    ((path,),) = project.rows("SELECT DISTINCT _metadata.file_name FROM t")
    merge = "MERGE INTO t USING ({}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"
    for first in range(3):
        proxy.requests.clear()
        project.silt("sql", merge.format(KEYS.format(1, first, 1000)))
    requests = [str(request) for request in proxy.requests]
    assert not [request for request in requests if path in request]
    assert 0 < sum(".index" in request for request in requests) < 20
    assert project.rows("SELECT count(*), sum(n) FROM t") == [["600000", "1800"]]
