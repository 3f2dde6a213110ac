"""Many small models that do not depend on each other."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import ROOT, Bench, Contender, python, report, silt

DELAY_SECONDS = 0.03
# Serves a bucket until its input ends. The tests' modules import each other by their own names.
SERVE_BUCKET = """
import sys, time
sys.path.insert(0, {tests!r})
from object_stores import Minio, Proxy
with Minio() as store, Proxy(store) as proxy:
    proxy.choose = lambda method, path: time.sleep({delay})
    print(store.new_bucket().url)
    for variables in (store.variables(), proxy.variables()):
        print(*(f"{{name}}={{value}}" for name, value in variables.items()), flush=True)
    sys.stdin.read()
"""


def write_models(bench: Bench, count: int) -> None:
    kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
    for n in range(count):
        header = f"MODEL (name bench.t{n}, source FILES (path 'in{n}'), kind {kind});"
        bench.write(f"models/t{n}.sql", f"{header} FROM @source")


def land(bench: Bench, count: int, revision: int) -> None:
    """Gives each model 1,000 rows at first, and later 100 changed ones."""
    ids = range(1000) if revision == 0 else range(revision, 1000, 10)
    for n in range(count):
        rows = (f'{{"id": {i}, "model": {n}, "revision": {revision}}}\n' for i in ids)
        bench.write(f"in{n}/{revision}.json", "".join(rows))


def compare_threads(bench: Bench, count: int, root: str, prefixes: list[list[str]]) -> float:
    """How many times as long one thread takes. The first prefix is for commands that are not
    timed, and the second for those that are."""
    untimed, timed = prefixes
    options = {"one": ["--threads", "1"], "all": []}
    places = "".join(f"  {name}: {{warehouse: '{root}{name}'}}\n" for name in options)
    bench.write("silt.yaml", f"name: bench\nenvironments:\n{places}")
    write_models(bench, count)
    land(bench, count, 0)
    for name in options:
        bench.run(untimed + silt("run", "--env", name))
    revisions = iter(range(1, bench.repeats + 1))

    def before(name: str) -> None:
        if name == "one":
            land(bench, count, next(revisions))

    one, every = bench.compare(
        {
            " ".join(["silt", *flags]): Contender(
                timed + silt("run", "--env", name, *flags), partial(before, name)
            )
            for name, flags in options.items()
        }
    ).values()
    tables = " UNION ALL ".join(f"FROM delta.`{root}{{0}}/bench/t{n}`" for n in range(count))
    both = [f"({tables.format(name)})" for name in options]
    bench.check_equal("id, model, revision", both, untimed)
    return one.seconds / every.seconds


def small_upserts(bench: Bench) -> None:
    """200 independent upserts of 100 rows into 1,000, on all cores and with --threads 1"""
    ratio = compare_threads(bench, bench.scaled(200), "", [[], []])
    report(f"times faster on {os.cpu_count()} cores", ratio, "at least 1.6 on 2", ratio >= 1.6)


@contextlib.contextmanager
def distant_bucket() -> Iterator[tuple[str, list[list[str]]]]:
    """Gives its URL, and the prefixes of commands that reach it directly and with a delay."""
    program = python(SERVE_BUCKET.format(tests=str(ROOT / "tests"), delay=DELAY_SECONDS))
    with subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout is not None
        url, *variables = (server.stdout.readline().split() for _ in range(3))
        yield url[0], [["env", *each] for each in variables]


def distant_upserts(bench: Bench) -> None:
    """50 such upserts on MinIO, behind a proxy that adds 30 ms to each request"""
    with distant_bucket() as (url, prefixes):
        ratio = compare_threads(bench, bench.scaled(50), url + "/", prefixes)
    report("times faster", ratio, "at least 8", ratio >= 8)
