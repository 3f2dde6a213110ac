"""JSON and Protobuf messages into a table, beside a program that only parses the JSON."""

import subprocess
import sys

from benchmarks.measure import ROOT, Bench, Contender, python, report, silt

PARTITIONS = 4

# The tests' modules import each other by their own names.
BROKER = """
import json
import sys
from datetime import datetime
sys.path.insert(0, {tests!r})
from protobuf_types import compile_types, serialize
from stream_servers import Kafka, Registry
payment = compile_types({schema!r})("Payment")
with Kafka(java_options=[]) as broker, Registry() as registry:
    frame = serialize(registry, "protobuf", payment())

    def as_protobuf(line):
        row = json.loads(line)
        row["created_at"] = datetime.fromisoformat(row["created_at"])
        return frame + payment(**row).SerializeToString()

    for name, encode in [("json", bytes.rstrip), ("protobuf", as_protobuf)]:
        topic = broker.new_topic({partitions}, name)
        producer = topic.new_producer(linger_ms=50, queue_buffering_max_messages=200_000)
        for line in open("payments.json", "rb"):
            while len(producer) > 150_000:
                producer.poll(0.01)
            producer.produce(name, encode(line))
        assert producer.flush(600) == 0
    print(broker.url, registry.url, flush=True)
    sys.stdin.read()
"""

SCHEMA = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Payment {
  int64 id = 1;
  int64 customer_id = 2;
  double amount = 3;
  string status = 4;
  string reference = 5;
  google.protobuf.Timestamp created_at = 6;
}"""

MODEL = """
MODEL (name bench.{0}, source KAFKA (connection bus, topic '{0}', format {0}{1}), kind APPEND);
SELECT * FROM @source;"""

ROWS = """
SELECT id, hash(id) % 1000000 AS customer_id, hash(-id - 1) % 10000000 / 100 AS amount,
    ['paid', 'pending', 'refunded', 'failed'][1 + id % 4] AS status,
    left(md5(id::VARCHAR), 22) AS reference,
    TIMESTAMP '2024-01-01' + to_seconds(id) AS created_at
FROM range({}) r(id)"""


def load_topic(bench: Bench) -> None:
    """Loads 5M messages from Kafka, in JSON and in Protobuf."""
    bench.model(MODEL.format("json", ""))
    bench.write("models/protobuf.sql", MODEL.format("protobuf", ", schema_registry schemas"))
    bench.run(silt("sql", f"COPY ({ROWS.format(bench.scaled(5_000_000))}) TO 'payments.json'"))
    program = python(BROKER.format(tests=str(ROOT / "tests"), partitions=PARTITIONS, schema=SCHEMA))
    pipe = subprocess.PIPE
    with subprocess.Popen(program, cwd=bench.folder, stdin=pipe, stdout=pipe, text=True) as broker:
        assert broker.stdout is not None
        url, registry = broker.stdout.readline().split()
        bench.write("silt.yaml", f"connections:\n  bus: {url}\n  schemas: {registry}\n")
        bare = [str(ROOT / "build" / "bare_consumer"), url.removeprefix("kafka://")]
        bare += ["json", str(PARTITIONS)]
        # This also warms the broker up.
        parsed = subprocess.check_output(bare, text=True).strip()

        def load(name: str) -> Contender:
            table = f"warehouse/bench/{name}"
            return Contender(silt("run", f"bench.{name}"), lambda: bench.remove(table))

        costs = bench.compare(
            {"JSON": load("json"), "Protobuf": load("protobuf"), "bare consumer": Contender(bare)}
        )
    if parsed != bench.query("SELECT count(*), sum(id) FROM bench.json"):
        sys.exit(f"the bare consumer read other messages: {parsed}")
    columns = "id, customer_id, amount, status, reference, created_at::TIMESTAMP"
    bench.check_equal(columns, ["bench.json", "bench.protobuf", "read_json('payments.json')"])
    ratio = costs["JSON"].seconds / costs["bare consumer"].seconds
    report("JSON over the bare consumer", ratio, "at most 1.4", ratio <= 1.4)
    ratio = costs["Protobuf"].seconds / costs["JSON"].seconds
    report("Protobuf over JSON", ratio, "at most 1", ratio <= 1)
