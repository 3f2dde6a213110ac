"""The exceptions, which follow the program's exit codes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from silt.result import Result


class Error(Exception):
    """A statement, a connection or a run has failed. All other exceptions derive from it."""

    def __init__(self, message: str, result: "Result | None" = None) -> None:
        super().__init__(message)
        # What the call would have returned, if it got that far.
        self.result = result

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self.args


class ProjectError(Error):
    """An argument is wrong, or the project has a mistake."""


class MissingTableError(Error):
    """There is no table of that name, or at that path."""


class RunError(Error):
    """A model has failed. The others have run, and `result` has a row for each."""


class BusyError(Error):
    """Another run holds a model."""


class VerifyError(Error):
    """A table differs from its recomputation. `result` has the rows that differ."""


def error_for(exit_code: int, failure: type[Error] = Error) -> type[Error]:
    return {2: ProjectError, 3: BusyError}.get(exit_code, failure)
