"""Runs and times whole processes.

A child's peak memory starts from its parent's, so this process imports no data library.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SILT = os.environ.get("SILT_PROGRAM", str(ROOT / "build" / "silt"))
# Every peer that runs on DuckDB finds the newest release here.
NEWEST_DUCKDB = str(ROOT / ".dev" / "duckdb-peer")

Command = list[str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Contender:
    command: Command
    # Puts things back as they were before each run. It is not timed.
    reset: Callable[[], object] = lambda: None


def silt(*arguments: str) -> Command:
    return [SILT, *arguments]


def python(program: str) -> Command:
    return [sys.executable, "-c", program]


def python_with_duckdb(program: str) -> Command:
    return ["env", f"PYTHONPATH={NEWEST_DUCKDB}", *python(program)]


def duckdb(sql: str) -> Command:
    setup = "SET autoinstall_known_extensions = false; SET enable_progress_bar = false; "
    setup += "SET preserve_insertion_order = false; SET TimeZone = 'UTC'; "
    return python_with_duckdb(f"import duckdb; duckdb.execute({setup + sql!r})")


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float
    repeats: int
    # The rest is for the benchmarks of views. `./dev bench --help` describes it.
    queries: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()
    keys: str | None = None
    keep: Path | None = None
    rebuild: bool = False
    tpch_data: Path | None = None

    def scaled(self, count: int) -> int:
        return max(1, int(count * self.scale))

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def model(self, text: str) -> None:
        self.write("silt.yaml", "name: bench\n")
        self.write("models/model.sql", text)

    def remove(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    def copy(self, source: str, target: str) -> None:
        """Copies a folder of files that are never changed in place."""
        self.remove(target)
        shutil.copytree(self.folder / source, self.folder / target, copy_function=os.link)

    def megabytes(self, name: str) -> float:
        paths = (self.folder / name).rglob("*")
        return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6

    def run(self, command: Command) -> Cost:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"failed: {command}")
        return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)

    def query(self, sql: str, prefix: Sequence[str] = ()) -> str:
        """The last row of a result, as CSV."""
        command = [*prefix, *silt("sql", "--format", "csv", sql)]
        return subprocess.check_output(command, cwd=self.folder, text=True).splitlines()[-1]

    def compare(self, contenders: dict[str, Contender]) -> dict[str, Cost]:
        """Takes turns, and gives each one's median time and greatest memory."""
        runs: dict[str, list[Cost]] = {name: [] for name in contenders}
        for _ in range(self.repeats):
            for name, contender in contenders.items():
                contender.reset()
                os.sync()
                runs[name].append(self.run(contender.command))
        costs = {}
        for name, each in runs.items():
            seconds = statistics.median(run.seconds for run in each)
            costs[name] = Cost(seconds, max(run.peak_mb for run in each))
            print(f"  {name:26}{seconds:8.3f} s{costs[name].peak_mb:8.0f} MB", flush=True)
        return costs

    def check_equal(self, columns: str, tables: list[str], prefix: Sequence[str] = ()) -> None:
        """Stops unless the tables hold the same rows."""
        query = f"SELECT count(*), sum(hash({columns})) FROM "
        digests = {self.query(query + table, prefix) for table in tables}
        if len(digests) != 1:
            sys.exit(f"the results differ: {digests}")
        print(f"  results agree on {digests.pop().split(',')[0]} rows")


def report(what: str, value: float, target: str, is_met: bool) -> None:
    print(f"  {what}: {value:.2f} (target: {target}, {'met' if is_met else 'MISSED'})", flush=True)
