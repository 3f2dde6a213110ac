"""The scenarios, with their warehouse in a bucket."""

import itertools
import re

import pytest
from scenario_player import SCENARIOS, name_of, play_all

STORES = ["minio", "azurite"]
OWN_SETTING = re.compile(r"^warehouse: warehouse$", re.MULTILINE)


def needs_disk(path):
    """Whether it handles the warehouse's files itself, or does what only a file system can."""
    text = OWN_SETTING.sub("", path.read_text(encoding="utf-8"))
    return re.search(r"warehouse[/:]|\s(-\w+ )?warehouse\b(?! \w)|RENAME TO|edit-log|ulimit", text)


def cases():
    """The stores differ from the disk and each other only in single requests. So they take
    turns, but for races, kills, rebuilds and clones."""
    turns = itertools.cycle([*([store] for store in STORES), [], []])
    for path in itertools.filterfalse(needs_disk, SCENARIOS):
        is_for_all = re.search("concurrent|kill|rebuil|clone", name_of(path))
        for store in STORES if is_for_all else next(turns):
            yield pytest.param(store, path, id=f"{store}-{name_of(path)}")


@pytest.mark.parametrize(("store", "path"), list(cases()), indirect=["store"])
def test_scenario(path, project, bucket, tmp_path_factory, request):
    def move_warehouse(name, text):
        if name != "silt.yaml":
            return text
        return f"{OWN_SETTING.sub('', text)}warehouse: {bucket.url}/warehouse\n"

    project.write("silt.yaml", move_warehouse("silt.yaml", "name: test\n"))
    play_all(path, project, tmp_path_factory.mktemp("commands") / "bin", request, move_warehouse)
    assert not (project.folder / "warehouse").exists()
