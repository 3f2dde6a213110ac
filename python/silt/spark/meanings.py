"""Which of DuckDB's functions may go to Spark, and how.

sqlglot passes on much that Spark takes in another sense, such as log(x) or list[-1]. So a function
is refused unless it is listed here, and tests/spark/test_translation.py compares each.
"""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from sqlglot import exp

from silt.spark.faults import UntranslatableError

Type = exp.DType

# By sqlglot's class names.
SAME = """
    Abs And AnyValue Array ArraySort ArrayToString Case Ceil Coalesce ConcatWs Contains Count
    DateFromParts Day DayOfWeek DayOfWeekIso DayOfYear DenseRank EndsWith Exists Exp Explode
    FirstValue Floor Greatest GroupConcat Hour If JSONExtractScalar Lag LastDay LastValue Lead Least
    Ln LogicalAnd LogicalOr Lower Max MD5 Min Minute Month Ntile Nullif Or Pad Pow Quarter Rand Rank
    RegexpExtract Repeat Replace Reverse Round RowNumber Second SHA2 Sign Split SplitPart Sqrt
    StartsWith Stddev StddevPop StddevSamp StrPosition Struct Sum TimestampTrunc Transform Trim
    Upper Uuid Variance VariancePop Year"""
TIME_LETTERS = {"Y": "yyyy", "m": "MM", "d": "dd", "H": "HH", "M": "mm", "S": "ss", "f": "SSSSSS"}
TIME_PARTS = {"week": "weekofyear", "doy": "dayofyear"} | {
    unit: unit for unit in ("year", "quarter", "month", "day", "hour", "minute", "second")
}


def refuse(node: exp.Expr, condition: str = "") -> NoReturn:
    raise UntranslatableError(f"there is no translation of {node.sql('duckdb')[:200]}{condition}")


def call(name: str, *arguments: exp.Expr | str | int | None) -> exp.Expr:
    """A function of Spark's, which sqlglot leaves as it is."""
    return exp.Anonymous(this=name, expressions=[exp.convert(a, copy=True) for a in arguments])


def in_list(node: exp.Expr, name: str, words: Any) -> str:
    if name.lower() not in words:
        refuse(node)
    return name.lower()


def literal(node: exp.Expr, value: exp.Expr) -> str:
    if not isinstance(value, exp.Literal):
        refuse(node, f", where {value.sql('duckdb')} is no plain constant")
    return value.name


def as_text(node: exp.Expr, value: exp.Expr) -> exp.Expr:
    spelled_otherwise = (Type.FLOAT, Type.DOUBLE, Type.TIMESTAMPTZ, *exp.DataType.NESTED_TYPES)
    if value.is_type(*spelled_otherwise) and not value.is_number:
        refuse(node, ", since Spark spells such values otherwise")
    return call("string", value)


def cast(node: exp.Cast) -> exp.Expr:
    """DuckDB rounds where Spark cuts: floats to even, and decimals away from zero."""
    value = node.this
    if node.to.is_type(*exp.DataType.TEXT_TYPES):
        return as_text(node, value)
    if node.to.is_type(*exp.DataType.INTEGER_TYPES) and value.is_type(*exp.DataType.REAL_TYPES):
        is_float = value.is_type(Type.FLOAT, Type.DOUBLE) and not value.is_number
        node.set("this", call("bround" if is_float else "round", value))
    return node


def whole_division(node: exp.IntDiv | exp.Mod) -> exp.Expr:
    is_real = any(side.is_type(*exp.DataType.REAL_TYPES) for side in (node.left, node.right))
    if is_real and isinstance(node, exp.IntDiv):
        refuse(node, " but for integers")
    if not is_real:
        node.set("expression", call("nullif", node.right, 0))
    return node


def like(node: exp.Like | exp.ILike) -> exp.Expr:
    """Only to Spark is a backslash special."""
    if not isinstance(node.parent, exp.Escape):
        node.set("expression", call("replace", node.expression, "\\", "\\\\"))
    return node


def replace_matches(node: exp.RegexpReplace) -> exp.Expr:
    if node.text("modifiers") != "g":
        refuse(node, " without the option 'g'")
    text = literal(node, node.args["replacement"]).replace("$", "\\$")
    return call("regexp_replace", node.this, node.expression, re.sub(r"\\(\d)", r"$\1", text))


def element(node: exp.Bracket) -> exp.Expr:
    index = node.expressions[0]
    if isinstance(index, exp.Slice) or node.this.is_type(*exp.DataType.TEXT_TYPES):
        refuse(node)
    if index.is_string or node.this.is_type(Type.MAP):
        return node if index.is_string else call("try_element_at", node.this, index)
    return call("try_element_at", node.this, call("int", call("nullif", index, 0)))


def time_format(node: exp.Expr) -> str:
    def convert(match: re.Match[str]) -> str:
        if match[2] is not None and "'" not in match[2]:
            return f"'{match[2]}'"
        return TIME_LETTERS.get(match[1]) or refuse(node)

    return re.sub("%(.?)|([^%]+)", convert, literal(node, node.args["format"]))


def epoch(value: exp.Expr) -> exp.Expr:
    micros = call("double", call("unix_micros", call("timestamp", value)))
    return exp.paren(exp.Div(this=micros, expression=exp.Literal.number(1_000_000)))


def time_part(node: exp.Expr, unit: str, value: exp.Expr) -> exp.Expr:
    if unit.lower() == "epoch":
        return epoch(value)
    return call(TIME_PARTS[in_list(node, unit, TIME_PARTS)], value)


def time_difference(node: exp.DateDiff) -> exp.Expr:
    """DuckDB counts the boundaries that lie between."""
    unit = in_list(node, node.text("unit"), TIME_PARTS.keys() - {"week", "doy"})
    ends = (call("date_trunc", unit, end) for end in (node.expression, node.this))
    return call("timestampdiff", exp.var(unit), *ends)


def from_epoch(node: exp.UnixToTime) -> exp.Expr:
    is_millis = node.args.get("scale") == exp.UnixToTime.MILLIS
    if is_millis and node.this.is_type(*exp.DataType.TEMPORAL_TYPES):
        return call("unix_millis", call("timestamp", node.this))
    if not is_millis and node.args.get("scale"):
        refuse(node)
    return call("timestamp_millis" if is_millis else "timestamp_seconds", node.this)


def unknown(node: exp.Anonymous) -> exp.Expr:
    name, arguments = node.name.lower(), node.expressions
    if name == "error":
        return call("raise_error", *arguments)
    if name in ("date_part", "datepart"):
        return time_part(node, literal(node, arguments[0]), arguments[1])
    raise UntranslatableError(f"there is no translation of the function {name}()")


def extreme_by(name: str) -> Callable[[Any], exp.Expr]:
    """DuckDB passes over the rows whose value is NULL."""
    return lambda n: (
        refuse(n)
        if n.args.get("count")
        else call(name, n.this, call("nvl2", n.this, n.expression, None))
    )


def side(node: exp.Left | exp.Right) -> exp.Expr:
    literal(node, node.expression)
    return node


MENDS: dict[type[exp.Expr], Callable[[Any], exp.Expr]] = {
    exp.Anonymous: unknown,
    exp.ArgMax: extreme_by("max_by"),
    exp.ArgMin: extreme_by("min_by"),
    exp.Avg: lambda n: (
        n if isinstance(n.this, exp.Distinct) else call("avg", call("double", n.this))
    ),
    exp.Bracket: element,
    exp.Cast: cast,
    exp.Concat: lambda n: call("concat_ws", "", *(as_text(n, part) for part in n.expressions)),
    exp.CountIf: lambda n: call("sum", call("int", n.this)),
    exp.DateDiff: time_difference,
    exp.Dayname: lambda n: call("date_format", n.this, "EEEE"),
    exp.Div: lambda n: exp.Div(this=call("double", n.left), expression=n.right),
    exp.DPipe: lambda n: (
        n if n.left.is_type(Type.ARRAY) else call("concat", as_text(n, n.left), as_text(n, n.right))
    ),
    exp.Extract: lambda n: time_part(n, n.name, n.expression),
    exp.ILike: like,
    exp.IntDiv: whole_division,
    exp.Join: lambda n: refuse(n) if n.method in ("ASOF", "POSITIONAL") else n,
    exp.Left: side,
    exp.Length: lambda n: call("size", n.this) if n.this.is_type(Type.ARRAY) else n,
    exp.Like: like,
    exp.Log: lambda n: n if n.expression else call("log10", n.this),
    exp.Median: lambda n: refuse(n, " for decimals") if n.this.is_type(Type.DECIMAL) else n,
    exp.Mod: whole_division,
    exp.Pivot: refuse,
    exp.RegexpLike: lambda n: refuse(n) if n.args.get("flag") else n,
    exp.RegexpReplace: replace_matches,
    exp.Right: side,
    exp.StrToTime: lambda n: call("to_timestamp_ntz", n.this, time_format(n)),
    exp.Sub: lambda n: (
        call("datediff", n.left, n.right)
        if n.left.is_type(Type.DATE) and n.right.is_type(Type.DATE)
        else n
    ),
    exp.Substring: lambda n: refuse(n) if n.text("start") == "0" else n,
    exp.TableSample: refuse,
    exp.TimeToStr: lambda n: call("date_format", n.this, time_format(n)),
    exp.TimeToUnix: lambda n: epoch(n.this),
    exp.TryCast: cast,
    exp.UnixToTime: from_epoch,
    exp.Week: lambda n: call("weekofyear", n.this),
}


def fix(node: exp.Expr, now: exp.Expr) -> exp.Expr:
    is_now = isinstance(node, exp.Anonymous) and node.name.lower() == "now"
    if is_now or isinstance(node, exp.CurrentTimestamp):
        return now.copy()
    if isinstance(node, exp.CurrentDate):
        return call("date", now)
    if type(node) in MENDS:
        return MENDS[type(node)](node)
    if isinstance(node, exp.Func) and type(node).__name__ not in SAME.split():
        refuse(node)
    return node


def keep_meanings(query: exp.Expr, now: str) -> exp.Expr:
    """`now` is the time that the query is to see."""
    clock = exp.cast(exp.Literal.string(now), Type.TIMESTAMPTZ)
    # From the leaves up, so that what is put in is not fixed again.
    for node in reversed(list(query.walk())):
        if (fixed := fix(node, clock)) is not node:
            fixed.type = node.type
            node.replace(fixed)
    return query
