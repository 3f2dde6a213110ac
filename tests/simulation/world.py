"""What happens outside silt: events about a few keys, a day at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

FIRST_DAY = datetime(2024, 1, 1)


class Event(NamedTuple):
    id: int
    seq: int
    grp: str
    amount: int
    ts: datetime
    op: str  # D deletes the key.


# The columns of a key's current row.
STATE = "id, seq, grp, amount"
EVENT = f"{STATE}, ts, op"


def current(events):
    latest = {event.id: event for event in events}
    return [event for event in latest.values() if event.op != "D"]


@dataclass
class Source:
    """A source's clause, and all the events or current rows that it then stands for."""

    clause: str
    rows: Callable[[], list[Event]]
    gives_changes: bool = False
    has_preimages: bool = False
    is_ordered: bool = True  # Whether no batch has an event older than an earlier batch's.
    table: str | None = None
    rejects: Callable[[], list[str]] | None = None
    is_whole: bool = False  # Whether it is a table for a REPLICA.


@dataclass
class Table:
    """A model, and what its table must hold. Others can read it if `holds` is events or state."""

    name: str
    text: str
    columns: str
    rows: Callable[[], list[tuple]]
    holds: str | None = None
    is_ordered: bool = True
    reading: str = "{}"  # What to select the columns from.
    rejects: Callable[[], list[str]] | None = None


@dataclass
class World:
    events: list[Event] = field(default_factory=list)
    days: int = 0

    @property
    def now(self):
        return FIRST_DAY + timedelta(days=self.days)

    def pass_day(self, chance):
        """Returns its events. The first key is never deleted, so that no export is empty."""
        day = []
        for hour in sorted(chance.sample(range(24), chance.randint(2, 7))):
            seq = len(self.events) + 1
            key = chance.randint(1, 6) if seq > 1 else 0
            live = {event.id: event for event in current(self.events)}
            event = Event(key, seq, chance.choice("abc"), chance.randrange(100), self.now, "U")
            if key in live and chance.random() < 0.3:
                event = live[key]._replace(seq=seq, op="D")
            day.append(event._replace(ts=self.now + timedelta(hours=hour)))
            self.events.append(day[-1])
        self.days += 1
        return day
