"""What an importer makes of a project, before that is reviewed and written."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from silt.importers.sql_text import sql_name, table_name
from silt.models.definition import option

Name = tuple[str, ...]


@dataclass(frozen=True, order=True)
class Place:
    """In the original project."""

    file: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, order=True)
class Note:
    place: Place
    problem: str
    remedy: str


class UnconvertibleError(Exception):
    """Costs one model, test or audit, and leaves the others alone."""

    def __init__(self, problem: str, remedy: str = "Fix that, and import again") -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy


@dataclass
class Audit:
    place: Place
    name: str
    # A built-in audit has the arguments of its call, and any other has a query.
    arguments: list[str] = field(default_factory=list)
    query: str | None = None
    is_blocking: bool = True

    @property
    def call(self) -> str:
        if self.query is not None:
            return sql_name(self.name)
        arguments = self.arguments + ([] if self.is_blocking else ["blocking := false"])
        return f"{self.name}({', '.join(arguments)})"

    @property
    def definition(self) -> str:
        blocking = "" if self.is_blocking else ", blocking false"
        return f"AUDIT (name {sql_name(self.name)}{blocking});\n{ended(self.query or '')}"


def ended(statement: str) -> str:
    """With a semicolon that no comment on its last line swallows."""
    text = textwrap.dedent(statement.strip("\n")).strip()
    return text + ("\n;\n" if "--" in text.rsplit("\n", 1)[-1] else ";\n")


@dataclass
class Model:
    name: Name
    origin: Place
    file: str
    # As `@silt.model` takes them.
    properties: dict[str, Any] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    query: str = ""
    statements: list[str] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    # A Python model has its code, and the body of the function that calls that with `context`.
    code: str | None = None
    call: str = ""
    reads: set[Name] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)  # Of the files that it reads.

    def add_audit(self, audit: Audit) -> None:
        taken = {each.name.lower() for each in self.audits if each.query is not None}
        stem, number = audit.name, 1
        while audit.query is not None and audit.name.lower() in taken:
            audit.name = f"{stem}_{(number := number + 1)}"
        self.audits.append(audit)

    def texts(self) -> dict[str, str]:
        """By their paths in the new project. The model's own file comes first."""
        properties = {**self.properties, "audits": [audit.call for audit in self.audits]}
        properties = {k: v for k, v in properties.items() if v not in (None, "", [], {})}
        definitions = [audit.definition for audit in self.audits if audit.query is not None]
        if self.code is None:
            return {self.file: "\n".join([self._sql_text(properties), *definitions])}
        audit_file = "audits/" + self.file.removeprefix("models/").removesuffix(".py") + ".sql"
        audits = {audit_file: "\n".join(definitions)} if definitions else {}
        return {self.file: self._python_text(properties), **audits}

    def _sql_text(self, properties: dict[str, Any]) -> str:
        lines = [f"name {table_name(self.name)}"]
        for name, value in properties.items():
            text = option(name, value)
            if isinstance(value, list) and len(text) > 80:
                text = "(\n    " + ",\n    ".join(value) + "\n  )"
            lines.append(f"{name} {text}")
        comments = "".join(f"-- {' '.join(comment.split())}\n" for comment in self.comments)
        header = comments + "MODEL (\n  " + ",\n  ".join(lines) + "\n);\n"
        return "\n".join([header, *map(ended, filter(None, [self.query, *self.statements]))])

    def _python_text(self, properties: dict[str, Any]) -> str:
        arguments = [repr(table_name(self.name)), *(f"{k}={v!r}" for k, v in properties.items())]
        decorator = "@silt.model(\n" + "".join(f"    {each},\n" for each in arguments) + ")"
        body = textwrap.indent(self.call, "    ")
        return f"{(self.code or '').strip()}\n\n\n{decorator}\ndef silt_model(context):\n{body}\n"


@dataclass
class LostModel:
    name: Name | None
    place: Place
    problem: str
    remedy: str


@dataclass
class Conversion:
    original: Path
    destination: Path
    name: str = ""
    models: list[Model] = field(default_factory=list)
    lost: list[LostModel] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # All others, such as seeds and tests.
    notes: list[Note] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)
    # DuckDB files that may hold the source tables, by the first part of their names, or by "".
    databases: dict[str, Path] = field(default_factory=dict)
    # Where the project declares a table that no model writes, by its name in lower case.
    declared: dict[Name, Place] = field(default_factory=dict)

    def note(self, place: Place, problem: str, remedy: str) -> None:
        self.notes.append(Note(place, problem, remedy))

    def note_once(self, place: Place, problem: str, remedy: str) -> None:
        """For what holds of many models alike."""
        if all(note.problem != problem for note in self.notes):
            self.note(place, problem, remedy)

    def place(self, file: str, *texts: str) -> Place:
        """The line of the last text, where each is looked for after the one before."""
        path = self.original / file
        content = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        at = 0
        for text in texts:
            at = max(at, content.lower().find(text.lower(), at))
        return Place(file, content.count("\n", 0, at) + 1)

    def add(self, model: Model) -> None:
        if any(folded(each.name) == folded(model.name) for each in self.models):
            raise UnconvertibleError("another model has the same name", "Rename one of them")
        path, number = Path(model.file), 1
        # silt passes over a Python file whose name begins with an underscore.
        stem = path.stem.lstrip("_.") or "model"
        model.file = str(path.with_stem(stem))
        while any(each.file == model.file for each in self.models):
            model.file = str(path.with_stem(f"{stem}_{(number := number + 1)}"))
        self.models.append(model)

    @contextmanager
    def converting(self, name: Name | None, place: Place) -> Iterator[None]:
        """Whatever goes wrong with a model, in its tool or in its own code, costs only that one."""
        notes = len(self.notes)
        try:
            yield
        except Exception as error:
            del self.notes[notes:]
            self.lost.append(LostModel(name, place, *explain(error)))

    @contextmanager
    def trying(self, what: str, place: Place) -> Iterator[None]:
        """The same for a test, an audit or a hook."""
        try:
            yield
        except Exception as error:
            problem, remedy = explain(error)
            self.note(place, f"{what} is not converted: {problem}", remedy)


def folded(name: Name) -> Name:
    """The same for all spellings of a table's name."""
    return tuple(part.lower() for part in (name if len(name) > 1 else ("main", *name)))


def storable(part: str) -> str:
    """A part of a model's name is a folder, and those that begin with an underscore are hidden."""
    return part.lstrip("_") or part


def explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, UnconvertibleError):
        return error.problem, error.remedy
    text = str(getattr(error, "msg", None) or error).replace("\x1b[4m", "").replace("\x1b[0m", "")
    problem = " ".join(text.split()).rstrip(".") or type(error).__name__
    remedy = "Fix that, and import again"
    if re.search(r"'\w+' is undefined", problem):
        remedy = "If that is a dbt package, run dbt deps. Then import again"
    return textwrap.shorten(problem, 400, placeholder=" ..."), remedy
