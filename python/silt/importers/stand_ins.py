"""Keeps variables and times settable in SQL that another tool's macros have rendered.

The SQL is rendered with a made-up value in the place of each. If that changes nothing but the value
itself, silt's macro can stand there. Otherwise the value decides more, such as a branch or a loop.
"""

import datetime
import re
from collections.abc import Callable, Mapping
from typing import Any

from silt.quoting import quote
from silt.sql_tokens import solid, tokenize

UTC = datetime.timezone.utc
# Two sets of times in which no date, hour or weekday repeats. Times before 2262 suit pandas.
PROBES = [
    {
        "start": datetime.datetime(2191, 3, 5, 7, 11, 13, tzinfo=UTC),
        "end": datetime.datetime(2192, 4, 6, 8, 12, 14, 999999, tzinfo=UTC),
        "execution": datetime.datetime(2193, 5, 7, 9, 13, 15, tzinfo=UTC),
    },
    {
        "start": datetime.datetime(2184, 8, 18, 14, 21, 23, tzinfo=UTC),
        "end": datetime.datetime(2185, 11, 19, 15, 22, 24, 999999, tzinfo=UTC),
        "execution": datetime.datetime(2186, 12, 21, 16, 23, 25, tzinfo=UTC),
    },
]


def time_texts(probe: Mapping[str, datetime.datetime]) -> dict[str, str]:
    """silt's time macros, by the text that each has for these times."""
    texts = {}
    for moment, time in probe.items():
        texts[str(time)] = f"{moment}_tstz"
        texts[str(time.replace(tzinfo=None))] = f"{moment}_ts"
        texts[str(time.date())] = f"{moment}_ds"
        texts[str(int(time.timestamp() * 1000))] = f"{moment}_millis"
        texts[str(int(time.timestamp() * 1000) / 1000)] = f"{moment}_epoch"
    return texts


def with_macros(sql: str, macros: Mapping[str, str]) -> str:
    """Puts each macro where its text is a number, a string or a part of one."""
    if not macros:
        return sql
    pattern = re.compile("|".join(map(re.escape, sorted(macros, key=len, reverse=True))))
    texts = []
    for token in tokenize(sql):
        if token.kind == "number" and token.text in macros:
            texts.append("@" + macros[token.text])
        elif token.kind in ("string", "comment"):
            texts.append(pattern.sub(lambda found: f"@{{{macros[found[0]]}}}", token.text))
        else:
            texts.append(token.text)
    text = re.sub(r"'@\{((?:start|end|execution)_(?:ds|ts|tstz))\}'(?!')", r"@\1", "".join(texts))
    return re.sub(r"(?:TRY_)?CAST\(@(start|end|execution)_ds AS DATE\)", r"@\1_date", text)


def is_number(value: Any) -> bool:
    return not isinstance(value, bool) and bool(re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", str(value)))


def marker(value: Any, place: int) -> Any:
    """A value of the same type that no SQL holds by chance. None if there can be none."""
    if is_number(value):
        return type(value)(f"73918462{place:03}" + (".25" if "." in str(value) else ""))
    return f"siltvalue{place:03}x" if isinstance(value, str) and value else None


def is_filled_in(marked: str, real: str, values: Mapping[str, str]) -> bool:
    """Whether the real SQL is the marked one with these texts in its numbers and strings."""
    texts = []
    for token in solid(marked):
        text = values.get(token.text, token.text) if token.kind == "number" else token.text
        for mark, value in values.items() if token.text.startswith("'") else ():
            text = text.replace(mark, quote(value)[1:-1])
        texts.append(text)
    return texts == [token.text for token in solid(real)]


def settable(values: Mapping[str, Any], render: Callable[[dict[str, Any]], str]) -> dict[str, Any]:
    """The markers of the variables that can stay such. `render` takes other values for some."""
    markers = {name: marker(value, place) for place, (name, value) in enumerate(values.items())}
    markers = {name: mark for name, mark in markers.items() if mark is not None}
    real = render({}) if markers else ""

    def holds(trial: dict[str, Any]) -> bool:
        try:
            marked = render(trial)
        except Exception:
            return False
        texts = {str(mark): str(values[name]) for name, mark in trial.items()}
        solid_text = "".join(token.text for token in solid(marked))
        return all(mark in solid_text for mark in texts) and is_filled_in(marked, real, texts)

    if len(markers) > 1 and holds(markers):
        return markers
    kept: dict[str, Any] = {}
    for name, mark in markers.items():
        if holds({**kept, name: mark}):
            kept[name] = mark
    return kept


def variable_name(name: str) -> str:
    """One that is a word, and none of silt's own macros."""
    word = re.sub(r"\W", "_", name).lower()
    is_taken = re.fullmatch(
        r"\d.*|source|this_model|is_incremental|interval_(start|end)|"
        r"(start|end|execution)_(ds|date|ts|tstz|dt|dtntz|epoch|millis|hour)",
        word,
    )
    return f"var_{word}" if is_taken else word
