"""Behind a pooler, silt's settings reach no other client."""

import os
import shutil
import signal

from servers import PASSWORD, Postgres


class PgBouncer(Postgres):
    """It hands its one connection from client to client after each transaction."""

    CRASH = signal.SIGKILL

    def __init__(self, server):
        super().__init__()
        self.PROGRAMS, self.server = self.folder, server

    def create(self):
        shutil.copy(os.environ["PGBOUNCER"], self.folder / "pgbouncer")
        (self.folder / "users").write_text(f'"silt" "{PASSWORD}"\n')
        (self.folder / "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )

    def serve(self):
        return self.launch("pgbouncer", "settings")


def test_no_setting_outlives_its_transaction(project):
    settings = ["statement_timeout=90s", "extra_float_digits=0", "bytea_output=escape"]
    with Postgres(*settings) as server, PgBouncer(server) as pooler:
        pooler.admin.sql(
            """CREATE TABLE t (id INT PRIMARY KEY, ratio FLOAT8, bytes BYTEA);
            INSERT INTO t VALUES (1, 0.1::FLOAT8 + 0.2, 'a')"""
        )
        session = "SELECT pg_backend_pid(), name, setting FROM pg_settings ORDER BY name"
        before = pooler.admin.sql(session)
        project.connect(pooler.admin.url)
        project.mirror("m.polled", "TABLE (connection db, table t, cursor id)")
        project.mirror("m.compared", "SNAPSHOT (connection db, query 'SELECT * FROM t', key id)")
        project.silt("run")
        for name in ("m.polled", "m.compared"):
            assert project.rows(f"FROM {name}") == [["1", "0.30000000000000004", "a"]]
        assert pooler.admin.sql(session) == before
