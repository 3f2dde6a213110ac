"""Writes the new project, and overwrites nothing."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from silt.errors import ProjectError
from silt.importers.conversion import Conversion

CONFIG = "silt.yaml"


def variable_lines(variables: Mapping[str, Any], indent: str) -> str:
    """silt takes a value in quotes for text, and JSON is YAML."""
    lines = [f"{indent}  {k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in variables.items()]
    return f"{indent}variables:\n{''.join(sorted(lines))}" if lines else ""


def config_text(conversion: Conversion, present: str, names_python: bool) -> str:
    settings = yaml.safe_load(present) or {}
    # Lines cannot be added to a map that is indented or in braces.
    if not all(re.search(rf"^{key}\s*:", present, re.MULTILINE) for key in settings):
        present = yaml.safe_dump(settings, allow_unicode=True)
    text = present + ("" if present.endswith("\n") or not present else "\n")
    defaults = {"name": conversion.name or conversion.original.name, "warehouse": "warehouse"}
    if names_python and any(model.code is not None for model in conversion.models):
        defaults["python"] = sys.executable
    for key, value in defaults.items():
        text += "" if key in settings else yaml.safe_dump({key: value}, allow_unicode=True)
    text += variable_lines(conversion.variables, "")
    environments = {name: each for name, each in conversion.environments.items() if each}
    text += "environments:\n" if environments else ""
    for name, variables in environments.items():
        text += f"  {json.dumps(name)}:\n{variable_lines(variables, '    ')}"
    return text


def files_of(conversion: Conversion) -> dict[str, bytes]:
    texts = {file: text for model in conversion.models for file, text in model.texts().items()}
    return dict(sorted({**conversion.files, **{f: t.encode() for f, t in texts.items()}}.items()))


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)


def in_the_way(path: Path) -> ProjectError:
    return ProjectError(
        f"{path} exists already, and silt import overwrites nothing. Run it in a new folder, or "
        "name one with --project."
    )


def present_config(folder: Path) -> str:
    """The text of a silt.yaml that has only a name and a warehouse. Raises for any other."""
    if folder.exists() and not folder.is_dir():
        raise in_the_way(folder)
    if not (folder / CONFIG).exists():
        return ""
    text = (folder / CONFIG).read_text(encoding="utf-8-sig")
    try:
        settings = yaml.safe_load(text) or {}
    except yaml.YAMLError:
        raise in_the_way(folder / CONFIG) from None
    has_models = any(path.suffix in (".sql", ".py") for path in (folder / "models").rglob("*"))
    if has_models or not isinstance(settings, dict) or settings.keys() - {"name", "warehouse"}:
        raise in_the_way(folder / CONFIG)
    return text


def write_project(conversion: Conversion, names_python: bool) -> list[str]:
    folder, files = conversion.destination, files_of(conversion)
    for file in files:
        if (folder / file).exists():
            raise in_the_way(folder / file)
    files[CONFIG] = config_text(conversion, present_config(folder), names_python).encode()
    write_files(folder, files)
    return list(files)
