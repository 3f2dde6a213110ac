"""Drives random pipelines through faults, and compares their tables with a naive model's."""

import argparse
import contextlib
import os
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from traceback import format_exc

# pytest finds the harness through pyproject.toml.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from object_stores import Minio
from servers import Mysql, Postgres
from stream_servers import Kafka

from .branch_trial import BranchTrial
from .bucket import FaultyBucket
from .disk import Disk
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
    add("--bucket", action="store_true", help="keep the warehouse in MinIO")
    add("--mixed", action="store_true", help="let each seed draw among those three")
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


def draw(seed):
    """A server or none, whether there is a branch, and whether there is a bucket."""
    chance = random.Random(f"mixed {seed}")
    (server,) = chance.choices([None, "postgres", "mysql", "kafka"], [88, 6, 4, 2])
    return server, chance.random() < 0.12, chance.random() < 0.06


def main():
    arguments = parse_arguments()
    if arguments.fixture:
        store(arguments.fixture, arguments.server)
        return

    def follow(seed):
        server, has_branch, has_bucket = (
            draw(seed)
            if arguments.mixed
            else (arguments.server, arguments.branches, arguments.bucket)
        )
        disk = partial(FaultyBucket, started["bucket"]) if has_bucket else Disk
        place = {"prefix": f"silt-seed-{seed}-", "dir": arguments.keep}
        with tempfile.TemporaryDirectory(**place, delete=not arguments.keep) as folder:
            try:
                trial = (BranchTrial if has_branch else Trial)(
                    Path(folder).resolve(), seed, {server: started[server]} if server else {}, disk
                )
                trial.live()
            except Exception as failure:
                told = failure if isinstance(failure, Wrong) else f"seed {seed}: {format_exc()}"
                print(told, end="\n\n", flush=True)
                return Counter(failures=1)
            trial.feeds.drop_databases()
            return trial.struck + Counter(filter(None, [server, has_bucket and "bucket"]))

    with contextlib.ExitStack() as stack:
        wanted = [arguments.server, arguments.bucket and "bucket"]
        started = {
            name: stack.enter_context(start())
            for name, start in {**SERVERS, "bucket": Minio}.items()
            if arguments.mixed or name in wanted
        }
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        counts = sum(
            stack.enter_context(ThreadPoolExecutor(arguments.jobs)).map(follow, seeds), Counter()
        )
    failed = counts.pop("failures", 0)
    print(f"{len(seeds)} seeds, {failed} failures. They met: {dict(counts)}")
    if failed:
        sys.exit("To repeat one and keep its project: --first-seed N --seeds 1 --keep FOLDER")


main()
