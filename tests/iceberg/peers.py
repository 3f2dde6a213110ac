"""Real catalog servers and Iceberg's engines, on loopback. `./dev test --all` installs them."""

import contextlib
import http.client
import http.server
import json
import os
import subprocess
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pyarrow.parquet as pq
from harness import ROOT, wait_for
from servers import free_port

HERE = Path(__file__).parent
INSTALLED = ROOT / ".dev" / "iceberg"
JAVA_HOME = ROOT / ".dev" / "java" / "lib" / "jvm"
PYTHON = INSTALLED / "bin" / "python"
VARIABLES = {
    "PATH": os.environ["PATH"],
    "JAVA_HOME": str(JAVA_HOME),
    "AWS_EC2_METADATA_DISABLED": "true",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "localhost",
    "no_proxy": "127.0.0.1",
}
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    PROBE = "/"

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.uri = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                cwd=self.folder,
                env={**VARIABLES, "HOME": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        wait_for(self.is_up, (self.folder / "log").read_text, seconds=240)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError):
            return OPENER.open(self.uri + self.PROBE).status == 200
        return False

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        try:
            reply = OPENER.open(
                urllib.request.Request(self.uri + path, data, headers, method=method)
            )
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path}: {error.code} {error.read().decode()}") from None
        return json.loads(reply.read() or "null")

    @staticmethod
    def java(source, jars, *arguments):
        options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        path = os.pathsep.join(map(str, jars))
        return [JAVA_HOME / "bin/java", *options, "-cp", path, HERE / source, *arguments]


class Rest(Server):
    PROBE = "/v1/config"

    def command(self):
        spark_jars = next(INSTALLED.glob("lib/python*/site-packages/pyspark/jars"))
        hadoop = [*spark_jars.glob("hadoop-client-*"), *spark_jars.glob("commons-logging-*")]
        hadoop += spark_jars.glob("jcl-over-slf4j-*")
        return self.java(
            "RestServer.java", [INSTALLED / "jars/rest/*", *hadoop], self.port, self.folder
        )


class Unity(Server):
    API = "/api/2.1/unity-catalog"
    PROBE = f"{API}/catalogs"

    def command(self):
        settings = self.folder / "etc" / "conf"
        settings.mkdir(parents=True)
        (settings / "server.properties").write_text(
            "server.env=dev\nserver.authorization=disable\nserver.managed-table.enabled=true\n"
            f"storage-root.tables=file://{self.folder}/managed\n"
        )
        (settings / "hibernate.properties").write_text(
            "hibernate.connection.driver_class=org.h2.Driver\n"
            "hibernate.connection.url=jdbc:h2:mem:catalog;DB_CLOSE_DELAY=-1\n"
            "hibernate.hbm2ddl.auto=update\n"
        )
        return self.java("UnityServer.java", [INSTALLED / "jars/unity/*"], self.port)


class Moto(Server):
    PROBE = "/moto-api/data.json"

    def command(self):
        return [PYTHON, "-m", "moto.server", "-H", "127.0.0.1", "-p", self.port]

    def variables(self):
        return {
            "AWS_ACCESS_KEY_ID": "silt",
            "AWS_SECRET_ACCESS_KEY": "m0to-secret-never-shown",
            "AWS_REGION": "us-east-1",
            "no_proxy": "127.0.0.1",
        }


class Engines:
    """Spark with Iceberg, and DuckDB with its extension. Both have the REST catalog as `rest`."""

    def __init__(self, folder, rest):
        self.folder = folder
        jar = next(INSTALLED.glob("jars/spark/*.jar"))
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [PYTHON, HERE / "engines.py", rest.uri, folder, jar],
                cwd=folder,
                env={**VARIABLES, "HOME": str(folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def close(self):
        self.process.communicate(timeout=60)

    def run(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, (self.folder / "log").read_text()
        assert json.loads(answer) is None, f"{code}\n{json.loads(answer)}"

    def sql(self, *statements):
        for statement in statements:
            self.run(f"spark.sql({statement!r}).collect()")

    def spark_rows(self, query):
        self.run(f"spark.sql({query!r}).write.mode('overwrite').parquet('by-spark')")
        return pq.read_table(self.folder / "by-spark")

    def duckdb_rows(self, query):
        self.run(f"duck().sql({query!r}).write_parquet('by-duckdb.parquet')")
        return pq.read_table(self.folder / "by-duckdb.parquet")


class Request:
    def __init__(self, handler):
        self.method, self.path, self.headers = handler.command, handler.path, handler.headers
        self.body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))

    def forward(self, port):
        """Returns the status, the headers and the body of the real server's reply."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(self.method, self.path, self.body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, {k.lower(): v for k, v in reply.getheaders()}, reply.read()


class FrontHandler(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        request = Request(self)
        self.server.requests.append(request)
        if (reply := self.server.respond(request)) is None:
            return
        status, headers, body = reply
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            if name not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = answer


@contextlib.contextmanager
def front(respond):
    """Stands before a real server, to add what that lacks. `respond` returns None to hang up."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FrontHandler) as server:
        server.respond, server.requests = respond, []
        server.uri = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
