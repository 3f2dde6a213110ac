"""A model of each kind, beside a naive account of what its table must hold."""

from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

from .world import EVENT, FIRST_DAY, STATE, Source, Table, current

HOUR = timedelta(hours=1)
TYPED = "SELECT id::BIGINT AS id, seq::BIGINT AS seq, grp, amount::BIGINT AS amount"
EVENTS = f"{TYPED}, ts::TIMESTAMP AS ts, op FROM @source"
SUMS = "count(*) AS n, sum(amount)::BIGINT AS total"
# A run that stands still for a day keeps its --now, and may then read the next day's events.
CLOCK = "time_column ts, max_ahead '2 days'"


def grouped(events, keys):
    """`keys` gives all the groups that an event is in."""
    groups = defaultdict(list)
    for event in sorted(events, key=lambda event: event.seq):
        for key in keys(event):
            groups[key].append(event)
    return groups


def sums(events, keys=lambda event: [(event.grp,)]):
    groups = grouped(events, keys).items()
    return [(*key, len(group), sum(event.amount for event in group)) for key, group in groups]


def versions(events, begins=lambda before, event: True):
    """Pairs of an event that begins a version of its key, and the one that ends it or None."""
    for group in grouped(events, lambda event: [event.id]).values():
        firsts = group[:1] + [event for before, event in pairwise(group) if begins(before, event)]
        yield from pairwise([*firsts, None])


class FromEvents:
    """Each method gives the rest of a header, a query, and the other fields of a Table."""

    def __init__(self, source, chance):
        self.source, self.events, self.chance = source, source.rows, chance

    def choices(self):
        chosen = [self.append, self.append, self.screened, self.upsert, self.running_sums]
        chosen += [self.apply_changes, self.apply_history, self.complete_windows]
        if self.source.is_ordered:
            chosen += [self.first_seen, self.by_time, self.by_column, self.windows, self.sessions]
        return chosen + [self.partitions] * (self.source.table is not None)

    def append(self):
        layout = self.chance.choice(["", ", partitioned_by (grp)"])
        return f"APPEND{layout}", EVENTS, EVENT, self.events, {"holds": "events"}

    def screened(self):
        def rejects():
            earlier = self.source.rejects() if self.source.rejects else []
            return earlier + [str(event.seq) for event in self.events() if event.amount < 25]

        def rows():
            return [event for event in self.events() if event.amount >= 25]

        kind = "APPEND, constraints (large EXPECT (amount >= 25) ON VIOLATION QUARANTINE)"
        return kind, EVENTS, EVENT, rows, {"holds": "events", "rejects": rejects}

    def first_seen(self):
        kind = f"APPEND (unique_key id, {CLOCK}, watermark '30 days')"
        groups = lambda: grouped(self.events(), lambda event: [event.id]).values()  # noqa: E731
        return kind, EVENTS, EVENT, lambda: [group[0] for group in groups()], {}

    def upsert(self):
        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id, order_by seq, delete_when op = 'D')"
        return kind, EVENTS, STATE, lambda: current(self.events()), {"holds": "state"}

    def running_sums(self):
        update = "target.n = target.n + source.n, target.total = target.total + source.total"
        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key grp, "
        kind += f"when_matched (WHEN MATCHED THEN UPDATE SET {update}))"
        query = f"SELECT grp, {SUMS} FROM @source GROUP BY grp"
        return kind, query, "grp, n, total", lambda: sums(self.events()), {}

    def apply_changes(self):
        kind = "APPLY_CHANGES (keys id, sequence_by seq, delete_when op = 'D', "
        kind += "tombstone_retention '30 days')"
        return kind, EVENTS, STATE, lambda: current(self.events()), {"holds": "state"}

    def apply_history(self):
        def rows():
            pairs = versions(self.events())
            return [(a.id, a.amount, a.seq, b and b.seq) for a, b in pairs if a.op != "D"]

        kind = "APPLY_CHANGES (keys id, sequence_by seq, delete_when op = 'D', scd_type 2)"
        return kind, EVENTS, "id, amount, __START_AT, __END_AT", rows, {}

    def dimension(self, kind, *begins):
        def rows():
            return [(a.id, a.grp, a.ts, b and b.ts) for a, b in versions(self.events(), *begins)]

        kind += "unique_key id, updated_at_name ts, updated_at_as_valid_from true)"
        return kind, EVENTS, "id, grp, valid_from, valid_to", rows, {}

    def by_time(self):
        return self.dimension("SCD_TYPE_2_BY_TIME (")

    def by_column(self):
        return self.dimension("SCD_TYPE_2_BY_COLUMN (columns (grp), ", lambda a, b: a.grp != b.grp)

    def windowed(self, options, mode, ends_of):
        def rows():
            ended = sums(self.events(), lambda event: [(end,) for end in ends_of(event)])
            latest = max((event.ts for event in self.events()), default=FIRST_DAY)
            return [row for row in ended if mode != "append" or row[0] <= latest - HOUR]

        clock = "time_column ts" if mode == "complete" else f"{CLOCK}, watermark '1 hour'"
        kind = f"WINDOWED ({clock}, {options}, output_mode {mode})"
        query = f"SELECT window_start, window_end, {SUMS} FROM @source GROUP BY ALL"
        return kind, query, "window_end, n, total", rows, {}

    def windows(self, modes=("append", "update")):
        def ends_of(event):
            start = event.ts - HOUR * (event.ts.hour % 6)
            return [start + 6 * HOUR * step for step in range(1, steps + 1)]

        steps = self.chance.choice([1, 2])
        options = "size '6 hours'" if steps == 1 else "size '12 hours', slide '6 hours'"
        return self.windowed(options, self.chance.choice(modes), ends_of)

    def complete_windows(self):
        return self.windows(["complete"])

    def sessions(self):
        def ends_of(event):
            end = event.ts + gap
            for later in self.events():
                end = later.ts + gap if event.ts < later.ts <= end else end
            return [end]

        gap = 3.5 * HOUR
        mode = self.chance.choice(["append", "update", "complete"])
        return self.windowed("gap '210 minutes'", mode, ends_of)

    def partitions(self):
        query = f"SELECT grp, {SUMS} FROM {self.source.table} "
        query += "WHERE grp IN (SELECT grp FROM @source) GROUP BY grp"
        kind = "INCREMENTAL_BY_PARTITION, partitioned_by (grp)"
        return kind, query, "grp, n, total", lambda: sums(self.events()), {}


class FromChanges:
    def __init__(self, source, _chance):
        self.source, self.state = source, source.rows
        self.query = f"SELECT {STATE} FROM @source"

    def choices(self):
        chosen = [self.mirror, self.filtered, self.apply_changes]
        return chosen + [self.audit_trail] * 2 * self.source.has_preimages

    def mirror(self):
        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
        return kind, self.query, STATE, self.state, {"holds": "state"}

    def filtered(self):
        def rows():
            return [row for row in self.state() if row.amount > 30]

        kind = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id)"
        return kind, f"{self.query} WHERE amount > 30", STATE, rows, {"holds": "state"}

    def apply_changes(self):
        kind = "APPLY_CHANGES (keys id, sequence_by _sequence)"
        return kind, self.query, STATE, self.state, {"holds": "state"}

    def audit_trail(self):
        """A change that is lost or repeated leaves a row that does not cancel out."""
        sign = "if(_change_type IN ('insert', 'update_postimage'), 1, -1)"
        reading = f"(SELECT {STATE}, sum({sign}) AS n FROM {{}} GROUP BY ALL HAVING n <> 0)"
        query = f"SELECT {STATE}, _change_type FROM @source"
        rows = lambda: [(*row[:4], 1) for row in self.state()]  # noqa: E731
        return "APPEND", query, f"{STATE}, n", rows, {"reading": reading}


class FromWholeTable:
    """The rows with ids below 0 never change, and stand for the bulk of a table."""

    def __init__(self, source, _chance):
        self.state = source.rows

    def choices(self):
        return [self.filtered, self.replica, self.soft_deletes]

    def filtered(self):
        return "REPLICA", "FROM @source WHERE id >= 0", STATE, self.state, {"holds": "state"}

    def replica(self, kind="REPLICA", is_live="true"):
        live = f"FROM {{0}} WHERE {is_live}"
        bulk = f"SELECT -1, count(*), '-', sum(id) {live} AND id < 0"
        reading = f"(SELECT {STATE} {live} AND id >= 0 UNION ALL {bulk})"
        rows = lambda: [*self.state(), (-1, 699, "-", -sum(range(700)))]  # noqa: E731
        return kind, "FROM @source", STATE, rows, {"reading": reading}

    def soft_deletes(self):
        return self.replica("REPLICA (soft_deletes true)", "NOT _deleted")


class FromTables:
    def __init__(self, table, other):
        self.table, self.other = table, other

    def choices(self):
        chosen = [self.full, self.view, self.aggregate, self.join, self.top]
        return chosen + [self.days] * 2 * (self.table.holds == "events")

    def aggregate(self, kind="MATERIALIZED_VIEW (refresh incremental)"):
        query = f"SELECT grp, {SUMS} FROM {self.table.name} GROUP BY grp"
        return kind, query, "grp, n, total", lambda: sums(self.table.rows()), {}

    def full(self):
        return self.aggregate("FULL")

    def view(self):
        return self.aggregate("VIEW")

    def join(self):
        def rows():
            pairs = [(a, [b for b in self.other.rows() if b.id == a.id]) for a in self.table.rows()]
            return [(a.seq, b and b.seq) for a, matches in pairs for b in matches or [None]]

        query = f"SELECT a.seq AS a, b.seq AS b FROM {self.table.name} a "
        query += f"LEFT JOIN {self.other.name} b USING (id)"
        return "MATERIALIZED_VIEW (refresh incremental)", query, "a, b", rows, {}

    def top(self):
        def rows():
            groups = grouped(self.table.rows(), lambda event: [event.grp]).values()
            return [group[-1] for group in groups]

        query = f"SELECT {STATE} FROM {self.table.name} "
        query += "QUALIFY seq = max(seq) OVER (PARTITION BY grp)"
        return "MATERIALIZED_VIEW (refresh incremental)", query, STATE, rows, {}

    def days(self):
        def rows():
            return sums(self.table.rows(), lambda event: [(event.ts.date(),)])

        kind = "INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1), start '2024-01-01'"
        query = f"SELECT ts::DATE AS day, {SUMS} FROM {self.table.name} "
        query += "WHERE ts >= @interval_start AND ts < @interval_end GROUP BY 1"
        return kind, query, "day, n, total", rows, {}


def properties(chance):
    chosen = ["delta.checkpointInterval = 2", "delta.logRetentionDuration = 'interval 1 hour'"]
    chosen = chosen[: chance.randrange(3)]
    chosen += ["delta.enableChangeDataFeed = true"] * (chance.random() < 0.2)
    return f", physical_properties ({', '.join(chosen)})" if chosen else ""


def write_model(name, maker, source, chance):
    kind, query, columns, rows, more = maker()
    if kind != "VIEW" and "_change_type" not in query:
        kind += properties(chance)
    if source:
        kind += f", source {source.clause}"
        more = {"is_ordered": source.is_ordered, "rejects": source.rejects, **more}
    return Table(name, f"MODEL (name {name}, kind {kind});\n{query};\n", columns, rows, **more)


def from_source(name, source, chance):
    maker = FromChanges if source.gives_changes else FromEvents
    makers = (FromWholeTable if source.is_whole else maker)(source, chance)
    return write_model(name, chance.choice(makers.choices()), source, chance)


def from_tables(name, tables, chance):
    table = chance.choice(tables)
    if chance.random() < 0.4:
        makers = FromTables(table, chance.choice(tables))
        return write_model(name, chance.choice(makers.choices()), None, chance)
    if table.holds == "events":
        source = Source(f"STREAM (table {table.name})", table.rows, table=table.name)
    else:
        source = Source(f"CHANGES (table {table.name})", table.rows, True, has_preimages=True)
    source.is_ordered = table.is_ordered
    return from_source(name, source, chance)


def seed(name, path, rows):
    text = f"MODEL (name {name}, kind SEED (path '{path}'));\n"
    return Table(name, text, STATE, rows, holds="state")


def waiting(name, table, other, chance):
    """An event waits for one that comes three later, which a screened table may never get."""

    def matched():
        later = {event.seq for event in other.rows()}
        return [event for event in table.rows() if event.seq + 3 in later]

    def maker():
        makers = FromEvents(Source("", matched), chance)
        kind, query, *rest = chance.choice([makers.append, makers.upsert, makers.apply_changes])()
        joins = [
            f"WHERE seq + 3 IN (SELECT seq FROM {other.name})",
            f"JOIN (SELECT seq - 3 AS seq FROM {other.name}) USING (seq)",
        ]
        return kind, f"{query} {chance.choice(joins)}", *rest

    return write_model(name, maker, Source(f"STREAM (table {table.name})", matched), chance)
