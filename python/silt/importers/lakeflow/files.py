"""Turns read_files and cloud_files into silt's source FILES."""

from typing import Any

from sqlglot import exp

from silt.importers.conversion import UnconvertibleError
from silt.importers.dialects import type_in_duckdb
from silt.importers.lakeflow.syntax import Reader
from silt.importers.sql_text import listed, sql_name
from silt.quoting import quote

FORMATS = ("json", "csv", "parquet", "avro", "text", "xml")
SAME_OPTIONS = {
    "delimiter": "delimiter",
    "sep": "delimiter",
    "quote": "quote",
    "escape": "escape",
    "encoding": "encoding",
    "charset": "encoding",
    "rowtag": "row_tag",
}
COUNTS = {"maxfilespertrigger": "max_files_per_batch", "skiprows": "skip_lines"}
EVOLUTIONS = {
    "addnewcolumns": "add_new_columns",
    "rescue": "rescue",
    "failonnewcolumns": "fail",
    "none": "none",
}
# These change nothing in the rows that silt would read.
NEEDLESS = {
    "multiline",
    "schemalocation",
    "usenotifications",
    "usemanagedfileevents",
    "useincrementallisting",
    "backfillinterval",
    "recursivefilelookup",
    "mergeschema",
    "validateoptions",
    "maxbytespertrigger",
    "ignoremissingfiles",
    "readercasesensitive",
}


def arguments_of(call: Any) -> tuple[str, dict[str, str]]:
    """The path, and the options by their names in lower case and without `cloudFiles.`."""
    path, *rest = call.expressions
    pairs: list[tuple[str, Any]] = []
    for argument in rest:
        if isinstance(argument, exp.Kwarg):
            pairs.append((argument.this.name, argument.expression))
        elif isinstance(argument, exp.VarMap):
            keys, values = (argument.args[part].expressions for part in ("keys", "values"))
            pairs += [(key.name, value) for key, value in zip(keys, values, strict=True)]
        else:
            pairs.append(("format", argument))
    for value in (path, *(value for _, value in pairs)):
        if not isinstance(value, exp.Literal | exp.Boolean):
            raise UnconvertibleError(
                f"{call.name} is given {value.sql('databricks')}, which is no constant"
            )
    texts = {k.lower().removeprefix("cloudfiles."): str(v.this) for k, v in pairs}
    return path.name, texts


def hints(text: str) -> list[tuple[str, str]]:
    columns, reader = [], Reader(text)
    while not reader.is_done:
        name = ".".join(map(sql_name, reader.name()))
        columns.append((name, type_in_duckdb(reader.sql_type(), "databricks")))
        reader.until(",")
        reader.accept(",")
    return columns


def files_options(function: str, path: str, given: dict[str, str]) -> tuple[list[str], list[str]]:
    """The options of FILES, and the columns if a schema fixes them."""
    given = dict(given)

    def flag(name: str, default: bool) -> bool:
        return given.pop(name, str(default)).lower() == "true"

    if pattern := given.pop("pathglobfilter", given.pop("filenamepattern", None)):
        path = f"{path.rstrip('/')}/**/{pattern}"
    options = [f"path {quote(path)}"]
    form = given.pop("format", "").lower()
    if form and form not in FORMATS:
        raise UnconvertibleError(f"silt reads no files of the format {form}")
    options += [f"format {form}"] if form else []
    schema = hints(given.pop("schema", ""))
    if not flag("header", True) and form == "csv":
        if schema:
            raise UnconvertibleError(
                "its schema names the columns of files without a header",
                "Name them in the query, from _c0 on, and import again",
            )
        options.append("header false")
    # Auto Loader reads text unless it is told to infer, and read_files infers unless it is told not
    # to.
    infers = flag("infercolumntypes", function == "read_files") | flag("inferschema", False)
    options += ["infer_types false"] if not infers and form in ("json", "csv", "xml") else []
    if columns := schema or hints(given.pop("schemahints", "")):
        options.append(f"schema_hints {listed(f'{name} {kind}' for name, kind in columns)}")
    if mode := given.pop("schemaevolutionmode", "none" if schema else ""):
        options.append(f"schema_evolution {EVOLUTIONS.get(mode.lower(), 'add_new_columns')}")
    if "nullvalue" in given:
        options.append(f"null_values ({quote(given.pop('nullvalue'))})")
    if flag("allowoverwrites", False):
        options.append("on_change reload")
    harmless = {"includeexistingfiles": "true", "rescueddatacolumn": "_rescued_data"}
    for name, value in given.items():
        if name in SAME_OPTIONS:
            options.append(f"{SAME_OPTIONS[name]} {quote(value)}")
        elif name in COUNTS:
            options.append(f"{COUNTS[name]} {int(value)}")
        elif name == "mode":
            options += [] if value.upper() == "FAILFAST" else ["on_error quarantine"]
        elif name not in NEEDLESS and harmless.get(name) != value.lower():
            raise UnconvertibleError(
                f"FILES has no counterpart for the option {name}", "Remove it, and import again"
            )
    return options, [name for name, _ in schema]
