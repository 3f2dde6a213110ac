"""Random queries, each of which has one right answer.

Two rules ensure that. Where order matters, rows are ordered by every column that comes out, so tied
rows are identical. And an inexact number is only passed along: it is never a key or an operand.
"""

from dataclasses import dataclass, replace

from .expressions import COMPARISONS, EXACT, INEXACT, NUMBERS, SCALARS, Column, Expressions
from .tables import COLUMNS, ROWS, TABLES, VALUES

MOST_ROWS = 600


@dataclass(frozen=True)
class Query:
    """A query or a relation's name. Its first column is always an integer."""

    sql: str
    columns: list[Column]
    # A rough guess, which keeps joins of joins small.
    rows: float


@dataclass(frozen=True)
class Model:
    name: str
    query: Query
    is_materialized: bool


def listed(columns):
    return ", ".join(column.sql for column in columns)


def exact(columns):
    return [column for column in columns if column.kind != INEXACT]


class Generator(Expressions):
    def __init__(self, rng):
        super().__init__(rng)
        self.tables = [
            Query(name, [Column(c, COLUMNS[c][0]) for c in columns], ROWS)
            for name, columns in TABLES.items()
        ]
        self.views = []
        self.ctes = []

    def models(self, count):
        """`count` materialized views and a few plain ones. Each may read earlier ones."""
        plain = [f"plain.v{n}" for n in range(4)]
        for name in [*plain, *(f"views.v{n}" for n in range(count))]:
            query = self.query(1 if name in plain else self.rng.choice([1, 1, 2, 2, 2, 3]))
            yield Model(name, query, name not in plain)
            if query.rows <= 5 * ROWS and (name in plain or self.chance(0.2)):
                self.views.append(replace(query, sql=name))

    # Subqueries in expressions

    def inner(self, outer, depth):
        """A subquery's FROM and WHERE, and its columns."""
        source, scope, _ = self.source(depth - 1 if self.chance(0.4) else 0)
        conditions = [self.condition(scope)] if self.chance(0.4) else []
        for _ in range(self.one(0, 0, 1, 1, 1, 2) if outer else 0):
            ours, theirs = self.pair(scope, outer)
            conditions.append(f"{ours.sql} {self.one('=', '=', '=', '=', '<', '<>')} {theirs.sql}")
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"FROM {source}{where}", scope

    def scalar_subquery(self, outer, depth):
        rest, scope = self.inner(outer, depth)
        if self.chance(0.25):
            column = self.pick(scope)
            order = self.order([self.pick(scope)]) + ", " + self.order([column])
            return Column(f"(SELECT {column.sql} {rest} ORDER BY {order} LIMIT 1)", column.kind)
        column = self.scalar_aggregate(scope)
        return Column(f"(SELECT {column.sql} {rest})", column.kind)

    def subquery_condition(self, operands, outer, depth):
        """A test of one of `operands`, by a subquery that may refer to `outer`."""
        if self.chance(0.25):
            scalar = self.scalar_subquery(outer, depth)
            alike = [column.sql for column in operands if column.kind == scalar.kind]
            operand = self.rng.choice(alike or VALUES[scalar.kind])
            return f"{operand} {self.one(*COMPARISONS)} {scalar.sql}"
        rest, scope = self.inner(outer, depth)
        if self.chance(0.4):
            return f"{self.one('', 'NOT ')}EXISTS (SELECT {self.one('1', '*')} {rest})"
        ours, theirs = self.pair(operands, scope)
        quantified = f"{self.one(*COMPARISONS)} {self.one('ANY', 'ALL')}"
        return f"{ours.sql} {self.one('IN', 'NOT IN', quantified)} (SELECT {theirs.sql} {rest})"

    # Relations

    def relation(self, depth):
        """Something that can follow FROM."""
        if depth > 0 and self.chance(0.8):
            query = self.query(depth)
            return replace(query, sql=f"({query.sql})")
        if self.ctes and self.chance(0.6):
            return self.rng.choice(self.ctes)
        return self.rng.choice(self.views if self.views and self.chance(0.2) else self.tables)

    def aliased(self, relation):
        alias = self.name("t")
        scope = [Column(f"{alias}.{c.sql}", c.kind) for c in relation.columns]
        return f"{relation.sql} {alias}", scope, relation.rows

    def source(self, depth):
        """One relation with an alias: its text, its columns and its size."""
        return self.aliased(self.relation(depth))

    def sources(self, depth):
        """Like `source`, but sometimes a join."""
        return self.joined(depth) if self.chance(0.2) else self.source(depth)

    def join_condition(self, left, right):
        def compared(*operators):
            ours, theirs = self.pair(left, right)
            if self.chance(0.15):
                ours = self.expression(left, [ours.kind])
            return f"{ours.sql} {self.one(*operators)} {theirs.sql}"

        equality = f"({compared('=', '=', '=', 'IS NOT DISTINCT FROM')})"
        if self.chance(0.55):
            return equality
        return self.one(
            f"{equality} AND {compared('=')}",
            f"{equality} AND {compared('<', '>=', '<>')}",
            f"{equality} AND {self.condition(self.one(left, right))}",
            f"({equality} OR {compared('=')})",
            compared("<", ">"),
        )

    def joined(self, depth):
        first = self.relation(depth)
        text, scope, rows = self.aliased(first)
        for step in range(self.one(1, 1, 1, 2)):
            other = first if self.chance(0.15) else self.relation(self.one(0, depth))
            kind = self.one(*["INNER", "LEFT"] * 3, "RIGHT", "FULL", "SEMI", "ANTI", "CROSS")
            size = max(rows, other.rows, rows * other.rows / (1 if kind == "CROSS" else 4))
            if size > MOST_ROWS:
                kind = self.one("SEMI", "ANTI")
            right, added, _ = self.aliased(other)
            shared = [c for c in first.columns if c in other.columns and c.kind in SCALARS]
            keys = []
            if kind == "CROSS":
                text += f" CROSS JOIN {right}"
            elif step == 0 and shared and self.chance(0.35):
                keys = self.some(shared, 2)
                text += f" {kind} JOIN {right} USING ({listed(keys)})"
            else:
                text += f" {kind} JOIN {right} ON {self.join_condition(scope, added)}"
            if kind not in ("SEMI", "ANTI"):
                scope, rows = scope + added + keys, size
            if keys:
                # A further table could make the keys' bare names ambiguous.
                break
        return text, scope, rows

    def outputs(self, scope, kinds=(*EXACT, INEXACT)):
        """Up to four expressions, of which the first is an integer."""
        rest = [self.pick(scope, kinds) for _ in range(self.rng.randint(0, 3))]
        rest = [c if c.kind == INEXACT else self.expression(scope, [c.kind]) for c in rest]
        return [self.expression(scope, ["int"]), *rest]

    def select(self, items, rest, rows, modifier=""):
        columns = [Column(self.name("c"), item.kind) for item in items]
        named = ", ".join(f"{i.sql} AS {c.sql}" for i, c in zip(items, columns, strict=True))
        return Query(f"SELECT {modifier}{named} FROM {rest}", columns, rows)

    # Queries

    def query(self, depth):
        forms = {
            self.projection: 2,
            self.star: 1,
            self.unnest: 1,
            self.join: 5,
            self.grouped: 6,
            self.global_aggregate: 1,
            self.distinct: 2,
            self.set_operation: 3,
            self.window: 3,
            self.with_subquery: 5,
            self.top: 1,
            self.with_cte: 2,
        }
        return self.rng.choices(list(forms), list(forms.values()))[0](depth - 1)

    def projection(self, depth):
        source, scope, rows = self.source(depth)
        query = self.select(self.outputs(scope), source + self.where(scope, 0.8), rows)
        if self.chance(0.6):
            return query
        # A lateral alias. It is named apart from every column, which would take precedence.
        alias, derived = self.name("lateral"), self.name("c")
        first = f"SELECT {self.pick(scope, ['int']).sql} + 1 AS {alias}, {alias} * 2 AS {derived},"
        columns = [Column(alias, "int"), Column(derived, "int"), *query.columns]
        return Query(first + query.sql.removeprefix("SELECT"), columns, rows)

    def star(self, depth):
        relation = self.relation(depth)
        source, scope, rows = self.aliased(relation)
        columns, star = list(relation.columns), "*"
        if len(columns) > 1 and self.chance(0.5):
            star += f" EXCLUDE ({columns.pop(self.rng.randrange(1, len(columns))).sql})"
        if self.chance(0.5):
            column = self.pick(columns, EXACT)
            star += f" REPLACE ({self.expression(scope, [column.kind]).sql} AS {column.sql})"
        return Query(f"SELECT {star} FROM {source}{self.where(scope, 0.6)}", columns, rows)

    def unnest(self, depth):
        source, scope, rows = self.source(depth)
        lists = [column.sql for column in scope if column.kind == "list"]
        values = self.rng.choice(lists or [f"[{self.pick(scope, ['int']).sql}, 1]"])
        items = [Column(f"unnest({values})", "int"), *self.outputs(scope)]
        return self.select(items, source + self.where(scope), rows * 2)

    def join(self, depth):
        source, scope, rows = self.joined(depth)
        return self.select(self.outputs(scope), source + self.where(scope), rows)

    def having(self, scope, keys, depth):
        if self.chance(0.7):
            return ""
        total, count = self.scalar_aggregate(scope), Column("count(*)", "int")
        times = [column for column in scope if column.kind in ("date", "time")]
        if times and self.chance(0.15):
            latest = Column(f"max({self.rng.choice(times).sql})", "time")
            return f" HAVING {self.clock_condition(latest)}"
        if self.chance(0.3):
            outer = keys if any(key.kind == "int" for key in keys) else []
            return f" HAVING {self.subquery_condition([count, total], outer, depth)}"
        return " HAVING " + self.one(
            f"count(*) {self.one('>', '<=', '<>')} {self.rng.randint(1, 4)}",
            f"{total.sql} {self.one('<>', '<=', '>=')} {self.literal(total.kind)}",
            # No average is within a rounding error of this.
            f"avg({self.pick(scope, NUMBERS).sql}) > 1.234567",
        )

    def grouped(self, depth):
        source, scope, rows = self.sources(depth)
        style = self.one(*["listed"] * 4, "positions", "ALL", "ALL", self.one("ROLLUP", "CUBE"))
        is_multiple = style in ("ROLLUP", "CUBE")
        key = self.pick if is_multiple else self.expression
        keys = [key(scope, ["int"] if self.chance(0.4) else SCALARS) for _ in range(2)]
        keys = list(dict.fromkeys(keys[: self.one(1, 1, 2)]))
        # Keys need not come out.
        items = keys[1:] if style == "listed" and self.chance(0.2) else list(keys)
        items += [self.aggregate(scope) for _ in range(self.one(0, 1, 1, 2, 2, 3))]
        if is_multiple and self.chance(0.7):
            items.append(Column(f"grouping({listed(keys)})", "int"))
        if not items or items[0].kind != "int":
            items.insert(0, self.leading_aggregate(scope))
        if style == "positions":
            groups = ", ".join(str(items.index(key) + 1) for key in keys)
        else:
            groups = {"listed": listed(keys), "ALL": "ALL"}.get(style, f"{style} ({listed(keys)})")
        columns = [key for key in keys if key in scope and not is_multiple and style != "ALL"]
        rest = f"{source}{self.where(scope)} GROUP BY {groups}{self.having(scope, columns, depth)}"
        return self.select(items, rest, min(rows, 6 ** len(keys)))

    def leading_aggregate(self, scope):
        x = self.pick(scope, ["int"]).sql
        return Column(self.one("count(*)", "count(*)", f"sum({x})", f"max({x})"), "int")

    def global_aggregate(self, depth):
        source, scope, _ = self.sources(depth)
        items = [self.leading_aggregate(scope)]
        items += [self.aggregate(scope) for _ in range(self.rng.randint(0, 3))]
        return self.select(
            items, source + self.where(scope, 0.6) + self.having(scope, [], depth), 1
        )

    def distinct(self, depth):
        source, scope, rows = self.sources(depth)
        rest = source + self.where(scope)
        if self.chance(0.6):
            return self.select(self.outputs(scope, EXACT), rest, rows, "DISTINCT ")
        items = self.columns_of(scope)
        keys = listed(self.some(exact(scope), 2))
        rest += f" ORDER BY {self.one('', f'{keys}, ')}{self.order(items)}"
        return self.select(items, rest, min(rows, 30), f"DISTINCT ON ({keys}) ")

    def columns_of(self, scope):
        """A few exact columns, of which the first is an integer."""
        return list(dict.fromkeys([self.pick(scope, ["int"]), *self.some(exact(scope), 3)]))

    def set_operation(self, depth):
        left, ours, left_rows = self.source(depth)
        right, theirs, right_rows = self.source(self.one(0, depth))
        pairs = [(self.expression(ours, ["int"]), self.expression(theirs, ["int"]))]
        pairs += [self.pair(ours, theirs) for _ in range(self.rng.randint(0, 2))]
        operator = self.one("UNION", "UNION", "EXCEPT", "INTERSECT") + self.one("", " ALL")
        first = self.select([pair[0] for pair in pairs], left + self.where(ours), left_rows)
        items = [(pair[1], name) for pair, name in zip(pairs, first.columns, strict=True)]
        columns = first.columns
        if operator.startswith("UNION") and self.chance(0.35):
            operator += " BY NAME"
            extra = self.pick(theirs)
            columns = [*columns, Column(self.name("c"), extra.kind)]
            items = [*self.some(items, 3), (extra, columns[-1])]
            self.rng.shuffle(items)
        named = ", ".join(f"{item.sql} AS {name.sql}" for item, name in items)
        sql = f"{first.sql} {operator} SELECT {named} FROM {right}{self.where(theirs)}"
        return Query(sql, columns, left_rows + right_rows)

    def window_call(self, scope, items, may_tell_ties_apart):
        keys = self.some(exact(scope), 2) if self.chance(0.8) else []
        partition = f"PARTITION BY {listed(keys)} " if keys else ""
        if may_tell_ties_apart:
            x = self.rng.choice(items)
            over = f"OVER ({partition}ORDER BY {self.order(items)}"
            frame = self.one("1 PRECEDING AND 1 FOLLOWING", "UNBOUNDED PRECEDING AND CURRENT ROW")
            total = self.aggregate(items, is_window=True)
            return self.one(
                Column(f"row_number() {over})", "int"),
                Column(f"{self.one('row_number()', 'ntile(3)')} {over})", "int"),
                Column(f"{self.one('lag', 'lead', 'first_value')}({x.sql}) {over})", x.kind),
                Column(f"{total.sql} {over} ROWS BETWEEN {frame})", total.kind),
            )
        order = f"ORDER BY {self.order([self.pick(scope)])}"
        if self.chance(0.3):
            return Column(f"{self.one('rank', 'dense_rank')}() OVER ({partition}{order})", "int")
        total = self.aggregate(scope, is_window=True)
        near = f"ORDER BY {self.pick(scope, ['int']).sql} RANGE BETWEEN 1 PRECEDING AND CURRENT ROW"
        return Column(f"{total.sql} OVER ({partition}{self.one('', '', order, near)})", total.kind)

    def window(self, depth):
        source, scope, rows = self.sources(depth)
        items, rest = self.columns_of(scope), source + self.where(scope)
        if self.chance(0.5):
            # Two calls could each number identical rows in its own way, so this one stands alone.
            calls = [self.window_call(scope, items, True)]
        else:
            calls = [self.window_call(scope, items, False) for _ in range(self.one(1, 1, 2))]
        if calls[0].kind == "int" and self.chance(0.6):
            test = self.one("= 1", "= 1", "<= 2", "> 1")
            rest += f" QUALIFY {calls.pop(0).sql} {test}"
        query = self.select(items + calls, rest, rows)
        if "QUALIFY" not in rest and calls[-1].kind == "int" and self.chance(0.4):
            return replace(query, sql=f"{query.sql} QUALIFY {query.columns[-1].sql} <= 2")
        return query

    def with_subquery(self, depth):
        source, scope, rows = self.sources(depth)
        items = self.outputs(scope)
        # The bare name of a USING key would mean the subquery's own column.
        outer = [column for column in scope if "." in column.sql]
        if self.chance(0.2):
            items.append(self.scalar_subquery(outer, depth))
            return self.select(items, source + self.where(scope), rows)
        test = self.subquery_condition(scope, outer, depth)
        if self.chance(0.15):
            return self.select([*items, Column(f"({test})", "bool")], source, rows)
        if self.chance(0.4):
            is_second = self.chance(0.3)
            other = self.subquery_condition(scope, outer, 0) if is_second else self.condition(scope)
            test += f" {self.one('AND', 'OR')} {other}"
        return self.select(items, f"{source} WHERE {test}", rows)

    def top(self, depth):
        source, scope, _ = self.sources(depth)
        count = self.rng.randint(1, 8)
        query = self.select(self.outputs(scope, EXACT), source + self.where(scope), count)
        hidden = f"{self.order([self.pick(scope)])}, " if self.chance(0.3) else ""
        order = self.one(hidden + self.order(query.columns), "ALL")
        offset = self.one("", "", " OFFSET 2")
        return replace(query, sql=f"{query.sql} ORDER BY {order} LIMIT {count}{offset}")

    def with_cte(self, depth):
        body = self.query(max(depth, 1)) if self.chance(0.7) else self.projection(0)
        name = self.name("w")
        self.ctes.append(replace(body, sql=name))
        forms = [self.join, self.join, self.set_operation, self.with_subquery, self.grouped]
        while f"{name} " not in (query := self.rng.choice(forms)(0)).sql:
            pass
        self.ctes.pop()
        hint = self.one("", "", "", "MATERIALIZED ")
        return replace(query, sql=f"WITH {name} AS {hint}({body.sql}) {query.sql}")
