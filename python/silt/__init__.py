"""silt keeps Delta Lake tables up to date incrementally."""

from silt.delta_table import DeltaTable
from silt.errors import BusyError, Error, MissingTableError, ProjectError, RunError, VerifyError
from silt.models.context import Context
from silt.models.definition import model
from silt.project import Project
from silt.quoting import quote
from silt.result import Result

__version__ = "0.1.0"
__all__ = [
    "BusyError",
    "Context",
    "DeltaTable",
    "Error",
    "MissingTableError",
    "Project",
    "ProjectError",
    "Result",
    "RunError",
    "VerifyError",
    "model",
    "quote",
]
