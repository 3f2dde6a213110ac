#!python
"""The command that pip installs. It becomes the native program, which lies in the package."""

import importlib.util
import os
import signal
import sys

spec = importlib.util.find_spec("silt")
assert spec is not None and spec.origin is not None
os.environ.setdefault("SILT_PYTHON", sys.executable)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(spec.origin.removesuffix("__init__.py") + "_native/silt", ["silt", *sys.argv[1:]])
