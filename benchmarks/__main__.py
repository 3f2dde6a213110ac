"""Measures silt beside its peers, as whole processes, and checks that their results agree."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import files, log, upsert
from benchmarks.measure import ROOT, Bench

BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    "upsert": upsert.scattered,
    "one-row": upsert.one_row,
    "old-log": log.append_to_old_log,
    "json": files.load_json,
    "csv": files.load_csv,
    "many-files": files.few_among_many,
}


def main() -> None:
    listing = "\n".join(f"  {name:12}{run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="share of the full data size")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
        # Beside the build, since the system's temporary folder may be in memory.
        with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-") as folder:
            BENCHMARKS[name](Bench(Path(folder), arguments.scale, arguments.repeats))


main()
