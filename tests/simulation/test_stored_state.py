"""What was stored in each format is continued from, and damage to it is never passed over."""

import json
import tarfile
from pathlib import Path

import pytest
from harness import Project

from .fixture import builds, last_records
from .server_fixture import FOLLOWED

FIXTURES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))


def unpack(fixture, folder):
    project = Project(folder)
    with tarfile.open(fixture) as archive:
        archive.extractall(folder, filter="data")
    return project, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_warehouse_is_continued_without_a_reload(tmp_path, fixture):
    project, expected = unpack(fixture, tmp_path)
    before = builds(project)
    project.silt("run", "--now", expected["now"])
    assert sorted(line for (line,) in project.rows(expected["query"])) == expected["lines"]
    assert builds(project) == before


@pytest.mark.parametrize("product", ["postgres", "mysql"])
def test_a_stored_place_in_a_log_is_continued_from(tmp_path, request, product):
    FOLLOWED[product](request.getfixturevalue(product)).check(tmp_path)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short, Path.unlink])
@pytest.mark.parametrize("part", ["progress", "state"])
def test_damaged_state_is_an_error_that_names_the_file(tmp_path, part, damage):
    project, expected = unpack(FIXTURES[-1], tmp_path)
    victims = {}
    for name, record in last_records(project).items():
        files = record.parent.parent.glob("state/*")
        named = [path for path in files if path.name in record.read_text()]
        if part == "progress" or named:
            victims[name] = record if part == "progress" else min(named)
    assert len(victims) > 10
    # In the order of their dependencies, so that each has new input and only its own damage.
    for name, path in sorted(victims.items(), key=lambda victim: int(victim[0][1:])):
        sound, commits = path.read_bytes(), set(project.table_path(name).glob("_delta_log/*"))
        damage(path)
        done = project.silt("run", f"+{name}", "--now", expected["now"], code=None)
        assert done.returncode != 0 and path.name in done.stderr, f"{name}: {done}"
        assert "--full-refresh" in done.stderr
        assert set(project.table_path(name).glob("_delta_log/*")) == commits
        path.write_bytes(sound)
    project.silt("run", "--now", expected["now"])
    assert sorted(line for (line,) in project.rows(expected["query"])) == expected["lines"]


def test_a_newer_format_is_refused(tmp_path):
    project, expected = unpack(FIXTURES[-1], tmp_path)
    record = last_records(project)["m0"]
    record.write_text(json.dumps({"format": 1000}))
    done = project.silt("run", "m0", "--now", expected["now"], code=1)
    assert "newer" in done.stderr
