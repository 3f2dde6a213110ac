"""One seed in which a model starts out wrong, and is put right through a branch."""

import re
from collections import Counter

from .trial import COMMITS, FAULTS, VACUUM, Trial

# Each gives other rows.
MISTAKES = {
    "amount::BIGINT AS amount": "amount::BIGINT + 7 AS amount",
    "sum(amount)": "sum(amount + 7)",
    "grp, amount FROM": "grp, amount + 7 AS amount FROM",
    "b.seq AS b": "b.seq + 7 AS b",
}
RUN = ["run", "--branch", "fix"]
PROMOTE = ["promote", "fix", "--yes"]


class BranchTrial(Trial):
    def live(self):
        # A seed has no query to get wrong.
        if all("SEED" in table.text for table in self.tables):
            super().live()
            return
        chance = self.chance
        self.plant_mistake()
        for _ in range(chance.randint(1, 2)):
            self.pass_day()
            self.suffer(["run"], chance.choice(FAULTS), self.random_write(len(self.tables)))
            self.tend()
        self.suffer(["run"], "none", 0)
        self.use(self.edited.text)
        self.build_branch()
        for _ in range(chance.randint(0, 2)):
            self.let_production_go_on()
            if self.upkeep_chance.random() < 0.15:
                self.purge()
            # A purge drops the branch.
            if chance.random() < 0.5 or not self.has_branch():
                self.build_branch()
        self.promote()
        for _ in range(chance.randint(0, 2)):
            self.pass_day()
            self.suffer(["run"], chance.choice(FAULTS), self.random_write(len(self.tables)))
            self.tend()
        self.recover()

    def plant_mistake(self):
        """Where the rows could not be built again, the edit changes none, and goes forward."""
        self.edited = self.chance.choice([t for t in self.tables if "SEED" not in t.text])
        text = self.edited.text
        self.options = []
        self.old_text = text
        for right, wrong in MISTAKES.items() if self.can_rebuild() else []:
            self.old_text = self.old_text.replace(right, wrong)
        if self.old_text == text:
            self.old_text = re.sub(r"(?s);\n(.*);\n", r";\nWITH unused AS (SELECT 1) \1;\n", text)
            self.options = ["--forward-only"]
        self.story.append(f"at first: {self.old_text}")
        self.use(self.old_text)

    def use(self, text):
        self.project.write(f"models/{self.edited.name}.sql", text)

    def outside_of_branches(self):
        files = (path for path in self.project.folder.glob("**/*") if path.is_file())
        others = (p for p in files if "warehouse" not in p.parts and ".db" not in p.name)
        stored = {path: self.disk.read(path) for path in self.disk.find("(?!.*branches/).*")}
        return stored | {path: path.read_bytes() for path in others}

    def build_branch(self):
        self.disk.settle()
        before = self.outside_of_branches()
        fault = self.chance.choice([fault for fault in FAULTS if fault != "race"])
        self.suffer([*RUN, *self.options], fault, self.random_write(len(self.tables)), also=(1,))
        if self.finish(self.start([*RUN, *self.options]), (0, 1)) == 1:
            if "--forward-only" not in self.story[-1]:
                self.fail("the branch failed")
            # The source has kept all of its rows, though silt cannot know that.
            self.suffer([*RUN, self.edited.name, "--full-refresh"], "none", 0)
            self.suffer(RUN, "none", 0)
        elif "nothing to build" in self.story[-1] and not self.options:
            # The warehouse has run the edit on later rows, and the branch that knew better is gone.
            self.suffer([*RUN, self.edited.name, "--full-refresh"], "none", 0)
            self.suffer(RUN, "none", 0)
        if self.outside_of_branches() != before:
            self.fail("the branch has written outside its folder")

    def let_production_go_on(self):
        """Now and then it has the edit already, and so mixes the two."""
        self.use(self.chance.choice([self.old_text, self.old_text, self.edited.text]))
        self.pass_day()
        self.suffer(["run"], self.chance.choice(FAULTS), self.random_write(len(self.tables)))
        self.suffer(["run"], "none", 0)
        if self.chance.random() < 0.6:
            self.age_warehouse()
            self.suffer(self.upkeep(["OPTIMIZE {}", VACUUM]), "none", 0)
        if self.upkeep_chance.random() < 0.3:
            self.expire_history()
        self.spoil_indexes()
        self.use(self.edited.text)

    def rows(self, *options):
        done = self.project.silt("sql", "--format", "csv", self.expectation()[0], *options)
        return Counter(done.stdout.splitlines()[1:])

    def promote(self):
        chance = self.chance
        fault = chance.choice(FAULTS)
        before, days = self.rows(), self.world.days
        self.suffer(PROMOTE, fault, chance.randrange(60), also=(1,))
        self.struck["promotion"] += 1
        if self.has_branch() and not self.has_promoted():
            if fault != "race" and self.rows() != before:
                self.fail("a part of the promotion shows")
            self.build_branch()
            # A clone that has only now got rows of its own may turn out to be behind.
            self.suffer([*RUN, *self.options], "none", 0)
            before, days = self.rows(), self.world.days
            self.suffer(PROMOTE, "none", 0)
        elif fault == "race":
            return
        if self.world.days == days and self.has_promoted() and chance.random() < 0.3:
            self.suffer([*PROMOTE, "--undo"], "none", 0)
            if self.rows() != before:
                self.fail("undoing the promotion has not brought the old rows back")
            self.build_branch()
            self.suffer(PROMOTE, "none", 0)

    def has_branch(self):
        return "fix" in self.project.silt("branch", "list").stdout.split()

    def has_promoted(self):
        commits = self.disk.find(COMMITS)
        return any(b'"PROMOTE"' in self.disk.read(path) for path in commits)
