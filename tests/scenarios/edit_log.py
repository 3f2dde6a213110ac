"""Changes a commit into one that another writer might have made.

Usage: edit-log TABLE VERSION ACTION CODE

Runs the Python CODE for each ACTION of the commit, with the action's fields in `a`. The statistics
of an add are in `stats`, and the columns of a metaData in `fields`.
"""

import json
import sys
from pathlib import Path


def edit(action, code):
    stats = json.loads(action.get("stats") or "{}")
    schema = json.loads(action.get("schemaString", "{}"))
    stats_text = action.get("stats")
    exec(code, {"a": action, "stats": stats, "fields": schema.get("fields")})
    if stats_text and action.get("stats") == stats_text:
        action["stats"] = json.dumps(stats)
    if schema:
        action["schemaString"] = json.dumps(schema)


def main(table, version, kind, code):
    path = Path("warehouse", *table.split("."), "_delta_log", f"{int(version):020}.json")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    actions = [line[kind] for line in lines if kind in line]
    if not actions:
        sys.exit(f"{path} has no {kind}")
    for action in actions:
        edit(action, code)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
