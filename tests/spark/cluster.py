"""A standalone Spark cluster with two workers, and a Spark Connect server, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys

from harness import wait_for
from servers import free_port

QUICK = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
# The tables are tiny, so the time goes into planning and compiling, which most of these cut down.
CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": QUICK,
    "spark.executor.extraJavaOptions": QUICK,
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.ui.explainMode": "simple",
    "spark.locality.wait": "0",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def use_spark(project, **address):
    conf = {} if "connect" in address else CONF
    project.environment |= LOOPBACK
    project.write(
        "silt.yaml", json.dumps({"spark": {**address, "python": sys.executable, "conf": conf}})
    )


@contextlib.contextmanager
def daemon(log, ready, program, *arguments):
    """Yields once the log has the words `ready`."""
    command = [f"{os.environ['SPARK_HOME']}/bin/{program}", *map(str, arguments)]
    variables = {**os.environ, **LOOPBACK, "SPARK_DAEMON_JAVA_OPTS": QUICK}
    with log.open("w") as output:
        streams = {"stdout": output, "stderr": output}
        process = subprocess.Popen(
            command, cwd=log.parent, env=variables, start_new_session=True, **streams
        )
    try:
        wait_for(lambda: ready in log.read_text() or process.poll(), log.read_text, 180)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def cluster(folder):
    """Yields the master's URL. The workers' folders are worker0 and worker1."""
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    (folder / "settings").write_text("spark.master.rest.enabled false\n")
    common = ["--host", "127.0.0.1", "--webui-port", 0, "--properties-file", "settings"]
    master = ["org.apache.spark.deploy.master.Master", *common, "--port", port]
    worker = ["org.apache.spark.deploy.worker.Worker", *common, "--cores", 1, "--memory", "1g"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(daemon(folder / "master.log", "ALIVE", "spark-class", *master))
        for name in ("worker0", "worker1"):
            command = ["spark-class", *worker, "--work-dir", folder / name, url]
            stack.enter_context(daemon(folder / f"{name}.log", "registered with", *command))
        yield url


@contextlib.contextmanager
def connect_server(folder, master):
    port = free_port()
    conf = CONF | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
    options = [word for name, value in conf.items() for word in ("--conf", f"{name}={value}")]
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command = ["spark-submit", "--master", master, *server, *options]
    with daemon(folder / "connect.log", "server started", *command):
        yield f"sc://127.0.0.1:{port}"
