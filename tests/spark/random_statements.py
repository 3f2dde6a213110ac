"""Random statements that mean the same in silt and in Spark, for a table named {table}."""

import random

COLUMNS = "id INT, part STRING, n INT, note STRING"
PARTS = ["a", "b c", "d/e"]
KEYS = range(40)


def literal(value, type_name):
    return f"CAST(NULL AS {type_name})" if value is None else repr(value)


class Statements:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def series(self):
        """Every sort of statement at least once. {versions[N]} is the version after step N."""
        makers = [self.insert, self.update, self.delete, self.replace_where, self.optimize]
        makers += [self.merge, self.merge]
        self.random.shuffle(makers)
        series = [f"INSERT INTO {{table}} {self.rows(30)}", *(make() for make in makers)]
        step = self.random.randrange(3, len(series))
        earlier = self.random.randrange(step - 1)
        series.insert(step, f"RESTORE TABLE {{table}} TO VERSION AS OF {{versions[{earlier}]}}")
        return series

    def rows(self, count, parts=(*PARTS, None)):
        """A query for rows with distinct ids, of which one may be NULL."""
        choice = self.random.choice
        rows = ", ".join(
            f"({literal(key, 'INT')}, {literal(choice(parts), 'STRING')}, "
            f"{literal(choice([*range(-3, 10), None, None]), 'INT')}, "
            f"{literal(choice(['x', 'y', '', 'é', None]), 'STRING')})"
            for key in self.random.sample([*KEYS, None], count)
        )
        return f"SELECT * FROM (VALUES {rows}) AS v(id, part, n, note)"

    def condition(self, prefix=""):
        def test():
            low = self.random.choice(KEYS)
            return prefix + self.random.choice(
                [
                    f"id % 3 = {low % 3}",
                    f"id BETWEEN {low} AND {low + 10}",
                    f"part = '{self.random.choice(PARTS)}'",
                    f"n > {self.random.randrange(3, 8)}",
                    "n IS NULL",
                    "note IN ('x', '')",
                ]
            )

        forms = ["{}", "({} OR {})", "({} AND NOT ({}))"]
        return self.random.choice(forms).format(test(), test())

    def assignments(self, prefix=""):
        choices = [
            f"n = {prefix}n + 1",
            f"note = {prefix}note || '!'",
            f"part = '{self.random.choice(PARTS)}'",
        ]
        return ", ".join(self.random.sample(choices, self.random.randint(1, 3)))

    def insert(self):
        return f"INSERT INTO {{table}} {self.rows(8)}"

    def update(self):
        return f"UPDATE {{table}} SET {self.assignments()} WHERE {self.condition()}"

    def delete(self):
        return f"DELETE FROM {{table}} WHERE {self.condition()}"

    def replace_where(self):
        part = self.random.choice(PARTS)
        return f"INSERT INTO {{table}} REPLACE WHERE part = '{part}' {self.rows(6, [part])}"

    def optimize(self):
        return "OPTIMIZE {table}"

    def merge(self):
        on = self.random.choice(["", f" AND NOT ({self.condition('t.')})"])
        return f"""MERGE INTO {{table}} AS t USING ({self.rows(20)}) AS s ON t.id = s.id{on}
            WHEN MATCHED AND {self.condition("s.")} THEN DELETE
            WHEN MATCHED AND {self.condition("t.")} THEN UPDATE SET {self.assignments("s.")}
            WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED AND {self.condition("s.")} THEN INSERT (id, n) VALUES (s.id, -s.n)
            WHEN NOT MATCHED THEN INSERT *
            WHEN NOT MATCHED BY SOURCE AND {self.condition("t.")} THEN DELETE
            WHEN NOT MATCHED BY SOURCE AND {self.condition("t.")}
                THEN UPDATE SET {self.assignments("t.")}"""
