"""The licences of all that a package holds, from the conda packages that it came from."""

import json
from pathlib import Path

# They are compiled into silt's own files.
HEADER_ONLY = {"cli11", "cpp-httplib", "nanobind", "nlohmann_json"}
PREAMBLE = """\
silt comes with the software below. DuckDB is its makers' build. The other libraries are those of
conda-forge, whose recipes at https://github.com/conda-forge name their sources. They lie in the
folder _native as files of their own, where you may replace them.
"""


def section(title: str, files: list[Path]) -> str:
    texts = [file.read_text(errors="replace").strip() for file in files]
    return "\n\n".join([f"{'=' * 80}\n{title}\n{'=' * 80}", *texts])


def notices(environment: Path, origins: set[Path]) -> str:
    licences = sorted((environment.parent / "duckdb").rglob("LICENSE*"))
    sections = [section("DuckDB (MIT), and the libraries within it", licences)]
    for path in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if package["name"] in HEADER_ONLY or origins & {environment / f for f in package["files"]}:
            folder = Path(package["link"]["source"]) / "info/licenses"
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            title = f"{package['name']} {package['version']} ({package['license']})"
            sections.append(section(title, files))
    return "\n\n".join([PREAMBLE, *sections]) + "\n"
