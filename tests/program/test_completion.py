"""The script that completes silt's words, in bash."""

import subprocess

import pytest
from harness import SILT

ASK = """source <(silt completion bash)
COMP_WORDS=(silt "$@"); COMP_CWORD=$#; _silt; echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["s"], "status serve sql"), (["run", "--ful"], "--full-refresh"), (["run", "go"], "gold.a")],
)
def test_bash(project, words, expected):
    project.write("models/a.sql", "MODEL (name gold.a); SELECT 1")
    project.write("models/b.py", "open('imported', 'w')")
    variables = {"PATH": f"{SILT.parent}:{project.environment['PATH']}"}
    command = ["bash", "-c", ASK, "bash", *words]
    assert (
        subprocess.check_output(command, cwd=project.folder, env=variables, text=True)
        == expected + "\n"
    )
    assert not (project.folder / "imported").exists()
