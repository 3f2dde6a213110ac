"""A file that changes between its listing and its reading is never read as a mixture or a part."""

import itertools

import pytest
from harness import Project

from .disk import Disk

KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"


def rows(*ids):
    return "id,v\n" + "".join(f"{id},{id}\n" for id in ids)


def overwrite(project, name, text):
    project.write(name, text)


def rename_over(project, name, text):
    project.write(f"{name}.tmp", text).rename(project.folder / name)


def interrupted_runs(tmp_path, prepare, change):
    """Each project after a run in which `change` came before another write, and what it printed."""
    for write in itertools.count():
        project = Project(tmp_path / str(write) / "project")
        prepare(project)
        run = Disk(project, tmp_path / str(write) / "journal").start(["run"], "stall", write)
        run.await_stall()
        has_ended = run.process.poll() is not None
        change(project)
        code, printed = run.finish()
        assert code == 0, printed
        if has_ended:
            return
        yield project, printed


@pytest.mark.parametrize(
    ("header", "replace"),
    [
        ("kind SEED (path 'in.csv')", overwrite),
        (f"source FILES (path 'in.csv'), kind {KEYED}", rename_over),
    ],
)
def test_a_replaced_export_is_read_whole(tmp_path, header, replace):
    def prepare(project):
        query = "" if "SEED" in header else "SELECT id, v FROM @source"
        project.write("models/t.sql", f"MODEL (name t, {header}); {query}")
        project.write("in.csv", rows(1, 2))

    # The old size ends within the first row's last cell.
    runs = interrupted_runs(tmp_path, prepare, lambda p: replace(p, "in.csv", rows(12345, 6)))
    for project, printed in runs:
        found = project.rows("SELECT id, v FROM t ORDER BY id")
        assert found in ([["1", "1"], ["2", "2"]], [["6", "6"], ["12345", "12345"]])
        if "changed while it was being read" in printed:
            return
    pytest.fail("the file never changed between its listing and its reading")


@pytest.mark.parametrize(("ids", "is_rewritten"), [((1, 2, 3, 4), False), ((7, 8, 9, 4), True)])
def test_a_grown_file_is_resumed_only_if_it_still_starts_alike(tmp_path, ids, is_rewritten):
    def prepare(project):
        project.mirror("t", "FILES (path 'in', max_files_per_batch 1)")
        project.write("in/b.csv", rows(1, 2))
        project.silt("run")
        project.write("in/a.csv", rows(0))
        project.write("in/b.csv", rows(1, 2, 3))

    runs = interrupted_runs(tmp_path, prepare, lambda p: overwrite(p, "in/b.csv", rows(*ids)))
    # Some write of the first batch lies between the listing and the second batch.
    project, printed = next(
        (project, printed)
        for project, printed in runs
        if "being read" in printed or ["4"] not in project.rows("SELECT id FROM t")
    )
    assert ("being read" in printed) == is_rewritten
    project.silt("run")
    assert {int(id) for (id,) in project.rows("SELECT id FROM t")} == {0, 1, 2, *ids}
