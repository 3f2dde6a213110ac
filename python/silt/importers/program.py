"""The silt program that has started the import. The importers ask it, and load no engine."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any

from silt.errors import Error

path = "silt"


def ask(folder: Path, *arguments: str, script: str | None = None) -> Any:
    """What the command prints with --json. Raises Error if it prints nothing."""
    done = subprocess.run(
        [path, *arguments, "--json"],
        cwd=folder,
        input=script or "",
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if done.returncode != 0 and (script is not None or not done.stdout.strip()):
        raise Error(done.stderr.strip().removeprefix("error: "))
    return json.loads(done.stdout) if done.stdout.strip() else None


@functools.cache
def keywords() -> frozenset[str]:
    """The words that must be quoted to be names."""
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    return frozenset(row["keyword_name"] for row in ask(Path(__file__).parent, "sql", script=query))
