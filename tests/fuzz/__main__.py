"""Fuzzes silt's parsers with libFuzzer, under ASan and UBSan.

Each target's corpus grows in build/fuzz/. An input that finds a fault is left in
tests/fuzz/findings/, where the unit tests replay it.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from .seeds import SEEDS, TESTS

BUILD = TESTS.parent / "build" / "fuzz"


def fuzz(target, seconds):
    corpus, findings = BUILD / "corpus" / target, TESTS / "fuzz" / "findings" / target
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=4096", "-detect_leaks=0"]
    with (BUILD / f"{target}.log").open("w+", errors="replace") as log:
        done = subprocess.run(
            [BUILD / "fuzzer", *options, f"-artifact_prefix={findings}/", corpus],
            cwd=BUILD,
            env={**os.environ, "FUZZ_TARGET": target},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        log.seek(0)
        print(f"{target}: {log.readlines()[-1].strip() if done.returncode == 0 else log.name}")
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", choices=list(SEEDS), help="default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = pool.map(lambda name: fuzz(name, arguments.seconds), arguments.targets or SEEDS)
        sys.exit(0 if all(list(passed)) else 1)


main()
