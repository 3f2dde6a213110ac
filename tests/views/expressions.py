"""Random expressions, conditions and aggregates over the columns in a scope."""

import itertools
from dataclasses import dataclass

from .tables import VALUES

NUMBERS = ("int", "decimal", "double")
SCALARS = (*NUMBERS, "text", "date", "time", "bool")
EXACT = (*SCALARS, "list")
INEXACT = "inexact"
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Column:
    """An expression, or the name of a query's column."""

    sql: str
    kind: str


class Expressions:
    def __init__(self, rng):
        self.rng = rng
        self.numbers = itertools.count(1)

    def chance(self, probability):
        return self.rng.random() < probability

    def one(self, *choices):
        return self.rng.choice(choices)

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def pick(self, scope, kinds=SCALARS):
        return self.rng.choice([column for column in scope if column.kind in kinds])

    def some(self, columns, most):
        return self.rng.sample(columns, self.rng.randint(1, min(most, len(columns))))

    def pair(self, left, right):
        """A column from each side, of one kind."""
        shared = {column.kind for column in right}.intersection(SCALARS)
        first = self.pick(left, ["int"] if self.chance(0.4) else shared)
        return first, self.pick(right, [first.kind])

    def literal(self, kind):
        return self.rng.choice(VALUES[kind])

    def expression(self, scope, kinds=EXACT):
        column = self.pick(scope, kinds)
        if self.chance(0.65):
            return column
        x, kind = column.sql, column.kind
        other, value = self.pick(scope, [kind]).sql, self.literal(kind)
        choices = [
            f"coalesce({x}, {value})",
            f"nullif({x}, {value})",
            f"CASE WHEN {self.condition(scope)} THEN {x} ELSE {other} END",
            *{
                "int": [f"({x} % 2)", f"({x} + 1)", f"({x} - {other})"],
                "decimal": [f"({x} * 2)", f"({x} + {other})", f"abs({x})"],
                "double": [f"({x} * 2)", f"({x} + {other})"],
                "text": [f"lower({x})", f"({x} || {other})", f"left({x}, 1)"],
                "date": [f"({x} + 1)", f"greatest({x}, {other})"],
                "time": [f"({x} + INTERVAL 1 DAY)"],
                "bool": [f"(NOT {x})", f"({self.condition(scope)})"],
            }.get(kind, []),
        ]
        return Column(self.rng.choice(choices), kind)

    def condition(self, scope):
        column = self.pick(scope)
        x, value = column.sql, self.literal(column.kind)
        if self.chance(0.15):
            return f"({self.condition(scope)} {self.one('OR', 'OR', 'AND')} {x} <> {value})"
        return self.one(
            f"{x} {self.one(*COMPARISONS)} {value}",
            f"{x} {self.one('<>', '<=', '>=')} {value}",
            f"{x} {self.one('<=', '>=')} {self.pick(scope, [column.kind]).sql}",
            f"{x} IS {self.one('', 'NOT ', 'NOT ')}NULL",
            f"{x} IS DISTINCT FROM {value}",
            f"{x} {self.one('IN', 'NOT IN')} ({value}, {self.literal(column.kind)})",
        )

    def clock_condition(self, column):
        clock = self.one("current_date", "current_date - 1", "now()", "now() - INTERVAL 1 DAY")
        return f"{column.sql} {self.one('<', '<=', '>', '>=')} {clock}"

    def where(self, scope, probability=0.3):
        if not self.chance(probability):
            return ""
        if any(column.kind in ("date", "time") for column in scope) and self.chance(0.25):
            return f" WHERE {self.clock_condition(self.pick(scope, ['date', 'time']))}"
        return f" WHERE {self.condition(scope)}"

    def aggregate(self, scope, is_window=False):
        value, number = self.expression(scope, SCALARS), self.expression(scope, NUMBERS)
        x, integer = value.sql, self.pick(scope, ["int"]).sql
        choices = [
            *[("count(*)", "int"), (f"sum({number.sql})", number.kind)] * 3,
            (f"count({x})", "int"),
            (f"avg({number.sql})", INEXACT),
            (f"min({x})", value.kind),
            (f"max({x})", value.kind),
        ]
        if not is_window and self.chance(0.3):
            choices = [
                (f"count(DISTINCT {x})", "int"),
                (f"sum(DISTINCT {number.sql})", number.kind),
                (f"median({number.sql})", INEXACT),
                (f"{self.one('bool_or', 'bool_and')}({self.condition(scope)})", "bool"),
                (f"string_agg({integer}::VARCHAR, ',' ORDER BY {integer})", "text"),
                (f"list({integer}::INT ORDER BY {integer} DESC)[:4]", "list"),
            ]
        sql, kind = self.rng.choice(choices)
        if kind != "list" and self.chance(0.15):
            sql += f" FILTER (WHERE {self.condition(scope)})"
        return Column(sql, kind)

    def scalar_aggregate(self, scope):
        while (column := self.aggregate(scope)).kind not in SCALARS:
            pass
        return column

    def order(self, columns):
        columns = self.rng.sample(columns, len(columns))
        return ", ".join(c.sql + self.one("", "", " DESC", " NULLS FIRST") for c in columns)
