"""What Postgres does not log leads to a comparison, and what is harmless does not."""

import pytest
from following import Following
from servers import PASSWORD, Postgres

PLAIN = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);"
PARTED = """CREATE TABLE t (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id);
    CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
    INSERT INTO t VALUES (1, 1), (2, 2);"""
NEXT = "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);"
ATTACH = "ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (10) TO (20);"
ENUM = """CREATE TYPE state AS ENUM ('new', 'old'); CREATE TYPE pair AS (a INT, s state);
    CREATE TABLE t (id INT PRIMARY KEY, v {}); INSERT INTO t VALUES (1, {});"""


def on_publications(change):
    return f"SELECT format('ALTER PUBLICATION %I {change}', pubname) FROM pg_publication \\gexec\n"


GAPS = {
    "using": (PLAIN, "ALTER TABLE t ALTER v TYPE INT USING v * 2; VACUUM FULL t"),
    "enum": (ENUM.format("state", "'new'"), "ALTER TYPE state RENAME VALUE 'new' TO 'fresh'"),
    "nested enum": (
        ENUM.format("pair", "(1, 'new')"),
        "ALTER TYPE state RENAME VALUE 'new' TO 'a'",
    ),
    "composite": (ENUM.format("pair", "(1, 'new')"), "ALTER TYPE pair ADD ATTRIBUTE b INT"),
    "column again": (PLAIN, "ALTER TABLE t DROP v; ALTER TABLE t ADD v INT"),
    "swap": (
        PLAIN,
        """CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (2, 2), (3, 9), (4, 4);
        DROP TABLE t; ALTER TABLE u RENAME TO t""",
    ),
    "narrowed for a time": (
        PLAIN,
        on_publications("SET (publish = insert)")
        + "DELETE FROM t WHERE id = 1;"
        + on_publications('SET (publish = "insert, update, delete, truncate")'),
    ),
    "other identity for a time": (
        PLAIN + "ALTER TABLE t ALTER v SET NOT NULL; CREATE UNIQUE INDEX by_v ON t (v)",
        """ALTER TABLE t REPLICA IDENTITY USING INDEX by_v; DELETE FROM t WHERE id = 1;
        UPDATE t SET id = 7 WHERE id = 2; ALTER TABLE t REPLICA IDENTITY DEFAULT""",
    ),
    "partition came and went": (PARTED, NEXT + "INSERT INTO t VALUES (11, 1); DROP TABLE t1"),
    "partition away for a time": (
        PARTED + NEXT + "INSERT INTO t VALUES (11, 1)",
        "ALTER TABLE t DETACH PARTITION t1; UPDATE t1 SET v = 5;" + ATTACH,
    ),
    "subtree attached": (
        PARTED,
        """BEGIN; CREATE TABLE t1 (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
        CREATE TABLE t1a PARTITION OF t1 DEFAULT; INSERT INTO t1 VALUES (11, 1);"""
        + ATTACH
        + "COMMIT",
    ),
}


@pytest.mark.parametrize("name", GAPS)
def test_a_gap_leads_to_one_comparison(project, postgres, name):
    setup, change = GAPS[name]
    following = Following(project, postgres.new_database(), setup)
    assert following.after(change).count("a comparison") == 3
    assert "comparison" not in following.after("UPDATE t SET id = id + 5 WHERE id < 5")


def test_harmless_changes_need_no_comparison(project, postgres):
    following = Following(project, postgres.new_database(), PARTED)
    for change in [
        "BEGIN;" + NEXT + "INSERT INTO t VALUES (11, 1); COMMIT",
        "CREATE TABLE t2 (LIKE t INCLUDING ALL); ALTER TABLE t ATTACH PARTITION t2 DEFAULT",
        """UPDATE t SET id = 30 WHERE id = 1; CREATE INDEX ON t (v); ANALYZE;
        ALTER TABLE t ADD w INT""",
    ]:
        assert "comparison" not in following.after(change), change


def test_a_comparison_writes_only_the_rows_that_differ(project, postgres):
    following = Following(project, postgres.new_database(), PLAIN)
    project.write(
        "models/next.sql",
        "MODEL (name m.next, source CHANGES (table m.mirror), kind APPEND); FROM @source",
    )
    project.silt("run")
    following.after(
        """UPDATE t SET v = 10 WHERE id = 1; UPDATE t SET v = 11 WHERE id = 1;
        ALTER TABLE t ALTER v TYPE INT USING CASE id WHEN 2 THEN 20 ELSE v END"""
    )
    assert following.trail() == [["update_postimage", id] for id in "112"]
    versions = project.rows(
        "SELECT list(v ORDER BY __START_AT) FROM m.history GROUP BY id ORDER BY id"
    )
    assert versions == [["[1, 10, 11]"], ["[2, 20]"], ["[3]"]]
    assert project.rows("SELECT id, count(*) FROM m.next GROUP BY id ORDER BY id") == [
        ["1", "3"],
        ["2", "3"],
        ["3", "1"],
    ]


def test_a_kind_that_adds_up_counts_no_row_twice(project, postgres):
    database = postgres.new_database()
    database.sql(PLAIN)
    project.connect(database.url)
    adds = "when_matched (WHEN MATCHED THEN UPDATE SET target.v = target.v + source.v)"
    kind = f"INCREMENTAL_BY_UNIQUE_KEY (unique_key id, {adds})"
    project.mirror("m.sum", "CDC (connection db, table t)", kind)
    project.silt("run")
    for change in [
        "UPDATE t SET v = 10 WHERE id = 1",
        "ALTER TABLE t ADD x INT DEFAULT 0",
        "ALTER TABLE t RENAME x TO y",
        "ALTER TABLE t ALTER y TYPE TEXT",
    ]:
        database.sql(change)
        project.silt("run")
        assert project.rows("SELECT v FROM m.sum ORDER BY id") == [["11"], ["2"], ["3"]], change


def test_a_lost_slot_is_an_error_until_a_comparison_is_asked_for(project, postgres):
    following = Following(project, postgres.new_database(), PLAIN)
    following.database.sql(
        """SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
        WHERE database = current_database();
        DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 4)"""
    )
    assert project.silt("run", code=1).stderr.count("--compare") == 3
    assert "a comparison" in project.silt("plan", "--compare").stdout
    following.run("--compare")
    assert following.trail() == [["delete", "1"], ["insert", "4"]]
    assert "comparison" not in following.after("UPDATE t SET v = 0")


@pytest.mark.parametrize("filler", [0, 50_000])
@pytest.mark.parametrize("last_run", ["changes", "snapshot"])
@pytest.mark.slow
def test_a_server_that_went_back(project, filler, last_run):
    with Postgres() as server:
        following = Following(project, server.new_database(), PLAIN)
        following.after("UPDATE t SET v = 0")
        restore = server.back_up()
        assert "comparison" not in following.after("DELETE FROM t WHERE id = 3")
        following.after("INSERT INTO t VALUES (4, 4)")
        if last_run == "snapshot":
            following.run("--compare")
        restore()
        following.database.sql(
            f"DELETE FROM t WHERE id = 1; SELECT generate_series(1, {filler}) INTO u"
        )
        # One model must not move the slot past what the others have yet to check.
        for _ in range(2):
            project.silt("run", "m.mirror")
        assert "gone back" in following.run()
        following.after("INSERT INTO t VALUES (5, 5)")
        server.restart(abruptly=True)
        assert "comparison" not in following.after("INSERT INTO t VALUES (6, 6)")


def test_another_server_is_an_error(project, postgres):
    following = Following(project, postgres.new_database(), PLAIN)
    with Postgres() as other:
        following.database = other.admin
        other.admin.sql(PLAIN + "DELETE FROM t WHERE id = 2")
        project.connect(other.admin.url)
        assert "another server" in project.silt("run", code=1).stderr
        following.run("--compare")


def test_an_unlogged_partition_is_compared_until_it_is_logged(project, postgres):
    following = Following(project, postgres.new_database(), PARTED)
    said = following.after(NEXT.replace("TABLE", "UNLOGGED TABLE") + "INSERT INTO t VALUES (11, 1)")
    assert "t1 is unlogged" in said
    following.after("UPDATE t SET v = 7")
    versions = project.rows("DESCRIBE HISTORY m.mirror")
    assert following.run().count("nothing new") == 3
    assert project.rows("DESCRIBE HISTORY m.mirror") == versions
    following.after("DELETE FROM t WHERE id = 1; ALTER TABLE t1 SET LOGGED")
    assert "compar" not in following.after("UPDATE t SET v = 8")


def test_the_next_partition_of_a_keyless_table_can_be_changed(project, postgres):
    setup = PARTED.replace("PRIMARY KEY", "")
    setup += "ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t0 REPLICA IDENTITY FULL"
    following = Following(project, postgres.new_database(), setup)
    following.after(
        NEXT + "INSERT INTO t VALUES (11, 1); UPDATE t SET v = 4; DELETE FROM t WHERE id = 1"
    )


@pytest.mark.parametrize(
    "columns",
    [
        "id INT PRIMARY KEY, n INT, v INT GENERATED ALWAYS AS (n * 2) STORED",
        "id INT GENERATED ALWAYS AS (n * 2) STORED PRIMARY KEY, n INT, v INT",
        "id INT PRIMARY KEY, n INT, v INT GENERATED ALWAYS AS (n * 2) VIRTUAL",
    ],
)
def test_generated_columns_arrive_and_harm_nothing(project, postgres, columns):
    setup = f"CREATE TABLE t ({columns});"
    if "id INT PRIMARY" in columns:
        setup += "ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t (id, n) VALUES (1, 1), (2, 2)"
    else:
        setup += "INSERT INTO t (n) VALUES (1), (2)"
    following = Following(project, postgres.new_database(), setup)
    said = following.after("UPDATE t SET n = 5 WHERE n = 1; DELETE FROM t WHERE n = 2")
    assert ("comparison" in said) == ("VIRTUAL" in columns)


def test_a_table_that_loses_its_key_is_no_longer_published(project, postgres):
    following = Following(project, postgres.new_database(), PLAIN)
    following.database.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert "primary key" in project.silt("run", code=1).stderr
    following.after("UPDATE t SET v = 0 WHERE id = 1; ALTER TABLE t ADD PRIMARY KEY (id)")


def test_large_values_follow_a_row_through_its_keys(project, postgres):
    setup = """CREATE TABLE t (id INT PRIMARY KEY, v INT, body TEXT);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 0, repeat('a', 9000)), (2, 0, repeat('b', 9000))"""
    following = Following(project, postgres.new_database(), setup)
    said = following.after(
        """UPDATE t SET id = 3, v = 1 WHERE id = 1; UPDATE t SET id = 1, v = 2 WHERE id = 2;
        INSERT INTO t VALUES (2, 3, repeat('c', 9000)); UPDATE t SET id = 4, v = 4 WHERE id = 3;
        UPDATE t SET v = v + 10; UPDATE t SET body = NULL, v = 20 WHERE id = 4;
        UPDATE t SET v = 21 WHERE id = 4; DELETE FROM t WHERE id = 1""",
        columns="id, v, md5(body)",
    )
    assert "comparison" not in said
    letters = project.rows("SELECT v, coalesce(body[1], '-') FROM m.history WHERE v > 0 ORDER BY v")
    assert " ".join(map("".join, letters)) == "1a 2b 3c 4a 12b 13c 14a 20- 21-"


def test_a_key_stays_while_any_row_has_it(project, postgres):
    setup = """CREATE TABLE t (id INT, v INT); ALTER TABLE t REPLICA IDENTITY FULL;
        INSERT INTO t VALUES (1, 1), (1, 1), (2, 2)"""
    database = postgres.new_database()
    database.sql(setup)
    project.connect(database.url)
    project.mirror("m.mirror", "CDC (connection db, table t)")
    history = "APPLY_CHANGES (keys id, sequence_by _sequence, scd_type 2)"
    project.mirror("m.history", "CDC (connection db, table t)", history)
    delete_one = "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE id = 1)"
    for change, current, versions in [
        ("INSERT INTO t VALUES (3, 3)", "1:1 2:2 3:3", 3),
        (delete_one, "1:1 2:2 3:3", 3),
        ("INSERT INTO t VALUES (2, 5)", "1:1 2:5 3:3", 4),
        (delete_one + "; DELETE FROM t WHERE v = 5", "2:2 3:3", 5),
    ]:
        project.silt("run")
        database.sql(change)
        project.silt("run")
        rows = "string_agg(id || ':' || v, ' ' ORDER BY id)"
        assert project.rows(
            f"""SELECT (SELECT {rows} FROM m.mirror), {rows} FILTER (__END_AT IS NULL), count(*)
            FROM m.history"""
        ) == [[current, current, str(versions)]]


def test_hidden_rows_and_columns(project, postgres):
    database = postgres.new_database()
    user = f"reader_{database.name}"
    database.sql(
        f"""{PLAIN} ALTER TABLE t ADD secret TEXT; CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT (id, v) ON t TO {user}"""
    )
    url = database.url.replace("silt:", f"{user}:")
    project.connect(url)
    for name, source in [
        ("polled", "TABLE (connection db, table t, cursor id, reconcile_deletes true)"),
        ("compared", "SNAPSHOT (connection db, table t, key id, max_shrink_percent 100)"),
    ]:
        project.write(
            f"models/{name}.sql",
            f"""MODEL (name m.{name}, source {source},
            kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));
            SELECT * EXCLUDE (secret) FROM @source""",
        )
    project.silt("run")
    counts = "SELECT (SELECT count(*) FROM m.polled), (SELECT count(*) FROM m.compared)"
    database.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 1)")
    assert project.silt("run", code=1).stderr.count("BYPASSRLS") == 2
    assert project.rows(counts) == [["3", "3"]]
    project.connect(url + "?row_security=on")
    project.silt("run")
    assert project.rows(counts) == [["1", "1"]]
