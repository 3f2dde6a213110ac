"""Runs a command beside MinIO. Its argument {silt} stands for a silt that first moves the
project's warehouse into a bucket there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SILT
from object_stores import Minio

WRAPPER = """#!/bin/sh
sed -i "s|^warehouse: warehouse$|warehouse: {url}$PWD|" silt.yaml
grep -q '^warehouse: s3:' silt.yaml && exec '{silt}' "$@"
"""

with Minio() as store, tempfile.TemporaryDirectory() as folder:
    wrapper = Path(folder) / "silt"
    wrapper.write_text(WRAPPER.format(url=store.new_bucket().url, silt=SILT))
    wrapper.chmod(0o755)
    command = [str(wrapper) if word == "{silt}" else word for word in sys.argv[1:]]
    code = subprocess.call(command, env={**os.environ, **store.variables()})
sys.exit(code)
