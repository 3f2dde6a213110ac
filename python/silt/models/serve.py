"""Loads a project's Python models, and calls them when the program asks."""

import ast
import datetime
import hashlib
import inspect
import json
import os
import sys
import threading
import types
from pathlib import Path
from typing import Any

from silt.channel import Channel
from silt.errors import Error
from silt.models import definition, outputs, tracebacks
from silt.models.context import Context
from silt.models.definition import Definition

MOST_STATE_BYTES = 1 << 16
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


def import_models(file: str) -> dict[str, Definition]:
    """By a digest that changes with the code, but not with its comments or spacing."""
    tree = ast.parse(Path(file).read_bytes(), file)
    module = types.ModuleType("silt_model_" + hashlib.sha256(file.encode()).hexdigest()[:12])
    module.__file__ = str(Path(file).absolute())
    sys.modules[module.__name__] = module
    # Last, so that a model named like a library does not hide that.
    sys.path += [
        str(p) for p in (Path(module.__file__).parent, Path.cwd()) if str(p) not in sys.path
    ]
    found = definition.collected = []
    try:
        exec(compile(tree, file, "exec"), module.__dict__)
    finally:
        definition.collected = None
    code = ast.unparse(tree)
    return {
        hashlib.sha256((code + each.header).encode()).hexdigest(): each
        for each in found
        # Importing another model's file does not define that model again.
        if each.function.__module__ == module.__name__ or not is_model_file(each.function)
    }


def is_model_file(function: Any) -> bool:
    path = Path(getattr(sys.modules.get(function.__module__), "__file__", None) or "_")
    return not path.name.startswith("_") and Path.cwd() / "models" in path.parents


def call(found: Definition, context: Context) -> Any:
    parameters = inspect.signature(found.function).parameters.values()
    takes_context = any(p.default is p.empty or p.name == "context" for p in parameters)
    return found.function(context) if takes_context else found.function()


def checked_state(state: object) -> object:
    try:
        text = json.dumps(state, allow_nan=False)
        json.loads(text, parse_int=lambda digits: int(digits).to_bytes(8, "big", signed=True))
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"context.state must be JSON: {error}. Store it as text.") from None
    if len(text) > MOST_STATE_BYTES or not isinstance(state, dict):
        raise Error("context.state must be a dict of at most 64 KiB. Keep the rest in a table.")
    return state


class Server:
    def __init__(self) -> None:
        self.channel = Channel()
        self.files: dict[str, dict[str, Definition]] = {}
        self.turn = threading.Lock()
        self.line = 1  # Of the model at hand.

    def ask(self, question: dict[str, Any]) -> dict[str, Any]:
        with self.turn:
            self.channel.send(question)
            reply = self.channel.receive()
        if reply.get("is_from_environment"):
            tracebacks.variables.add(reply["value"].strip())
        return reply

    def ask_while_loading(self, question: dict[str, Any]) -> dict[str, Any]:
        if question["asks"] != "variable":
            raise Error(
                "a view, or a model with is_sql, is called before any table can be read. Return "
                "SQL, or give Ibis the columns with ibis.table(schema, name, database=...)."
            )
        return self.ask(question)

    def describe(self, digest: str, found: Definition) -> dict[str, Any]:
        self.line = found.line
        query: str | None = "FROM @source"
        if found.is_sql:
            query = outputs.as_sql(call(found, Context(self.ask_while_loading)))
        if query is None:
            raise Error(
                "the function must give SQL or an Ibis expression. For rows, use kind FULL."
            )
        # The header stands on the decorator's line, which errors then name.
        text = "\n" * (found.line - 1) + found.header + query
        return {"text": text, "code": None if found.is_sql else digest}

    def run(self, found: Definition, request: dict[str, Any]) -> dict[str, Any]:
        self.line = found.line
        start, end, now = (
            None if micros is None else EPOCH + datetime.timedelta(microseconds=micros)
            for micros in (*(request["interval"] or (None, None)), request["now"])
        )
        context = Context(self.ask, start, end, now, request["is_incremental"], request["state"])
        value = call(found, context)
        spool = outputs.Spool(Path(request["scratch"]))
        query = outputs.as_sql(value)
        if query is None:
            spool.take(outputs.pieces_of(value), request["types"])
        return {"sql": query, "files": spool.files, "state": checked_state(context.state)}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        os.chdir(request["folder"])
        file, self.line = request["file"], 1
        if file not in self.files:
            self.files[file] = import_models(file)
        models = self.files[file]
        if request["task"] == "load":
            return {"models": [self.describe(digest, each) for digest, each in models.items()]}
        if request["code"] not in models:
            raise Error("the file was edited after this run had read it. Start the run again.")
        return self.run(models[request["code"]], request)


def main() -> None:
    sys.dont_write_bytecode = True
    server = Server()
    while True:
        request = server.channel.receive()
        try:
            reply = server.answer(request)
        except BaseException as error:
            reply = {"fault": tracebacks.explain(error, request["file"], server.line)}
        server.channel.send(reply)
