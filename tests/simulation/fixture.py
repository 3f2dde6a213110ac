"""Writes a project for later versions to continue from: python -m tests.simulation --fixture FILE

It has each local source and each kind. Two days are loaded, and a third has been delivered.
expected.json holds what a run must make of that.
"""

import json
import tarfile

from . import models
from .trial import Trial
from .world import Source


class Showcase(Trial):
    def add(self, maker, source):
        name = f"m{len(self.tables)}"
        self.tables.append(models.write_model(name, maker, source, self.chance))
        return self.tables[-1]

    def make_pipeline(self):
        feeds, chance = self.feeds, self.chance
        firsts = {}
        for number, feed in enumerate([*feeds.choices(), feeds.snapshot, feeds.snapshot]):
            source, deliver = feed(f"in{number}")
            self.deliveries.append(deliver)
            if source.gives_changes:
                table = self.add(models.FromChanges(source, chance).mirror, source)
            else:
                table = self.add(models.FromEvents(source, chance).append, source)
            firsts.setdefault(table.holds, table)
        events, state = firsts["events"], firsts["state"]
        stream = Source(f"STREAM (table {events.name})", events.rows, table=events.name)
        changes = Source(f"CHANGES (table {state.name})", state.rows, True, has_preimages=True)
        for makers, source in [
            (models.FromEvents(stream, chance), stream),
            (models.FromChanges(changes, chance), changes),
            (models.FromTables(events, state), None),
        ]:
            for maker in dict.fromkeys(makers.choices()):
                self.add(maker, source)
        self.write_project()


def last_records(project):
    tables = sorted(project.folder.glob("warehouse/*/_silt/progress"))
    return {folder.parent.parent.name: max(folder.iterdir()) for folder in tables}


def builds(project):
    return {
        name: json.loads(p.read_text())["build_id"] for name, p in last_records(project).items()
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_fixture(folder, path):
    trial = Showcase(folder, seed=1)
    for _ in range(2):
        trial.pass_day()
        trial.recover()
    trial.pass_day()
    query, lines = trial.expectation()
    expected = {"now": str(trial.world.now), "query": query, "lines": sorted(lines.elements())}
    trial.project.write("expected.json", json.dumps(expected, indent=1))
    with tarfile.open(path, "w:xz") as archive:
        archive.add(trial.project.folder, ".", filter=anonymous)
