"""Iceberg must show a version of the Delta table, and after a clean run the newest."""

import json
import re


def hinted(disk, name):
    return int(disk.read(f"{name}/metadata/version-hint.text"))


def find_iceberg_fault(disk, tables, is_current):
    checks, paths = [], "\n".join(disk.find(r".*\.json"))
    for table in tables:
        commits = list(map(int, re.findall(rf"(?m)^{table.name}/_delta_log/(\d+)\.json", paths)))
        numbers = list(map(int, re.findall(rf"(?m)^{table.name}/metadata/v(\d+)\.meta", paths)))
        if not numbers:
            if is_current and commits:
                return f"{table.name} was never published"
            continue
        # An interrupted VACUUM may leave the hint at earlier metadata of the same version.
        for number in {max(numbers), *([hinted(disk, table.name)] if is_current else [])}:
            path = f"{table.name}/metadata/v{number}.metadata.json"
            version = int(json.loads(disk.read(path))["properties"]["silt.delta-version"])
            if is_current and version != max(commits):
                return f"{table.name} is at version {max(commits)}, and {path} at {version}"
            ours = f"FROM {table.name} VERSION AS OF {version}"
            theirs = f"FROM iceberg.`{disk.warehouse}/{path}`"
            differing = f"({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours})"
            checks.append(f"SELECT '{path}', row::VARCHAR FROM ({differing}) row")
    if not checks:
        return None
    done = disk.project.silt("sql", "--format", "csv", " UNION ALL ".join(checks), code=None)
    is_same = done.returncode == 0 and len(done.stdout.splitlines()) == 1
    return None if is_same else f"the Iceberg side differs: {done.stdout}{done.stderr}"
