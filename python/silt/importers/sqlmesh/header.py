"""Turns a SQLMesh model's kind and settings into silt's."""

import datetime
import re
from pathlib import Path
from typing import Any
from unittest import mock

from sqlglot import exp
from sqlmesh.core.snapshot.definition import start_date
from sqlmesh.core.snapshot.evaluator import get_custom_materialization_type
from sqlmesh.utils.date import to_datetime

from silt.importers.conversion import Audit, Conversion, Model, UnconvertibleError
from silt.importers.sql_text import clause, listed, sql_name
from silt.importers.sqlmesh.rendering import Renderer
from silt.quoting import quote

# Properties that have no counterpart, each with what to do instead.
LEFT_OUT = {
    "cron_tz": "Write the cron in UTC, or set timezone, which also moves the intervals",
    "signals": "Let the scheduler that starts silt run wait for them",
    "session_properties_": "Check that nothing relies on it",
    "grants_": "Control access to the warehouse in its storage",
    "auto_restatement_cron": "Schedule silt backfill",
}
SEED_OPTIONS = {
    "delimiter": "delimiter",
    "quotechar": "quote",
    "escapechar": "escape",
    "encoding": "encoding",
}
WRITES = re.compile("replace|insert|merge|delete|update|create|drop|execute|scd|ctas|rename|alter")
# What pandas, which reads SQLMesh's seeds, takes for NULL.
PANDAS_NULLS = ("#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null")


def time_text(time: datetime.datetime) -> str:
    return str(time.replace(tzinfo=None, microsecond=0)).removesuffix(" 00:00:00")


class Header:
    def __init__(
        self, conversion: Conversion, renderer: Renderer, theirs: Any, ours: Model
    ) -> None:
        self._conversion = conversion
        self._renderer = renderer
        self._theirs = theirs
        self._kind = theirs.kind
        self._ours = ours
        self._has_intervals = (
            self._kind.is_incremental_by_time_range
            or bool(re.search(r"@\{?(start|end)_", ours.query))
            or (ours.code is not None and not (self._kind.is_full or self._kind.is_view))
        )

    def convert(self) -> None:
        theirs, properties = self._theirs, self._ours.properties
        properties["kind"] = self._convert_kind()
        properties |= {"description": theirs.description, "owner": theirs.owner}
        properties["tags"] = [quote(tag) for tag in theirs.tags]
        self._convert_schedule()
        if properties["kind"] != "VIEW":
            self._convert_layout()
        self._convert_grains()
        for name, remedy in LEFT_OUT.items():
            if getattr(theirs, name, None) or getattr(self._kind, name, None):
                problem = (
                    f"The property {name.rstrip('_')} has no counterpart here, and is left out"
                )
                self._note(name.rstrip("_"), problem, remedy)

    def _note(self, word: str, problem: str, remedy: str) -> None:
        self._conversion.note(self._conversion.place(self._ours.origin.file, word), problem, remedy)

    def _text(self, tree: Any) -> str:
        return self._renderer.text(tree, self._theirs.dialect)

    def _columns(self, trees: list[Any], option: str) -> str:
        for tree in trees:
            if not isinstance(tree, exp.Column):
                raise UnconvertibleError(
                    f"its {option} holds {self._text(tree)}, which is no plain column",
                    "Select that as a column, name the column there, and import again",
                )
        return listed(map(self._text, trees))

    def _pacing(self, *names: str) -> list[str]:
        given = {name: getattr(self._kind, name, None) for name in names}
        return [f"{name} {count}" for name, count in given.items() if count and self._has_intervals]

    def _convert_kind(self) -> str:
        kind = self._kind
        if kind.is_seed:
            return self._seed()
        if kind.is_incremental_by_time_range:
            column, form = self._text(kind.time_column.column), kind.time_column.format
            time = column if form in (None, "%Y-%m-%d") else listed([column, quote(form)])
            options = [f"time_column {time}", *self._pacing("lookback", "batch_size")]
            return clause("INCREMENTAL_BY_TIME_RANGE", options)
        if kind.is_incremental_by_unique_key:
            return self._unique_key()
        if kind.is_scd_type_2:
            return self._history()
        if kind.is_incremental_by_partition or getattr(kind, "insert_overwrite", False):
            if not self._theirs.partitioned_by:
                return "FULL"
            self._columns(self._theirs.partitioned_by, "partitioned_by")
            return "INCREMENTAL_BY_PARTITION"
        if kind.is_incremental_unmanaged:
            return "APPEND"
        if kind.is_custom:
            return self._custom()
        if kind.is_managed or getattr(kind, "materialized", False) is True:
            return "MATERIALIZED_VIEW"
        return "FULL" if kind.is_full else "VIEW"

    def _seed(self) -> str:
        path = Path(self._theirs.seed_path).resolve()
        inside = path.is_relative_to(self._conversion.original)
        file = str(path.relative_to(self._conversion.original) if inside else path.name)
        file = file if file.startswith("seeds/") else f"seeds/{file}"
        content = self._conversion.files[file] = path.read_bytes()
        settings = self._kind.csv_settings.dict() if self._kind.csv_settings else {}
        options = [f"path {quote(file)}"]
        options += [
            f"{ours} {quote(settings[k])}" for k, ours in SEED_OPTIONS.items() if settings.get(k)
        ]
        nulls = list(PANDAS_NULLS if settings.get("keep_default_na") is not False else ())
        if isinstance(settings.get("na_values"), dict):
            raise UnconvertibleError(
                "its na_values differ by column", "Give one list for all columns"
            )
        nulls += map(str, settings.get("na_values") or ())
        if present := [quote(text) for text in nulls if text.encode() in content]:
            options.append(f"null_values {listed(present)}")
        self._ours.properties["columns"] = self._renderer.declared_columns(self._theirs)
        return clause("SEED", options)

    def _unique_key(self) -> str:
        kind = self._kind
        self._conversion.note_once(
            self._ours.origin,
            "In every model with a unique_key, silt takes NULL keys for equal, and rows of one "
            "batch that share a key and differ are an error",
            "Filter NULL keys and add order_by, if there can be such rows",
        )
        options = [f"unique_key {self._columns(kind.unique_key, 'unique_key')}"]
        if kind.when_matched:
            cases = " ".join(map(self._text, kind.when_matched.expressions))
            options.append(f"when_matched ({cases})")
        if kind.merge_filter:
            text, _ = self._renderer.script(
                self._theirs,
                lambda start, end, execution_time, **_: [
                    self._theirs.render_merge_filter(
                        start=start, end=end, execution_time=execution_time
                    )
                ],
            )
            options.append(f"merge_filter {' '.join(text.split(chr(10)))}")
        text = clause("INCREMENTAL_BY_UNIQUE_KEY", options + self._pacing("lookback", "batch_size"))
        return re.sub(r"(?i)__merge_(target|source)__", lambda side: side[1].lower(), text)

    def _history(self) -> str:
        kind = self._kind
        options = [f"unique_key {self._columns(kind.unique_key, 'unique_key')}"]
        if kind.is_scd_type_2_by_column:
            columns = kind.columns if isinstance(kind.columns, list) else [kind.columns]
            is_all = any(column.is_star for column in columns)
            options.append(f"columns {'*' if is_all else self._columns(columns, 'columns')}")
        elif not kind.updated_at_as_valid_from:
            # SQLMesh starts every new key in 1970, and silt by default only those of the first
            # load.
            options.append("new_keys_from_epoch true")
        for name in ("valid_from", "valid_to", "updated_at"):
            column = getattr(kind, f"{name}_name")
            is_usual = column is None or (
                column.name.lower() == name and (name != "updated_at" or kind.is_scd_type_2_by_time)
            )
            options += [] if is_usual else [f"{name}_name {self._text(column)}"]
        if (time_type := kind.time_data_type.sql("duckdb")) != "TIMESTAMP":
            options.append(f"time_data_type {time_type}")
        for flag in (
            "invalidate_hard_deletes",
            "updated_at_as_valid_from",
            "execution_time_as_valid_from",
        ):
            options += [f"{flag} true"] if getattr(kind, flag, False) else []
        options += [] if kind.disable_restatement else ["disable_restatement false"]
        name = "SCD_TYPE_2_BY_COLUMN" if kind.is_scd_type_2_by_column else "SCD_TYPE_2_BY_TIME"
        return clause(name, options + self._pacing("batch_size"))

    def _custom(self) -> str:
        """Watches what the materialization does with a batch, on a database that is none."""
        name = self._kind.materialization
        types = get_custom_materialization_type(name, raise_errors=False)
        if types is None and not self._has_intervals:
            problem = (
                f"The materialization {name} is not installed, so the model becomes a FULL one"
            )
            self._note("materialization", problem, "Check that its table is to equal its query")
            return "FULL"
        database, batch = mock.Mock(), exp.select("1")
        if types is not None:
            types[1](database).insert(
                "t", batch, self._theirs, is_first_insert=False, render_kwargs={}
            )
        steps = [
            (step, given[:2]) for step, given, _ in database.method_calls if WRITES.match(step)
        ]
        for step, kind in {"replace_query": "FULL", "insert_append": "APPEND"}.items():
            if steps == [(step, ("t", batch))] and not (kind == "FULL" and self._has_intervals):
                return kind
        raise UnconvertibleError(
            f"silt cannot tell what the materialization {name} does",
            "Choose the nearest of silt's kinds",
        )

    def _convert_schedule(self) -> None:
        theirs, properties = self._theirs, self._ours.properties
        if not self._has_intervals:
            is_stored = properties["kind"] != "VIEW" and not self._kind.is_seed
            if is_stored and ("cron" in theirs.model_fields_set or self._ours.code is not None):
                properties["cron"] = theirs.cron
            return
        snapshots = self._renderer.snapshots
        start = start_date(snapshots[theirs.fqn], snapshots.values())
        properties |= {
            "start": time_text(theirs.interval_unit.cron_floor(start)),
            "cron": theirs.cron,
        }
        if re.search("[a-z]{3}", str(theirs.start or "")):
            problem = f"The start '{theirs.start}' becomes the fixed date {properties['start']}"
            self._note("start", problem, "Set an earlier one if more history is needed")
        if theirs.end:
            properties["end"] = time_text(to_datetime(theirs.end))
        if theirs.interval_unit_:
            properties["interval_unit"] = theirs.interval_unit_.value
        if theirs.allow_partials:
            properties["allow_partials"] = "true"

    def _convert_layout(self) -> None:
        theirs, properties = self._theirs, self._ours.properties
        for name, trees in (
            ("partitioned_by", theirs.partitioned_by_),
            ("clustered_by", theirs.clustered_by),
        ):
            if all(isinstance(tree, exp.Column) for tree in trees):
                properties[name] = [self._text(tree) for tree in trees]
            else:
                problem = f"The property {name} holds an expression, and is left out"
                self._note(name, problem, "Select that as a column, and name the column there")
        given = {
            name: value.name or value.sql() for name, value in theirs.physical_properties.items()
        }
        properties["physical_properties"] = {
            k: v for k, v in given.items() if k.startswith("delta.")
        }
        if len(properties["physical_properties"]) < len(given):
            problem = "The physical_properties that are not Delta's are left out"
            self._note("physical_properties", problem, "Check that nothing relies on them")

    def _convert_grains(self) -> None:
        """SQLMesh does not enforce a grain, so each becomes an audit that only warns."""
        # The key of a history repeats by design.
        for grain in [] if self._kind.is_scd_type_2 else self._theirs.grains:
            tree = grain.unalias().unnest()
            trees = tree.expressions if isinstance(tree, exp.Tuple | exp.Array) else [tree]
            known = {name.lower() for name in self._theirs.columns_to_types or ()}
            names = [self._renderer.tidy(each, self._theirs.dialect).name for each in trees]
            if all(name.lower() in known or (name and not known) for name in names):
                place = self._conversion.place(self._ours.origin.file, "grain")
                columns = f"columns := {listed(map(sql_name, names))}"
                audit = Audit(place, "unique_combination_of_columns", [columns], is_blocking=False)
                self._ours.add_audit(audit)
