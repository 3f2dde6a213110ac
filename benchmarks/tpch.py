"""TPC-H's queries, its tables in several states, and views built on them.

All runs take place in one project, whose warehouse is put together from hard links. Whatever is
slow to make is made once and stored beside it:

    generated/          the generator's Parquet files
    tables/STATE/       the Delta tables in one state
    built/STATE/qNN/    the rest of the warehouse after one view was built on that state
"""

import csv
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measure import ROOT, Bench, silt

QUERIES = ROOT / ".dev" / "duckdb" / "queries"
KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey",
}
CHANGING = ("orders", "lineitem")
VIEW = "views.result"


@dataclass(frozen=True)
class Query:
    number: int
    sql: str

    @property
    def name(self) -> str:
        return f"q{self.number:02}"

    @property
    def is_affected(self) -> bool:
        return any(f"tpch.{table}" in self.sql for table in CHANGING)


@dataclass(frozen=True)
class State:
    """The tables after a change. Conditions choose orders by `{key}`, and their line items."""

    name: str
    before: "State | None"
    inserted: str
    deleted: str | None = None


@dataclass(frozen=True)
class Refresh:
    seconds: float
    strategy: str


def read_query(number: int, scale: float) -> Query:
    def qualify(clause: re.Match[str]) -> str:
        return re.sub(rf"\b({'|'.join(KEYS)})\b", r"tpch.\1", clause[0])

    sql = (QUERIES / f"q{number:02}.sql").read_text().strip().removesuffix(";")
    sql = re.sub(r"\bFROM\b[^()]*?(?=\bWHERE\b|[()])", qualify, sql)
    if number == 11:
        # The specification divides this fraction by the scale. Otherwise no row qualifies.
        sql = sql.replace("0.0001000000", f"{0.0001 / scale:.10f}")
    if number == 18:
        # A Delta column's name cannot hold brackets.
        sql = sql.replace("sum(l_quantity)", "sum(l_quantity) AS quantity", 1)
    return Query(number, sql)


def link_or_copy(source: str, target: str) -> None:
    (os.link if source.endswith(".parquet") else shutil.copy2)(source, target)


class Workspace:
    def __init__(self, bench: Bench) -> None:
        self.scale = 10 * bench.scale
        if bench.keep:
            bench = replace(bench, folder=bench.keep / f"tpch-{self.scale:g}")
        self.bench = bench
        self.warehouse = bench.folder / "warehouse"
        self.queries = [read_query(n, self.scale) for n in bench.queries or range(1, 23)]
        self.rebuilt: set[str] = set()
        self.indexed: tuple[State, Query] | None = None
        bench.write("silt.yaml", "name: bench\n")
        bench.remove("models")

    def once(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder, which `make` creates unless an earlier call finished doing so."""
        path, unfinished = self.bench.folder / name, self.bench.folder / f"{name}.unfinished"
        if not path.exists():
            print(f"  preparing {name}", file=sys.stderr, flush=True)
            shutil.rmtree(unfinished, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            make(unfinished)
            unfinished.rename(path)
        return path

    def key_at(self, share: float) -> int:
        """The order key below which this share of the orders lies."""
        return round(6_000_000 * self.scale * share)

    def generated(self) -> Path:
        program = str(Path(sys.executable).with_name("tpchgen-cli"))
        command = [program, "parquet", "--quiet", "--scale-factor", f"{self.scale:g}"]
        return self.bench.tpch_data or self.once(
            "generated", lambda folder: self.bench.run([*command, "--output-dir", str(folder)])
        )

    def tables(self, state: State) -> Path:
        def make(folder: Path) -> None:
            data = self.generated()
            self.arrange(self.tables(state.before) if state.before else None)
            for table in CHANGING if state.before else KEYS:
                key = KEYS[table]
                chosen = state.inserted.format(key=key) if table in CHANGING else "true"
                rows = f"FROM '{data / table}.parquet' WHERE {chosen} ORDER BY {key}"
                if state.before:
                    self.sql(f"INSERT INTO tpch.{table} {rows}")
                else:
                    properties = "TBLPROPERTIES (delta.enableDeletionVectors = true)"
                    self.sql(f"CREATE TABLE tpch.{table} {properties} AS {rows}")
                if state.deleted:
                    self.sql(f"DELETE FROM tpch.{table} WHERE {state.deleted.format(key=key)}")
            for indexes in list(self.warehouse.glob("tpch/*/_silt/indexes")):
                shutil.rmtree(indexes)
            (self.warehouse / "tpch").rename(folder)

        return self.once(f"tables/{state.name}", make)

    def plain_files(self, state: State) -> dict[str, Path]:
        """For each table, a folder of Parquet files that hold just its live rows."""
        tables = self.tables(state)

        def make(folder: Path) -> None:
            self.arrange(tables)
            for table in CHANGING:
                self.sql(f"CREATE TABLE plain.{table} AS FROM tpch.{table} ORDER BY {KEYS[table]}")
            (self.warehouse / "plain").rename(folder)

        copies = self.once(f"plain/{state.name}", make)
        return {table: (copies if table in CHANGING else tables) / table for table in KEYS}

    def built(self, state: State, query: Query) -> Path:
        def make(folder: Path) -> None:
            self.arrange(self.tables(state))
            self.run(query, "auto")
            shutil.rmtree(self.warehouse / "tpch")
            self.warehouse.rename(folder)

        name = f"built/{state.name}/{query.name}"
        if self.bench.rebuild and name not in self.rebuilt:
            self.bench.remove(name)
            self.rebuilt.add(name)
        return self.once(name, make)

    def arrange(self, tables: Path | None, built: Path | None = None) -> None:
        self.bench.remove("warehouse")
        if built:
            shutil.copytree(built, self.warehouse, copy_function=link_or_copy)
        if tables:
            shutil.copytree(tables, self.warehouse / "tpch", copy_function=link_or_copy)

    def output(self, command: list[str]) -> str:
        done = subprocess.run(command, cwd=self.bench.folder, stdout=subprocess.PIPE, text=True)
        if done.returncode != 0:
            sys.exit(f"failed: {command}")
        return done.stdout

    def sql(self, statement: str) -> list[list[str]]:
        """The result, beginning with its column names."""
        return list(csv.reader(io.StringIO(self.output(silt("sql", "--format", "csv", statement)))))

    def run(self, query: Query, mode: str) -> Refresh:
        kind = f"MATERIALIZED_VIEW (refresh {mode})"
        self.bench.write("models/view.sql", f"MODEL (name {VIEW}, kind {kind});\n{query.sql};\n")
        os.sync()
        start = time.perf_counter()
        output = self.output(silt("run", VIEW, "--json"))
        seconds = time.perf_counter() - start
        (run,) = json.loads(output)
        return Refresh(
            seconds, "no change" if run["reason"] == "no input changed" else run["strategy"]
        )

    def refresh(self, state: State, query: Query, mode: str) -> Refresh:
        """Times the run that takes a view from the state before to this one."""
        assert state.before
        tables, built = self.tables(state), self.built(state.before, query)
        # The indexes that this view's last such refresh has left stay, as they do in use.
        kept = self.bench.folder / "indexes"
        if self.indexed != (state, query):
            self.bench.remove("indexes")
        self.arrange(tables, built)
        if kept.exists():
            shutil.copytree(kept, self.warehouse, copy_function=os.link, dirs_exist_ok=True)
        refresh = self.run(query, mode)
        self.bench.remove("indexes")
        for folder in self.warehouse.glob("*/*/_silt/indexes"):
            shutil.copytree(
                folder, kept / folder.relative_to(self.warehouse), copy_function=os.link
            )
        self.indexed = (state, query)
        return refresh

    def result(self, query: Query, relation: str = VIEW) -> "Result":
        described = self.sql(f"DESCRIBE SELECT * FROM {relation}")[1:]
        names = [row[0] for row in described]
        doubles = {index for index, row in enumerate(described) if row[1] == "DOUBLE"}
        limited = re.search(r"ORDER BY([\w\s,]+)LIMIT (\d+)$", query.sql)
        order = [term.strip() for term in limited[1].split(",")] if limited else []
        terms = ", ".join([*order, *(f'"{name}"' for name in names)])
        rows = self.sql(f"FROM {relation} ORDER BY {terms}")[1:]
        if limited and len(rows) == int(limited[2]):
            # Any of the rows that tie for the last place is right, so only their sort keys count.
            keys = [names.index(term.split()[0]) for term in order]
            last = [value if index in keys else "" for index, value in enumerate(rows[-1])]
            rows = [last if all(row[k] == last[k] for k in keys) else row for row in rows]
        return Result(names, rows, doubles)


@dataclass(frozen=True)
class Result:
    names: list[str]
    rows: list[list[str]]
    doubles: set[int]

    def check(self, expected: "Result", what: str) -> None:
        """Stops unless the rows are the same, with doubles to 10 digits."""

        def is_same(index: int, ours: str, theirs: str) -> bool:
            if index in expected.doubles and ours and theirs:
                return math.isclose(float(ours), float(theirs), rel_tol=1e-10)
            return ours == theirs

        if self.names != expected.names:
            sys.exit(f"{what}: the columns are {self.names} instead of {expected.names}")
        if len(self.rows) != len(expected.rows):
            sys.exit(f"{what}: {len(self.rows)} rows instead of {len(expected.rows)}")
        for ours, theirs in zip(self.rows, expected.rows, strict=True):
            if not all(map(is_same, range(len(ours)), ours, theirs)):
                sys.exit(f"{what}: {ours} instead of {theirs}")
