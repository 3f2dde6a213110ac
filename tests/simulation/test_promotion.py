"""Nobody sees a part of a promotion, wherever it stops."""

import itertools
import shutil

import pytest
from harness import Project

from .disk import Disk

TOTALS = "SELECT (SELECT sum(n) FROM silver), (SELECT sum(n) FROM gold), (FROM total)"
PROMOTE = ["promote", "b", "--yes"]


@pytest.fixture
def built(tmp_path):
    """A branch has 10 in each of three tables where the warehouse has 1."""
    project = Project(tmp_path / "built")
    project.write("landing/1.csv", "id,n\n1,1\n")
    project.mirror("bronze", "FILES (path 'landing')", "APPEND")
    project.mirror("silver", "STREAM (table bronze)", "APPEND")
    project.mirror("gold", "STREAM (table silver)")
    project.write("models/total.sql", "MODEL (name total, kind FULL); SELECT sum(n) n FROM gold")
    project.silt("run")
    silver = project.folder / "models/silver.sql"
    silver.write_text(silver.read_text().replace("*", "id, n * 10 AS n"))
    project.silt("run", "--branch", "b")
    project.write("landing/2.csv", "id,n\n2,2\n")
    return project.folder


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "step"), [("crash", 2), ("stall", 5)])
def test_a_promotion_may_stop_at_any_write(tmp_path, built, fault, step):
    seen = set()
    for write in itertools.count(0, step):
        project = Project(shutil.copytree(built, tmp_path / str(write)))
        disk = Disk(project, tmp_path / f"journal-{write}")
        promoter = disk.start(PROMOTE, fault, write)
        promoter.await_stall()
        ((first, *others),) = project.rows(TOTALS)
        assert others == [first, first], write
        seen.add(first)
        code, printed = promoter.finish()
        assert code == 0 or fault == "crash", printed
        if code != 0 and first == "1":
            project.silt(*PROMOTE)
        project.silt("run")
        assert project.rows(TOTALS) == [["30", "30", "30"]], write
        if len(disk.calls()) < write or (code == 0 and fault == "crash"):
            break
    assert seen == {"1", "10"}


@pytest.mark.slow
def test_a_reader_that_cannot_finish_a_promotion_sees_none_of_it(tmp_path, built):
    for write in itertools.count(0, 3):
        project = Project(shutil.copytree(built, tmp_path / str(write)))
        disk = Disk(project, tmp_path / f"journal-{write}")
        disk.start(PROMOTE, "crash", write).finish()
        if (project.table_path("silver") / f"_delta_log/{1:020}.json").exists():
            break
    code, printed = disk.start(["sql", "--format", "csv", TOTALS], "full", 0).finish()
    assert code == 0 and "is unfinished" in printed and printed.endswith("1,1,1\n"), printed
    assert project.rows(TOTALS) == [["10", "10", "10"]]


def test_a_purge_removes_a_log_that_a_promotion_has_half_removed(built):
    project = Project(built)
    project.silt(*PROMOTE)
    (promotion,) = built.glob("warehouse/_silt/promotions/0*")
    commit = project.table_path("silver") / f"_delta_log/{1:020}.json"
    left = project.write(promotion / "logs/0" / commit.name, commit.read_text())
    project.silt("purge", "*", "--yes")
    assert not left.exists()
