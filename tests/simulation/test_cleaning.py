"""A delivery that replaces a loaded file is not cleaned away with it, whenever it comes."""

import pytest
from harness import Project

from .disk import Disk

CLAIM = ".silt-cleaning.a.csv"
ARCHIVE = "archive, archive_path 'done'"


def set_up(project, path, cleaning):
    options = "" if cleaning == "off" else f", retention '0 seconds', clean_source {cleaning}"
    project.mirror("m", f"FILES (path '{path}'{options})", "APPEND")


def deliver(project, number, name="a.csv"):
    project.write("next.tmp", f"id\n{number}\n").rename(project.folder / "in" / name)


def landed(project):
    return [path.name for path in (project.folder / "in").iterdir()]


def prepare(folder, path, cleaning):
    project = Project(folder / "project")
    set_up(project, path, cleaning)
    project.write("in/a.csv", "id\n1\n")
    return project, Disk(project, folder / "journal")


def write_that_claims(folder, path, cleaning):
    _, disk = prepare(folder / "rehearsal", path, cleaning)
    assert disk.start(["run"]).finish()[0] == 0
    names = [name.name for _, _, name in disk.calls()]
    # The journal has two lines for a rename, and the last of those is the one write.
    for write in reversed(range(names.index(CLAIM))):
        project, disk = prepare(folder / f"search-{write}", path, cleaning)
        disk.start(["run"], "crash", write).finish()
        if landed(project) == ["a.csv"]:
            return write
    raise AssertionError(names)


def check(project, numbers, cleaning, is_first_overwritten=False):
    for _ in range(2):
        project.silt("run")
    assert project.rows("SELECT id FROM m ORDER BY id") == [[str(each)] for each in numbers]
    assert landed(project) == []
    archived = sorted(path.read_text() for path in project.folder.glob("done/*"))
    kept = numbers[is_first_overwritten:] if cleaning == ARCHIVE else []
    assert archived == [f"id\n{each}\n" for each in kept]


@pytest.mark.parametrize(
    ("path", "cleaning"), [("in", "delete"), ("in/a*.csv", ARCHIVE), ("in/a.csv", "delete")]
)
def test_a_delivery_or_a_crash_may_come_at_any_moment(tmp_path, path, cleaning):
    first = write_that_claims(tmp_path, path, cleaning)
    for write in (first, first + 1):
        project, disk = prepare(tmp_path / f"stall-{write}", path, cleaning)
        stalled = disk.start(["run"], "stall", write)
        stalled.await_stall()
        deliver(project, 2)
        assert stalled.finish()[0] == 0
        check(project, [1, 2], cleaning, is_first_overwritten=write == first)

    # A crash leaves the loaded file claimed, alone or beside a new one, or the new one claimed.
    for number, name in enumerate([None, "a.csv", CLAIM]):
        project, disk = prepare(tmp_path / f"crash-{number}", path, cleaning)
        disk.start(["run"], "crash", first + 1).finish()
        assert landed(project) == [CLAIM]
        if name:
            deliver(project, 2, name)
        check(project, [1, 2] if name else [1], cleaning, is_first_overwritten=name == CLAIM)


def test_a_file_stays_in_its_place_if_it_cannot_be_archived(tmp_path):
    project, _ = prepare(tmp_path, "in", ARCHIVE)
    obstacle = project.write("done", "")
    assert "could not be cleaned away" in project.silt("run").stderr
    assert landed(project) == ["a.csv"]
    obstacle.unlink()
    check(project, [1], ARCHIVE)


def test_a_claimed_file_comes_back_once_cleaning_is_off(tmp_path):
    write = write_that_claims(tmp_path, "in", "delete")
    project, disk = prepare(tmp_path, "in", "delete")
    disk.start(["run"], "crash", write + 1).finish()
    set_up(project, "in", "off")
    project.silt("plan")
    assert landed(project) == [CLAIM]
    for _ in range(2):
        project.silt("run")
    assert landed(project) == ["a.csv"]
    assert project.rows("SELECT id FROM m") == [["1"]]


def test_a_name_may_be_too_long_to_be_claimed(tmp_path):
    project, _ = prepare(tmp_path, "in", "delete")
    project.write(f"in/{'b' * 250}.csv", "id\n2\n")
    check(project, [1, 2], "delete")
