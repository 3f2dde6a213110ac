"""A few small tables, and random changes to them."""

import datetime

START = datetime.datetime(2024, 3, 8, 12)
DAYS = [START.date() + datetime.timedelta(days=n) for n in (-3, -1, 0, 1, 3)]

# Few values of each kind, so that rows often match. Sums of these doubles are exact in any order.
VALUES = {
    "int": ["0", "1", "2", "3", "4"],
    "decimal": ["-1.50", "0.00", "1.50", "2.00", "10.25"],
    "double": [f"({value})::DOUBLE" for value in (-0.5, 0, 0.5, 2, 3.25)],
    "text": ["''", "'a'", "'b'", "'B'", "'it''s'", f"'{'é' * 40}z'"],
    "date": [f"DATE '{day}'" for day in DAYS],
    "time": [f"TIMESTAMP '{day} {'12:00:00' if day.day % 2 else '23:59:59.9995'}'" for day in DAYS],
    "bool": ["true", "false"],
    "list": ["[]::INT[]", "[1]", "[1, 1]", "[0, 2, 3]", "[2, NULL]"],
}

# Each column's kind of value and its type.
COLUMNS = {
    "k": ("int", "INT"),
    "n": ("int", "BIGINT"),
    "m": ("decimal", "DECIMAL(9, 2)"),
    "f": ("double", "DOUBLE"),
    "s": ("text", "VARCHAR"),
    "d": ("date", "DATE"),
    "ts": ("time", "TIMESTAMP"),
    "b": ("bool", "BOOLEAN"),
    "l": ("list", "INT[]"),
}

TABLES = {
    "raw.a": ["k", "n", "m", "s", "d", "l"],
    "raw.b": ["k", "s", "f", "ts", "b"],
    "raw.c": ["k", "n", "m", "d", "b"],
    "raw.d": ["k", "s", "f", "ts", "l"],
}
ROWS = 20

VECTORS = "delta.enableDeletionVectors = true"
FEED = "delta.enableChangeDataFeed = true"


class Changes:
    def __init__(self, rng):
        self.rng = rng

    def value(self, column):
        kind, type_ = COLUMNS[column]
        value = "NULL" if self.rng.random() < 0.12 else self.rng.choice(VALUES[kind])
        return f"({value})::{type_}"

    def rows(self, table, count):
        rows = [", ".join(map(self.value, TABLES[table])) for _ in range(count)]
        rows += self.rng.choices(rows, k=self.rng.randint(0, 2))
        return "VALUES " + ", ".join(f"({row})" for row in rows)

    def condition(self, table):
        columns = self.rng.sample(TABLES[table], self.rng.choice([1, 1, 2]))
        return " AND ".join(f"{c} IS NOT DISTINCT FROM {self.value(c)}" for c in columns)

    def create(self):
        """Statements that create and fill the tables."""
        either = self.rng.choice(["", f"TBLPROPERTIES ({VECTORS})"])
        layouts = [
            "",
            f"TBLPROPERTIES ({VECTORS})",
            f"PARTITIONED BY (k) {either}",
            f"TBLPROPERTIES ({self.rng.choice([FEED, f'{FEED}, {VECTORS}'])})",
        ]
        self.rng.shuffle(layouts)
        for (table, columns), layout in zip(TABLES.items(), layouts, strict=True):
            schema = ", ".join(f"{column} {COLUMNS[column][1]}" for column in columns)
            yield f"CREATE TABLE {table} ({schema}) {layout}"
            for _ in range(2):
                yield f"INSERT INTO {table} {self.rows(table, self.rng.randint(5, ROWS // 2))}"

    def round(self):
        """Statements that change some of the tables."""
        rng = self.rng
        only_inserts = rng.random() < 0.15
        for table in rng.sample(list(TABLES), rng.choice([1, 2, 3, 3, 4, 4, 4])):
            for _ in range(rng.randint(1, 4)):
                choices = self.choices(table)
                weights = [weight for weight, _ in choices]
                yield from (choices[0] if only_inserts else rng.choices(choices, weights)[0])[1]

    def choices(self, table):
        """Every kind of change with its weight, beginning with a plain insert."""
        rng, where = self.rng, f"WHERE {self.condition(table)}"
        insert = f"INSERT INTO {table} {self.rows(table, rng.randint(1, 4))}"
        refill = self.rows(table, ROWS // 2)
        column = rng.choice(TABLES[table])
        passing = ", ".join("99" if c == "k" else self.value(c) for c in TABLES[table])
        return [
            (10, [insert]),
            (6, [f"DELETE FROM {table} {where}"]),
            (3, [f"DELETE FROM {table} WHERE k IS NOT DISTINCT FROM {self.value('k')}"]),
            (2, [f"DELETE FROM {table} WHERE {column} IS NULL"]),
            (4, [f"UPDATE {table} SET k = {self.value('k')} {where}"]),
            (6, [f"UPDATE {table} SET {column} = {self.value(column)} {where}"]),
            (1, [f"UPDATE {table} SET {column} = {column} {where}"]),
            (3, [f"INSERT INTO {table} FROM {table} {where} ORDER BY ALL LIMIT 4"]),
            (2, [f"INSERT INTO {table} VALUES ({passing})", f"DELETE FROM {table} WHERE k = 99"]),
            (1, [f"DELETE FROM {table}"]),
            (1, [f"INSERT OVERWRITE {table} {refill}"]),
            (1, [f"INSERT OVERWRITE {table} FROM {table} ORDER BY ALL OFFSET 1"]),
            (2, [f"OPTIMIZE {table}"]),
            (2, [insert, f"OPTIMIZE {table}", f"DELETE FROM {table} {where}"]),
        ]
