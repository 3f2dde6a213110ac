"""Follows one project of random views through rounds of random changes."""

import datetime
import json
import random

from harness import Project

from .expressions import INEXACT
from .generator import Generator
from .tables import START, Changes

VIEWS_PER_SEED = 50
ROUNDS = 3


def comparison(model, with_names):
    """A statement that gives one row, with the differences between a view and its query."""
    columns = model.query.columns
    # An average from a stored sum and count may differ from DuckDB's in its last bits.
    values = ", ".join(c.sql + ("::FLOAT" if c.kind == INEXACT else "") for c in columns)
    names = f"(SELECT list(column_name) FROM (DESCRIBE {model.name}))" if with_names else "NULL"
    return f"""
        WITH expected AS MATERIALIZED (SELECT {values} FROM ({model.query.sql})),
            stored AS MATERIALIZED (SELECT {values} FROM {model.name})
        SELECT {names} AS names, list(line) AS differences FROM (
            SELECT 'missing ' || r::VARCHAR AS line FROM (FROM expected EXCEPT ALL FROM stored) r
            UNION ALL
            SELECT 'surplus ' || r::VARCHAR FROM (FROM stored EXCEPT ALL FROM expected) r)"""


def was_recomputed(run):
    return run["strategy"] != "incremental" and run["reason"] != "no input changed"


class Trial:
    """With `recompute`, the views are FULL models, which tests the generator itself."""

    def __init__(self, folder, seed, count=VIEWS_PER_SEED, recompute=False):
        self.project = Project(folder)
        # The tables are too small for indexes, unless these are forced.
        self.project.environment["SILT_INDEXES"] = "always" if seed % 2 else "auto"
        self.seed = seed
        self.recompute = recompute
        # A stream of its own, so that the changes do not depend on the queries.
        self.rng = random.Random(f"changes {seed}")
        self.now = START
        self.round = 0
        self.failures = []
        self.views = []
        materialized = "FULL" if recompute else "MATERIALIZED_VIEW (refresh incremental)"
        for model in Generator(random.Random(seed)).models(count):
            kind = materialized if model.is_materialized else "VIEW"
            text = f"MODEL (name {model.name}, kind {kind});\n{model.query.sql};\n"
            self.project.write(f"models/{model.name}.sql", text)
            if model.is_materialized:
                self.views.append(model)

    def run(self):
        """Describes each failure. A view is followed only until its first."""
        changes = Changes(self.rng)
        for self.round in range(ROUNDS + 1):
            statements = changes.round() if self.round else changes.create()
            done = self.sql(f"round-{self.round}.sql", statements)
            if done.returncode != 0:
                return [*self.failures, f"{self.place()}: the changes failed: {done.stderr}"]
            options = ["--full-refresh"] if self.recompute else []
            done = self.silt("run", *options)
            if not done.stdout.strip():
                problem = f"silt run ended with code {done.returncode}: {done.stderr}"
                return [*self.failures, f"{self.place()}: {problem}"]
            runs = {run["model"]: run for run in json.loads(done.stdout)}
            self.check_runs(runs)
            self.check_rows(runs)
            self.now += datetime.timedelta(hours=self.rng.choice([0, 5, 12, 24, 48]))
        return self.failures

    def silt(self, *arguments):
        return self.project.silt(*arguments, "--json", "--now", self.now, code=None)

    def sql(self, name, statements):
        self.project.write(name, "".join(f"{statement};\n" for statement in statements))
        return self.silt("sql", "--file", name)

    def place(self):
        return f"seed {self.seed}, round {self.round} (--now '{self.now}')"

    def fail(self, view, runs, problem):
        self.views.remove(view)
        run = runs.get(view.name, {})
        outcome = ", ".join(f"{key}: {run.get(key)}" for key in ("status", "strategy", "reason"))
        lines = [f"{self.place()}, {view.name}", view.query.sql, outcome, *problem.splitlines()]
        self.failures.append("\n  ".join(lines))

    def check_runs(self, runs):
        for view in list(self.views):
            run = runs.get(view.name, {"error": "it did not run"})
            if run["error"] or run["status"] not in ("changed", "unchanged"):
                self.fail(view, runs, f"error: {run['error']}")
            elif self.round and not self.recompute and was_recomputed(run):
                self.fail(view, runs, "it was not refreshed incrementally")

    def check_rows(self, runs):
        waiting = list(self.views)
        while waiting:
            done = self.sql("compare.sql", [comparison(view, self.round == 0) for view in waiting])
            for line in done.stdout.splitlines():
                view, (result,) = waiting.pop(0), json.loads(line)
                if self.round == 0 and result["names"] != [c.sql for c in view.query.columns]:
                    self.fail(view, runs, f"its columns are {result['names']}")
                elif differences := result["differences"]:
                    shown = "\n".join(
                        sorted(differences, key=lambda row: row.split(" ", 1)[1])[:12]
                    )
                    self.fail(view, runs, f"{len(differences)} rows differ:\n{shown}")
            # An error ends the command, so the rest take another.
            if waiting:
                self.fail(waiting.pop(0), runs, f"the comparison failed: {done.stderr}")
