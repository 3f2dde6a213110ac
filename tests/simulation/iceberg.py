"""Iceberg must show a version of the Delta table, and after a clean run the newest."""

import json


def find_iceberg_fault(project, tables, is_current):
    checks = []
    for table in tables:
        folder = project.table_path(table.name)
        commits = [int(path.name[:20]) for path in folder.glob("_delta_log/[0-9]*[0-9].json")]
        numbers = [
            int(path.name[1:].split(".")[0]) for path in folder.glob("metadata/v*.metadata.json")
        ]
        if not numbers:
            if is_current and commits:
                return f"{table.name} was never published"
            continue
        name = f"v{max(numbers)}.metadata.json"
        version = int(
            json.loads((folder / "metadata" / name).read_text())["properties"]["silt.delta-version"]
        )
        hint = folder / "metadata" / "version-hint.text"
        if is_current and (version != max(commits) or hint.read_text() != str(max(numbers))):
            return f"{table.name} is at version {max(commits)}, and its Iceberg table at {version}"
        ours, theirs = (
            f"FROM {table.name} VERSION AS OF {version}",
            f"FROM iceberg.`{folder}/metadata/{name}`",
        )
        differing = f"({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours})"
        checks.append(f"SELECT '{table.name}', row::VARCHAR FROM ({differing}) row")
    if not checks:
        return None
    done = project.silt("sql", "--format", "csv", " UNION ALL ".join(checks), code=None)
    is_same = done.returncode == 0 and len(done.stdout.splitlines()) == 1
    return None if is_same else f"the Iceberg side differs: {done.stdout}{done.stderr}"
