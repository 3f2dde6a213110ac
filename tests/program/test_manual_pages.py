"""Follows pages of the manual: writes their files, runs their commands and compares the output."""

import re
import subprocess

import pytest
from harness import ENVIRONMENT, ROOT, SILT

from tools import command_reference

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def follow(name, folder):
    """Returns the outputs that the page shows, and those that were printed in their places."""
    page = (ROOT / "docs" / name).read_text()
    variables = {**ENVIRONMENT, "PATH": f"{SILT.parent}:{ENVIRONMENT['PATH']}"}
    shown, printed, output = [], [], ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language in ("sql", "yaml"):
            path = folder / block.split()[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(block)
        elif language == "sh":
            command = ["bash", "-ec", block]
            output = subprocess.check_output(command, cwd=folder, env=variables, text=True)
        else:
            shown.append(block)
            printed.append(output)
    return shown, printed


@pytest.mark.parametrize("name", ["tutorial.md", "branches.md"])
def test_a_page_works_as_written(tmp_path, name):
    shown, printed = follow(name, tmp_path)
    assert shown and printed == shown


def test_the_manuals_unit_tests_pass(tmp_path, project):
    (tmp_path / "silt.yaml").unlink()
    project.silt("init")
    follow("testing.md", tmp_path)
    assert "2 tests, 0 failed" in project.silt("test").stdout


def test_the_command_reference_is_what_the_program_prints():
    assert command_reference.PAGE.read_text() == command_reference.render(SILT)


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
