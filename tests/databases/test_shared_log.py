"""The models of a connection read its log together, and stop at the same commit."""

import contextlib
import random
import subprocess
import time

import pytest
from harness import wait_for
from servers import PROGRAMS, Mysql

ALL = "MODEL (name 'm.{table}', source CDC (connection db, tables ('*')), kind REPLICA);"
BALANCES = """SELECT (SELECT sum(abalance) FROM m.pgbench_accounts) AS accounts,
    (SELECT sum(bbalance) FROM m.pgbench_branches) AS branches,
    (SELECT sum(tbalance) FROM m.pgbench_tellers) AS tellers,
    (SELECT coalesce(sum(delta), 0) FROM m.pgbench_history) AS history"""


@pytest.fixture
def pg(postgres, project):
    database = postgres.new_database()
    project.connect(database.url)
    project.write("models/all.sql", ALL)
    return database


@contextlib.contextmanager
def in_background(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def slot_is_at_or_past(database, position):
    query = f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots"
    return database.sql(f"{query} WHERE database = current_database() AND NOT temporary") == [["t"]]


@pytest.mark.slow
def test_balances_agree_after_every_run(project, pg):
    pgbench = PROGRAMS / "pgbench"
    subprocess.run([pgbench, "-iq", "-Idtgp", pg.url], check=True, capture_output=True)
    project.write("models/sums.sql", f"MODEL (name g.sums, kind FULL); {BALANCES}")
    chance = random.Random(0)
    events = [
        "SELECT 1",
        "ALTER TABLE pgbench_tellers ADD note INT DEFAULT 1",
        "CREATE TABLE extra (id INT PRIMARY KEY); INSERT INTO extra VALUES (1)",
        "ALTER TABLE pgbench_history REPLICA IDENTITY FULL",
        "ALTER TABLE pgbench_branches ALTER bbalance TYPE BIGINT",
        "ALTER TABLE pgbench_tellers DROP note; DROP TABLE extra",
    ]
    sums = set()
    with in_background([pgbench, "-n", "-c2", "-R200", "-T600", pg.url]) as load:
        for event in events:
            pg.sql(event)
            if chance.random() < 0.7:
                killed = project.start("run")
                time.sleep(chance.uniform(0.05, 0.5))
                killed.kill()
                killed.wait()
            said = project.silt("run").stdout
            rows = project.rows(f"{BALANCES} UNION ALL FROM g.sums")
            assert len({value for row in rows for value in row}) == 1, (event, rows, said)
            sums.add(rows[0][0])
        assert load.poll() is None
    assert len(sums) > 2


@pytest.mark.slow
def test_mysql_tables_stop_at_one_commit(project, mysql):
    database = mysql.new_database()
    project.connect(database.url)
    project.write("models/all.sql", ALL)
    for name in "abc":
        database.sql(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT); INSERT {name} VALUES (1, 0)"
        )
    step = "BEGIN; UPDATE a SET n = n + 1; UPDATE b SET n = n + 1; UPDATE c SET n = n + 1; COMMIT;"
    script = project.write("load.sql", f"{step} DO SLEEP(0.005);\n" * 20000)
    counts = set()
    with script.open() as statements, in_background(database.client, stdin=statements):
        for event in ["DO 1", "DO 1", "ALTER TABLE c ADD d INT DEFAULT 1"]:
            database.sql(event)
            project.silt("run")
            (row,) = project.rows("SELECT a.n, b.n, c.n FROM m.a a, m.b b, m.c c")
            assert len(set(row)) == 1, event
            counts.add(row[0])
    assert len(counts) == 3


@pytest.mark.slow
def test_tables_that_keep_having_gaps_stop_at_one_commit(project, mariadb):
    database = mariadb.new_database()
    project.connect(database.url)
    project.write("models/all.sql", ALL)
    database.sql("CREATE TABLE p (id INT PRIMARY KEY); INSERT p SELECT seq FROM seq_1_to_9000")
    for name in "abc":
        columns = "id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE"
        database.sql(f"CREATE TABLE {name} ({columns}); INSERT {name} SELECT * FROM p")
    script = project.write("load.sql", "DELETE FROM p LIMIT 1; DO SLEEP(0.005);\n" * 9000)
    counts = set()
    with script.open() as statements, in_background(database.client, stdin=statements):
        for _ in range(3):
            project.silt("run")
            rows = project.rows(" UNION ".join(f"SELECT count(*) FROM m.{name}" for name in "pabc"))
            assert len(rows) == 1
            counts.add(rows[0][0])
    assert len(counts) == 3


def test_the_server_decodes_its_log_once(project, pg):
    names = [f"t{n}" for n in range(8)]
    pg.sql(";".join(f"CREATE TABLE {name} (id INT PRIMARY KEY, v TEXT)" for name in names))
    project.silt("run")
    rows = "SELECT n, md5(n::text) FROM generate_series(1, 1000) n"
    pg.sql(";".join(f"INSERT INTO {name} {rows}" for name in names))
    ((end,),) = pg.sql("SELECT pg_current_wal_flush_lsn()")
    project.silt("run")
    assert slot_is_at_or_past(pg, end)
    decoded = """SELECT total_txns FROM pg_stat_replication_slots JOIN pg_replication_slots
        USING (slot_name) WHERE database = current_database()"""
    assert 8 <= wait_for(lambda: int(pg.sql(decoded)[0][0])) < 16
    assert project.rows("SELECT count(*) FROM m.t0 JOIN m.t7 USING (id, v)") == [["1000"]]


@pytest.mark.slow
def test_mysql_sends_its_log_once(project):
    def bytes_sent():
        return int(database.sql("SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1])

    with Mysql() as server:
        database = server.new_database()
        project.connect(database.url)
        project.write("models/all.sql", ALL)
        names = [f"t{n}" for n in range(8)]
        database.sql(";".join(f"CREATE TABLE {t} (id INT PRIMARY KEY, v LONGTEXT)" for t in names))
        project.silt("run")
        for n, selectors in enumerate([["m.t0", "m.t1"], ["m.t0"], []]):
            database.sql(";".join(f"INSERT {t} VALUES ({n}, repeat('x', 4000000))" for t in names))
            before = bytes_sent()
            project.silt("run", *selectors)
        # A stream that is closed early has filled the socket's buffers.
        assert 1 < (bytes_sent() - before) / (3 * 8 * 4_000_000) < 1.6
    counts = " UNION ALL ".join(f"SELECT list(id ORDER BY id) FROM m.{t}" for t in names)
    assert project.rows(counts) == [["[0, 1, 2]"]] * 8


def test_models_at_different_positions_and_on_partitions(project, pg):
    pg.sql(
        """CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p DEFAULT; CREATE TABLE t (id INT PRIMARY KEY)"""
    )
    project.mirror("m.part", "CDC (connection db, table p1)")
    project.silt("run")
    for n, selectors in enumerate([["m.t"], ["m.p"], []]):
        pg.sql(f"INSERT INTO p VALUES ({n}); INSERT INTO t VALUES ({n})")
        project.silt("run", *selectors)
    for name in ("p", "part", "t"):
        assert project.rows(f"FROM m.{name} ORDER BY id") == [["0"], ["1"], ["2"]]


def test_a_failing_table_holds_the_log_for_a_day(project, pg):
    pg.sql("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id NUMERIC(5, 2) PRIMARY KEY)")
    project.silt("run")
    pg.sql("INSERT INTO b VALUES ('NaN'); INSERT INTO a VALUES (1)")
    ((end,),) = pg.sql("SELECT pg_current_wal_flush_lsn()")
    project.silt("run", "--now", "2030-01-01", code=1)
    assert project.rows("FROM m.a") == [["1"]]
    assert not slot_is_at_or_past(pg, end)
    assert "failing for a day" in project.silt("run", "--now", "2030-01-03", code=1).stderr
    pg.sql("INSERT INTO a VALUES (2)")
    project.silt("run", code=1)
    assert slot_is_at_or_past(pg, end)
    pg.sql("UPDATE b SET id = 1")
    project.silt("run")
    assert project.rows("FROM m.b") == [["1.00"]]


@pytest.mark.slow
def test_a_new_table_does_not_pause_the_others(project, pg):
    pg.sql("CREATE TABLE a (id INT PRIMARY KEY)")
    project.silt("run")
    pg.sql("CREATE TABLE b (id INT PRIMARY KEY)")
    with in_background(pg.client, stdin=subprocess.PIPE) as writer:
        writer.stdin.write("BEGIN; INSERT INTO b VALUES (1);\n")
        writer.stdin.flush()
        is_open = """SELECT 1 FROM pg_stat_activity
            WHERE backend_xid IS NOT NULL AND datname = current_database()"""
        wait_for(lambda: pg.sql(is_open))
        with project.continuously() as running:
            for n in range(2):
                pg.sql(f"INSERT INTO a VALUES ({n})")
                running.await_line("m.a", "1 inserted")
            writer.communicate("COMMIT;\n")
            running.await_line("m.b", "1 inserted")
