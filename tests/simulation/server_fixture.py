"""Projects that follow a server, for later versions to continue from.

A server cannot be stored with them. So a new one is given the same history, and the values that it
chooses for itself, such as a topic's id, are put into the stored records.
"""

import json
import subprocess
import tarfile
from pathlib import Path

from confluent_kafka import TopicCollection
from harness import Project, wait_for
from servers import Database

from .fixture import anonymous, builds, last_records


def rewrite(path, record):
    del record["checksum"]
    text = json.dumps(record, sort_keys=True, separators=(",", ":"))
    digest = subprocess.check_output(["xxh128sum"], input=text, text=True).split()[0]
    path.write_text(json.dumps({**record, "checksum": digest}))


class Followed:
    """Three days of a source, of which the stored project has read two."""

    def __init__(self, server):
        self.server = server

    def write(self, folder, path):
        project = Project(folder)
        project.connect(self.create())
        project.mirror("log", self.SOURCE, "APPEND")
        project.mirror("mirror", self.SOURCE)
        for day in self.DAYS[:2]:
            self.deliver(day)
            project.silt("run")
        self.record(project)
        (folder / "silt.yaml").unlink()
        with tarfile.open(path, "w:xz") as archive:
            archive.add(folder, ".", filter=anonymous)

    def check(self, folder):
        """Continues from each stored format."""
        fixtures = sorted(Path(__file__).parent.glob(f"{self.NAME}-format-*.tar.xz"))
        assert fixtures
        for fixture in fixtures:
            project = self.restore(fixture, folder / fixture.name)
            before = builds(project)
            self.deliver(self.DAYS[2])
            project.silt("run")
            for table, rows in (("log", self.LOG), ("mirror", self.MIRROR)):
                found = project.rows(f"SELECT id || name FROM {table} ORDER BY 1")
                assert [row for (row,) in found] == rows.split()
            assert builds(project) == before
            self.remove()

    def restore(self, fixture, folder):
        project = Project(folder)
        with tarfile.open(fixture) as archive:
            archive.extractall(folder, filter="data")
        project.connect(self.create())
        for day in self.DAYS[:2]:
            self.deliver(day)
        self.prepare(folder)
        for path in last_records(project).values():
            record = json.loads(path.read_text())
            self.rebind(record["source"])
            rewrite(path, record)
        return project

    def record(self, project):
        """Notes what silt has made on the server, if anything."""

    def prepare(self, folder):
        """Makes that again."""


class FollowedTable(Followed):
    SOURCE = "CDC (connection db, table t)"
    DAYS = (
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
        "UPDATE t SET name = 'd' WHERE id = 1; INSERT INTO t VALUES (4, 'e')",
        "UPDATE t SET name = 'f' WHERE id = 1; DELETE FROM t WHERE id = 2",
    )
    LOG, MIRROR = "1a 1a 1d 1d 1f 2b 2b 3c 4e", "1f 3c 4e"

    def create(self):
        self.server.admin.sql("CREATE DATABASE kept")
        self.database = Database(self.server, "kept")
        self.database.sql(self.CREATE)
        return self.database.url

    def deliver(self, day):
        self.database.sql(day)

    def remove(self):
        # Postgres refuses until it has noticed that the slot's reader is gone.
        wait_for(lambda: self.server.admin.attempt("DROP DATABASE kept").returncode == 0)


class FollowedPostgres(FollowedTable):
    NAME = "postgres"
    CREATE = "CREATE TABLE t (id INT PRIMARY KEY, name TEXT); ALTER TABLE t REPLICA IDENTITY FULL"

    # Their names are part of the format.
    def record(self, project):
        publish = "CREATE PUBLICATION {} FOR TABLE t WITH (publish_via_partition_root);\n"
        names = self.database.sql("SELECT pubname FROM pg_publication")
        [[slot]] = self.database.sql("SELECT slot_name FROM pg_replication_slots")
        slot = f"SELECT lsn FROM pg_create_logical_replication_slot('{slot}', 'pgoutput');\n"
        project.write("server.sql", "".join(publish.format(name) for (name,) in names) + slot)

    def prepare(self, folder):
        [[self.lsn]] = self.database.sql((folder / "server.sql").read_text())
        position = "".join(half.zfill(8) for half in self.lsn.lower().split("/"))
        for hold in list(folder.glob("warehouse/_silt/slots/*/*/*")):
            hold.rename(hold.with_name(f"{position}-{position}"))

    def rebind(self, marks):
        query = "SELECT oid, relfilenode FROM pg_class WHERE oid = 't'::regclass"
        [[oid, file]] = self.database.sql(query)
        marks["position"].update(lsn=self.lsn, table_oid=int(oid))
        marks["storage"] = [file]


class FollowedMysql(FollowedTable):
    NAME = "mysql"
    CREATE = "CREATE TABLE t (id INT PRIMARY KEY, name TEXT)"

    def rebind(self, marks):
        [[file, offset, *_], [server]] = self.database.sql(
            "SHOW BINARY LOG STATUS; SELECT @@server_uuid"
        )
        time = int.from_bytes((self.server.folder / "data" / file).read_bytes()[4:8], "little")
        marks["position"].update(file=file, offset=int(offset), server=server, file_time=time)


class FollowedTopic(Followed):
    NAME = "kafka"
    SOURCE = "KAFKA (connection db, topic 'kept')"
    DAYS = ({1: "a", 2: "b", 3: "c"}, {1: "d", 4: "e"}, {1: "f", 6: "g"})
    LOG, MIRROR = "1a 1d 1f 2b 3c 4e 6g", "1f 2b 3c 4e 6g"

    def create(self):
        self.topic = self.server.new_topic(2, "kept")
        return self.server.url

    def deliver(self, day):
        for key, name in day.items():
            self.topic.send({"id": key, "name": name}, partition=key % 2)

    def remove(self):
        self.topic.delete()

    def rebind(self, marks):
        found = self.server.admin.describe_topics(TopicCollection(["kept"]))["kept"].result()
        marks["topic_id"] = str(found.topic_id)


FOLLOWED = {each.NAME: each for each in (FollowedPostgres, FollowedMysql, FollowedTopic)}
