"""Splits SQL into tokens, so that it can be edited without touching its strings and comments."""

import re
from typing import NamedTuple

TOKEN = re.compile(
    r"""(?P<space>\s+)
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?P<string>[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'
        |\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)
    | (?P<name>"(?:[^"]|"")*"|`[^`]*`)
    | (?P<number>\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?!\w))
    | (?P<word>@?\w+)
    | (?P<symbol>(?:(?!--|/\*)[-+*/<>=~!%^&|:])+|.)""",
    re.DOTALL | re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def is_blank(self) -> bool:
        return self.kind in ("space", "comment")

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "name")

    @property
    def value(self) -> str:
        """A name or a plain string without its quotes."""
        quote = self.text[:1]
        return self.text[1:-1].replace(quote * 2, quote) if quote in ('"', "'", "`") else self.text


def tokenize(sql: str) -> list[Token]:
    """Their texts add up to `sql`."""
    return [Token(match.lastgroup or "", match[0]) for match in TOKEN.finditer(sql)]


def solid(sql: str) -> list[Token]:
    """The tokens without spaces and comments."""
    return [token for token in tokenize(sql) if not token.is_blank]


def join(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens)


def dotted_names(tokens: list[Token]) -> list[tuple[int, list[str]]]:
    """For each name such as a.b.c, where it begins and its parts. It has 2 * parts - 1 tokens."""
    names: list[tuple[int, list[str]]] = []
    for at, token in enumerate(tokens):
        if not token.is_name:
            continue
        if names and tokens[at - 1].text == "." and names[-1][0] + 2 * len(names[-1][1]) == at:
            names[-1][1].append(token.value)
        else:
            names.append((at, [token.value]))
    return names


def without_database(sql: str, database: str) -> str:
    """Turns each database.schema.table into schema.table."""
    if database.lower() not in sql.lower():
        return sql
    tokens = tokenize(sql)
    for at, parts in reversed(dotted_names(tokens)):
        if len(parts) > 2 and parts[0].lower() == database.lower():
            del tokens[at : at + 2]
    return join(tokens)
