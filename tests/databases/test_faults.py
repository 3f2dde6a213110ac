"""Nothing is lost or repeated, whatever happens to silt or to the server."""

import random
import signal
import subprocess
import threading
import time

import pytest
from harness import ENVIRONMENT, SILT, wait_for
from servers import Mariadb, Mysql, Postgres

SERVERS = pytest.mark.parametrize("product", [Postgres, Mysql])


def transaction(rng, serials):
    statements = ["BEGIN"]
    for _ in range(rng.randint(1, 6)):
        key, value, serial = rng.randrange(200), rng.randrange(10**6), next(serials)
        statements += rng.choice(
            [
                [f"DELETE FROM t WHERE id = {key}", f"INSERT INTO t VALUES ({key}, {value})"],
                [f"UPDATE t SET v = v + {value % 9} WHERE id BETWEEN {key} AND {key + 20}"],
                [f"UPDATE t SET id = {1000 + serial} WHERE id = {key}"],
                [f"DELETE FROM t WHERE id % 97 = {key}"],
                [f"INSERT INTO events (id) VALUES ({serial})"],
            ]
        )
    return ";".join([*statements, "ROLLBACK;" if rng.random() < 0.1 else "COMMIT;"])


@SERVERS
@pytest.mark.slow
def test_tables_equal_the_source_after_kills_and_restarts(project, product):
    durable = ["sync-binlog=1", "innodb-flush-log-at-trx-commit=1"] if product is Mysql else []
    with product(*durable) as server:
        database = server.new_database()
        database.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
        database.sql("CREATE TABLE events (id INT PRIMARY KEY, n SERIAL UNIQUE)")
        project.connect(database.url)
        project.mirror("m.t", "CDC (connection db, table t)")
        project.mirror("m.events", "CDC (connection db, table events)", "APPEND")
        project.mirror(
            "m.compared", "SNAPSHOT (connection db, table t, key id, max_shrink_percent 100)"
        )
        project.mirror("m.polled", "TABLE (connection db, table events, cursor n)", "APPEND")
        done = threading.Event()

        def write(seed):
            rng, serials = random.Random(seed), iter(range(seed, 10**9, 2))
            while not done.is_set():
                database.attempt("\n".join(transaction(rng, serials) for _ in range(10)))

        def restart():
            for abruptly in (False, True):
                time.sleep(1.5)
                server.restart(abruptly)
            time.sleep(1.5)
            done.set()

        threads = [threading.Thread(target=write, args=[seed]) for seed in (0, 1)]
        threads.append(threading.Thread(target=restart))
        for thread in threads:
            thread.start()
        rng, kills = random.Random(0), 0
        while threads[-1].is_alive():
            command = [SILT, "run", rng.choice(["m.t", "m.events", "m.compared", "m.polled"])]
            with subprocess.Popen(command, cwd=project.folder, env=ENVIRONMENT) as run:
                try:
                    run.wait(rng.choice([0.03, 0.06, 0.1, 0.2, 0.4, 3]) * rng.uniform(0.7, 1.4))
                except subprocess.TimeoutExpired:
                    run.kill()
                    kills += 1
        done.set()
        for thread in threads:
            thread.join()

        project.silt("run")
        assert kills > 0
        for ours, theirs, columns in [
            ("m.t", "t", "id, v"),
            ("m.compared", "t", "id, v"),
            ("m.events", "events", "id, n"),
            ("m.polled", "events", "id, n"),
        ]:
            expected = database.sql(f"SELECT {columns} FROM {theirs} ORDER BY id")
            assert expected
            assert project.rows(f"SELECT {columns} FROM {ours} ORDER BY id") == expected, ours


def test_a_run_waits_for_a_server_that_is_coming_back(project):
    with Postgres() as server:
        server.admin.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
        project.connect(server.admin.url)
        project.mirror("m.t", "CDC (connection db, table t)")
        server.stop(abruptly=False)
        command = [SILT, "run"]
        with subprocess.Popen(
            command, cwd=project.folder, stderr=subprocess.PIPE, text=True
        ) as run:
            assert "trying again" in run.stderr.readline()
            server.start()
            run.communicate()
        assert run.returncode == 0
        assert project.rows("FROM m.t") == [["1"]]


def test_the_mark_waits_for_an_open_transaction(project, postgres):
    database = postgres.new_database()
    database.sql("CREATE TABLE t (id INT, at TIMESTAMPTZ DEFAULT now())")
    project.connect(database.url)
    project.mirror("m.t", "TABLE (connection db, table t, cursor at)", "APPEND")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(database.client, **pipes) as slow:
        # Its time is taken now, and it writes only later.
        print("BEGIN; SELECT 1;", file=slow.stdin)
        slow.stdout.readline()
        for key in (2, 3):
            database.sql(f"INSERT INTO t VALUES ({key})")
            project.silt("run")
        slow.communicate("INSERT INTO t VALUES (1); COMMIT;")
    for _ in range(2):
        project.silt("run")
        assert project.rows("SELECT id FROM m.t ORDER BY id") == [["1"], ["2"], ["3"]]


def test_wrong_settings_are_named_with_their_fix(project):
    with Postgres("wal_level=replica") as server:
        server.admin.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        project.connect(server.admin.url)
        project.mirror("m.t", "CDC (connection db, table t)")
        assert "SET wal_level = logical" in project.silt("run", code=1).stderr


def test_a_binary_log_that_is_unfit_or_purged(project):
    with Mysql("binlog-row-image=MINIMAL") as server:
        database = server.new_database()
        database.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        project.connect(database.url)
        project.mirror("m.t", "CDC (connection db, table t)")
        assert "SET PERSIST binlog_row_image = 'FULL'" in project.silt("run", code=1).stderr
        database.sql("SET PERSIST binlog_row_image = 'FULL'")
        project.silt("run")

        def purge():
            database.sql(f"PURGE BINARY LOGS TO '{database.sql('SHOW BINARY LOGS')[-1][0]}'")

        # An idle table's position leaves the old file.
        database.sql("FLUSH BINARY LOGS")
        project.silt("run")
        purge()
        project.silt("run")
        database.sql("INSERT INTO t VALUES (1); FLUSH BINARY LOGS")
        purge()
        assert "--compare" in project.silt("run", code=1).stderr
        project.silt("run", "--compare")
        assert project.rows("FROM m.t") == [["1"]]


def test_a_damaged_binary_log_loads_nothing(project):
    with Mysql() as server:
        database = server.new_database()
        database.sql("CREATE TABLE t (id INT PRIMARY KEY, name TEXT)")
        project.connect(database.url)
        project.mirror("m.t", "CDC (connection db, table t)")
        project.silt("run")
        # Each of these starts a file, and only the server's default gives its events checksums.
        database.sql("SET GLOBAL binlog_checksum = NONE; INSERT INTO t VALUES (1, 'unchecked')")
        database.sql("SET GLOBAL binlog_checksum = CRC32; INSERT INTO t VALUES (2, 'checked')")
        project.silt("run")
        database.sql("INSERT INTO t VALUES (3, 'sound')")
        file = server.folder / "data" / database.sql("SHOW BINARY LOG STATUS")[0][0]
        with file.open("r+b") as log:
            log.seek(log.read().rindex(b"sound"))
            log.write(b"w")
        error = project.silt("run", code=1).stderr
        assert file.name in error and "damaged" in error and "--full-refresh" in error
        assert project.rows("FROM m.t ORDER BY id") == [["1", "unchecked"], ["2", "checked"]]
        project.silt("run", "--full-refresh")
        assert project.rows("FROM m.t WHERE id = 3") == [["3", "sound"]]


@pytest.mark.slow
@pytest.mark.parametrize("product", [Mysql, Mariadb])
def test_a_run_that_hangs_does_not_keep_its_table_locked(project, product):
    def is_running(statement):
        return any(row[7].startswith(statement) for row in database.sql("SHOW PROCESSLIST"))

    with product() as server:
        database = server.new_database()
        database.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
        project.connect(database.url)
        project.mirror("m", "CDC (connection db, table t)", "APPEND")
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(database.client, **streams) as writer:
            print("BEGIN; UPDATE t SET v = 2; SELECT 'open';", file=writer.stdin, flush=True)
            assert writer.stdout.readline() == "open\n"
            run = project.start("run")
            try:
                wait_for(lambda: is_running("LOCK TABLES"))
                run.send_signal(signal.SIGSTOP)
                writer.communicate("COMMIT;")
                wait_for(lambda: not is_running("LOCK TABLES"))
                assert database.attempt("SET lock_wait_timeout = 1; DELETE FROM t").returncode != 0
                database.sql("SET lock_wait_timeout = 60; UPDATE t SET v = 3")
                run.send_signal(signal.SIGCONT)
                assert run.wait(60) == 0, (project.folder / "output").read_text()
            finally:
                run.kill()
        database.sql("UPDATE t SET v = 4")
        project.silt("run")
        assert project.rows(
            "SELECT v FROM m WHERE _change_type <> 'update_preimage' ORDER BY v"
        ) == [["3"], ["4"]]
