"""A real Kafka broker, a real schema registry and real Debezium, on loopback."""

import itertools
import json
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from harness import wait_for
from servers import PASSWORD, free_port

STATE = Path(__file__).resolve().parent.parent / ".dev"
JARS = STATE / "kafka"
JAVA = [STATE / "java/lib/jvm/bin/java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx768m"]
# Such short-lived programs lose more to the optimizing compiler than they gain.
QUICK = ["-XX:TieredStopAtLevel=1"]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class JavaProgram:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="silt-server-"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def launch(self, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [*JAVA, f"-Djava.io.tmpdir={self.folder}", *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def configure(self, settings):
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "properties").write_text("".join(lines))

    def log(self):
        return (self.folder / "log").read_text()[-3000:]

    def wait_for(self, condition):
        def is_met():
            assert self.process.poll() is None, self.log()
            return condition()

        wait_for(is_met, self.log)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Kafka(JavaProgram):
    """One node in KRaft mode, with a plain port, one for SASL over TLS, and one for mutual TLS."""

    def __init__(self, java_options=QUICK):
        super().__init__()
        self.java = [*java_options, "-cp", f"{JARS}/broker/*"]
        self.numbers = itertools.count()
        names = ["PLAINTEXT", "SASL_SSL", "SSL", "CONTROLLER"]
        self.ports = {name: free_port() for name in names}
        self.url = f"kafka://127.0.0.1:{self.ports['PLAINTEXT']}"
        self.settings = {"bootstrap.servers": self.url.removeprefix("kafka://"), "log_level": 0}
        self.certificate, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        self.make_certificate()
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        login = "org.apache.kafka.common.security.{} required {};".format
        self.configure(
            {
                "process.roles": "broker,controller",
                "node.id": 1,
                "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
                "controller.listener.names": "CONTROLLER",
                "listeners": listeners,
                "advertised.listeners": listeners,
                "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
                + ",".join(f"{name}:{name}" for name in names[:3]),
                "log.dirs": "data",
                "auto.create.topics.enable": "false",
                # After a kill, it must wait for its own earlier session to end.
                "broker.session.timeout.ms": 3000,
                "broker.heartbeat.interval.ms": 500,
                "offsets.topic.num.partitions": 1,
                "offsets.topic.replication.factor": 1,
                "transaction.state.log.num.partitions": 1,
                "transaction.state.log.replication.factor": 1,
                "transaction.state.log.min.isr": 1,
                "log.cleaner.backoff.ms": 200,
                "log.cleaner.dedupe.buffer.size": 2**21,
                "log.retention.ms": -1,
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": "both.pem",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.certificate,
                "listener.name.ssl.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
                "listener.name.sasl_ssl.plain.sasl.jaas.config": login(
                    "plain.PlainLoginModule", f'user_silt="{PASSWORD}"'
                ),
                "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login(
                    "scram.ScramLoginModule", ""
                ),
            }
        )
        scram = f"SCRAM-SHA-512=[name=silt,password={PASSWORD}]"
        options = ["-t", "c2lsdC10ZXN0LWNsdXN0ZQ", "-c", "properties", "--add-scram", scram]
        formatting = self.launch(*self.java, "kafka.tools.StorageTool", "format", *options)
        assert formatting.wait() == 0, self.log()

    def make_certificate(self):
        options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=silt -addext"
        files = ["-keyout", self.key, "-out", self.certificate]
        command = [STATE / "env/bin/openssl", *options.split(), "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, *files], check=True, capture_output=True)
        (self.folder / "both.pem").write_text(self.key.read_text() + self.certificate.read_text())

    def start(self):
        def answers():
            try:
                return self.admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        self.process = self.launch(*self.java, "kafka.Kafka", "properties")
        self.admin = AdminClient({**self.settings, "reconnect.backoff.max.ms": 200})
        self.wait_for(answers)

    def new_topic(self, partitions=1, name=None, compacts=False):
        topic = Topic(self, name or f"topic-{next(self.numbers)}")
        eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
        request = NewTopic(topic.name, partitions, config=eager if compacts else {})
        self.admin.create_topics([request])[topic.name].result()
        topic.await_partitions(partitions)
        return topic


class Topic:
    def __init__(self, kafka, name):
        self.kafka = kafka
        self.name = name
        self.producer = self.new_producer()

    def new_producer(self, **settings):
        quick = {"enable.idempotence": True, "reconnect.backoff.max.ms": 200}
        settings = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({**self.kafka.settings, **quick, **settings})

    def source(self, options=""):
        """For a model whose project calls the broker `db`."""
        return f"KAFKA (connection db, topic '{self.name}'{options and ', '}{options})"

    def send(self, *values, producer=None, **where):
        """Sends bytes and None as they are, and all else as JSON."""
        producer = self.producer if producer is None else producer
        faults = []
        for value in values:
            encoded = value if isinstance(value, bytes | None) else json.dumps(value)
            producer.produce(self.name, encoded, on_delivery=lambda e, _: faults.append(e), **where)
        assert producer.flush(120) == 0 and not any(faults), faults

    def await_partitions(self, count):
        def has_leaders():
            found = self.producer.list_topics(self.name, timeout=30).topics[self.name].partitions
            return len(found) == count and all(each.leader > 0 for each in found.values())

        wait_for(has_leaders)

    def grow(self, partitions):
        request = [NewPartitions(self.name, partitions)]
        self.kafka.admin.create_partitions(request)[self.name].result()
        self.await_partitions(partitions)

    def delete_before(self, partition, offset):
        request = [TopicPartition(self.name, partition, offset)]
        for answer in self.kafka.admin.delete_records(request).values():
            answer.result()

    def delete(self):
        self.kafka.admin.delete_topics([self.name])[self.name].result()

    def group_offsets(self, group, partitions):
        consumer = Consumer({**self.kafka.settings, "group.id": group})
        wanted = [TopicPartition(self.name, number) for number in range(partitions)]
        offsets = [each.offset for each in consumer.committed(wanted, timeout=60)]
        consumer.close()
        return offsets


class Registry(JavaProgram):
    """Apicurio Registry, through its interface that follows Confluent's."""

    def start(self):
        def answers():
            try:
                return self.request("subjects") == []
            except OSError:
                return False

        port = free_port()
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        self.process = self.launch(*QUICK, *address, "-jar", *JARS.glob("registry/*-runner.jar"))
        self.wait_for(answers)

    def request(self, path, body=None):
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        request = urllib.request.Request(
            f"{self.url}/{path}", body and json.dumps(body).encode(), headers
        )
        with DIRECT.open(request, timeout=60) as answer:
            return json.load(answer)

    def register(self, subject, schema, references=()):
        body = {"schema": json.dumps(schema), "references": list(references)}
        return self.request(f"subjects/{subject}/versions", body)["id"]


class Debezium(JavaProgram):
    """Its embedded engine, which captures a database's changes into a file."""

    def __init__(self, database, **settings):
        super().__init__()
        self.offsets = self.folder / "offsets"
        self.taken = 0
        connector = {"postgresql": "postgresql.Postgres", "mysql": "mysql.MySql"}
        self.configure(
            {
                "name": "test",
                "connector.class": f"io.debezium.connector.{connector[database.server.SCHEME]}"
                "Connector",
                "topic.prefix": "test",
                "database.hostname": "127.0.0.1",
                "database.port": database.server.port,
                "database.user": "silt",
                "database.password": PASSWORD,
                "database.dbname": database.name,
                "database.server.id": 4242,
                "plugin.name": "pgoutput",
                "slot.name": f"debezium_{database.name}",
                # So that it can go back to earlier offsets.
                "lsn.flush.mode": "manual",
                "skipped.operations": "none",
                "include.schema.changes": "false",
                "poll.interval.ms": 20,
                "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
                "offset.storage.file.filename": self.offsets,
                "offset.flush.interval.ms": 0,
                "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
                "schema.history.internal.file.filename": self.folder / "history",
                **{name.replace("_", "."): value for name, value in settings.items()},
            }
        )
        (self.folder / "events").touch()

    def start(self):
        source = Path(__file__).parent / "kafka" / "Capture.java"
        self.process = self.launch(
            *QUICK, "-cp", f"{JARS}/debezium/*", source, "properties", "events"
        )

    def events_through(self, text):
        """The new events as pairs of key and value, once one of them holds `text`."""

        def fresh():
            return (self.folder / "events").read_text().split("\n")[self.taken : -1]

        self.wait_for(lambda: any(text in line for line in fresh()))
        lines = fresh()
        self.taken += len(lines)
        return [
            [None if part == "null" else part.encode() for part in line.split("\t")]
            for line in lines
        ]
