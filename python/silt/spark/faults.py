"""Failures that the program tells apart, and what their messages must not hold."""

import re
from typing import Any

SECRET_NAME = re.compile(r"secret|password|token|key|credential|\.sas\b", re.IGNORECASE)


def redact(text: str, session: dict[str, Any] | None) -> str:
    if session is None:
        return text
    secrets = [value for name, value in session["conf"].items() if SECRET_NAME.search(name)]
    for secret in filter(None, secrets + re.findall(r"token=([^;]+)", session["connect"])):
        text = text.replace(secret, "***")
    return text


class BatchError(Exception):
    """Its message is ready for the user."""

    fault = "failed"


class UntranslatableError(BatchError):
    fault = "untranslatable"


class KeyTieError(BatchError):
    fault = "tie"
