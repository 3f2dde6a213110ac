"""Has silt check the converted project, since one mistake in it would stop every model."""

import glob
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote as percent_encode

from silt.errors import Error, ProjectError
from silt.importers import program, secrets, writer
from silt.importers.conversion import Conversion, LostModel, Model, Name, Place, folded
from silt.importers.sources import SourceTables, outside_tables
from silt.importers.sql_text import table_name
from silt.quoting import quote

FINDING = re.compile(r"([^:\n]+):(\d+): (.*)")
UNKNOWN_FUNCTIONS = """
SELECT DISTINCT place, name FROM (
  SELECT place,
    unnest(regexp_extract_all(lower(json_serialize_sql(query)),
      '"function_name":"(\\w+)"', 1)) AS name
  FROM unnest([{texts}]::VARCHAR[]) WITH ORDINALITY AS queries(query, place)
)
WHERE name NOT IN (SELECT lower(function_name) FROM duckdb_functions())
  AND name NOT IN ('if', 'sql')
"""


@dataclass
class Readiness:
    """How many models there are of each sort."""

    ready: int = 0
    lacking_input: int = 0
    needing_edit: int = 0


def one_line(message: str) -> str:
    return message.split("\n")[0].rstrip(".")


class Review:
    def __init__(self, conversion: Conversion, scratch: Path, sources: SourceTables) -> None:
        self.conversion = conversion
        self.sources = sources
        self.trial = scratch / "trial"
        self.faulty: set[Name] = set()

    def run(self) -> Readiness:
        self.trial.mkdir()
        self._withhold_secrets()
        self._write_trial()
        self.sources.copy(self.trial, with_rows=False)
        while self._mend(findings := self._check()):
            self._write_trial()
        self._list_faults(findings)
        self._list_unknown_functions()
        lacking = self._list_inputs()
        self.conversion.files |= self._stand_ins()
        for lost in self.conversion.lost:
            self._list_lost(lost)
        lost_names = {folded(lost.name) for lost in self.conversion.lost if lost.name}
        names = {folded(model.name) for model in self.conversion.models}
        broken = self._with_dependants(self.faulty | (lost_names - names)) & names
        waiting = self._with_dependants(lacking) & names - broken
        ready = len(names) - len(broken) - len(waiting)
        return Readiness(ready, len(waiting), len(broken) + len(self.conversion.lost))

    def _lose(self, model: Model, problem: str, remedy: str) -> None:
        self.conversion.models.remove(model)
        self.conversion.lost.append(LostModel(model.name, model.origin, problem, remedy))

    def _withhold_secrets(self) -> None:
        for model in list(self.conversion.models):
            for name in secrets.secrets_in("".join(model.texts().values())):
                remedy = "Write the model in silt, with a variable that reads the environment"
                self._lose(model, f"its text would hold the value of ${{{name}}}", remedy)
                break
        for file, content in list(self.conversion.files.items()):
            if not file.startswith("seeds/") and secrets.secrets_in(
                content.decode(errors="ignore")
            ):
                del self.conversion.files[file]

    def _write_trial(self) -> None:
        """It reads nothing from the network, and needs no environment."""
        for folder in ("models", "audits", "macros"):
            shutil.rmtree(self.trial / folder, ignore_errors=True)
        way = os.path.relpath(self.conversion.original, self.conversion.destination)
        files = writer.files_of(self.conversion) | self._stand_ins()
        for file, content in files.items():
            if file.startswith(("models/", "macros/", "audits/")) and file.endswith(".sql"):
                text = re.sub(r"'\w+://", "'/nowhere/", content.decode())
                own = quote(f"{self.conversion.original}/")[:-1]
                files[file] = text.replace(quote(f"{way}/")[:-1], own).encode()
        config = writer.config_text(self.conversion, "", names_python=True)
        files[writer.CONFIG] = config.replace("${", "{").replace("://", "/").encode()
        writer.write_files(self.trial, files)

    def _check(self) -> list[tuple[str | None, str]]:
        """The errors. One without a model's name keeps the whole project from running."""
        try:
            found = program.ask(self.trial, "check")
        except Error as error:
            return [(None, str(error))]
        # The original tool kept such a column's type, so the converted readers may differ.
        wrong = (f for f in found if f["level"] == "error" or "is stored as text" in f["message"])
        return [(each["model"], each["message"]) for each in wrong]

    def _locate(self, message: str) -> tuple[Model | None, str, str]:
        """The model, the text of the file up to the line that the message names, and the cause."""
        found = FINDING.match(message)
        for model in self.conversion.models if found else ():
            if found and (text := model.texts().get(found[1])):
                return model, "\n".join(text.split("\n")[: int(found[2])]), one_line(found[3])
        return None, "", one_line(message)

    def _mend(self, findings: list[tuple[str | None, str]]) -> bool:
        """Leaves out what silt refuses. Returns whether there was any such thing."""
        fixed: set[str] = set()
        for name, message in findings:
            file = message.split(":")[0]
            if file in fixed:
                continue
            model, text, cause = self._locate(message)
            if model is not None and self._drop_audit(model, text, cause):
                fixed.add(file)
            elif name is None:
                fixed.add(file)
                problem = f"silt refuses what it becomes ({cause})"
                if model is not None:
                    self._lose(model, problem, "Fix that, and import again")
                elif self.conversion.files.pop(file, None) is not None:
                    self.conversion.note(Place(file), f"It is left out: {problem}", "Write it anew")
                else:
                    raise ProjectError(f"silt cannot read the converted project: {message}")
        return bool(fixed)

    def _drop_audit(self, model: Model, text: str, cause: str) -> bool:
        """If the mistake lies in one. `text` ends with the line of the mistake."""
        last_line = text.rsplit("\n", 1)[-1]
        for audit in reversed(model.audits):
            if audit.query is None:
                is_meant = audit.call in last_line or cause.startswith(f"in {audit.name}:")
            else:
                is_meant = audit.definition.split("\n")[0] in text
            if is_meant:
                model.audits.remove(audit)
                problem = f"The audit {audit.name} is not converted: silt refuses it ({cause})"
                self.conversion.note(audit.place, problem, "Write it in the model's file")
                return True
        return False

    def _list_faults(self, findings: list[tuple[str | None, str]]) -> None:
        for _, message in findings:
            model, _, cause = self._locate(message)
            if model is not None and "this file stands in for" not in cause:
                self.faulty.add(folded(model.name))
                problem = f"silt check finds a mistake in {table_name(model.name)}: {cause}"
                self.conversion.note(model.origin, problem, f"Edit {model.file}")

    def _list_unknown_functions(self) -> None:
        """silt check cannot bind a query whose input is not at hand, or has not been read yet."""
        models = [m for m in self.conversion.models if folded(m.name) not in self.faulty]
        texts = [quote(re.sub(r"@(?=\w)", "", model.query or "")) for model in models]
        macros = b" ".join(
            text for file, text in self.conversion.files.items() if file.startswith("macros/")
        )
        own = set(re.findall(r"\w+", macros.decode().lower()))
        script = UNKNOWN_FUNCTIONS.format(texts=", ".join(texts))
        for row in program.ask(Path(__file__).parent, "sql", script=script):
            if row["name"] not in own:
                model = models[row["place"] - 1]
                self.faulty.add(folded(model.name))
                problem = f"{table_name(model.name)} calls {row['name']}, which silt lacks"
                self.conversion.note(model.origin, problem, f"Edit {model.file}")

    def _list_inputs(self) -> set[Name]:
        """Gives the tables that are missing, and the models whose files are."""
        conversion, lacking = self.conversion, set()
        for name, place in outside_tables(conversion).items():
            if file := self.sources.files.get(name):
                problem = f"{table_name(name)} is copied from {file.name}, as it is now"
                conversion.note(place, problem, "To keep it current, add a model that loads it")
                continue
            lacking.add(name)
            conversion.note(
                place,
                f"{table_name(name)} is no model, so it is read as the Delta table of that name in "
                "the warehouse",
                "Put that table there, or add a model of that name that loads it",
            )
        for model in conversion.models:
            for path in sorted(path for path in model.paths if "://" not in path):
                # The destination may not exist yet, so the way out of it is taken by name.
                pattern = os.path.normpath(conversion.destination / path)
                if not glob.glob(pattern, recursive=True):  # noqa: PTH207
                    lacking.add(folded(model.name))
                    problem = f"There is no file at '{path}', which now starts at the silt project"
                    conversion.note(model.origin, problem, "Put the files there, or fix the path")
        return lacking

    def _with_dependants(self, names: set[Name]) -> set[Name]:
        while more := {
            folded(model.name)
            for model in self.conversion.models
            if folded(model.name) not in names and names & set(map(folded, model.reads))
        }:
            names = names | more
        return names

    def _stand_in(self, lost: LostModel) -> tuple[str, list[str]] | None:
        """Its file, and the models that it holds up. None if the lost model needs none."""
        names = {folded(model.name): model.name for model in self.conversion.models}
        if lost.name is None or folded(lost.name) in names:
            return None
        held = self._with_dependants({folded(lost.name)}) & names.keys()
        file = f"models/unconverted/{percent_encode('.'.join(lost.name), safe='')}.sql"
        return (file, sorted(table_name(names[name]) for name in held)) if held else None

    def _stand_ins(self) -> dict[str, bytes]:
        """With no model of its name, silt could take a name for a misspelling, which stops all."""
        files = {}
        for lost in self.conversion.lost:
            if lost.name and (stand_in := self._stand_in(lost)):
                message = quote(f"this file stands in for {copy_of(lost)}. Replace it.")
                header = f"MODEL (name {table_name(lost.name)}, kind FULL);"
                text = f"{header}\nSELECT * FROM range(error({message})::BIGINT);\n"
                files[stand_in[0]] = text.encode()
        return files

    def _list_lost(self, lost: LostModel) -> None:
        conversion, remedy = self.conversion, lost.remedy
        if (conversion.original / lost.place.file).is_file():
            conversion.files[copy_of(lost)] = (conversion.original / lost.place.file).read_bytes()
            remedy += f". Its file is copied to {copy_of(lost)}"
        if stand_in := self._stand_in(lost):
            file, held = stand_in
            remedy += (
                f". Until you replace its stand-in {file}, these are skipped: {', '.join(held)}"
            )
        name = table_name(lost.name) if lost.name else "This model"
        conversion.note(lost.place, f"{name} is not converted: {lost.problem}", remedy)


def copy_of(lost: LostModel) -> str:
    parts = [part for part in Path(lost.place.file).parts if part not in ("/", "..")]
    return "/".join(["unconverted", *parts])
