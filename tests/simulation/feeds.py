"""Each way in which the world's events can reach a project.

A feed sets itself up, and returns its source and a function that delivers a day's events.
"""

import contextlib
import json
import sqlite3

from .world import EVENT, STATE, Source, current

STATE_TYPES = "id BIGINT PRIMARY KEY, seq BIGINT, grp VARCHAR(9), amount BIGINT"
EVENT_TYPES = "id BIGINT, seq BIGINT, grp VARCHAR(9), amount BIGINT, ts TIMESTAMP, op VARCHAR(1)"


def as_json(event):
    return {**event._asdict(), "ts": str(event.ts)}


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def as_values(rows):
    literal = lambda value: str(value) if isinstance(value, int) else f"'{value}'"  # noqa: E731
    return ", ".join(f"({', '.join(map(literal, row))})" for row in rows)


def as_statements(table, day, earlier):
    live = {event.id for event in current(earlier)}
    for event in day:
        if event.op == "D":
            yield f"DELETE FROM {table} WHERE id = {event.id};"
            live.remove(event.id)
        elif event.id in live:
            values = f"seq = {event.seq}, grp = '{event.grp}', amount = {event.amount}"
            yield f"UPDATE {table} SET {values} WHERE id = {event.id};"
        else:
            yield f"INSERT INTO {table} VALUES {as_values([event[:4]])};"
            live.add(event.id)


class Feeds:
    def __init__(self, project, world, chance, servers):
        self.project, self.world, self.chance, self.servers = project, world, chance, servers
        self.connections = {}
        self.databases = []
        self.keeps_all = True  # Whether a rebuild would find all events again.

    def events(self):
        return self.world.events

    def state(self):
        return current(self.world.events)

    def change(self, table, day):
        return "\n".join(as_statements(table, day, self.events()[: -len(day)]))

    def database(self, name, kind):
        """A function that runs SQL in a new one."""
        if kind != "sqlite":
            database = self.servers[kind].new_database()
            self.databases.append(database)
            self.connections[name] = database.url
            return database.sql

        def run(sql):
            with contextlib.closing(sqlite3.connect(self.project.folder / f"{name}.db")) as file:
                file.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {sql}")

        self.connections[name] = f"sqlite:{name}.db"
        return run

    def drop_databases(self):
        """Postgres has only so many slots."""
        for database in self.databases:
            database.server.admin.attempt(f"DROP DATABASE {database.name}")

    def is_sqlite_locked(self):
        """A reader locks a database for a moment as it opens and closes it."""
        try:
            for path in self.project.folder.glob("*.db"):
                with contextlib.closing(sqlite3.connect(path, timeout=0)) as file:
                    file.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
        return False

    def files(self, name):
        form = self.chance.choice(["json", "csv"])
        cleaning = self.chance.choice(["", "", "delete", f"archive, archive_path '{name}-old'"])
        options = self.chance.choice(["", ", max_files_per_batch 1"])
        if cleaning:
            options += f", clean_source {cleaning}, retention '1 second'"
            self.keeps_all = False
        paths, bad = [], []

        def deliver(day):
            cut = self.chance.randint(1, len(day))
            for part in filter(None, (day[:cut], day[cut:])):
                text = "".join(json.dumps(as_json(event)) + "\n" for event in part)
                text = as_csv(part) if form == "csv" else text
                if self.chance.random() < 0.4:
                    bad.append(f"bad {len(bad)}")
                    text += f"{bad[-1]}\n"
                if cleaning or not paths or self.chance.random() < 0.7:
                    header = EVENT.replace(" ", "") + "\n" if form == "csv" else ""
                    paths.append(self.project.write(f"{name}/{len(paths):03}.{form}", header))
                with paths[-1].open("a") as file:
                    file.write(text)

        clause = f"FILES (path '{name}', on_error quarantine{options})"
        return Source(clause, self.events, rejects=lambda: bad), deliver

    def debezium(self, name):
        def deliver(day):
            # As after a connector's restart, some earlier events come again.
            again = self.events()[max(0, day[0].seq - 1 - self.chance.randrange(4)) :]
            lines = []
            for event in again:
                row = dict(zip(STATE.split(", "), event, strict=False))
                images = {"op": "u", "before": None, "after": row}
                if event.op == "D":
                    images = {"op": "d", "before": {"id": event.id}, "after": None}
                source = {"connector": "postgresql", "lsn": event.seq, "ts_ms": event.seq}
                lines.append(json.dumps({**images, "source": source}) + "\n")
            self.project.write(f"{name}/{self.world.days:03}.json", "".join(lines))

        clause = f"FILES (path '{name}', envelope debezium)"
        return Source(clause, self.state, gives_changes=True), deliver

    def dms(self, name):
        """Its messages as JSON lines, or its CSV files, of which a day's may come in any order."""
        is_csv = self.chance.random() < 0.5

        def as_message(event):
            metadata = {
                "timestamp": f"2024-01-01T00:00:00.{event.seq:06}Z",
                "record-type": "data",
                "operation": "delete" if event.op == "D" else "update",
            }
            row = dict(zip(STATE.split(", "), event, strict=False))
            return json.dumps({"data": row, "metadata": metadata}) + "\n"

        def deliver(day):
            cut = self.chance.randint(1, len(day))
            for part in filter(None, self.chance.sample([day[:cut], day[cut:]], 2)):
                path = f"{name}/s/t/20240101-000000{part[0].seq:06}"
                rows = [("D" if event.op == "D" else "U", *event[:4]) for event in part]
                text = as_csv(rows) if is_csv else "".join(map(as_message, part))
                self.project.write(f"{path}.{'csv' if is_csv else 'json'}", text)

        clause = f"FILES (path '{name}', envelope dms{f', columns ({STATE})' if is_csv else ''})"
        return Source(clause, self.state, gives_changes=True), deliver

    def goldengate(self, name):
        """Its updates have only the columns that have changed."""

        def as_message(event):
            row = dict(zip(STATE.split(", "), event, strict=False))
            old = {each.id: each for each in current(self.events()[: event.seq - 1])}.get(event.id)
            images = {"op_type": "I", "after": row}
            if event.op == "D":
                images = {"op_type": "D", "before": {"id": event.id}}
            elif old:
                changed = {key: value for key, value in row.items() if value != getattr(old, key)}
                images = {"op_type": "U", "before": {"id": event.id}, "after": changed}
            return json.dumps({"table": "S.T", "pos": f"{event.seq:020}", **images}) + "\n"

        def deliver(day):
            again = self.events()[max(0, day[0].seq - 1 - self.chance.randrange(4)) :]
            self.project.write(f"{name}/{self.world.days:03}.json", "".join(map(as_message, again)))

        clause = f"FILES (path '{name}', envelope goldengate)"
        return Source(clause, self.state, gives_changes=True), deliver

    def stream(self, name):
        self.project.silt("sql", f"CREATE TABLE {name} ({EVENT_TYPES})")
        source = Source(f"STREAM (table {name})", self.events, table=name)
        return source, lambda day: self.project.silt(
            "sql", f"INSERT INTO {name} VALUES {as_values(day)}"
        )

    def changes(self, name):
        feature = self.chance.choice(["DeletionVectors", "ChangeDataFeed"])
        columns = STATE_TYPES.replace(" PRIMARY KEY", "")
        create = f"CREATE TABLE {name} ({columns}) TBLPROPERTIES (delta.enable{feature} = true)"
        self.project.silt("sql", create)
        source = Source(f"CHANGES (table {name})", self.state, True, has_preimages=True)
        return source, lambda day: self.project.silt("sql", self.change(name, day))

    def cursor(self, name, kind="sqlite"):
        run = self.database(name, kind)
        # MySQL's TIMESTAMP is an instant, which it would take to be in the server's zone.
        columns = EVENT_TYPES.replace("TIMESTAMP", "DATETIME") if kind == "mysql" else EVENT_TYPES
        run(f"CREATE TABLE t ({columns});")
        options = self.chance.choice(["cursor seq", "cursor seq, lookback 3"])
        source = Source(f"TABLE (connection {name}, table t, {options})", self.events)
        return source, lambda day: run(f"INSERT INTO t VALUES {as_values(day)};")

    def snapshot(self, name, kind="sqlite"):
        run = self.database(name, kind)
        run(f"CREATE TABLE t ({STATE_TYPES});")
        clause = self.chance.choice(
            [
                f"SNAPSHOT (connection {name}, table t, key id, max_shrink_percent 100)",
                f"TABLE (connection {name}, table t, cursor seq, reconcile_deletes true)",
            ]
        )
        return Source(clause, self.state, True), lambda day: run(self.change("t", day))

    def export(self, name):
        def deliver(_day):
            rows = [STATE.split(", "), *(event[:4] for event in self.state())]
            self.project.write(f"{name}.csv", as_csv(rows))

        clause = f"SNAPSHOT (path '{name}.csv', key id, max_shrink_percent 100)"
        return Source(clause, self.state, gives_changes=True), deliver

    def cdc(self, name, kind):
        run = self.database(name, kind)
        run(f"CREATE TABLE t ({STATE_TYPES});")
        has_preimages = kind == "mysql" or self.chance.random() < 0.5
        if has_preimages and kind == "postgres":
            run("ALTER TABLE t REPLICA IDENTITY FULL")
        source = Source(f"CDC (connection {name}, table t)", self.state, True, has_preimages)
        return source, lambda day: run(self.change("t", day))

    def replica(self, name, kind):
        """Its table may lack a key, and may be large enough to be loaded in ranges."""
        run = self.database(name, kind)
        clause = self.chance.choice(["CDC"] * 4 + ["SNAPSHOT", "TABLE"])
        has_key = self.chance.random() < 0.7
        columns = STATE_TYPES if has_key else STATE_TYPES.replace(" PRIMARY KEY", "")
        ballast = as_values((-n, 0, "-", 0) for n in range(1, 700))
        run(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES {ballast};")
        if kind == "mysql":
            run("ANALYZE TABLE t")
        elif not has_key and self.chance.random() < 0.7:
            run("ALTER TABLE t REPLICA IDENTITY FULL")
        options = {"CDC": ", max_bytes_per_batch '20KB'", "TABLE": ", cursor seq", "SNAPSHOT": ""}
        clause += f" (connection {name}, table t{options[clause]})"
        return Source(clause, self.state, is_whole=True), lambda day: run(self.change("t", day))

    def kafka(self, name):
        partitions = self.chance.choice([1, 3])
        topic = self.servers["kafka"].new_topic(partitions)
        self.connections[name] = self.servers["kafka"].url
        options = self.chance.choice(["", ", max_messages_per_batch 3"])

        def deliver(day):
            for event in day:
                topic.send(as_json(event), partition=event.seq % partitions)

        clause = f"KAFKA (connection {name}, topic '{topic.name}'{options})"
        return Source(clause, self.events, is_ordered=partitions == 1), deliver

    def choices(self):
        """If there are servers, only feeds that use one."""
        chosen = [self.kafka] if "kafka" in self.servers else []
        for kind in sorted(self.servers.keys() - {"kafka"}):
            for feed in [self.cdc, self.replica] * 3 + [self.cursor, self.snapshot]:
                chosen.append(lambda name, feed=feed, kind=kind: feed(name, kind))
        local = [self.debezium, self.stream, self.changes, self.cursor, self.snapshot, self.export]
        return chosen or [self.files] * 4 + local + [self.dms, self.goldengate]
