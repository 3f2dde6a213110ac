"""However facts and their dimensions arrive, the table ends as if the dimensions had come first."""

import random

import pytest

KEYED = "INCREMENTAL_BY_UNIQUE_KEY (unique_key id"
JOINED = "SELECT f.id, seq, name FROM @source f JOIN s.d ON f.c = d.id"
NEWEST = "QUALIFY row_number() OVER (PARTITION BY f.id ORDER BY seq DESC) = 1"
EVENTS = "STREAM (table s.events)"
# Each has its source, its kind, its query, and what follows that query on all of the source.
MODELS = {
    "appended": (EVENTS, "APPEND", JOINED, ""),
    "by_arrival": (EVENTS, f"{KEYED})", JOINED, NEWEST),
    "by_order": (EVENTS, f"{KEYED}, order_by seq)", JOINED, NEWEST),
    "applied": (EVENTS, "APPLY_CHANGES (keys id, sequence_by seq)", JOINED, NEWEST),
    "mirrored": ("CHANGES (table s.current)", f"{KEYED})", JOINED, ""),
    "two_steps": (
        EVENTS,
        "APPEND",
        """WITH named AS (SELECT f.*, name FROM @source f JOIN s.d ON f.c = d.id)
           SELECT * FROM named WHERE id % 4 IN (SELECT id FROM s.other) AND seq % 5 > 0""",
        "",
    ),
    "united": (
        EVENTS,
        "APPEND",
        """SELECT u.id, name FROM (FROM @source WHERE seq % 2 = 0 UNION ALL
           FROM @source WHERE seq % 2 = 1) u JOIN s.d ON u.c = d.id""",
        "",
    ),
    "asked_for": (
        EVENTS,
        "APPEND",
        "SELECT seq, name FROM @source f LEFT JOIN s.d ON f.c = d.id WHERE d.id IS NOT NULL",
        "",
    ),
    "compared": (
        EVENTS,
        "APPEND",
        "SELECT seq FROM @source f WHERE c = (SELECT max(d.id) FROM s.d WHERE d.id = f.c)",
        "",
    ),
    "recursive": (
        EVENTS,
        "APPEND",
        """WITH RECURSIVE r AS (SELECT id AS c FROM s.d UNION FROM r)
           SELECT seq FROM @source JOIN r USING (c)""",
        "",
    ),
    "unpivoted": (EVENTS, "APPEND", f"UNPIVOT ({JOINED}) ON id, seq INTO NAME what VALUE n", ""),
    "by_lookup": (
        EVENTS,
        "INCREMENTAL_BY_UNIQUE_KEY (unique_key name)",
        "SELECT name, max(seq) AS seq FROM @source f JOIN s.d ON f.c = d.id GROUP BY ALL",
        "",
    ),
}


@pytest.mark.parametrize("seed", range(2))
def test_tables_end_as_if_the_dimensions_had_come_first(project, seed):
    rng = random.Random(seed)
    for name, (source, kind, query, _) in MODELS.items():
        header = f"MODEL (name t.{name}, source {source}, kind {kind});"
        project.write(f"models/{name}.sql", f"{header}\n{query};")
    project.silt(
        "sql",
        """CREATE TABLE s.events (id INT, c INT, seq INT); CREATE TABLE s.d (id INT, name TEXT);
        CREATE TABLE s.current (id INT, c INT, seq INT); CREATE TABLE s.other (id INT)""",
    )
    late = [f"INSERT INTO s.d VALUES ({c}, 'n{c}')" for c in range(6)]
    late += [f"INSERT INTO s.other VALUES ({n})" for n in range(4)]
    rng.shuffle(late)
    seq = 0
    while late:
        statements = [late.pop() for _ in range(min(len(late), rng.randrange(3)))]
        for key in rng.sample(range(8), rng.randrange(4)):
            seq += 1
            row = f"VALUES ({key}, {rng.randrange(6)}, {seq})"
            statements += [f"INSERT INTO s.events {row}", f"DELETE FROM s.current WHERE id = {key}"]
            statements += [f"INSERT INTO s.current {row}"] * (rng.random() < 0.8)
        project.silt("sql", ";".join([*statements, "SELECT 1"]))
        project.silt("run")
    for name, (source, _, query, ending) in MODELS.items():
        whole = query.replace("@source", source.split()[-1].rstrip(")"))
        expected = project.rows(f"FROM ({whole} {ending}) ORDER BY ALL")
        assert project.rows(f"FROM t.{name} ORDER BY ALL") == expected, name
    last_run = "QUALIFY started_at = max(started_at) OVER (PARTITION BY model)"
    assert project.rows(f"SELECT DISTINCT rows_waiting FROM silt.runs {last_run}") == [["0"]]
