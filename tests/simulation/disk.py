"""Runs silt over faulty_disk.cc, and undoes what it had not synced when the power fails."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import ROOT, SILT

LIBRARY = ROOT / "build" / "libfaulty_disk.so"


class Process:
    def __init__(self, project, arguments, settings):
        self.printed = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [SILT, *arguments],
            cwd=project.folder,
            env={**project.environment, **settings},
            stdin=subprocess.DEVNULL,
            stdout=self.printed,
            stderr=self.printed,
        )

    def await_stall(self):
        """Returns also if it ends first."""
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def finish(self):
        """Its exit code and all that it printed."""
        with self.printed:
            try:
                self.process.send_signal(signal.SIGCONT)
                code = self.process.wait(200)
            finally:
                self.process.kill()
            self.printed.seek(0)
            return code, self.printed.read()


class Disk:
    """Promises only what POSIX does: a file's bytes last once it is synced, and a name once its
    folder is."""

    setting = "warehouse"  # For silt.yaml.

    def __init__(self, project, journal):
        self.project = project
        self.journal = journal
        self.warehouse = project.folder / "warehouse"
        self.settle()

    def find(self, pattern):
        """The paths within the warehouse of the files that match the regular expression."""
        paths = (
            os.path.relpath(f"{folder}/{name}", self.warehouse)
            for folder, _, names in os.walk(self.warehouse)
            for name in names
        )
        return sorted(path for path in paths if re.fullmatch(pattern, path))

    def read(self, path):
        return (self.warehouse / path).read_bytes()

    def write(self, path, content):
        self.project.write(f"warehouse/{path}", content)

    def remove(self, path):
        (self.warehouse / path).unlink()

    def age(self, hours):
        for path in self.warehouse.glob("**/*"):
            then = min(path.stat().st_mtime, time.time() - 3600 * hours)
            os.utime(path, (then, then))

    def start(self, arguments, kind="", at=0, loses_locks=False):
        settings = {"ROOT": self.project.folder, "JOURNAL": self.journal, "KIND": kind, "AT": at}
        settings["LOCKS"] = "lost" if loses_locks else ""
        named = {f"FAULTY_{name}": str(value) for name, value in settings.items()}
        return Process(self.project, arguments, {**named, "LD_PRELOAD": str(LIBRARY)})

    def calls(self):
        """Each is what was done, the file that the path named before, and the path."""
        lines = (self.journal / "calls").read_text().splitlines()
        return [(what, file, Path(path)) for what, file, path in (x.split("\t") for x in lines)]

    def settle(self):
        """Lets all that was written reach the disk, as it does within seconds."""
        shutil.rmtree(self.journal, ignore_errors=True)
        self.journal.mkdir()
        (self.journal / "calls").touch()

    def cut_power(self, chance):
        unsynced = {}  # Used as an ordered set.
        earlier = {}  # For each path, what it has named since its folder was last synced.
        for what, file, path in self.calls():
            # A rival may have deleted the file that is being written.
            if what == "data" and file != "none":
                unsynced[file] = None
            elif what == "name":
                earlier.setdefault(path, []).append(file)
            elif file == "folder":
                earlier = {name: files for name, files in earlier.items() if name.parent != path}
            else:
                unsynced.pop(file, None)
        for file in unsynced:
            size = (self.journal / file).stat().st_size
            os.truncate(self.journal / file, chance.choice([0, int(size * chance.random()), size]))
        for path, files in reversed(earlier.items()):
            file = chance.choice(files)
            if chance.random() < 0.7 and file != "folder":
                self.put_back(path, file)
        self.settle()

    def put_back(self, path, file):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if file != "none":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(self.journal / file)
