"""Finds a declarative pipeline's settings, and the SQL in its files and notebooks."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from silt.errors import ProjectError
from silt.importers.conversion import Conversion, Place

CELL_END = re.compile(r"^-- COMMAND -+\s*$", re.MULTILINE)


@dataclass
class Pipeline:
    name: str = ""
    catalog: str = ""
    schema: str = "main"
    configuration: dict[str, str] = field(default_factory=dict)


def files_in(folder: Path, *endings: str) -> list[Path]:
    paths = (
        path for path in sorted(folder.rglob("*")) if path.suffix in endings and path.is_file()
    )
    return [
        p for p in paths if not any(part.startswith(".") for part in p.relative_to(folder).parts)
    ]


def read_pipeline(conversion: Conversion) -> Pipeline:
    """From Spark's spark-pipeline.yml, a Databricks bundle, or a pipeline's settings in JSON."""
    found: list[tuple[Path, dict[str, Any]]] = []
    variables: dict[str, Any] = {}
    for path in files_in(conversion.original, ".yml", ".yaml", ".json"):
        text = (
            path.read_text(encoding="utf-8-sig", errors="replace")
            if path.stat().st_size < 1e6
            else ""
        )
        if not re.search(r"libraries|bundle", text):
            continue
        try:
            settings = yaml.safe_load(text)
        except yaml.YAMLError as error:
            if path.suffix != ".json":
                raise ProjectError(f"{path} is not valid YAML: {error}") from None
            continue
        if isinstance(settings, dict):
            variables |= bundle_variables(settings)
            bundled = ((settings.get("resources") or {}).get("pipelines") or {}).values()
            found += [(path, each) for each in (*bundled, settings) if "libraries" in each]
    if not found:
        return Pipeline()
    for path, _ in found[1:]:
        conversion.note(
            Place(str(path.relative_to(conversion.original))),
            f"These settings are left out, and those of {found[0][0].name} hold for all files",
            "Import each pipeline's folder by itself",
        )

    def filled(value: Any) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value or "")
        return re.sub(r"\$\{var\.(\w+)\}", lambda name: str(variables.get(name[1], name[0])), text)

    settings = found[0][1]
    schema = filled(settings.get("schema") or settings.get("target") or settings.get("database"))
    return Pipeline(
        filled(settings.get("name")) if "$" not in filled(settings.get("name")) else "",
        filled(settings.get("catalog")),
        schema if re.fullmatch(r"[\w-]+", schema) else "main",
        {key: filled(value) for key, value in (settings.get("configuration") or {}).items()},
    )


def bundle_variables(settings: dict[str, Any]) -> dict[str, Any]:
    given = dict(settings.get("variables") or {})
    for target in (settings.get("targets") or {}).values():
        given |= (target or {}).get("variables", {}) if (target or {}).get("default") else {}
    values = {k: v.get("default") if isinstance(v, dict) else v for k, v in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def cells(folder: Path) -> Iterator[tuple[Place, str]]:
    """The pieces of SQL, each with where it begins. A cell needs no closing semicolon."""
    for path in files_in(folder, ".sql", ".ipynb"):
        file, text = str(path.relative_to(folder)), path.read_text(encoding="utf-8-sig")
        if path.suffix == ".sql":
            line = 1
            for cell in CELL_END.split(text):
                yield Place(file, line), cell
                line += cell.count("\n")
            continue
        for cell in json.loads(text).get("cells", []):
            if cell.get("cell_type") == "code":
                yield Place(file), "".join(cell.get("source", [])).removeprefix("%sql")
