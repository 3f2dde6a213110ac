"""Lets pyarrow's threads finish before Python ends.

A script that ends right after deltalake's to_pyarrow_table often aborts, whoever wrote the table:
those threads still release Python objects. Put this folder on PYTHONPATH to run such a script.
"""

import atexit
import sys
import time

atexit.register(lambda: time.sleep(0.5 if "deltalake" in sys.modules else 0))
