"""Real Postgres, MySQL and MariaDB servers on loopback.

As a program, it runs its arguments beside one of each, which $SILT_TEST_PG_URL and
$SILT_TEST_MYSQL_URL name. $SILT_TEST_POSTGRES and $SILT_TEST_MYSQL may name the folders that hold
the programs of other versions.
"""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

PROGRAMS = Path(__file__).resolve().parent.parent / ".dev" / "servers" / "bin"
PASSWORD = "pa@ss:w/rd#s3cret"
# Postgres refuses to run as root. Where no other user can reach it, root only takes another's name.
IS_ROOT = os.geteuid() == 0
IS_PUBLIC = all(folder.stat().st_mode & 1 for folder in PROGRAMS.parents if folder.exists())
AS_USER = {"user": 65534, "group": 65534, "extra_groups": []} if IS_ROOT and IS_PUBLIC else {}
DISGUISE = ["unshare", "--map-user=65534", "--map-group=65534"] if IS_ROOT and not IS_PUBLIC else []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, *settings):
        self.settings = settings
        self.numbers = itertools.count()
        self.port = free_port()
        self.process = None
        self.folder = Path(tempfile.mkdtemp(prefix="silt-server-"))
        if AS_USER:
            os.chown(self.folder, AS_USER["user"], AS_USER["group"])

    def __enter__(self):
        self.create()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(abruptly=True)
        shutil.rmtree(self.folder)

    def launch(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [*DISGUISE, self.PROGRAMS / program, *map(str, arguments)]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **AS_USER)

    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        self.process = self.serve()
        deadline = time.monotonic() + 120
        while self.admin.attempt("SELECT 1").returncode != 0:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.05)

    def stop(self, abruptly):
        self.process.send_signal(self.CRASH if abruptly else self.SHUTDOWN)
        self.process.wait()

    def restart(self, abruptly=False):
        self.stop(abruptly)
        self.start()

    def back_up(self):
        """Copies its files as a disk snapshot would, and gives a function that restores them."""
        data, copy = self.folder / "data", self.folder / f"backup{next(self.numbers)}"
        self.stop(abruptly=False)
        subprocess.run(["cp", "-a", data, copy], check=True)
        self.start()

        def restore():
            self.stop(abruptly=False)
            shutil.rmtree(data)
            copy.rename(data)
            self.start()

        return restore

    @property
    def admin(self):
        return Database(self, self.FIRST_DATABASE)

    def new_database(self):
        name = f"db{next(self.numbers)}"
        self.admin.sql(f"CREATE DATABASE {name}")
        return Database(self, name)


class Database:
    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.url = f"{server.SCHEME}://silt:{quote(PASSWORD, '')}@127.0.0.1:{server.port}/{name}"
        # It reads statements from its input, and prints rows as values between tabs.
        self.client = server.client(self)

    def attempt(self, sql):
        """The timeout turns a lock that is never released into a failure."""
        return subprocess.run(
            self.client, input=sql, capture_output=True, encoding="utf-8", timeout=600
        )

    def sql(self, sql):
        done = self.attempt(sql)
        assert done.returncode == 0, f"{sql[:500]}: {done.stderr}"
        return [line.split("\t") for line in done.stdout.splitlines()]


class Postgres(Server):
    SCHEME, FIRST_DATABASE = "postgresql", "postgres"
    PROGRAMS = Path(os.environ.get("SILT_TEST_POSTGRES", PROGRAMS))
    SHUTDOWN, CRASH = signal.SIGINT, signal.SIGQUIT

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U silt -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync"
        assert self.launch("initdb", *options.split()).wait() == 0, self.log()

    def serve(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical"]
        settings += ["fsync=off", "max_replication_slots=64", "timezone=Asia/Kathmandu"]
        options = [f"--{setting}" for setting in (*settings, *self.settings)]
        return self.launch("postgres", "-D", "data", "-p", self.port, *options)

    def client(self, database):
        return [str(PROGRAMS / "psql"), "-XqAt", "-F\t", "-vON_ERROR_STOP=1", database.url]


class Standby(Postgres):
    """It streams from its primary through a slot."""

    def __init__(self, primary, *settings):
        super().__init__("hot_standby_feedback=on", *settings)
        self.primary = primary

    def create(self):
        options = f"-D data -R -C -S standby -c fast --no-sync -d {self.primary.admin.url}"
        assert self.launch("pg_basebackup", *options.split()).wait() == 0, self.log()

    def catch_up(self):
        ((end,),) = self.primary.admin.sql("SELECT pg_current_wal_flush_lsn()")
        deadline = time.monotonic() + 60
        while self.admin.sql(f"SELECT pg_last_wal_replay_lsn() >= '{end}'") != [["t"]]:
            assert time.monotonic() < deadline, self.log()


class Mysql(Server):
    SCHEME, FIRST_DATABASE = "mysql", "mysql"
    PROGRAMS = Path(os.environ.get("SILT_TEST_MYSQL", PROGRAMS))
    SHUTDOWN, CRASH = signal.SIGTERM, signal.SIGKILL

    def mysqld(self, *options):
        place = [f"--basedir={self.PROGRAMS.parent}", f"--datadir={self.folder}/data"]
        small = ["--loose-innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF"]
        place.append(f"--tmpdir={self.folder}")
        return self.launch("mysqld", "--no-defaults", *place, *small, *options)

    def create(self):
        user = f"CREATE USER silt IDENTIFIED BY '{PASSWORD}';\n"
        user += "GRANT ALL ON *.* TO silt WITH GRANT OPTION;\n"
        (self.folder / "user.sql").write_text(user)
        first = self.mysqld("--initialize-insecure", f"--init-file={self.folder}/user.sql")
        assert first.wait() == 0, self.log()

    def serve(self):
        settings = ["bind-address=127.0.0.1", f"port={self.port}", f"socket={self.folder}/socket"]
        settings += [
            "loose-mysqlx=OFF",
            "loose-binlog-row-metadata=FULL",
            "default-time-zone=+05:45",
        ]
        settings += ["character-set-server=utf8mb4"]
        settings += ["sync-binlog=0", "innodb-flush-log-at-trx-commit=2"]
        return self.mysqld(*(f"--{setting}" for setting in (*settings, *self.settings)))

    def client(self, database):
        options = f"--no-defaults -NBn -h127.0.0.1 -P{self.port} -usilt -p{PASSWORD}".split()
        options.append("--loose-get-server-public-key")
        return [
            str(self.PROGRAMS / "mysql"),
            *options,
            "--default-character-set=utf8mb4",
            database.name,
        ]


class Mariadb(Mysql):
    """Debian's, as it comes but for a log of rows. It takes MySQL's client."""

    SCHEME = "mariadb"

    def mysqld(self, *options):
        program = Path(os.environ["MARIADBD"])
        return self.launch(program, *self.place(), "--innodb-log-file-size=16M", *options)

    def place(self):
        """A server that starts deletes the temporary tables in its tmpdir, whoever owns them."""
        base = Path(os.environ["MARIADBD"]).parent.parent
        own = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", f"--basedir={base}", *own]

    def create(self):
        installer = Path(os.environ["MARIADBD"]).parent.parent / "bin" / "mariadb-install-db"
        assert self.launch(installer, *self.place(), "--skip-test-db").wait() == 0, self.log()
        user = f"SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS silt IDENTIFIED BY '{PASSWORD}';\n"
        (self.folder / "user.sql").write_text(
            f"{user}GRANT ALL ON *.* TO silt WITH GRANT OPTION;\n"
        )
        log = ["log-bin=binlog", "binlog-format=ROW", "binlog-row-metadata=NO_LOG"]
        self.settings = (*log, f"init-file={self.folder}/user.sql", *self.settings)


if __name__ == "__main__":
    with Postgres() as postgres, Mysql() as mysql:
        path = f"{os.environ['PATH']}:{PROGRAMS}"
        urls = {"SILT_TEST_PG_URL": postgres.admin.url, "SILT_TEST_MYSQL_URL": mysql.admin.url}
        environment = {**os.environ, "PATH": path, **urls}
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
