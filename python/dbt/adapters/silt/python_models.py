"""Runs dbt's Python models in dbt's own process, with the objects that dbt-duckdb gives them."""

import sys
import traceback
import types
from typing import Any

from dbt.adapters.silt.sessions import Session
from dbt_common.exceptions import DbtRuntimeError

from silt.errors import Error
from silt.frames import Frames
from silt.result import Result


def run_python_model(session: Session, name: str, code: str) -> None:
    """The code ends by setting `silt_statement`, which stores the table `__dbt_python_rows`."""

    def query(sql: str) -> Result:
        rows, _ = session.run(sql)
        assert rows is not None
        return rows

    sys.path += [path for path in session.engine.credentials.module_paths if path not in sys.path]
    frames = Frames(query)
    # dataclasses and pickle look a class's module up by its name.
    module: Any = types.ModuleType(f"dbt_model_{name}")
    sys.modules[module.__name__] = module
    try:
        exec(compile(code.lstrip(), f"{name}.py", "exec"), module.__dict__)
        rows = frames.as_relation(module.model(module.dbtObj(frames.load), frames.session))
    except Error:
        raise
    except Exception as error:
        lines = traceback.format_exception(error)
        raise DbtRuntimeError(f"Python model failed:\n{''.join(lines)}") from None
    session.run(module.silt_statement, {"__dbt_python_rows": rows})
