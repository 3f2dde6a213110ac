"""The way to the program, for a Python that it has started: lines of JSON on standard input."""

import json
import os
import queue
import signal
import socket
import threading
from typing import Any


class Channel:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # Or the program would wait for a forked worker that outlives this process.
        os.register_at_fork(after_in_child=self._let_go)
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._lines.get())
        return message

    def send(self, message: dict[str, Any]) -> None:
        text = json.dumps(message, ensure_ascii=False)
        self._socket.sendall(text.encode(errors="replace") + b"\n")

    def _let_go(self) -> None:
        os.dup2(0, self._socket.fileno(), inheritable=False)

    def _listen(self) -> None:
        """When the program ends, so do this process and its children, even while at work."""
        try:
            for line in self._socket.makefile("rb"):
                self._lines.put(line)
        finally:
            # The program gave this process a group of its own. A JVM tidies up on this signal.
            os.killpg(0, signal.SIGTERM)
            os._exit(0)
