"""Events from real Debezium give the table that CDC reads from the database itself."""

import random

import pytest
from harness import wait_for
from stream_servers import Debezium

pytestmark = pytest.mark.xdist_group("kafka")

LARGE = "(SELECT {} FROM generate_series(1, 1500) i)".format
POSTGRES_COLUMNS = {
    "n": ("int NOT NULL", "7"),
    "amount": ("numeric(12, 3)", "(random() - 0.5) * 1e6"),
    "exact": ("numeric", "-123456789012345678901234567890123456789012.5"),
    "ratio": ("float8", "random()"),
    "flag": ("boolean", "true"),
    "day": ("date", "'1969-07-20'"),
    "micros": ("timestamp", "'1971-02-03 04:05:06.789012'"),
    "millis": ("timestamp(3)", "'2024-01-15 10:00:00.123'"),
    "zoned": ("timestamptz", "'2024-01-15 10:00:00.5+02'"),
    "clock": ("time", "'23:59:01.25'"),
    "code": ("uuid", "gen_random_uuid()"),
    "document": ("jsonb", """'{"a": [1, "é"]}'"""),
    "days": ("date[]", "'{2024-01-15,NULL}'"),
    # Postgres leaves these out of its log while they stay as they are.
    "notes": ("text", LARGE("string_agg(md5(random()::text), '')")),
    "bytes": ("bytea", LARGE("decode(string_agg(md5(random()::text), ''), 'hex')")),
    "numbers": ("int[]", LARGE("array_agg((random() * 1e9)::int)")),
    "words": ("text[]", LARGE("array_agg(md5(random()::text))")),
    "codes": ("uuid[]", LARGE("array_agg(gen_random_uuid())")),
}
MYSQL_COLUMNS = {
    "n": ("int NOT NULL", "7"),
    "amount": ("decimal(12, 3)", "(rand() - 0.5) * 1e6"),
    "day": ("date", "'1969-07-20'"),
    "micros": ("datetime(6)", "'1971-02-03 04:05:06.789012'"),
    "seconds": ("datetime", "'2024-01-15 10:00:00'"),
    "notes": ("text", "hex(rand() * 1e9)"),
}


class Replica:
    """A table, its events in a topic and in files, and a model for each way to follow it."""

    def __init__(self, project, kafka, database, columns):
        self.project, self.database, self.columns = project, database, columns
        self.topic = kafka.new_topic(3)
        self.chance = random.Random(3)
        self.last_id = 0
        project.write("silt.yaml", f"connections:\n  db: {kafka.url}\n  shop: {database.url}\n")
        project.mirror("t.cdc", "CDC (connection shop, table t)")
        project.mirror("t.topic", self.topic.source("envelope debezium, max_messages_per_batch 40"))
        found = self.topic.source("envelope debezium, tables t")
        project.write(
            "models/set.sql", f"MODEL (name 't.{{table}}', source {found}, kind REPLICA);"
        )
        project.mirror("t.files", "FILES (path 'landing', envelope debezium)")
        types = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
        database.sql(f"CREATE TABLE t (id int PRIMARY KEY, {types})")

    def insert(self, number=None):
        self.last_id += 1
        values = ", ".join(value for _, value in self.columns.values())
        names = ", ".join(self.columns)
        return f"INSERT INTO t (id, {names}) VALUES ({number or self.last_id}, {values});"

    def change(self, count):
        statements = []
        for _ in range(count):
            some = self.chance.randint(1, self.last_id)
            choices = [f"UPDATE t SET n = n + 1 WHERE id % 5 = {some % 5};", self.insert()]
            statements.append(self.chance.choice([*choices, f"DELETE FROM t WHERE id = {some};"]))
        self.database.sql("".join(statements))

    def capture(self, debezium, mark):
        """Passes on the events up to a new row, whose id is `mark`."""
        self.database.sql(self.insert(mark))
        events = debezium.events_through(f'"id":{mark}')
        for key, value in events:
            self.topic.send(value, key=key)
        lines = b"".join((value or b"null") + b"\n" for _, value in events)
        self.project.write(f"landing/{mark}.json", lines)
        return events

    def check(self):
        self.project.silt("run")
        expected = self.project.rows("FROM t.cdc ORDER BY id")
        assert [[str(len(expected))]] == self.database.sql("SELECT count(*) FROM t")
        for name in ["t.topic", "t.files", "t.t"]:
            assert (
                self.project.rows(f"SELECT * EXCLUDE (_rescued_data) FROM {name} ORDER BY id")
                == expected
            )
            assert self.project.rows(f"SELECT count(_rescued_data) FROM {name}") == [["0"]]


def test_postgres(project, kafka, postgres):
    database = postgres.new_database()
    replica = Replica(project, kafka, database, POSTGRES_COLUMNS)
    database.sql("".join(replica.insert() for _ in range(12)))
    with Debezium(database) as debezium:
        replica.capture(debezium, 900001)
        replica.check()
        replica.change(5)
        replica.capture(debezium, 900002)
        early = wait_for(lambda: b"lsn_commit" in (kept := debezium.offsets.read_bytes()) and kept)
        replica.change(25)
        database.sql("UPDATE t SET id = id + 500 WHERE id < 12")
        first = replica.capture(debezium, 900003)
        assert any(b"__debezium_unavailable_value" in (value or b"") for _, value in first)
        replica.check()

        debezium.kill()
        debezium.offsets.write_bytes(early)
        database.sql("ALTER TABLE t ADD COLUMN added text; UPDATE t SET added = 'x' WHERE id < 9")
        debezium.start()
        second = replica.capture(debezium, 900004)
        assert len(second) > len(first)
        replica.check()

        database.sql("TRUNCATE t;" + replica.insert(3))
        replica.capture(debezium, 900005)
        replica.check()


def test_mysql(project, kafka, mysql):
    database = mysql.new_database()
    replica = Replica(project, kafka, database, MYSQL_COLUMNS)
    database.sql("".join(replica.insert() for _ in range(12)))
    settings = {"database_connectionTimeZone": "+05:45", "database_include_list": database.name}
    with Debezium(database, **settings) as debezium:
        replica.capture(debezium, 900001)
        replica.change(15)
        database.sql("FLUSH BINARY LOGS; UPDATE t SET id = id + 1 WHERE id < 99 ORDER BY id DESC")
        events = replica.capture(debezium, 900002)
        replica.check()
        for key, value in events[: len(events) // 2]:
            replica.topic.send(value, key=key)
        replica.check()


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_equal_rows_without_a_key_are_all_appended(request, project, kafka, kind):
    database = request.getfixturevalue(kind).new_database()
    equal = ", ".join(["(1)"] * 300)
    database.sql(f"CREATE TABLE t (id int); INSERT INTO t VALUES {equal}, (900001)")
    project.mirror("t.trail", "FILES (path 'landing', envelope debezium)", "APPEND")
    settings = {"database_include_list": database.name} if kind == "mysql" else {}
    with Debezium(database, **settings) as debezium:
        events = debezium.events_through('"id":900001')
        if kind == "postgres":
            database.sql("COPY t FROM PROGRAM 'yes 2 | head -300'; INSERT INTO t VALUES (900002)")
        else:
            database.sql(f"INSERT INTO t VALUES {equal.replace('1', '2')}, (900002)")
        events += debezium.events_through('"id":900002')
    lines = [value + b"\n" for _, value in events]
    for number, part in enumerate([lines[:400], lines[100:]]):
        project.write(f"landing/{number}.json", b"".join(part))
        project.silt("run")
    counts = project.rows("SELECT id, count(*) FROM t.trail WHERE id < 3 GROUP BY id ORDER BY id")
    assert counts == [["1", "300"], ["2", "300"]]
