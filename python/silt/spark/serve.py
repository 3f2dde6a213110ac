"""Answers the program's requests for Spark."""

import re
from typing import Any

from silt.channel import Channel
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


def main() -> None:
    channel = Channel()
    while True:
        request = channel.receive()
        try:
            reply = answer(request)
        except BatchError as error:
            reply = {"fault": error.fault, "message": str(error)}
        except Exception as error:
            reply = {"fault": "failed", "message": explain(error)}
        if "message" in reply:
            reply["message"] = redact(reply["message"], request.get("session"))[:2000]
        channel.send(reply)
