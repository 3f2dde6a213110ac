"""The program's commands, as methods."""

import datetime
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from silt import native
from silt.errors import ProjectError, RunError, VerifyError, error_for
from silt.result import Result

Time = str | datetime.date | datetime.datetime
Engine = Literal["native", "spark"]


def time_text(time: Time | None) -> str | None:
    return time.isoformat() if isinstance(time, datetime.date) else time


class Project:
    """A folder with a silt.yaml, or one that is only a warehouse.

    Each call reads the project afresh and keeps nothing open, so threads can share the object.
    Models are chosen by the selectors of `silt run`, and none means all.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str] = ".",
        env: str | None = None,
        *,
        branch: str | None = None,
        threads: int | None = None,
        memory_limit: str | int | None = None,
        now: Time | None = None,
    ) -> None:
        self.dir = Path(dir).resolve()
        if not self.dir.is_dir():
            raise ProjectError(f"there is no folder {self.dir}. Start a project with silt init.")
        self._options: dict[str, Any] = {
            "folder": str(self.dir),
            "env": env,
            "branch": branch,
            "threads": None if threads is None else int(threads),
            "memory_limit": None if memory_limit is None else str(memory_limit),
            "now": time_text(now),
        }

    def __repr__(self) -> str:
        return f"silt.Project({str(self.dir)!r}, env={self._options['env']!r})"

    def run(
        self,
        *models: str,
        full_refresh: bool = False,
        start: Time | None = None,
        end: Time | None = None,
        engine: Engine | None = None,
        compare: bool = False,
        forward_only: bool = False,
    ) -> Result:
        """Processes what is new, and gives this run's rows of silt.runs."""
        return self._ask(
            "run",
            models,
            start,
            end,
            full_refresh=full_refresh,
            engine=engine,
            compare=compare,
            forward_only=forward_only,
        )

    def plan(
        self,
        *models: str,
        full_refresh: bool = False,
        start: Time | None = None,
        end: Time | None = None,
        compare: bool = False,
        forward_only: bool = False,
    ) -> Result:
        """What `run` would do, and why. It writes nothing."""
        return self._ask(
            "plan",
            models,
            start,
            end,
            full_refresh=full_refresh,
            compare=compare,
            forward_only=forward_only,
        )

    def backfill(
        self,
        model: str,
        start: Time,
        end: Time,
        *,
        dry_run: bool = False,
        engine: Engine | None = None,
    ) -> Result:
        """Redoes the half-open range there and downstream. A dry run gives the plan."""
        task = "plan" if dry_run else "run"
        return self._ask(task, (model,), start, end, is_backfill=True, engine=engine)

    def verify(self, *models: str, strict: bool = False) -> Result:
        """Compares tables with a recomputation. With `strict`, each must be recomputable."""
        result = self._ask("verify", models)
        passing = {"equal"} if strict else {"equal", "unverifiable"}
        faults = [row for row in result if row["result"] not in passing]
        if faults:
            lines = (f"{row['model']}: {row['result']}: {row['detail']}" for row in faults)
            raise VerifyError("\n".join(lines), result)
        return result

    def diff(self, *models: str, samples: int = 5) -> Result:
        """How the tables of the project's branch differ from the warehouse's."""
        return self._ask("diff", models, samples=int(samples))

    def status(self, *models: str) -> Result:
        """Each model's state, freshness, mark and lag."""
        return self._ask("status", models)

    def models(self, *models: str) -> Result:
        """Each model's kind, file and the models that it reads, which come before it."""
        return self._ask("models", models)

    def sql(self, statements: str, tables: Mapping[str, Any] | None = None) -> Result:
        """Gives the last statement's rows. They can read data frames by their names in `tables`."""
        _, rows = native.call("sql", tables, script=statements, **self._options)
        if rows is None:
            _, rows = native.call("sql", script="SELECT true AS done LIMIT 0")
        assert rows is not None
        return Result(rows)

    def _ask(
        self,
        task: str,
        models: tuple[str, ...],
        start: Time | None = None,
        end: Time | None = None,
        **request: Any,
    ) -> Result:
        if not all(isinstance(model, str) for model in models):
            raise TypeError("give each model as an argument of its own, as in run('a', 'b+')")
        request |= {"models": models, "start": time_text(start), "end": time_text(end)}
        reply, rows = native.call(task, None, **request, **self._options)
        assert rows is not None
        result = Result(rows)
        if reply["exit_code"] != 0:
            troubled = [row for row in result if row["status"] in ("failed", "skipped")]
            lines = (f"{row['model']}: {row['error'] or row['reason']}" for row in troubled)
            raise error_for(reply["exit_code"], RunError)("\n".join(lines), result)
        return result
