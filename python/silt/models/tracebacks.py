"""A failure of the user's code, as the program shows and logs it."""

import os
import re
import traceback
from pathlib import Path

from silt import native

SECRET_NAME = re.compile(r"SECRET|PASS|_PWD|TOKEN|KEY|AUTH|CREDENTIAL|WEBHOOK", re.IGNORECASE)
SECRET_IN_URL = re.compile(
    r"(://[^/\s:@]*:)[^\s@]+(?=@)|([?&][\w-]*(?:secret|password|token|key|sig)[\w-]*=)[^\s&'\"]+",
    re.IGNORECASE,
)
SHORTEST_SECRET = 4
# The values that functions have asked for, if they came from the environment.
variables: set[str] = set()


def redact(text: str) -> str:
    secrets = [value.strip() for name, value in os.environ.items() if SECRET_NAME.search(name)]
    for secret in sorted([*secrets, *variables], key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return SECRET_IN_URL.sub(lambda match: f"{match[1] or match[2]}***", text)


def explain(error: BaseException, file: str, line: int) -> str:
    """Begins with the deepest place in the file, or else with `line`."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack if native.PACKAGE not in Path(frame.filename).parents
    ]
    lines = [frame.lineno for frame in report.stack if frame.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        lines.append(error.lineno)
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    details = "".join(report.format()).rstrip() if report.stack else ""
    return redact(f"{file}:{lines[-1] if lines else line}: {cause}\n{details}".rstrip())
