"""Reads the statements of declarative pipelines. Their queries are left to sqlglot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from silt.importers.conversion import Name, Place, UnconvertibleError

# Spark's strings have backslashes and may be in double quotes, and its names are in backticks.
TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*|/\*.*?\*/)|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`
    |(?:\$\{[^}]*\}|\w)+|=>|.""",
    re.DOTALL | re.VERBOSE,
)
CHANGE_CLAUSES = (
    "KEYS",
    "WHERE",
    "IGNORE NULL UPDATES",
    "APPLY AS DELETE WHEN",
    "APPLY AS TRUNCATE WHEN",
    "SEQUENCE BY",
    "COLUMNS",
    "STORED AS",
    "TRACK HISTORY ON",
)


def unquoted(text: str) -> str:
    if text.startswith("`"):
        return text[1:-1].replace("``", "`")
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    inner = re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), text[1:-1])
    return inner if text[:1] in ("'", '"') else text


class Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [token for token in TOKEN.finditer(text) if not token["blank"]]
        self.at = 0

    @property
    def is_done(self) -> bool:
        return self.at >= len(self.tokens)

    def sees(self, phrase: str) -> bool:
        words = phrase.split()
        return [token[0].upper() for token in self.tokens[self.at : self.at + len(words)]] == words

    def accept(self, *phrases: str) -> str | None:
        phrase = next(filter(self.sees, phrases), None)
        self.at += len(phrase.split()) if phrase else 0
        return phrase

    def next(self) -> str:
        if self.is_done:
            raise UnconvertibleError("the statement ends too early")
        self.at += 1
        return self.tokens[self.at - 1][0]

    def expect(self, phrase: str) -> None:
        if not self.accept(phrase):
            raise UnconvertibleError(f"{phrase} is expected in place of {self.next()}")

    def name(self) -> Name:
        parts = [unquoted(self.next())]
        while self.accept("."):
            parts.append(unquoted(self.next()))
        return tuple(parts)

    def until(self, *stops: str) -> str:
        """The text up to one of these outside of brackets, or to a bracket that it did not open."""
        first, depth = self.at, 0
        while not self.is_done and not (depth == 0 and any(map(self.sees, (*stops, ")")))):
            token = self.next()
            depth += (token == "(") - (token == ")")
        return (
            self.text[self.tokens[first].start() : self.tokens[self.at - 1].end()]
            if self.at > first
            else ""
        )

    def enclosed(self) -> str:
        self.expect("(")
        text = self.until()
        self.expect(")")
        return text

    def sql_type(self) -> str:
        """It is empty where a column has none."""
        words, depth = [], 0
        ends = (",", "CONSTRAINT", "COMMENT", "NOT NULL", "GENERATED", "PRIMARY", "MASK", "DEFAULT")
        while not self.is_done and (depth > 0 or not any(map(self.sees, ends))):
            words.append(self.next())
            depth += (words[-1] in ("<", "(")) - (words[-1] in (">", ")"))
        return " ".join(words)

    def rest(self) -> str:
        text = "" if self.is_done else self.text[self.tokens[self.at].start() :]
        self.at = len(self.tokens)
        return text


def split(text: str, separator: str) -> Iterator[tuple[int, str]]:
    """The parts, each with the number of line breaks before it."""
    reader = Reader(text)
    while not reader.is_done:
        start = reader.tokens[reader.at].start()
        if part := reader.until(separator):
            yield text.count("\n", 0, start), part
        reader.at += 1


def items(text: str) -> list[str]:
    """Of a list, with or without its parentheses."""
    reader = Reader(text)
    inner = reader.enclosed() if reader.sees("(") else text
    return [part for _, part in split(inner if reader.is_done else text, ",")]


@dataclass
class Expectation:
    name: str
    condition: str
    action: str | None


@dataclass
class Flow:
    """A query that is appended, or the source of changes with the clauses of AUTO CDC."""

    target: Name
    place: Place
    query: str
    changes: dict[str, str] | None = None
    is_once: bool = False


@dataclass
class Dataset:
    name: Name
    place: Place
    is_streaming: bool
    is_view: bool
    # Each column's name, its type or "", and the expression that generates it or "".
    columns: list[tuple[str, str, str]] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    comment: str = ""
    partitioned_by: list[str] = field(default_factory=list)
    clustered_by: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    flows: list[Flow] = field(default_factory=list)


def read_elements(dataset: Dataset, text: str) -> None:
    reader = Reader(text)
    while not reader.is_done:
        if reader.accept(","):
            continue
        if reader.accept("CONSTRAINT"):
            name = unquoted(reader.next())
            if reader.accept("EXPECT"):
                condition = reader.enclosed()
                action = reader.accept("ON VIOLATION DROP ROW", "ON VIOLATION FAIL UPDATE")
                dataset.expectations.append(Expectation(name, condition, action))
        elif not reader.accept("PRIMARY KEY", "FOREIGN KEY"):
            read_column(dataset, reader)
        # Keys are only informational.
        reader.until(",", "CONSTRAINT")


def read_column(dataset: Dataset, reader: Reader) -> None:
    name, kind = unquoted(reader.next()), reader.sql_type()
    options, generation = Reader(reader.until(",", "CONSTRAINT")), ""
    while not options.is_done:
        if options.accept("NOT NULL"):
            required = Expectation(
                f"{name}_not_null", f"`{name}` IS NOT NULL", "ON VIOLATION FAIL UPDATE"
            )
            dataset.expectations.append(required)
        elif options.accept("GENERATED ALWAYS AS") and options.sees("("):
            generation = options.enclosed()
        elif word := options.accept("IDENTITY", "MASK"):
            raise UnconvertibleError(f"silt's models have no {word} column, as {name} is one")
        else:
            options.next()
    dataset.columns.append((name, kind, generation))


def read_dataset_name(reader: Reader, place: Place) -> Dataset | None:
    """None if the statement creates no dataset."""
    if not reader.accept("CREATE", "REFRESH"):
        return None
    words = set()
    while word := reader.accept(
        "OR REFRESH",
        "OR REPLACE",
        "PRIVATE",
        "TEMPORARY",
        "TEMP",
        "STREAMING",
        "INCREMENTAL",
        "LIVE",
        "MATERIALIZED",
    ):
        words.add(word)
    noun = reader.accept("TABLE", "VIEW")
    if not noun or (noun == "TABLE" and not words & {"STREAMING", "LIVE"}):
        return None
    reader.accept("IF NOT EXISTS")
    is_view = noun == "VIEW" and "MATERIALIZED" not in words
    return Dataset(reader.name(), place, bool(words & {"STREAMING", "INCREMENTAL"}), is_view)


def read_definition(dataset: Dataset, reader: Reader) -> None:
    if reader.sees("("):
        read_elements(dataset, reader.enclosed())
    while not reader.is_done:
        if reader.accept("AS") or reader.sees("SELECT"):
            dataset.flows.append(Flow(dataset.name, dataset.place, reader.rest()))
        elif reader.accept("FLOW"):
            dataset.flows.append(read_flow_body(reader, dataset.place, dataset.name))
        elif reader.accept("COMMENT"):
            dataset.comment = unquoted(reader.next())
        elif reader.accept("PARTITIONED BY"):
            dataset.partitioned_by = [
                unquoted(Reader(each).next()) for each in items(reader.enclosed())
            ]
        elif reader.accept("CLUSTER BY AUTO", "CLUSTER BY NONE"):
            continue
        elif reader.accept("CLUSTER BY"):
            dataset.clustered_by = list(map(unquoted, items(reader.enclosed())))
        elif reader.accept("TBLPROPERTIES"):
            for each in map(Reader, items(reader.enclosed())):
                key = ".".join(each.name())
                each.accept("=")
                dataset.properties[key] = unquoted(each.next())
        elif reader.accept("USING", "LOCATION"):
            reader.next()
        elif reader.accept("SCHEDULE", "TRIGGER"):
            reader.until("AS", "COMMENT", "TBLPROPERTIES")
        else:
            raise UnconvertibleError(f"silt has no counterpart for its clause at {reader.next()}")


def read_flow_body(reader: Reader, place: Place, target: Name | None = None) -> Flow:
    if reader.accept("INSERT"):
        is_once = "ONCE" in (reader.accept("ONCE INTO", "INTO ONCE", "ONCE", "INTO") or "")
        target = target or reader.name()
        reader.accept("BY NAME")
        return Flow(target, place, reader.rest(), is_once=is_once)
    reader.expect("AUTO CDC" if reader.sees("AUTO") else "APPLY CHANGES")
    reader.accept("ONCE")
    target = reader.name() if reader.accept("INTO") or not target else target
    reader.expect("FROM")
    flow = Flow(target, place, f"SELECT * FROM {reader.until(*CHANGE_CLAUSES)}", {})
    assert flow.changes is not None
    while word := reader.accept(*CHANGE_CLAUSES):
        flow.changes[word] = reader.until(*CHANGE_CLAUSES)
    return flow


def read_flow(reader: Reader, place: Place) -> Flow:
    if reader.accept("CREATE FLOW"):
        reader.until("AS")
        reader.expect("AS")
    return read_flow_body(reader, place)
