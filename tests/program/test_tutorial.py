"""Follows docs/tutorial.md: writes its models, runs its commands, and compares what they print."""

import re
import subprocess

from harness import ENVIRONMENT, ROOT, SILT


def test_the_tutorial_works_as_written(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    variables = {**ENVIRONMENT, "PATH": f"{SILT.parent}:{ENVIRONMENT['PATH']}"}
    shown, printed, output = [], [], None
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "sql":
            (tmp_path / block.split()[1]).write_text(block)
        elif language == "sh":
            command = ["bash", "-ec", block]
            output = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
        else:
            shown.append(block)
            printed.append(output)
    assert shown and printed == shown
