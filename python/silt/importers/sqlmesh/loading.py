"""Loads a project with SQLMesh's own loader, but without its databases and its broken files."""

import logging
import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from sqlmesh import Context
from sqlmesh.core.config import Config, DuckDBConnectionConfig, GatewayConfig
from sqlmesh.core.config.loader import load_config_from_python_module
from sqlmesh.core.console import NoopConsole, set_console
from sqlmesh.core.loader import SqlMeshLoader
from sqlmesh.utils import yaml

from silt.errors import ProjectError
from silt.importers.conversion import Conversion, LostModel, Place, explain
from silt.importers.stand_ins import variable_name

ENVIRONMENT_USE = re.compile(
    r"""(?:env_var|getenv|environ\.get|environ)\s*[(\[]\s*["'](\w+)["']\s*(,)?"""
)
MODEL_NAME = re.compile(r"""(?:\bname\s+|@model\(\s*(?:name=)?)["']?([\w."`]+?)["']?\s*[,)\n]""")
# What a gateway's connection calls its catalog, by the types of connection.
CATALOG_KEYS = ("catalog", "database", "project")


class Project:
    def __init__(self, conversion: Conversion, scratch: Path) -> None:
        self._conversion = conversion
        self.file = next(
            (
                f
                for f in ("config.py", "config.yaml", "config.yml")
                if (conversion.original / f).is_file()
            ),
            "",
        )
        if not self.file:
            raise ProjectError(
                f"{conversion.original} is no SQLMesh project: it has no config.yaml or config.py"
            )
        logging.disable(logging.CRITICAL)
        set_console(NoopConsole())
        text = (conversion.original / self.file).read_text(encoding="utf-8")
        self._environment = {name for name, _ in ENVIRONMENT_USE.findall(text)}
        for name, has_default in ENVIRONMENT_USE.findall(text):
            if not has_default:
                os.environ.setdefault(name, f"unset_{name}")
        try:
            self.config = self._read_config(scratch)
        except Exception as error:
            raise ProjectError(f"{self.file}: {explain(error)[0]}") from None
        # A model whose materialization is not installed is still worth reading.
        with mock.patch("sqlmesh.core.snapshot.evaluator.get_custom_materialization_type_or_raise"):
            self.context = self._load()

    def _read_config(self, scratch: Path) -> Any:
        path = self._conversion.original / self.file
        # No connection is opened, so the library of its database need not be installed.
        with mock.patch("sqlmesh.core.config.connection.importlib"):
            if path.suffix == ".py":
                config = load_config_from_python_module(Config, path)
            else:
                config = Config.parse_obj(yaml.load(path, raise_if_empty=False))
        connection = config.get_gateway().connection or config.default_connection
        offline = DuckDBConnectionConfig(
            catalogs={self._catalog_of(vars(connection) if connection else {}): ":memory:"}
        )
        gateways = {
            name: GatewayConfig(
                connection=offline, variables=each.variables, model_defaults=each.model_defaults
            )
            for name, each in config.gateways.items()
        }
        return config.copy(
            update={
                "gateways": gateways,
                "default_connection": offline,
                "cache_dir": str(scratch / "cache"),
                "disable_anonymized_analytics": True,
                "notification_targets": [],
            }
        )

    def _catalog_of(self, connection: dict[str, Any]) -> str:
        """Also notes where a DuckDB connection has its files."""
        if connection.get("type_", "duckdb") != "duckdb":
            return str(next(filter(None, map(connection.get, CATALOG_KEYS)), "memory"))
        database = connection.get("database") or "memory"
        files = connection.get("catalogs") or {Path(database).stem.strip(":"): database}
        for place, (name, file) in enumerate(files.items()):
            if isinstance(file, str):
                self._conversion.databases[name if place else ""] = self._conversion.original / file
        return str(next(iter(files)))

    def _load(self) -> Any:
        skipped: set[Path] = set()

        class Loader(SqlMeshLoader):  # type: ignore[misc]
            def _glob_paths(self, *arguments: Any, **options: Any) -> Iterator[Path]:
                paths = super()._glob_paths(*arguments, **options)
                return (path for path in sorted(paths) if path not in skipped)

            def load_model_tests(self) -> list[Any]:
                """They are read one by one, so that a bad one costs no other."""
                return []

        root = self._conversion.original
        while True:
            try:
                return Context(
                    paths=root, config={root: self.config}, loader=Loader, load_state=False
                )
            except Exception as error:
                culprit = self._culprit(error, skipped)
                if culprit is None:
                    raise ProjectError(f"SQLMesh cannot load {root}: {explain(error)[0]}") from None
                skipped.add(culprit)
                self._leave_out(culprit, error)

    def _culprit(self, error: Exception, skipped: set[Path]) -> Path | None:
        root = self._conversion.original
        files = [
            p
            for folder in (
                "models",
                "macros",
                "audits",
                "signals",
                "metrics",
                "linter",
                "materializations",
            )
            for p in sorted((root / folder).rglob("*.*"))
            if p not in skipped
        ]
        # The code that has failed may be the project's, or a method of one of its models.
        frames = [
            f"{frame.f_code.co_filename} {getattr(frame.f_locals.get('self'), '_path', '')}"
            for frame, _ in traceback.walk_tb(error.__traceback__)
        ]
        for text in (str(getattr(error, "location", "")), f"{error} ", *frames):
            for path in files:
                if re.search(re.escape(str(path)) + r"(?![\w/])", text):
                    return path
        # Of two models with one name, the later is left out.
        twice = re.search(r"Duplicate (?:model name\(s\) found:|key) '?([^ ',]+)", str(error))
        name = twice and twice[1].replace('"', "").split(".", 1)[-1]
        return next(
            (p for p in reversed(files) if name and name in p.read_text(errors="replace")), None
        )

    def _leave_out(self, path: Path, error: Exception) -> None:
        file = str(path.relative_to(self._conversion.original))
        problem, remedy = explain(error)
        problem = re.sub(r"Failed to load model from file '[^']*':\s*", "", problem)
        problem = "SQLMesh cannot load it: " + problem.replace(f"{self._conversion.original}/", "")
        if not file.startswith("models/"):
            self._conversion.note(Place(file), f"This file is left out. {problem}", remedy)
            return
        found = MODEL_NAME.search(path.read_text(encoding="utf-8", errors="replace"))
        name = tuple(re.sub('["`]', "", found[1]).split(".")[-2:]) if found else None
        self._conversion.lost.append(LostModel(name, Place(file), problem, remedy))

    def variables(self, gateway: str | None = None) -> dict[str, Any]:
        own = self.config.get_gateway(gateway).variables
        return {
            **self.config.variables,
            **own,
            "gateway": gateway or self.config.default_gateway_name,
        }

    def keep_variable(self, name: str) -> str:
        """Puts it into silt.yaml, for each gateway, and gives its name there."""
        kept = variable_name(name)
        usual = self._conversion.variables[kept] = self._setting(self.variables()[name])
        for gateway in self.config.gateways:
            if (value := self._setting(self.variables(gateway).get(name, usual))) != usual:
                self._conversion.environments.setdefault(gateway, {})[kept] = value
        return kept

    def _setting(self, value: Any) -> Any:
        """What has come from the environment is read from there again."""
        for name in sorted(self._environment):
            given = os.environ.get(name)
            if given and (str(value) == given or (len(given) > 3 and given in str(value))):
                value = str(value).replace(given, f"${{{name}}}")
        return value if isinstance(value, str | int | float) else str(value)
