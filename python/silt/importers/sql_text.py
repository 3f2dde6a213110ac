"""Writing SQL for a model's file."""

import difflib
import re
from collections.abc import Iterable

from silt.importers import program
from silt.quoting import quote, quote_name
from silt.sql_tokens import Token, dotted_names, join, tokenize


def sql_name(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
    return name if is_plain and name.lower() not in program.keywords() else quote_name(name)


def table_name(name: Iterable[str]) -> str:
    return ".".join(map(sql_name, name))


def clause(name: str, options: Iterable[str | None]) -> str:
    """As in APPEND, or SEED (path 'a.csv')."""
    given = [each for each in options if each]
    if len(", ".join(given)) > 60:
        return f"{name} (\n    " + ",\n    ".join(given) + "\n  )"
    return f"{name} ({', '.join(given)})" if given else name


def listed(items: Iterable[str]) -> str:
    return f"({', '.join(items)})"


def escape_macros(sql: str) -> str:
    """The same SQL, with no @ that silt would take for a macro."""
    texts = []
    for token in tokenize(sql):
        if token.kind == "word" and token.text.startswith("@"):
            texts.append("@ " + token.text[1:])
        elif token.kind == "string" and token.text.startswith("'") and "@{" in token.text:
            texts.append("(" + quote(token.value).replace("@{", "@' || '{") + ")")
        else:
            texts.append(token.text)
    return "".join(texts)


def without_semicolon(sql: str) -> str:
    tokens = tokenize(sql)
    last = max((at for at, token in enumerate(tokens) if not token.is_blank), default=None)
    return join([t for at, t in enumerate(tokens) if at != last or t.text != ";"]).strip()


def split_statements(sql: str) -> list[str]:
    statements: list[list[Token]] = [[]]
    for token in tokenize(sql):
        statements.append([]) if token.text == ";" else statements[-1].append(token)
    return [join(each).strip() for each in statements if not all(t.is_blank for t in each)]


def rename_tables(sql: str, names: dict[tuple[str, ...], str]) -> str:
    """`names` has the text for each name, whose parts are in lower case."""
    tokens = tokenize(sql)
    for at, parts in reversed(dotted_names(tokens)):
        if (text := names.get(tuple(part.lower() for part in parts))) is not None:
            tokens[at : at + 2 * len(parts) - 1] = [Token("word", text)]
    return join(tokens)


def is_balanced(tokens: list[Token]) -> bool:
    depth = 0
    for token in tokens:
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        if depth < 0:
            return False
    return depth == 0


def branch(tokens: list[Token]) -> str:
    text = join(tokens).strip()
    text += "\n" if "--" in text.rsplit("\n", 1)[-1] else ""
    return f"@SQL({text})" if any(token.text == "," for token in tokens) else text


def either(later: list[Token], first: list[Token]) -> str:
    if all(token.is_blank for token in later + first):
        return join(later)
    lead, trail = (re.search(end, join(later) or join(first)) for end in (r"^\s*", r"\s*$"))
    assert lead and trail
    branches = [branch(later), *([branch(first)] if branch(first) else [])]
    return f"{lead[0] or ' '}@IF(@is_incremental, {', '.join(branches)}){trail[0] or ' '}"


def merge_by_increment(first: str, later: str) -> str:
    """One query for a first build and for later runs, with @IF around the parts that differ."""
    ours, theirs = tokenize(later), tokenize(first)
    pieces: list[str] = []
    start: tuple[int, int] | None = None  # Of a difference whose brackets are not closed yet.
    matcher = difflib.SequenceMatcher(lambda token: token.kind == "space", ours, theirs, False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag != "equal":
            start, i, j = start or (i, j), i_end, j_end
        while (
            start
            and not (is_balanced(ours[start[0] : i]) and is_balanced(theirs[start[1] : j]))
            and i < i_end
        ):
            i, j = i + 1, j + 1
        if start and is_balanced(ours[start[0] : i]) and is_balanced(theirs[start[1] : j]):
            pieces.append(either(ours[start[0] : i], theirs[start[1] : j]))
            start = None
        if not start:
            pieces.append(join(ours[i:i_end]))
    return either(ours, theirs).strip() if start else "".join(pieces)
