"""One seed: a random pipeline lives through some days of faults, and must then be right."""

import json
import random
import signal
from collections import Counter

from harness import Project

from . import models
from .disk import Disk
from .feeds import Feeds
from .iceberg import find_iceberg_fault
from .world import World

FAULTS = ["crash", "power", "power", "full", "refused", "reply_lost", "race", "race", "none"]
VACUUM = (
    "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM {} RETAIN 0 HOURS"
)
COMMITS = r"[^/]+/_delta_log/\d+\.json"
PURGE = ["purge", "*", "--yes"]
# With these, each commit lets the versions expire that have been aged.
BRIEF_HISTORY = (
    "ALTER TABLE {} SET TBLPROPERTIES "
    "(delta.checkpointInterval = 1, delta.deletedFileRetentionDuration = '0 seconds')"
)
# About as many writes as one model makes in a run.
WRITES_PER_MODEL = 35


class Wrong(AssertionError):
    pass


def as_line(row, columns):
    values = row[: columns.count(",") + 1]
    return "|".join("-" if value is None else str(value) for value in values)


class Trial:
    def __init__(self, folder, seed, servers=None, disk=Disk, iceberg=None):
        self.seed = seed
        self.chance = random.Random(seed)
        self.project = Project(folder / "project")
        self.disk = disk(self.project, folder / "journal")
        self.project.write("silt.yaml", f"warehouse: {self.disk.setting}\n")
        self.world = World()
        self.feeds = Feeds(self.project, self.world, self.chance, servers or {})
        self.deliveries = []
        self.tables = []
        self.story = []
        self.struck = Counter()  # The faults that a process lived to meet.
        # With more than one, models run side by side, and the seed no longer fixes their order.
        self.threads = 1 if seed % 3 == 0 else 2
        # Its tables are too small for indexes, so these are forced. Their faults draw from a stream
        # of their own.
        self.index_chance = random.Random(f"indexes {seed}")
        self.project.environment["SILT_INDEXES"] = "always" if seed % 2 else "auto"
        self.old_indexes = {}
        self.upkeep_chance = random.Random(f"upkeep {seed}")
        self.iceberg = iceberg or random.Random(f"iceberg {seed}").choice(["false", "v2", "v3"])
        self.make_pipeline()

    def make_pipeline(self):
        chance = self.chance
        for name in ("m0", "m1", "m2")[: chance.choice([2, 3, 3])]:
            readable = [table for table in self.tables if table.holds]
            if self.threads > 1 and chance.random() < 0.3:
                readable = []
            if readable:
                table = models.from_tables(name, readable, chance)
            elif chance.random() < 0.05:
                source, deliver = self.feeds.export(f"{name}_in")
                table = models.seed(name, f"{name}_in.csv", source.rows)
            else:
                source, deliver = chance.choice(self.feeds.choices())(f"{name}_in")
                table = models.from_source(name, source, chance)
            self.deliveries += [] if readable else [deliver]
            self.tables.append(table)
        # This draws from a stream of its own.
        chance = random.Random(f"waiting rows {self.seed}")
        events = [table for table in self.tables if table.holds == "events"]
        if events and chance.random() < 0.4:
            self.tables.append(
                models.waiting("m3", chance.choice(events), chance.choice(events), chance)
            )
        self.write_project()

    def write_project(self):
        for table in self.tables:
            self.project.write(f"models/{table.name}.sql", table.text)
        settings = {"warehouse": self.disk.setting, "connections": self.feeds.connections}
        settings["deletion_vectors"] = self.chance.random() < 0.8
        settings["iceberg"] = self.iceberg
        self.project.write("silt.yaml", json.dumps(settings))

    def fail(self, what):
        texts = [table.text.rstrip() for table in self.tables]
        raise Wrong("\n".join([f"seed {self.seed}: {what}", *texts, *self.story]))

    def pass_day(self):
        day = self.world.pass_day(self.chance)
        self.story.append(f"day {self.world.days}: {[as_line(event, ',' * 5) for event in day]}")
        for deliver in self.deliveries:
            deliver(day)

    def start(self, arguments, *fault, **options):
        common = ["--now", str(self.world.now), "--threads", str(self.threads)]
        self.story.append(f"$ silt {' '.join(arguments)} {fault or ''} {options or ''}")
        return self.disk.start([*arguments, *common], *fault, **options)

    def finish(self, process, codes, may_fail_with=None):
        code, printed = process.finish()
        self.story.append(f"{printed}exit code {code}")
        errors = [line for line in printed.splitlines() if line.startswith("error:")]
        if may_fail_with and errors and all(may_fail_with in error for error in errors):
            codes = (*codes, 1)
        if code not in codes or "internal error" in printed.lower():
            self.fail(f"silt ended with {code}")
        return code

    def suffer(self, arguments, fault, at, also=()):
        """Runs silt with the fault at that write. Returns whether it made as many.

        `also` are exit codes that it may have whatever the fault.
        """
        before = len(self.disk.calls())
        if fault == "race":
            return self.race(arguments, at, also)
        if fault in ("crash", "power"):
            code = self.finish(self.start(arguments, "crash", at), (0, -signal.SIGKILL, *also))
        else:
            codes = (0, *also) if fault == "none" else (0, 1)
            code = self.finish(self.start(arguments, fault, at), codes)
        is_struck = fault != "none" and (code != 0 or len(self.disk.calls()) - before > at)
        self.struck[fault] += is_struck
        if fault == "power":
            self.story.append("the power fails")
            self.disk.cut_power(self.chance)
        elif is_struck:
            self.disk.settle()
        self.check_iceberg(is_current=False)
        return is_struck

    def race(self, arguments, at, also):
        """While one run stands still, more events may come, and another program does its work."""
        loses_locks = self.chance.random() < 0.7
        stalled = self.start(arguments, "stall", at, loses_locks=loses_locks)
        try:
            stalled.await_stall()
            is_struck = stalled.process.poll() is None
            # All threads stand still, and one may have been stopped in that moment.
            if self.threads > 1 and self.feeds.is_sqlite_locked():
                return is_struck
            if self.chance.random() < 0.5:
                self.pass_day()
            rival = self.chance.choice([["run"], ["run"], ["run"], self.upkeep(["OPTIMIZE {}"])])
            # A purge would wait for a lock, and takes away what the stalled program has written.
            purges = loses_locks and arguments[0] == "run" and self.upkeep_chance.random() < 0.3
            # Only its lock shows that a first build is under way.
            if purges and all(map(self.is_built, self.tables)):
                rival, also = PURGE, (1,)
            # The stalled run may be in the midst of reading a replication slot.
            started = self.start(rival, loses_locks=loses_locks)
            self.finish(started, (0, 3, *also), may_fail_with="is active for PID")
        finally:
            # Its commit's place in the log may have expired meanwhile, which it reports.
            self.finish(stalled, (0, 3, *also), may_fail_with="log was cleaned meanwhile")
        self.struck["race"] += is_struck
        return is_struck

    def is_built(self, table):
        return table.name in self.stored_tables()

    def stored_tables(self):
        return sorted({path.split("/")[0] for path in self.disk.find(COMMITS)})

    def upkeep(self, statements):
        names = self.stored_tables()
        return [
            "sql",
            ";".join(s.format(name) for name in names for s in statements) or "FROM range(0)",
        ]

    def age_warehouse(self, hours=2):
        """Two hours let VACUUM take all that it may."""
        self.disk.age(hours)

    def expire_history(self):
        self.suffer(self.upkeep([BRIEF_HISTORY]), "none", 0)
        self.age_warehouse(hours=31 * 24)

    def purge(self):
        """It refuses while a rebuild is unfinished."""
        chance = self.upkeep_chance
        fault = chance.choice([fault for fault in FAULTS if fault != "race"])
        self.suffer(PURGE, fault, chance.randrange(40 * len(self.tables)), also=(1,))
        self.struck["purge"] += 1
        if fault == "none" and not self.story[-1].endswith("code 0"):
            if "unfinished rebuild" not in self.story[-1]:
                self.fail("the purge failed")
        elif fault == "none":
            for path in self.disk.find("[^/]+/deletion_vector_.*"):
                if f"{path.split('/')[0]} has an unfinished first build" not in self.story[-1]:
                    self.fail("the purge has left deleted rows")

    def spoil_indexes(self):
        """Indexes go missing, are cut short, get a wrong bit, or come back from earlier days."""
        chance = self.index_chance
        for path in self.disk.find(r".*\.index"):
            content = self.old_indexes.setdefault(path, self.disk.read(path))
            harm = chance.choice(["none", "none", "none", "loss", "cut", "bit"])
            if harm == "none" or not content:
                continue
            at = chance.randrange(len(content))
            self.struck["index"] += 1
            self.story.append(f"{path} suffers a {harm} at {at}")
            if harm == "loss":
                self.disk.remove(path)
            else:
                flipped = bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]
                self.disk.write(path, content[:at] + (flipped if harm == "bit" else b""))
        for path, content in self.old_indexes.items():
            if chance.random() < 0.2:
                self.disk.write(path, content)

    def can_rebuild(self):
        return self.feeds.keeps_all and not any("SCD" in t.text for t in self.tables)

    def live(self):
        chance = self.chance
        for _ in range(chance.randint(2, 4)):
            self.pass_day()
            fault, at = chance.choice(FAULTS), self.random_write(len(self.tables))
            if self.can_rebuild() and self.world.days > 1 and chance.random() < 0.25:
                self.rebuild(fault, at)
            else:
                self.suffer(["run"], fault, at)
            self.tend()
        self.recover()

    def tend(self):
        """What may happen between two runs."""
        chance = self.chance
        if chance.random() < 0.4:
            self.age_warehouse()
            script = self.upkeep(chance.choice([[VACUUM], ["OPTIMIZE {}", VACUUM]]))
            self.suffer(script, chance.choice(["none", "power", "full"]), self.random_write(1))
        if (draw := self.upkeep_chance.random()) < 0.2:
            self.expire_history()
        elif draw < 0.45:
            self.purge()
        self.spoil_indexes()

    def rebuild(self, fault, at):
        """The old rows are right and so are the new, so a table that shows a part is wrong."""
        self.suffer(["run"], "none", 0)
        days = self.world.days
        self.suffer(
            ["run", "--full-refresh", self.chance.choice(self.tables).name + "+"], fault, at
        )
        if self.world.days == days:
            self.check(with_rejects=False)

    def random_write(self, model_count):
        return self.chance.randrange(WRITES_PER_MODEL * model_count)

    def recover(self):
        self.suffer(["run"], "none", 0)
        self.check()
        self.check_iceberg(is_current=True)

    def check_iceberg(self, is_current):
        if self.iceberg != "false" and (
            fault := find_iceberg_fault(self.disk, self.tables, is_current)
        ):
            self.fail(fault)

    def expectation(self, with_rejects=True):
        """A query over all tables, and the lines that it must give."""
        selects, expected = [], Counter()

        def expect(name, rows, columns, relation):
            texts = ", ".join(f"coalesce({column}::VARCHAR, '-')" for column in columns.split(", "))
            selects.append(f"SELECT concat_ws('|', '{name}', {texts}) FROM {relation}")
            expected.update(f"{name}|{as_line(row, columns)}" for row in rows)

        for table in self.tables:
            expect(table.name, table.rows(), table.columns, table.reading.format(table.name))
            if table.rejects and with_rejects:
                name = f"{table.name}__quarantine"
                text = "if(record LIKE 'bad%', record, regexp_extract(record, 'seq.:(\\d+)', 1))"
                rows = [(record,) for record in table.rejects()]
                expect(name, rows, "text", f"(SELECT {text} AS text FROM {name})")
        # The run log must be readable too.
        selects.append("SELECT error FROM silt.runs WHERE status IS NULL")
        return " UNION ALL ".join(selects), expected

    def check(self, with_rejects=True):
        query, expected = self.expectation(with_rejects)
        done = self.project.silt("sql", "--format", "csv", query, code=None)
        if done.returncode != 0:
            self.fail(done.stderr)
        found = Counter(done.stdout.splitlines()[1:])
        if found != expected:
            self.fail(f"lost {sorted(expected - found)}, and extra {sorted(found - expected)}")
