"""MinIO and Azurite on loopback, and a proxy that counts and spoils the requests to them."""

import base64
import contextlib
import http.client
import http.server
import itertools
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import boto3
from azure.storage.blob import BlobServiceClient
from harness import wait_for
from servers import PROGRAMS, free_port

SECRET = "st0re-s3cret-never-shown"


class Store:
    def __enter__(self):
        self.port = free_port()
        self.numbers = itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="silt-server-"))
        command, variables = self.command()
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env={"HOME": str(self.folder), **variables},
                stdout=log,
                stderr=log,
            )
        wait_for(self.is_up, (self.folder / "log").read_text)
        self.connect()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("GET", "/minio/health/cluster")
                return connection.getresponse().status < 500
            except OSError:
                return False

    def new_bucket(self):
        return Bucket(self, f"bucket{next(self.numbers)}")


class Minio(Store):
    CREATED = 200

    def command(self):
        variables = {"MINIO_ROOT_USER": "silt", "MINIO_ROOT_PASSWORD": SECRET}
        variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on"}
        address = f"127.0.0.1:{self.port}"
        return [PROGRAMS / "minio", "server", "--quiet", "--address", address, "data"], variables

    def connect(self):
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id="silt",
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )

    def variables(self, port=None, secret=SECRET):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ENDPOINT_URL_S3": "",
            "AWS_ACCESS_KEY_ID": "silt",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def create(self, bucket):
        self.client.create_bucket(Bucket=bucket)
        return f"s3://{bucket}"

    def put(self, bucket, key, content):
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def get(self, bucket, key):
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def times(self, bucket, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return {o["Key"]: o["LastModified"] for page in pages for o in page.get("Contents", [])}


class Azurite(Store):
    CREATED = 201

    @staticmethod
    def key(secret):
        return base64.b64encode(secret.encode()).decode()

    def command(self):
        script = PROGRAMS.parents[1] / "azurite/node_modules/azurite/dist/src/blob/main.js"
        options = "--blobHost 127.0.0.1 --silent --inMemoryPersistence --disableTelemetry"
        command = [
            PROGRAMS.parent.parent / "env/bin/node",
            script,
            *options.split(),
            "--skipApiVersionCheck",
        ]
        return [*command, "--blobPort", self.port], {"AZURITE_ACCOUNTS": f"silt:{self.key(SECRET)}"}

    def connect(self):
        text = self.variables()["AZURE_STORAGE_CONNECTION_STRING"]
        self.client = BlobServiceClient.from_connection_string(text)

    def variables(self, port=None, secret=SECRET):
        text = f"DefaultEndpointsProtocol=http;AccountName=silt;AccountKey={self.key(secret)};"
        text += f"BlobEndpoint=http://127.0.0.1:{port or self.port}/silt"
        return {"AZURE_STORAGE_CONNECTION_STRING": text, "no_proxy": "127.0.0.1"}

    def create(self, bucket):
        self.client.create_container(bucket)
        return f"abfss://{bucket}@silt.dfs.core.windows.net"

    def put(self, bucket, key, content):
        self.client.get_blob_client(bucket, key).upload_blob(content, overwrite=True)

    def get(self, bucket, key):
        return self.client.get_blob_client(bucket, key).download_blob().readall()

    def times(self, bucket, prefix):
        blobs = self.client.get_container_client(bucket).list_blobs(prefix)
        return {blob.name: blob.last_modified for blob in blobs}


class Bucket:
    def __init__(self, store, name):
        self.store, self.name = store, name
        self.url = store.create(name)

    def put(self, key, content):
        self.store.put(self.name, key, content.encode() if isinstance(content, str) else content)

    def get(self, key):
        return self.store.get(self.name, key)

    def times(self, prefix=""):
        """When each object was written, by its key."""
        return self.store.times(self.name, prefix)

    def hold(self, project):
        """Becomes the project's warehouse, and its variable `lake`."""
        project.environment |= self.store.variables()
        settings = f"warehouse: {self.url}/warehouse\nvariables:\n  lake: {self.url}\n"
        project.write("silt.yaml", settings)


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def relay(self):
        self.server.unanswered.add(self)
        try:
            self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        finally:
            self.server.unanswered.remove(self)

    def answer(self, body):
        self.server.requests.append((self.command, self.path))
        fault = self.server.choose(self.command, self.path)
        if fault == "throttle":
            text = b"<Error><Code>SlowDown</Code><Message>Reduce your rate.</Message></Error>"
            return self.reply(503, [("Content-Length", len(text))], text)
        if fault == "refuse":
            text = b"<Error><Code>AccessDenied</Code><Message>Access denied.</Message></Error>"
            return self.reply(403, [("Content-Length", len(text))], text)
        if fault == "hang":
            self.rfile.read(1)
        if fault in ("drop", "hang"):
            return self.hang_up()
        if fault == "delay":
            time.sleep(0.2)
        connection = http.client.HTTPConnection("127.0.0.1", self.server.store.port)
        with contextlib.closing(connection):
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            text = self.server.edit(response.read())
        if fault == "lose reply":
            return self.hang_up()
        status = response.status
        own = ("content-length", "transfer-encoding", "connection", "keep-alive")
        headers = [pair for pair in response.getheaders() if pair[0].lower() not in own]
        # As if the store had not known the condition.
        if fault == "comply" and status in (409, 412):
            status, text = self.server.store.CREATED, b""
            headers = [("ETag", '"1"'), ("Last-Modified", self.date_time_string())]
            headers += [("x-ms-request-server-encrypted", "true")]
        headers.append(("Content-Length", len(text)))
        self.reply(status, headers, text[: len(text) // 2] if fault == "cut" else text)
        if fault == "cut":
            self.hang_up()

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def reply(self, status, headers, text):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def hang_up(self):
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class Proxy(http.server.ThreadingHTTPServer):
    """`choose` is given each request's method and path, and names a fault of Relay's, or none.
    `edit` may change the body of each reply."""

    request_queue_size = 128

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), Relay)
        self.store = store
        self.requests = []
        self.choose = lambda method, path: None
        self.edit = lambda body: body
        self.unanswered = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that were killed or gave up leave broken connections."""

    def await_replies(self):
        wait_for(lambda: not self.unanswered)

    def variables(self):
        return self.store.variables(self.server_port)
