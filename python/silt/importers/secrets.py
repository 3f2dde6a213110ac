"""Keeps the environment's secrets out of the new project and the report."""

import os
import re

SECRET_NAME = re.compile(r"secret|token|passw|pwd|salt|pepper|credential|key|pass\b", re.IGNORECASE)
# To look for a shorter one would find it everywhere.
SHORTEST_SECRET = 6


def is_secret(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and bool(SECRET_NAME.search(name))


def secrets_in(text: str) -> dict[str, str]:
    """The values, by the names of their environment variables."""
    return {
        name: value
        for name, value in os.environ.items()
        if is_secret(name) and len(value) >= SHORTEST_SECRET and value in text
    }


def masked(text: str) -> str:
    """As silt.yaml refers to the environment."""
    for name, value in secrets_in(text).items():
        text = text.replace(value, f"${{{name}}}")
    return text
