"""The wheel's format. It uses only the standard library, as pip's build backend must."""

import base64
import hashlib
import re
import stat
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
(VERSION,) = re.findall(r'kVersion = "(.+)"', (ROOT / "src/base/version.h").read_text())
STEM = f"silt_lake-{VERSION}"
# It has a module for each line of Python, so one wheel serves them all.
TAG = "py3-none-manylinux_2_28_x86_64"
NAME = f"{STEM}-{TAG}.whl"
SQLGLOT = "sqlglot>=30.41,<31"
EXTRAS = {
    "spark": [SQLGLOT],
    # dbt-core 1.12 depends on a package that downloads a program as it is installed.
    "dbt": ["dbt-core>=1.11,<1.12", "dbt-duckdb>=1.12,<1.13", "pyarrow", "sqlglot"],
    "sqlmesh": ["sqlmesh>=0.236", "pyarrow", "pyyaml"],
    "lakeflow": [SQLGLOT, "pyyaml"],
}
REQUIREMENTS = "".join(
    f"Provides-Extra: {extra}\n"
    + "".join(f'Requires-Dist: {each}; extra == "{extra}"\n' for each in requirements)
    for extra, requirements in EXTRAS.items()
)
METADATA = f"""\
Metadata-Version: 2.4
Name: silt-lake
Version: {VERSION}
Summary: Keeps Delta Lake tables up to date incrementally
License-Expression: MIT
License-File: LICENSE
License-File: THIRD-PARTY-NOTICES
Requires-Python: >=3.10
{REQUIREMENTS}Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""
WHEEL = f"Wheel-Version: 1.0\nGenerator: silt\nRoot-Is-Purelib: false\nTag: {TAG}\n"


def write(path: Path, packages: Path, licences: list[Path]) -> None:
    record = []
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, data: bytes, mode: int = 0o644) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            record.append(f"{name},sha256={digest.decode()},{len(data)}\n")

        for file in sorted(packages.rglob("*")):
            if file.is_file():
                name = str(file.relative_to(packages))
                add(name, file.read_bytes(), stat.S_IMODE(file.stat().st_mode))
        add(
            f"{STEM}.data/scripts/silt", Path(__file__).with_name("launcher.py").read_bytes(), 0o755
        )
        for file in licences:
            add(f"{STEM}.dist-info/licenses/{file.name}", file.read_bytes())
        add(f"{STEM}.dist-info/METADATA", METADATA.encode())
        add(f"{STEM}.dist-info/WHEEL", WHEEL.encode())
        last = f"{STEM}.dist-info/RECORD"
        add(last, "".join([*record, f"{last},,\n"]).encode())
