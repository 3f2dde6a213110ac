"""Runs silt on a warehouse in MinIO, through a proxy that makes one of its writes go wrong."""

import contextlib
import random
import re
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from object_stores import Proxy

from .disk import Process

# silt tries these requests again, so they may come at any time.
NOISE = ["throttle", "drop", "lose reply", "cut"]


class Spoiler:
    """What the proxy does to the requests of one process. The faults are faulty_disk.cc's."""

    def __init__(self, bucket, kind, at, loses_locks):
        self.bucket, self.kind, self.at, self.loses_locks = bucket, kind, at, loses_locks
        self.chance = random.Random(f"{kind} {at}")
        self.lock = threading.Lock()
        self.writes = 0
        self.started, self.resumed = threading.Event(), threading.Event()
        self.process = None

    def choose(self, method, path):
        if self.loses_locks and "/_silt/locks/" in path and ".tmp" not in path:
            self.bucket.remove(unquote(path).split("?")[0].split("/warehouse/", 1)[1])
        with self.lock:
            number = self.writes
            if method != "GET":
                self.writes += 1
                self.bucket.writes.append(path)
            noise = self.chance.choice(NOISE) if self.chance.random() < 0.01 else None
        if method == "GET" or number < self.at:
            return noise
        if self.kind == "full" and method != "DELETE":
            return "refuse"
        return self.strike() if number == self.at else noise

    def strike(self):
        self.started.wait()
        if self.kind == "crash":
            self.process.kill()
            return self.chance.choice(["drop", None])
        if self.kind == "stall":
            # The request is under way all that time, and arrives late.
            self.process.send_signal(signal.SIGSTOP)
            self.resumed.wait()
        return {"refused": "refuse", "reply_lost": "lose reply"}.get(self.kind)


class ProxiedProcess(Process):
    def __init__(self, bucket, arguments, spoiler):
        self.spoiler, self.stack = spoiler, contextlib.ExitStack()
        self.proxy = self.stack.enter_context(Proxy(bucket.store))
        self.proxy.choose, self.proxy.edit = spoiler.choose, bucket.with_ages
        super().__init__(bucket.project, arguments, self.proxy.variables())
        spoiler.process = self.process
        spoiler.started.set()

    def finish(self):
        with self.stack:
            self.spoiler.resumed.set()
            ending = super().finish()
            self.proxy.await_replies()
            return ending


class FaultyBucket:
    """It stands in for a Disk."""

    def __init__(self, store, project, _journal):
        self.store, self.project, self.bucket = store, project, store.new_bucket()
        self.warehouse = self.setting = f"{self.bucket.url}/warehouse"
        project.environment |= store.variables()
        self.writes = []
        self.agings = []  # Pairs of a moment, and the time that all earlier objects show at most.

    def start(self, arguments, kind="", at=0, loses_locks=False):
        # A run writes about a third as many objects as it makes calls to a disk.
        return ProxiedProcess(self, arguments, Spoiler(self, kind, at // 3, loses_locks))

    def calls(self):
        return [write for write in self.writes for _ in range(3)]

    def settle(self):
        self.writes.clear()

    def cut_power(self, _chance):
        """A store loses nothing that it has confirmed."""
        self.settle()

    def find(self, pattern):
        paths = (key.removeprefix("warehouse/") for key in self.bucket.times())
        return sorted(path for path in paths if re.fullmatch(pattern, path))

    def read(self, path):
        return self.bucket.get(f"warehouse/{path}")

    def write(self, path, content):
        self.bucket.put(f"warehouse/{path}", content)

    def remove(self, path):
        self.store.client.delete_object(Bucket=self.bucket.name, Key=f"warehouse/{path}")

    def age(self, hours):
        """An object's time cannot be set, so the proxy changes it in listings."""
        now = datetime.now(UTC)
        self.agings.append((now, now - timedelta(hours=hours)))
        time.sleep(0.002)

    def with_ages(self, reply):
        def aged(match):
            written = datetime.fromisoformat(match[0].decode())
            shown = min([written, *(then for moment, then in self.agings if written <= moment)])
            return shown.isoformat(timespec="milliseconds").replace("+00:00", "Z").encode()

        is_listing = b"<ListBucketResult" in reply[:200]
        return re.sub(rb"(?<=<LastModified>)[^<]+", aged, reply) if is_listing else reply
