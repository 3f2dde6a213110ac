"""Runs the silt program as a user would."""

import contextlib
import csv
import io
import os
import signal
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
SILT = Path(os.environ.get("SILT_PROGRAM", ROOT / "build" / "silt"))
# A zone with an odd offset, so that any reliance on the host's shows.
ENVIRONMENT = {**os.environ, "TZ": "America/St_Johns", "AWS_EC2_METADATA_DISABLED": "true"}

ENDLESS = "SELECT sum(hash(a.range + b.range)) AS n FROM range(10000000) a, range(10000000) b"


def wait_for(condition, explain=lambda: "", seconds=90):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return value


class Running:
    """What a silt in the background prints."""

    def __init__(self, process, path):
        self.process = process
        self.path = path
        self.lines_seen = 0

    def output(self):
        return self.path.read_text()

    def await_line(self, *words):
        """Waits for a line with these words, after the one that was last waited for."""

        def find():
            assert self.process.poll() is None, self.output()
            lines = self.output().split("\n")[self.lines_seen : -1]
            return [i for i, line in enumerate(lines) if all(word in line for word in words)]

        self.lines_seen += wait_for(find, self.output)[0] + 1


class Project:
    """A folder with a silt.yaml."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.environment = dict(ENVIRONMENT)
        self.write("silt.yaml", "name: test\nwarehouse: warehouse\n")

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def connect(self, url):
        """Sets the connection `db`."""
        self.write("silt.yaml", f"warehouse: warehouse\nconnections:\n  db: {url}\n")

    def mirror(self, name, source, kind="INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"):
        """Adds a model that takes all columns of its source."""
        header = f"MODEL (name {name}, source {source}, kind {kind});"
        self.write(f"models/{name}.sql", f"{header}\nSELECT * FROM @source;\n")

    def table_path(self, name):
        return self.folder.joinpath("warehouse", *name.split("."))

    def silt(self, *arguments, code=0):
        """Runs silt, and checks its exit code unless `code` is None."""
        done = subprocess.run(
            [SILT, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
        )
        assert code is None or done.returncode == code, f"{arguments}: {done.stdout}{done.stderr}"
        return done

    def start(self, *arguments):
        """Starts silt, which prints into the file `output`."""
        with (self.folder / "output").open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen(
                [SILT, *arguments], cwd=self.folder, env=self.environment, **streams
            )

    @contextlib.contextmanager
    def continuously(self, *arguments, stop=signal.SIGTERM):
        """Keeps a continuous run up, which must then end well on the signal."""
        running = Running(self.start("run", "--continuous", *arguments), self.folder / "output")
        try:
            yield running
            running.process.send_signal(stop)
            assert running.process.wait(60) == 0, running.output()
        finally:
            running.process.kill()
            running.process.wait()

    def rows(self, sql):
        """The result's rows as lists of text, in which NULL is empty."""
        return list(csv.reader(io.StringIO(self.silt("sql", "--format", "csv", sql).stdout)))[1:]

    def arrow(self, sql):
        """The result as an Arrow table."""
        self.silt("sql", "--output", "result.parquet", sql)
        table = pq.read_table(self.folder / "result.parquet")
        (self.folder / "result.parquet").unlink()
        return table
