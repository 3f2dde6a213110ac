"""Writes a SQLMesh Python model, with all of the project's code that it uses, into one file."""

import os
from typing import Any

from sqlmesh.core import constants

from silt.importers import secrets
from silt.importers.conversion import Conversion, Model
from silt.importers.sql_text import table_name
from silt.importers.sqlmesh.loading import ENVIRONMENT_USE, Project
from silt.importers.sqlmesh.rendering import Renderer, stored_value, variables_of

BLUEPRINT = (constants.SQLMESH_BLUEPRINT_VARS, constants.SQLMESH_BLUEPRINT_VARS_METADATA)
READERS = {str: "{}", int: "int({})", float: "float({})", bool: '{}.lower() == "true"'}


def code_of(model: Any, names_from_environment: set[str]) -> str:
    """SQLMesh has gathered the imports, values and functions that the model needs."""
    imports, values, definitions = ["import os", "import silt.models.sqlmesh"], [], []
    for name, each in model.python_env.items():
        if name.startswith("__sqlmesh__") or each.is_metadata:
            continue
        if each.is_import:
            imports.append(each.payload)
        elif each.is_definition:
            alias = f"\n\n\n{each.alias} = {each.name}" if each.alias and each.name else ""
            definitions.append(each.payload + alias)
        else:
            text = each.payload
            for variable in names_from_environment | secrets.secrets_in(text).keys():
                if variable in os.environ:
                    text = text.replace(repr(os.environ[variable]), f"os.environ[{variable!r}]")
            values.append(f"{name} = {text}")
    # What only the annotations name is not among the imports.
    parts = [["from __future__ import annotations"], sorted(set(imports)), values]
    top = "\n\n".join("\n".join(lines) for lines in parts if lines)
    return "\n\n\n".join([top, *definitions])


def convert_function(
    conversion: Conversion, project: Project, renderer: Renderer, theirs: Any, ours: Model
) -> None:
    source = (conversion.original / ours.origin.file).read_text(encoding="utf-8")
    ours.code = code_of(theirs, {name for name, _ in ENVIRONMENT_USE.findall(source)})
    managed = theirs.managed_columns
    columns = {
        name.lower() if name.isupper() else name: kind.sql("duckdb")
        for name, kind in theirs.columns_to_types.items()
        if name not in managed
    }
    variables = []
    for name, value in variables_of(theirs).items():
        is_settable = type(value) in READERS and name in project.variables()
        text = f"context.var({project.keep_variable(name)!r})" if is_settable else ""
        variables.append(f"{name!r}: {READERS[type(value)].format(text) if text else repr(value)}")
    blueprint = {k: getattr(v, "sql", v) for k, v in stored_value(theirs, *BLUEPRINT).items()}
    arguments = [
        theirs.entrypoint,
        "context",
        f"name={table_name(ours.name)!r}",
        f"catalog={renderer.catalog!r}",
        f"dialect={theirs.dialect!r}",
        f"columns={columns!r}",
        f"variables={{{', '.join(variables)}}}",
        f"blueprint={blueprint!r}",
    ]
    ours.call = (
        "return silt.models.sqlmesh.call(\n" + "".join(f"    {a},\n" for a in arguments) + ")"
    )
    ours.properties["columns"] = columns


def keep_rendering(conversion: Conversion, theirs: Any, ours: Model) -> None:
    """For a query that only SQLMesh's macros can write for each batch."""
    ours.file = ours.file.rsplit(".", 1)[0] + ".py"
    definition = f"sqlmesh/{'.'.join(ours.name)}.json"
    conversion.files[definition] = theirs.json(indent=1).encode()
    ours.code = "import silt.models.sqlmesh"
    ours.call = f"return silt.models.sqlmesh.render({definition!r}, context)"
    conversion.note(
        ours.origin,
        f"A macro of {table_name(ours.name)} computes with the times of the batch, "
        "so SQLMesh still "
        "renders its query for each",
        "Keep SQLMesh installed, or write that in SQL",
    )
