"""Tasks for Apache Airflow."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from airflow.sdk import BaseOperator

from silt.errors import Error
from silt.project import Engine, Project
from silt.result import Result

COUNTS = ("rows_read", "rows_inserted", "rows_updated", "rows_deleted", "rows_rejected")


class SiltOperator(BaseOperator):  # type: ignore[misc]
    """Runs models for the DAG run's data interval. Its XCom has a row for each model.

    A DAG run without an interval, or `use_data_interval=False`, processes all that is due.
    """

    template_fields: Sequence[str] = ("project", "models", "env")

    def __init__(
        self,
        *,
        project: str | os.PathLike[str],
        models: str | Iterable[str] = (),
        env: str | None = None,
        use_data_interval: bool = True,
        full_refresh: bool = False,
        engine: Engine | None = None,
        threads: int | None = None,
        memory_limit: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.project = os.fspath(project)
        self.models = [models] if isinstance(models, str) else list(models)
        self.env = env
        self.use_data_interval = use_data_interval
        self.full_refresh = full_refresh
        self.engine = engine
        self.threads = threads
        self.memory_limit = memory_limit

    def execute(self, context: Any) -> list[dict[str, Any]]:
        start, end = context.get("data_interval_start"), context.get("data_interval_end")
        if not self.use_data_interval or self.full_refresh or start == end:
            start = end = None
        project = Project(
            self.project, self.env, threads=self.threads, memory_limit=self.memory_limit
        )
        try:
            result = project.run(
                *self.models,
                full_refresh=self.full_refresh,
                start=start,
                end=end,
                engine=self.engine,
            )
        except Error as error:
            if error.result is not None:
                self._report(error.result)
            raise
        return self._report(result)

    def _report(self, result: Result) -> list[dict[str, Any]]:
        names = ("model", "status", "reason", "version", *COUNTS)
        rows = [{name: row[name] for name in names} for row in result]
        for row in rows:
            self.log.info("%s", row)
        return rows


def model_tasks(
    project: str | os.PathLike[str],
    models: str | Iterable[str] = (),
    env: str | None = None,
    **options: Any,
) -> dict[str, SiltOperator]:
    """Adds to the current DAG a task for each model, after those of the models that it reads.

    `options` go to each SiltOperator.
    """
    opened = Project(project, env)
    chosen = {
        row["model"] for row in opened.models(*([models] if isinstance(models, str) else models))
    }
    tasks: dict[str, SiltOperator] = {}
    # For each model, the nearest chosen ones above it.
    above: dict[str, set[str]] = {}
    for row in opened.models():
        name = row["model"]
        above[name] = {
            each
            for parent in row["depends_on"]
            for each in ({parent} if parent in chosen else above[parent])
        }
        if name in chosen:
            task_id = re.sub(r"[^\w.-]", "_", name)
            tasks[name] = SiltOperator(
                task_id=task_id, project=opened.dir, models=name, env=env, **options
            )
            tasks[name].set_upstream([tasks[parent] for parent in sorted(above[name])])
    return tasks
