"""Lets pip install from a clone or a git URL, by running ./dev package."""

import os
import shutil
import subprocess
from pathlib import Path

from tools.package import wheel


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    folder = Path(metadata_directory) / f"{wheel.STEM}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(wheel.METADATA, encoding="utf-8")
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's isolation is meant for this Python, and would also blind the toolchain's.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PIP_BUILD"))}
    subprocess.run(["bash", wheel.ROOT / "dev", "package"], env=variables, check=True)
    shutil.copy(wheel.ROOT / "dist" / wheel.NAME, wheel_directory)
    return wheel.NAME
