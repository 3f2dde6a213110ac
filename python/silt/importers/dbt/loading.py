"""Has dbt parse a project, against an empty DuckDB in place of the project's own database."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from dbt.adapters.factory import get_adapter, register_adapter
from dbt.cli.main import dbtRunner
from dbt.config.runtime import RuntimeConfig
from dbt.context.providers import generate_runtime_macro_context
from dbt.flags import get_flags
from dbt.mp_context import get_mp_context
from dbt_common.clients.jinja import get_environment
from dbt_common.context import set_invocation_context

from silt.errors import ProjectError
from silt.importers.conversion import Conversion, explain

# dbt's names for the databases whose dialects sqlglot calls otherwise.
DIALECTS = {"silt": "duckdb", "sqlserver": "tsql", "synapse": "tsql", "glue": "spark"}
# dbt-duckdb writes these in DuckDB's dialect, which must not be translated again. Each has the
# places of its arguments that are SQL.
CROSS_DATABASE_MACROS = {
    "dateadd(datepart, interval, from_date_or_timestamp)": (1, 2),
    "datediff(first_date, second_date, datepart)": (0, 1),
    "last_day(date, datepart)": (0,),
    "split_part(string_text, delimiter_text, part_number)": (0, 1, 2),
}


@dataclass
class Target:
    """What the user's profile says, apart from how to connect."""

    name: str = "dev"
    type: str = "duckdb"
    database: str = "memory"
    schema: str = "main"
    external_root: str = "."
    files: dict[str, str] = field(default_factory=dict)  # As Conversion.databases.


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, ValueError, TypeError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        cause = getattr(error, "problem", None) or "it is no map"
        raise ProjectError(f"{path}:{line}: this is not valid YAML: {cause}") from None


def rendered(text: Any) -> str:
    def env_var(name: str, default: str | None = None) -> str:
        return os.environ.get(name, name.lower() if default is None else default)

    return str(get_environment().from_string(str(text)).render({"env_var": env_var}))


def read_target(folder: Path, profile_name: str) -> Target:
    places = (os.environ.get("DBT_PROFILES_DIR"), folder, Path.home() / ".dbt")
    files = (Path(place) / "profiles.yml" for place in places if place)
    profiles = (read_yaml(file).get(rendered(profile_name)) for file in files if file.is_file())
    profile = next(filter(None, profiles), None)
    if not profile or not profile.get("outputs"):
        return Target()
    name = rendered(profile.get("target", next(iter(profile["outputs"]))))
    output = profile["outputs"].get(name, {})

    def setting(*keys: str) -> str:
        return next((rendered(output[key]) for key in keys if output.get(key)), "")

    path = setting("path") or ":memory:"
    target = Target(
        name,
        setting("type") or "duckdb",
        setting("database", "dbname", "catalog", "project") or Path(path).stem.strip(":"),
        setting("schema", "dataset") or "main",
        setting("external_root") or ".",
        {"": path},
    )
    for each in output.get("attach") or []:
        target.files[each.get("alias") or Path(rendered(each["path"])).stem] = rendered(
            each["path"]
        )
    return target


class Mirror:
    """Links to a folder's entries, in which single files can be replaced."""

    def __init__(self, original: Path, folder: Path) -> None:
        self.folder = folder
        folder.symlink_to(original)

    def write(self, file: str, text: str) -> None:
        path = self.folder
        for part in Path(file).parts:
            if path.is_symlink():
                real = path.resolve()
                path.unlink()
                path.mkdir()
                for entry in real.iterdir():
                    (path / entry.name).symlink_to(entry)
            path.mkdir(exist_ok=True)
            path /= part
        path.unlink(missing_ok=True)
        path.write_text(text, encoding="utf-8")


class Project:
    def __init__(self, conversion: Conversion, scratch: Path, dialect: str | None) -> None:
        self._conversion = conversion
        self._scratch = scratch
        root = conversion.original
        if not (root / "dbt_project.yml").is_file():
            raise ProjectError(f"{root} is no dbt project: it has no dbt_project.yml")
        self.settings = read_yaml(root / "dbt_project.yml")
        self.target = read_target(root, self.settings.get("profile", ""))
        self.dialect = dialect or DIALECTS.get(self.target.type, self.target.type)
        # The errors of the files that dbt cannot parse, by their paths.
        self.broken: dict[str, str] = {}
        # The environment variables that the project needs and that are not set.
        self.unset: set[str] = set()
        self._mirror = Mirror(root, scratch / "project")
        self._prepare()
        self.manifest = self._parse()
        set_invocation_context(os.environ)
        self.config = RuntimeConfig.from_args(get_flags())
        register_adapter(self.config, get_mp_context())
        self.adapter = get_adapter(self.config)
        self.adapter.set_macro_resolver(self.manifest)
        self.adapter.set_macro_context_generator(generate_runtime_macro_context)

    def _prepare(self) -> None:
        target = self.target
        output = {
            "type": "duckdb",
            "path": str(self._scratch / f"{target.database}.duckdb"),
            "schema": target.schema,
            "external_root": target.external_root,
            "config_options": {"autoinstall_known_extensions": False},
        }
        profile = {"import": {"target": target.name, "outputs": {target.name: output}}}
        (self._scratch / "profiles.yml").write_text(json.dumps(profile))
        if self.dialect != "duckdb":
            folder = self.settings.get("macro-paths", ["macros"])[0]
            macros = map(deferring_macro, CROSS_DATABASE_MACROS.items())
            self._mirror.write(f"{folder}/silt_import.sql", "\n".join(macros))

    def _parse(self) -> Any:
        options = ["--project-dir", str(self._mirror.folder), "--profiles-dir", str(self._scratch)]
        options += ["--target-path", str(self._scratch / "target"), "--profile", "import"]
        options += ["--log-path", str(self._scratch), "--log-level", "none"]
        options += ["--log-level-file", "none", "--no-version-check", "--no-write-json"]
        while True:
            result = dbtRunner().invoke(["parse", "--no-partial-parse", *options])
            if result.success:
                return result.result
            self._get_past(result.exception)

    def _get_past(self, error: Any) -> None:
        """Gives dbt what it lacks, or takes the file away that it stumbles over."""
        text = str(error)
        variable = re.search(r"Env var required but not provided: '(\w+)'", text)
        if variable and variable[1] not in self.unset:
            self.unset.add(variable[1])
            os.environ[variable[1]] = f"unset_{variable[1].lower()}"
            return
        packages = self.settings.get("packages-install-path", "dbt_packages")
        package = getattr(getattr(error, "node", None), "package_name", "")
        for file in re.findall(r"\(([^()\n]+\.(?:sql|py))\)", text):
            for path in (f"{packages}/{package}/{file}", file):
                if path not in self.broken and (self._mirror.folder / path).is_file():
                    self.broken[path] = explain(error)[0]
                    self._mirror.write(path, self._stub(path))
                    return
        raise ProjectError(f"dbt cannot parse {self._conversion.original}: {text.strip()}")

    def _stub(self, file: str) -> str:
        """It keeps a model's name, so that the models that read it can still be parsed."""
        text = (self._conversion.original / file).read_text(encoding="utf-8", errors="replace")
        if re.search(r"{%-?\s*(macro|test|snapshot|materialization)\s", text):
            return ""
        if file.endswith(".py"):
            return (
                'def model(dbt, session):\n    dbt.config(materialized="table")\n    return None\n'
            )
        names = re.findall(r"""\b(?:schema|alias)\s*=\s*["']\w+["']""", text)
        return f"{{{{ config({', '.join(['enabled=true', *names])}) }}}} select 1"

    def file_of(self, node: Any) -> str:
        if node.package_name == self.config.project_name:
            return str(node.original_file_path)
        root = self.config.load_dependencies()[node.package_name].project_root
        return os.path.relpath(Path(root) / node.original_file_path, self._mirror.folder)


def deferring_macro(macro: tuple[str, tuple[int, ...]]) -> str:
    """Gives a call that carries DuckDB's SQL, with numbered gaps, past the translation."""
    signature, places = macro
    name, names = signature.rstrip(")").split("(")
    parameters = names.split(", ")
    gaps = [f"'silt_gap_{places.index(i)}'" if i in places else p for i, p in enumerate(parameters)]
    sql = f"{{{{ (dbt.duckdb__{name}({', '.join(gaps)}) | string).encode().hex() }}}}"
    given = ", ".join(f"{{{{ {parameters[place]} }}}}" for place in places)
    return f"{{% macro duckdb__{signature} %}}silt_deferred('{sql}', {given}){{% endmacro %}}"
