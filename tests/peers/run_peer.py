"""Plays the rounds through dbt or SQLMesh, in the project that is the current folder.

Usage: run_peer.py dbt|sqlmesh OUTPUT ROUND...

A round is a file of statements on the schema raw, named by the hour at which the run follows. After
each, every table and view goes to OUTPUT/<round>/<name>.parquet. It runs in the peers' environment.
"""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import time_machine

DATABASE = "peer.duckdb"


def run_dbt(now, is_first):
    from dbt.cli.main import dbtRunner

    # For the project's stand-in for the database's clock.
    os.environ["ROUND_TIME"] = f"{now:%Y-%m-%d %H:%M:%S}"
    with time_machine.travel(now):
        result = dbtRunner().invoke(["build", "--no-version-check", "--profiles-dir", "."])
    if not result.success:
        sys.exit(f"dbt failed: {result.exception}")


def run_sqlmesh(now, is_first):
    from sqlmesh import Context
    from sqlmesh.core.console import configure_console

    configure_console()
    with time_machine.travel(now):
        context = Context(paths=".")
        if is_first:
            context.plan(auto_apply=True, no_prompts=True, skip_tests=True, execution_time=now)
        elif not context.run(execution_time=now, skip_janitor=True).is_success:
            sys.exit("SQLMesh failed")
        context.close()


def export(folder):
    folder.mkdir(parents=True)
    with duckdb.connect(DATABASE) as database:
        names = database.sql(
            "SELECT table_schema || '.' || table_name FROM information_schema.tables "
            "WHERE table_schema <> 'raw' AND table_schema NOT LIKE 'sqlmesh%'"
        ).fetchall()
        for (name,) in names:
            database.sql(f"FROM {name}").write_parquet(str(folder / f"{name}.parquet"))


def main(tool, output, *rounds):
    for number, path in enumerate(map(Path, rounds)):
        with duckdb.connect(DATABASE) as database:
            database.execute("CREATE SCHEMA IF NOT EXISTS raw;" + path.read_text())
        now = datetime.fromisoformat(path.stem).replace(tzinfo=UTC)
        {"dbt": run_dbt, "sqlmesh": run_sqlmesh}[tool](now, is_first=number == 0)
        export(Path(output, path.stem))


if __name__ == "__main__":
    main(*sys.argv[1:])
