"""Kinesalite on loopback, and a proxy that adds what only the real service does."""

import contextlib
import email.utils
import hashlib
import http.client
import http.server
import json
import threading
import time

import boto3
from harness import ROOT, wait_for
from object_stores import SECRET, Store

ALL_HASH_KEYS = 2**128


class Kinesalite(Store):
    def command(self):
        options = "{createStreamMs: 0, deleteStreamMs: 0, updateStreamMs: 0, shardLimit: 1000}"
        module = ROOT / ".dev/kinesalite/node_modules/kinesalite"
        script = f"require('{module}')({options}).listen({self.port}, '127.0.0.1')"
        return [ROOT / ".dev/env/bin/node", "--eval", script], {}

    def connect(self):
        self.client = boto3.client(
            "kinesis",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id="silt",
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )


class Stream:
    def __init__(self, server, shard_count):
        self.client = server.client
        self.name = f"s{next(server.numbers)}"
        self.create(shard_count)

    def call(self, action, **arguments):
        return getattr(self.client, action)(StreamName=self.name, **arguments)

    def create(self, shard_count):
        self.call("create_stream", ShardCount=shard_count)
        self.await_active()

    def await_active(self):
        summary = lambda: self.call("describe_stream_summary")["StreamDescriptionSummary"]  # noqa: E731
        wait_for(lambda: summary()["StreamStatus"] == "ACTIVE")

    def send(self, *rows):
        """Each goes to the shard of its id."""
        records = [{"Data": json.dumps(row), "PartitionKey": str(row["id"])} for row in rows]
        assert self.call("put_records", Records=records)["FailedRecordCount"] == 0

    def split(self, shard, share):
        key = str(int(ALL_HASH_KEYS * share))
        self.call("split_shard", ShardToSplit=f"shardId-{shard:012}", NewStartingHashKey=key)
        self.await_active()

    def merge(self, first, second):
        ids = {
            "ShardToMerge": f"shardId-{first:012}",
            "AdjacentShardToMerge": f"shardId-{second:012}",
        }
        self.call("merge_shards", **ids)
        self.await_active()


def aggregate(records):
    """Packs pairs of a key and data, each under 100 bytes, as the producer library does."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    message = b"".join(field(1, key.encode()) for key, _ in records)
    for index, (_, data) in enumerate(records):
        message += field(3, bytes([1 << 3, index]) + field(3, data))
    return b"\xf3\x89\x9a\xc2" + message + hashlib.md5(message).digest()


class Relay(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        proxy = self.server.proxy
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        action = self.headers["X-Amz-Target"].split(".")[1]
        names = ("Authorization", "Content-Type", "X-Amz-Date")

        def forward(action, request):
            headers = {name: self.headers[name] for name in names}
            headers["X-Amz-Target"] = f"Kinesis_20131202.{action}"
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.port)) as server:
                server.request("POST", "/", json.dumps(request), headers)
                return json.load(server.getresponse())

        reply = proxy.answer(action, request, forward)
        for record in reply.get("Records", []):
            record["ApproximateArrivalTimestamp"] += proxy.clock_lead
        body = json.dumps(reply).encode()
        self.send_response_only(400 if "__type" in reply else 200)
        self.send_header(
            "Date", email.utils.formatdate(time.time() + proxy.clock_lead, usegmt=True)
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def as_it_is(action, request, forward):
    # Kinesalite never answers for a time after a shard's last record.
    if request.get("ShardIteratorType") == "AT_TIMESTAMP":
        oldest = forward(action, {**request, "ShardIteratorType": "TRIM_HORIZON"})
        times = [r["ApproximateArrivalTimestamp"] for r in forward("GetRecords", oldest)["Records"]]
        if max(times, default=0) < request["Timestamp"]:
            request = {**request, "ShardIteratorType": "LATEST"}
    return forward(action, request)


class Proxy:
    """`answer` takes the place of as_it_is. The server's clock is ahead by `clock_lead` seconds."""

    def __init__(self, port):
        self.port = port
        self.answer = as_it_is
        self.clock_lead = 0
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        self.server.proxy = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
