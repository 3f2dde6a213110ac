"""Finds a place in a silt project for the statements that a tool runs around its models."""

import re

from silt.importers.conversion import Conversion, Model, Place, UnconvertibleError
from silt.importers.dialects import tables_read
from silt.importers.paths import rebase_paths
from silt.importers.sql_text import escape_macros, split_statements
from silt.sql_tokens import Token, dotted_names, join, solid, tokenize

CREATE = r"create (or replace )?((temp|temporary) )?"
# These change no table's rows.
NEEDLESS = re.compile(
    r"(select|analyze|checkpoint|begin|commit|install|load|create schema|drop view|drop index|"
    r"create (unique )?index|pragma|vacuum)\b"
)
WRITES = re.compile(r"(copy|insert|update|delete|merge|optimize|truncate|comment on|alter table)\b")


def words_of(statement: str) -> str:
    return " ".join(token.text.lower() for token in solid(statement)[:8])


def take_definition(conversion: Conversion, place: Place, statement: str) -> bool:
    """Makes a CREATE VIEW a model, and a CREATE MACRO one of the project's macros."""
    found = re.match(CREATE + r"(view|macro|function) (if not exists )?", words_of(statement))
    if not found:
        return False
    tokens = tokenize(statement)
    after_keywords = [at for at, t in enumerate(tokens) if not t.is_blank][len(found[0].split())]
    _, name = dotted_names(tokens[after_keywords:])[0]
    rest: list[Token] = tokens[after_keywords + 2 * len(name) - 1 :]
    if found[4] != "view":
        text = f"CREATE MACRO {name[-1]}{escape_macros(join(rest))}\n;\n"
        conversion.files[f"macros/{name[-1].lower()}.sql"] = text.encode()
        return True
    query = re.fullmatch(r"(?:\s|/\*.*?\*/)*as\b(.*)", join(rest), re.IGNORECASE | re.DOTALL)
    if query and all(model.name != tuple(name) for model in conversion.models):
        model = Model(tuple(name), place, f"models/{'_'.join(name)}.sql", {"kind": "VIEW"})
        model.query = rebase_paths(conversion, model, escape_macros(query[1]))
        model.reads = tables_read(query[1])
        conversion.add(model)
    return query is not None


def leave_out(conversion: Conversion, place: Place, statement: str, when: str) -> None:
    if not NEEDLESS.match(words_of(statement)):
        conversion.note(
            place,
            f"This {solid(statement)[0].text.upper()} statement {when} is left out",
            "If it is needed, run it with silt sql",
        )


def take_before(conversion: Conversion, place: Place, script: str, is_of_model: bool) -> None:
    """For what runs before a model's query, or before or after a whole run."""
    for statement in split_statements(script):
        if take_definition(conversion, place, statement):
            continue
        if is_of_model and WRITES.match(words_of(statement)):
            raise UnconvertibleError(
                "it writes to a table before its query, and silt runs nothing there",
                "Express that in the query or the kind, and import again",
            )
        leave_out(conversion, place, statement, "before the query" if is_of_model else "of the run")


def take_after(conversion: Conversion, place: Place, model: Model, script: str) -> None:
    """The script may have silt's macros already."""
    for statement in split_statements(script):
        if take_definition(conversion, place, statement):
            continue
        is_view = model.properties.get("kind") == "VIEW"
        runs = (
            re.match(r"copy\b", words_of(statement))
            if is_view
            else WRITES.match(words_of(statement))
        )
        if runs and model.code is None:
            model.statements.append(rebase_paths(conversion, model, statement))
        else:
            leave_out(conversion, place, statement, "after the query")
