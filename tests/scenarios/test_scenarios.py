"""Plays each *.scenario file. README.md describes the format."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from harness import ENVIRONMENT, SILT, Project

HERE = Path(__file__).resolve().parent
DIRECTIVE = re.compile(r"(#|@file|\$|!|\?)(?: (.*))?")
BEYOND_POLARS = re.compile(r'"delta\.columnMapping\.mode": ?"(name|id)"|"typeWidening')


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


def install_commands(folder, databases):
    """Returns an environment with the commands of README.md on its PATH."""
    folder.mkdir()
    (folder / "silt").symlink_to(SILT.resolve())
    for name, command in {
        "python": [sys.executable],
        "edit-log": [sys.executable, str(HERE / "edit_log.py")],
        **{name: database.client for name, database in databases.items()},
    }.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    urls = {f"{name.upper()}_URL": database.url for name, database in databases.items()}
    return {**ENVIRONMENT, **urls, "PATH": f"{folder}:{ENVIRONMENT['PATH']}"}


def play(step, project, environment):
    """Returns what went wrong, if anything did."""
    if step.directive == "@file":
        project.write(step.argument, "".join(line + "\n" for line in step.body))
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


def comparable(value):
    if isinstance(value, dict):
        return [(name, comparable(item)) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return value


def bag(frame):
    return Counter(repr(comparable(row)) for row in frame.select(sorted(frame.columns)).to_dicts())


def compare_with_polars(project, scratch):
    tables = [
        log.parent
        for log in sorted(project.folder.glob("warehouse/**/_delta_log"))
        if not any(part.startswith("_") for part in log.parent.relative_to(project.folder).parts)
        and not any(BEYOND_POLARS.search(commit.read_text()) for commit in log.glob("*.json"))
    ]
    if not tables:
        return
    # From a project of its own, since a scenario may end with a broken one.
    reader = Project(scratch)
    copies = (f"COPY (FROM delta.`{table}`) TO '{i}.parquet'" for i, table in enumerate(tables))
    reader.silt("sql", ";".join(copies))
    for i, table in enumerate(tables):
        ours = pl.from_arrow(pq.read_table(scratch / f"{i}.parquet"))
        theirs = pl.read_delta(str(table))
        assert sorted(ours.columns) == sorted(theirs.columns), table
        assert bag(ours) == bag(theirs), table


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.scenario")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_scenario(path, tmp_path, request):
    project = Project(tmp_path / "project")
    databases = {
        name: request.getfixturevalue(name).new_database()
        for name in ("postgres", "mysql")
        if f"{name.upper()}_URL" in path.read_text(encoding="utf-8")
    }
    environment = install_commands(tmp_path / "bin", databases)
    faults = [
        f"{path.relative_to(HERE)}:{step.line}: {fault}"
        for step in parse(path)
        if (fault := play(step, project, environment))
    ]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
    compare_with_polars(project, tmp_path / "reader")
