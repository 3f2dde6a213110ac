"""The licences of all that a package holds, from the conda packages that it came from."""

import json
from pathlib import Path

# They are compiled into silt's own files.
HEADER_ONLY = {"cli11", "cpp-httplib", "nanobind", "nlohmann_json"}
PREAMBLE = """\
silt comes with the software below. The libraries are the builds of conda-forge, whose recipes at
https://github.com/conda-forge name their sources. They lie in the folder _native as files of their
own, where you may replace them.
"""


def notices(environment: Path, origins: set[Path]) -> str:
    sections = []
    for path in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if package["name"] in HEADER_ONLY or origins & {environment / f for f in package["files"]}:
            folder = Path(package["link"]["source"]) / "info/licenses"
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            title = f"{package['name']} {package['version']} ({package['license']})"
            texts = [file.read_text(errors="replace").strip() for file in files]
            sections.append("\n\n".join([f"{'=' * 80}\n{title}\n{'=' * 80}", *texts]))
    return "\n\n".join([PREAMBLE, *sections]) + "\n"
