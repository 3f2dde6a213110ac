"""Plays *.scenario files. scenarios/README.md describes the format."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import SILT

FOLDER = Path(__file__).resolve().parent / "scenarios"
SCENARIOS = sorted(FOLDER.glob("*/*.scenario"))
DIRECTIVE = re.compile(r"(#|@file|\$|!|\?)(?: (.*))?")


@dataclass
class Step:
    line: int
    directive: str
    argument: str
    body: list[str] = field(default_factory=list)


def parse(path):
    steps = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        if match := DIRECTIVE.fullmatch(line):
            steps.append(Step(number, match[1], match[2] or ""))
        elif line.startswith("  ") and steps[-1].directive != "@file" and not steps[-1].body:
            steps[-1].argument += " " + line.strip()
        else:
            steps[-1].body.append(line)
    for step in steps:
        while step.body and not step.body[-1]:
            step.body.pop()
        assert step.directive not in "#$" or not step.body, f"{path}:{step.line}: stray text below"
    return [step for step in steps if step.directive != "#"]


def install_commands(folder, databases, environment):
    """Returns an environment with the commands of README.md on its PATH."""
    folder.mkdir()
    (folder / "silt").symlink_to(SILT.resolve())
    for name, command in {
        "python": [sys.executable],
        "edit-log": [sys.executable, str(FOLDER / "edit_log.py")],
        **{name: database.client for name, database in databases.items()},
    }.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    urls = {f"{name.upper()}_URL": database.url for name, database in databases.items()}
    return {**environment, **urls, "PATH": f"{folder}:{environment['PATH']}"}


def play(step, project, environment, edit):
    """Returns what went wrong, if anything did."""
    if step.directive == "@file":
        project.write(step.argument, edit(step.argument, "".join(f"{x}\n" for x in step.body)))
        return None
    code, command = "0", ["bash", "-eo", "pipefail", "-c", step.argument]
    if step.directive == "!":
        code, script = step.argument.split(" ", 1)
        command = ["bash", "-c", script]
    elif step.directive == "?":
        command = ["silt", "sql", "--format", "csv", step.argument]
    done = subprocess.run(
        command,
        cwd=project.folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    said = (done.stdout + done.stderr).strip()
    print(f"{step.line}: {step.directive} {step.argument}\n{said}")
    if done.returncode != int(code):
        return f"exit {done.returncode}, expected {code}: {said}"
    if step.directive == "!":
        absent = [text for text in step.body if text.lower() not in said.lower()]
        return f"{absent} not in: {said}" if absent else None
    rows = done.stdout.splitlines()[1:]
    return f"rows {rows}, expected {step.body}" if step.body and rows != step.body else None


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def play_all(path, project, commands, request, edit=lambda name, text: text):
    """`commands` is a folder to make. `edit` may change each file that the scenario writes."""
    databases = {
        name: request.getfixturevalue(name).new_database()
        for name in ("postgres", "mysql")
        if f"{name.upper()}_URL" in path.read_text(encoding="utf-8")
    }
    environment = install_commands(commands, databases, project.environment)
    faults = [
        f"{name_of(path)}:{step.line}: {fault}"
        for step in parse(path)
        if (fault := play(step, project, environment, edit))
    ]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
