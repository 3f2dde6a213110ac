"""`silt import`. The program starts it, with the request as JSON in the last argument."""

import contextlib
import importlib
import importlib.util
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from silt.errors import Error, ProjectError
from silt.importers import program, secrets
from silt.importers.conversion import Conversion
from silt.importers.sql_text import table_name

# For each tool: the modules that its importer needs, and the programs that may have them.
NEEDS = {
    "dbt": (["dbt.cli", "dbt.adapters.duckdb", "sqlglot"], ["dbt"]),
    "sqlmesh": (["sqlmesh", "yaml"], ["sqlmesh"]),
    "lakeflow": (["sqlglot", "yaml"], []),
}
OFFLINE = {
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "MAX_FORK_WORKERS": "1",
}


def has_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ImportError:
        return False


def find_tool(request: dict[str, Any]) -> None:
    """Goes on in the Python of the tool's own environment, if this one lacks the tool."""
    modules, programs = NEEDS[request["tool"]]
    missing = [name for name in modules if not has_module(name)]
    if not missing:
        return
    for path in filter(None, map(shutil.which, [] if request["has_chosen_python"] else programs)):
        if (python := Path(path).resolve().with_name("python")).exists():
            chosen = json.dumps({**request, "has_chosen_python": True})
            os.execv(python, [str(python), *sys.orig_argv[1:-1], chosen])
    raise ProjectError(
        f"silt import {request['tool']} needs {', '.join(missing)}, which {sys.executable} lacks. "
        f"Run pip install 'silt-lake[{request['tool']}]', or name another Python with --python."
    )


def counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def report_text(conversion: Conversion, folder: str, readiness: dict[str, int]) -> str:
    total = counted(len(conversion.models) + len(conversion.lost), "model", "models")
    lines = [f"Converted {len(conversion.models)} of {total} into {conversion.destination}.", ""]
    if conversion.notes:
        lines += [f"Left out or changed in meaning, by place in {folder}:", ""]
        lines += [f"{n.place}: {n.problem}.\n    {n.remedy}." for n in conversion.notes] + [""]
    ready, lacking, broken = readiness.values()
    closing = [f"{ready} of {total} {'is' if ready == 1 else 'are'} ready to run."]
    closing += [f"{counted(lacking, 'waits', 'wait')} for a table or file."] * bool(lacking)
    closing += [f"{counted(broken, 'needs', 'need')} an edit, there or upstream."] * bool(broken)
    return "\n".join([*lines, " ".join([*closing, "Next: silt check, then silt run."])])


def report_json(conversion: Conversion, files: list[str], readiness: dict[str, int]) -> str:
    return json.dumps(
        {
            "project": str(conversion.destination),
            "files": files,
            "models": [{"name": table_name(m.name), "file": m.file} for m in conversion.models],
            "unconverted": [
                {"name": table_name(lost.name) if lost.name else None, "file": lost.place.file}
                for lost in conversion.lost
            ],
            "notes": [
                {
                    "file": n.place.file,
                    "line": n.place.line,
                    "problem": n.problem,
                    "remedy": n.remedy,
                }
                for n in conversion.notes
            ],
            **readiness,
        },
        ensure_ascii=False,
    )


def run(request: dict[str, Any], scratch: Path) -> str:
    from silt.importers import review, sources, writer

    original = Path(request["folder"]).resolve()
    conversion = Conversion(original, Path(request["destination"]).resolve())
    writer.present_config(conversion.destination)
    importer = importlib.import_module(f"silt.importers.{request['tool']}.convert")
    with contextlib.suppress(OSError):
        os.chdir(original)  # A project's code takes relative paths to start there.
    importer.convert(conversion, scratch, request["dialect"])
    conversion.models.sort(key=lambda model: model.file)
    if not request["copies_sources"]:
        conversion.databases.clear()
    tables = sources.SourceTables(conversion, scratch)
    readiness = vars(review.Review(conversion, scratch, tables).run())
    files = writer.write_project(conversion, names_python=request["has_chosen_python"])
    tables.copy(conversion.destination, with_rows=True)
    conversion.notes = sorted(set(conversion.notes))
    if request["json"]:
        return report_json(conversion, files, readiness)
    return report_text(conversion, request["folder"], readiness)


def main() -> None:
    sys.dont_write_bytecode = True
    request = json.loads(sys.argv[-1])
    program.path = request["program"]
    os.environ.update(OFFLINE)
    warnings.simplefilter("ignore")  # Those of the tools' libraries are of no use to the reader.
    try:
        find_tool(request)
        # What the tools and the project's code print is no part of the report.
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
            report = run(request, Path(scratch))
    except (Error, OSError) as error:
        print(f"error: {secrets.masked(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ProjectError) else 1)
    print(secrets.masked(report))
