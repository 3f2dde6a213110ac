"""Calls a Python model that was written for dbt-duckdb. `silt import dbt` writes such calls."""

import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from silt.frames import Frames
from silt.models.context import Context


@dataclass
class This:
    database: str
    schema: str
    identifier: str
    name: str

    def __repr__(self) -> str:
        return self.name


def call(
    function: Callable[[Any, Any], Any],
    context: Context,
    *,
    this: This,
    inputs: Mapping[str, str],
    config: Mapping[str, Any],
) -> Any:
    """`inputs` has what can follow FROM, by the arguments of ref and source, joined with points."""
    frames = Frames(context.sql)

    def load(*names: str, v: object = None, version: object = None) -> Any:
        return frames.load(inputs[".".join([*names, *(f"v{n}" for n in (v, version) if n)])])

    def configure(*_: Any, **__: Any) -> None:
        """The settings now stand in @silt.model."""

    configure.__dict__.update(get=config.get, meta_get=config.get("meta", {}).get)
    dbt = types.SimpleNamespace(
        ref=load, source=load, config=configure, this=this, is_incremental=context.is_incremental
    )
    return frames.as_relation(function(dbt, frames.session))
