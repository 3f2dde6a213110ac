"""Checks the layers' includes, and runs clang-tidy on every C++ file.

Nearly all of clang-tidy's time goes to the libraries' headers, so it is given each CMake target's
sources as one unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
FORMATS = ["delta", "iceberg"]
# Others' code, and what is built a second time.
SKIPPED = r"_nanobind\.dir|silt_core_3|silt_library"


def layer_faults() -> list[str]:
    """Includes that reach a layer which CMakeLists.txt does not put below the including one."""
    below: dict[str, set[str]] = {}
    pattern = r"^silt_layer\((\w+) \w+(?: USES ([a-z ]+))?"
    for name, uses in re.findall(pattern, (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE):
        below[name] = {name}.union(*(below[used] for used in uses.split()))
    below["stores"] = {"stores"} | below["storage"]
    below["binding"] = below["api"]
    for layer in ("engine", "delta", "iceberg", "views", "api", "binding"):
        below[layer] = below[layer] | {"duckdb"}
    faults = []
    for layer, allowed in below.items():
        for path in (ROOT / "src" / layer).rglob("*.[ch]*"):
            for included in re.findall(r'#include "(\w+)', path.read_text()):
                if included not in allowed:
                    faults.append(f"{path.relative_to(ROOT)} may not include from {included}")
    return faults


def format_faults() -> list[str]:
    """Uses of a table format's own code outside its folder, which go around lake/'s interfaces."""
    faults = []
    for name in FORMATS:
        pattern = rf'\b{name}::|namespace silt::{name}\b|#include "{name}/(?!format\.h)'
        for path in (ROOT / "src").rglob("*.[ch]*"):
            if not path.is_relative_to(ROOT / "src" / name) and re.search(
                pattern, path.read_text()
            ):
                faults.append(f"{path.relative_to(ROOT)} may know {name} only through lake/")
    return faults


def units() -> list[list[str]]:
    """A clang-tidy command for each target."""
    sources: dict[str, list[str]] = defaultdict(list)
    commands: dict[str, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if "cmake_pch" not in entry["file"] and not re.search(SKIPPED, entry["output"]):
            target = entry["output"].split("CMakeFiles/")[1].split(".dir/")[0]
            sources[target].append(entry["file"])
            commands[target] = shlex.split(entry["command"])
    result = []
    for target in sorted(sources, key=lambda name: -len(sources[name])):
        unit = BUILD / f"tidy_{target}.cc"
        unit.write_text("".join(f'#include "{source}"\n' for source in sources[target]))
        compiler, *words = commands[target]
        flags = re.findall(r"-isystem \S+|(?<!\S)-(?:[DI]|std=)\S+", " ".join(words))
        result.append(
            [
                "clang-tidy",
                "--quiet",
                str(unit),
                "--",
                *toolchain(compiler),
                *" ".join(flags).split(),
            ]
        )
    return result


def toolchain(compiler: str) -> list[str]:
    """Flags that make clang use the compiler's own standard library."""

    def ask(question: str) -> str:
        return subprocess.check_output([compiler, question], text=True).strip()

    return [
        f"--target={ask('-dumpmachine')}",
        f"--sysroot={ask('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent}",
    ]


def run(command: list[str]) -> list[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return [done.stdout or done.stderr] if done.returncode != 0 else []


def main() -> int:
    faults = [f"{fault}\n" for fault in layer_faults() + format_faults()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for found in pool.map(run, units()):
            faults += found
    print("\n".join(faults), end="", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
