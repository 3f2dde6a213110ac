"""Compares incremental refresh with recomputation, on random views and random changes."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# pytest finds the harness through pyproject.toml.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from .trial import VIEWS_PER_SEED, Trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.views", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=400, help=f"how many views; a seed makes {VIEWS_PER_SEED}")
    add("--first-seed", type=int, default=0)
    add("--seed", type=int, help="run this seed alone")
    add("--jobs", type=int, default=os.cpu_count(), help="how many seeds to run at once")
    add("--keep", type=Path, metavar="FOLDER", help="leave each project in a new folder in here")
    add("--recompute", action="store_true", help="use kind FULL, to test the generator itself")
    arguments = parser.parse_args()
    if arguments.seed is not None:
        arguments.first_seed, arguments.cases = arguments.seed, VIEWS_PER_SEED
    return arguments


def main():
    arguments = parse_arguments()

    def follow(first_case):
        seed = arguments.first_seed + first_case // VIEWS_PER_SEED
        count = min(VIEWS_PER_SEED, arguments.cases - first_case)
        if arguments.keep:
            arguments.keep.mkdir(parents=True, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=arguments.keep)
            print(f"seed {seed} is in {folder}", flush=True)
            return Trial(folder, seed, count, arguments.recompute).run()
        with tempfile.TemporaryDirectory(prefix="silt-views-") as folder:
            return Trial(folder, seed, count, arguments.recompute).run()

    failed = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for failures in pool.map(follow, range(0, arguments.cases, VIEWS_PER_SEED)):
            failed += len(failures)
            for failure in failures:
                print(failure, end="\n\n", flush=True)
    print(f"{arguments.cases} cases, {failed} failures")
    if failed:
        sys.exit("To repeat one seed and keep its project: --seed N --keep FOLDER")


main()
