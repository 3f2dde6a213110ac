"""The ways by which work is kept from growing with a file, a table or a project give right rows."""

import pytest


@pytest.mark.parametrize("ending", ["json", "csv"])
def test_a_large_file_that_grows_is_read_on_behind_its_lines(project, ending):
    def lines(ids):
        pattern = '{{"id": {0}, "text": "a\\nb"}}\n' if ending == "json" else '{0},"a\nb"\n'
        return "".join(map(pattern.format, ids))

    project.mirror("t", "FILES (path 'landing')", "APPEND")
    text = ("id,text\n" if ending == "csv" else "") + lines(range(100_000))
    for end in (100_000, 100_001, 200_000):
        text += lines(range(text.count("a"), end))
        project.write(f"landing/log.{ending}", text)
        project.silt("run")
        assert project.rows("SELECT count(*), count(DISTINCT id) FROM t") == [[str(end)] * 2]
    assert "no new files" in project.silt("run").stdout

    project.write(f"landing/log.{ending}", text + "1,2,3\n" + lines([-1]))
    line = text.count("\n") + 1
    assert f"log.{ending}:{line}" in project.silt("run", code=1).stderr
    project.write(f"landing/log.{ending}", text.replace("150000", "150001") + lines([-1]))
    assert "was rewritten" in project.silt("run", code=1).stderr


def test_a_deep_stack_of_views_that_each_read_the_one_below_twice(project):
    """Planned for each use, it would never end."""
    project.write("models/v0.sql", "MODEL (name s.v0, kind FULL); SELECT 1 AS id, 1::BIGINT AS n")
    for n in range(1, 41):
        below = f"v{n - 1}"
        query = f"SELECT id, {below}.n + b.n AS n FROM s.{below} JOIN s.{below} b USING (id)"
        project.write(f"models/v{n}.sql", f"MODEL (name s.v{n}, kind VIEW); {query}")
    project.write("models/top.sql", "MODEL (name top, kind FULL); SELECT n FROM s.v40")
    project.silt("run")
    assert project.rows("FROM top") == [[str(2**40)]]


@pytest.mark.parametrize(("key", "count"), [("i", 1_000_001), ("i % 1000000", 1_000_000)])
def test_a_large_first_build_from_a_table_has_each_key_once(project, key, count):
    project.silt("sql", f"CREATE TABLE a AS SELECT {key} AS id, i FROM range(1000001) r(i)")
    project.mirror("t", "STREAM (table a)", "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by i)")
    project.silt("run")
    assert project.rows("SELECT count(*), count(DISTINCT id), max(i) FROM t") == [
        [str(count), str(count), "1000000"]
    ]
