"""Answers the program's requests, which come as lines of JSON on a socket at standard input."""

import json
import os
import queue
import re
import signal
import socket
import threading
from typing import Any

from silt.spark.faults import BatchError, redact
from silt.spark.translate import translate


def answer(request: dict[str, Any]) -> dict[str, Any]:
    sql = translate(request["sql"], request.get("tables"), request["macros"], request["now"])
    if request["task"] == "check":
        return {}
    # Only now, so that checking a project needs no pyspark.
    from silt.spark import batch

    return batch.run(request, sql)


def explain(error: Exception) -> str:
    """The cause, without the JVM's stack."""
    text = re.split(r"\n\s+at |\nJVM stacktrace", str(error))[0].strip()
    if isinstance(error, ImportError):
        return f"{text}. Install it, or name another Python as spark: python in silt.yaml."
    return f"Spark failed: {text}\nNothing of the batch was committed."


def listen(channel: socket.socket, requests: "queue.Queue[bytes]") -> None:
    """When the program ends, so do this process and its JVM, even in the middle of a job."""
    try:
        for line in channel.makefile("rb"):
            requests.put(line)
    finally:
        # The program gave this process a group of its own. The JVM tidies up on this signal.
        os.killpg(0, signal.SIGTERM)


def main() -> None:
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=listen, args=(channel, requests), daemon=True).start()
    while True:
        request = json.loads(requests.get())
        try:
            reply = answer(request)
        except BatchError as error:
            reply = {"fault": error.fault, "message": str(error)}
        except Exception as error:
            reply = {"fault": "failed", "message": explain(error)}
        if "message" in reply:
            reply["message"] = redact(reply["message"], request.get("session"))[:2000]
        channel.sendall(json.dumps(reply).encode() + b"\n")
