"""Drives random pipelines through faults, and compares their tables with a naive model's."""

import argparse
import contextlib
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# pytest finds the harness through pyproject.toml.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from servers import Mysql, Postgres
from stream_servers import Kafka

from .branch_trial import BranchTrial
from .fixture import write_fixture
from .server_fixture import FOLLOWED
from .trial import Trial, Wrong

SERVERS = {"postgres": Postgres, "mysql": Mysql, "kafka": Kafka}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=100, help="how many")
    add("--first-seed", type=int, default=0)
    add("--server", choices=SERVERS, help="take the sources from this server")
    add("--branches", action="store_true", help="put a model right through a branch")
    add("--jobs", type=int, default=os.cpu_count(), help="how many seeds to run at once")
    add("--keep", type=Path, metavar="FOLDER", help="leave each project in a new folder in here")
    add("--fixture", type=Path, metavar="FILE", help="only store a project, for later versions")
    return parser.parse_args()


def store(path, name):
    with tempfile.TemporaryDirectory(prefix="silt-") as folder:
        if name:
            with SERVERS[name]() as server:
                FOLLOWED[name](server).write(Path(folder).resolve(), path)
        else:
            write_fixture(Path(folder).resolve(), path)


def main():
    arguments = parse_arguments()
    if arguments.fixture:
        store(arguments.fixture, arguments.server)
        return

    def follow(seed):
        place = {"prefix": f"silt-seed-{seed}-", "dir": arguments.keep}
        with tempfile.TemporaryDirectory(**place, delete=not arguments.keep) as folder:
            trial = (BranchTrial if arguments.branches else Trial)(
                Path(folder).resolve(), seed, servers
            )
            try:
                trial.live()
            except Wrong as failure:
                print(failure, end="\n\n", flush=True)
                return Counter(failures=1)
            return trial.struck

    with contextlib.ExitStack() as stack:
        name = arguments.server
        servers = {name: stack.enter_context(SERVERS[name]())} if name else {}
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        counts = sum(
            stack.enter_context(ThreadPoolExecutor(arguments.jobs)).map(follow, seeds), Counter()
        )
    failed = counts.pop("failures", 0)
    print(f"{len(seeds)} seeds, {failed} failures. The faults that struck: {dict(counts)}")
    if failed:
        sys.exit("To repeat one and keep its project: --first-seed N --seeds 1 --keep FOLDER")


main()
