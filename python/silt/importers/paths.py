"""Keeps relative paths in SQL pointing at the same files, from the new project's folder."""

import os
import re

from silt.importers.conversion import Conversion, Model
from silt.quoting import quote
from silt.sql_tokens import Token, join, tokenize

READER = re.compile(r"read_\w+|\w+_scan|glob|parquet_\w+", re.IGNORECASE)


def rebased(conversion: Conversion, path: str) -> str:
    if path.startswith(("/", "~")) or "://" in path:
        return path
    way = os.path.relpath(conversion.original, conversion.destination)
    return os.path.normpath(f"{way}/{path}")


def resolved(conversion: Conversion, path: str) -> str:
    """With the present values of the variables, and * for what is not known yet."""
    text = re.sub(r"@\{(\w+)\}", lambda name: str(conversion.variables.get(name[1], "*")), path)
    return re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], "/*"), text)


def rebase_paths(conversion: Conversion, model: Model, sql: str) -> str:
    """Also notes in the model which files the SQL reads."""
    tokens = tokenize(sql)
    before: list[str] = []  # The tokens so far, without those inside a list of paths.
    for at, token in enumerate(tokens):
        if token.is_blank:
            continue
        last = before[-1].lower() if before else ""
        opens = before[-2:-1] if last == "(" else before[-3:-2] if before[-2:] == ["(", "["] else []
        is_path = token.text.startswith("'") and "." in token.text + "." * bool(opens)
        is_read = any(map(READER.fullmatch, opens)) or (
            last in ("from", "join")
            and before[-2:-1] not in (["distinct"], ["DISTINCT"])
            and re.search(r"\.(csv|tsv|parquet|json|jsonl|ndjson)(\.\w+)?'$", token.text, re.I)
        )
        is_written = last == "to" and before[0].lower() == "copy" and "/" in token.text
        if is_path and (is_read or is_written):
            path = token.value
            if rebased(conversion, resolved(conversion, path)) != resolved(conversion, path):
                path = rebased(conversion, path)
            tokens[at] = Token("string", quote(path))
            model.paths |= {resolved(conversion, path)} if is_read else set()
        if not (last == "[" and opens and (is_path or token.text == ",")):
            before.append(token.text)
    return join(tokens)
