"""Work that is large enough to be shared among threads. `./dev sanitize thread` runs it too."""

import pytest

ROWS = 300_000


@pytest.mark.parametrize("form", ["json", "csv", "parquet"])
def test_the_number_of_threads_changes_no_result(project, form):
    rows = f"SELECT i AS id, i % 3 AS part, 'row ' || i AS text FROM range({ROWS}) r(i)"
    (project.folder / "in").mkdir()
    project.silt("sql", "--output", f"in/0.{form}", rows)
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id), partitioned_by (part)"
    project.mirror("one", "FILES (path 'in')", kind)
    project.mirror("many", "FILES (path 'in')", kind)
    changed = f"SELECT id, part, if(id % 7 = 0, 'new', text) AS text FROM ({rows})"
    for number in (1, 2):
        project.silt("run", "one", "--threads", 1)
        project.silt("run", "many", "--threads", 4)
        project.silt("sql", "--output", f"in/{number}.{form}", changed)
    digest = "SELECT count(*), sum(hash(id, part, text)) FROM "
    expected = project.rows(f"{digest} ({changed})")
    assert project.rows(digest + "one") == project.rows(digest + "many") == expected
