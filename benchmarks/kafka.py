"""JSON messages into a table, beside a program that only reads and parses them."""

import subprocess
import sys

from benchmarks.measure import ROOT, Bench, Contender, python, report, silt

PARTITIONS = 4

# The tests' modules import each other by their own names.
BROKER = """
import sys
sys.path.insert(0, {tests!r})
from stream_servers import Kafka
with Kafka(java_options=[]) as broker:
    topic = broker.new_topic({partitions}, "payments")
    producer = topic.new_producer(linger_ms=50, queue_buffering_max_messages=200_000)
    for line in open("payments.json", "rb"):
        while len(producer) > 150_000:
            producer.poll(0.01)
        producer.produce("payments", line[:-1])
    assert producer.flush(600) == 0
    print(broker.url, flush=True)
    sys.stdin.read()
"""

MODEL = """
MODEL (name bench.payments, source KAFKA (connection bus, topic payments), kind APPEND);
SELECT * FROM @source;"""

ROWS = """
SELECT id, hash(id) % 1000000 AS customer_id, hash(-id - 1) % 10000000 / 100 AS amount,
    ['paid', 'pending', 'refunded', 'failed'][1 + id % 4] AS status,
    left(md5(id::VARCHAR), 22) AS reference,
    TIMESTAMP '2024-01-01' + to_seconds(id) AS created_at
FROM range({}) r(id)"""


def load_topic(bench: Bench) -> None:
    """Loads 5M JSON messages from Kafka."""
    bench.model(MODEL)
    bench.run(silt("sql", f"COPY ({ROWS.format(bench.scaled(5_000_000))}) TO 'payments.json'"))
    program = python(BROKER.format(tests=str(ROOT / "tests"), partitions=PARTITIONS))
    pipe = subprocess.PIPE
    with subprocess.Popen(program, cwd=bench.folder, stdin=pipe, stdout=pipe, text=True) as broker:
        assert broker.stdout is not None
        url = broker.stdout.readline().strip()
        bench.write("silt.yaml", f"connections:\n  bus: {url}\n")
        bare = [str(ROOT / "build" / "bare_consumer"), url.removeprefix("kafka://")]
        bare += ["payments", str(PARTITIONS)]
        # This also warms the broker up.
        parsed = subprocess.check_output(bare, text=True).strip()
        costs = bench.compare(
            {
                "silt": Contender(silt("run"), lambda: bench.remove("warehouse")),
                "bare consumer": Contender(bare),
            }
        )
    if parsed != bench.query("SELECT count(*), sum(id) FROM bench.payments"):
        sys.exit(f"the bare consumer read other messages: {parsed}")
    columns = "id, customer_id, amount, status, reference, created_at"
    bench.check_equal(columns, ["bench.payments", "read_json('payments.json')"])
    ratio = costs["silt"].seconds / costs["bare consumer"].seconds
    report("silt over the bare consumer", ratio, "at most 2", ratio <= 2)
