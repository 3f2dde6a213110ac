"""Turns dbt's materializations into silt's kinds."""

import re
from typing import Any

from silt.importers.conversion import Conversion, Model, UnconvertibleError
from silt.importers.sql_text import clause, listed, sql_name
from silt.quoting import quote
from silt.sql_tokens import solid

SCHEMA_CHANGES = {
    "append_new_columns": "add_new_columns",
    "sync_all_columns": "sync",
    "fail": "fail",
}
DEFAULT_STRATEGIES = dict.fromkeys(("duckdb", "silt", "postgres", "redshift"), "delete+insert")
DEFAULT_STRATEGIES |= dict.fromkeys(("spark", "trino"), "append")
PLAIN_KINDS = {
    "view": "VIEW",
    "table": "FULL",
    "external": "FULL",
    "materialized_view": "MATERIALIZED_VIEW",
    "dynamic_table": "MATERIALIZED_VIEW",
}


def as_list(value: Any) -> list[Any]:
    return [] if not value else list(value) if isinstance(value, list | tuple) else [value]


class Kind:
    """`columns` gives the names of the query's columns, if they can be told."""

    def __init__(self, conversion: Conversion, node: Any, model: Model, columns: list[str]) -> None:
        self._conversion = conversion
        self._config = node.config
        self._model = model
        self._query_columns = columns

    def _get(self, key: str) -> Any:
        return self._config.get(key)

    def _columns(self, key: str, value: Any = None) -> list[str]:
        names = []
        for item in ",".join(map(str, as_list(value or self._get(key)))).split(","):
            tokens = solid(item)
            if len(tokens) > 1 or not all(token.is_name for token in tokens):
                raise UnconvertibleError(
                    f"its {key} holds {item.strip()}, which is no plain column",
                    "Select that as a column, name the column there, and import again",
                )
            names += [sql_name(token.value) for token in tokens]
        return names

    def _refuse(self, strategy: str, *keys: str) -> None:
        for key in keys:
            if self._get(key):
                raise UnconvertibleError(
                    f"silt has no {key} for the strategy {strategy}",
                    "Express it in the query, or with when_matched, merge_filter or delete_when",
                )

    def _note(self, word: str, problem: str, remedy: str) -> None:
        place = self._conversion.place(self._model.origin.file, word)
        self._conversion.note_once(place, problem, remedy)

    def convert(self, database_type: str) -> None:
        properties, name = self._model.properties, self._config.materialized
        properties["kind"] = None  # It comes first in the header.
        if name == "incremental":
            strategy = self._get("incremental_strategy") or DEFAULT_STRATEGIES.get(
                database_type, "merge"
            )
            properties["kind"] = self._incremental(strategy)
            properties["on_schema_change"] = SCHEMA_CHANGES.get(
                self._get("on_schema_change"), "ignore"
            )
        elif name == "snapshot":
            properties["kind"] = self._snapshot()
        elif name in PLAIN_KINDS:
            properties["kind"] = PLAIN_KINDS[name]
        else:
            raise UnconvertibleError(
                f"silt lacks the materialization {name}", "Choose the nearest of silt's kinds"
            )
        for theirs, ours in (("partition_by", "partitioned_by"), ("cluster_by", "clustered_by")):
            given = as_list(self._get(theirs))
            if name != "view" and given and all(str(each).isidentifier() for each in given):
                properties.setdefault(ours, self._columns(theirs))

    def _incremental(self, strategy: str) -> str:
        keys = self._columns("unique_key") if strategy in ("merge", "delete+insert") else []
        if keys:
            self._note(
                "unique_key",
                "In every model with a unique_key, silt takes NULL keys for equal, "
                "which dbt does not",
                "Fill or filter NULL keys if there can be any",
            )
        if strategy == "merge" and keys:
            return self._merge(keys)
        self._refuse(strategy, "incremental_predicates", "predicates", "partitions")
        if keys:
            return clause("INCREMENTAL_BY_PARTITION", [f"partition_key {listed(keys)}"])
        if strategy in ("append", "merge", "delete+insert"):
            return "APPEND"
        if strategy == "insert_overwrite":
            return self._insert_overwrite()
        if strategy == "microbatch":
            return self._microbatch()
        raise UnconvertibleError(
            f"silt lacks the strategy {strategy}", "Choose the nearest of silt's kinds"
        )

    def _merge(self, keys: list[str]) -> str:
        self._refuse("merge", "merge_clauses", "merge_insert_condition", "merge_on_using_columns")
        self._note(
            "unique_key",
            "In every merge, rows of one run that share a key and differ are an error",
            "Add order_by to the kind if there can be any",
        )
        predicates = as_list(self._get("incremental_predicates") or self._get("predicates"))
        text = clause(
            "INCREMENTAL_BY_UNIQUE_KEY",
            [
                f"unique_key {listed(keys)}",
                self._when_matched(keys),
                f"merge_filter {all_of(predicates)}" if predicates else None,
            ],
        )
        text = re.sub(r"(?i)\bDBT_INTERNAL_DEST\b", "target", text)
        return re.sub(r"(?i)\bDBT_INTERNAL_SOURCE\b", "source", text)

    def _when_matched(self, keys: list[str]) -> str | None:
        columns, kept = (
            self._columns("merge_update_columns"),
            self._columns("merge_exclude_columns"),
        )
        conditions = as_list(self._get("merge_update_condition"))
        values = {
            sql_name(k): v for k, v in (self._get("merge_update_set_expressions") or {}).items()
        }
        if not (columns or kept or conditions or values):
            return None
        if not columns and not self._query_columns:
            raise UnconvertibleError(
                "the columns to update cannot be told",
                "List them in merge_update_columns, and import again",
            )
        fixed = {name.lower() for name in [*kept, *keys, *values]}
        for name in columns or map(sql_name, self._query_columns):
            values |= {} if name.lower() in fixed else {name: f"source.{name}"}
        assignments = ", ".join(f"target.{name} = {value}" for name, value in values.items())
        condition = f" AND {all_of(conditions)}" if conditions else ""
        return f"when_matched (WHEN MATCHED{condition} THEN UPDATE SET {assignments})"

    def _insert_overwrite(self) -> str:
        partition = self._get("partition_by")
        if isinstance(partition, dict):
            is_daily = (partition.get("data_type", "date"), partition.get("granularity", "day"))
            partition = partition.get("field") if is_daily == ("date", "day") else None
        if not partition:
            raise UnconvertibleError(
                "insert_overwrite needs a partition_by of plain columns here",
                "Select the partition as a column and name that, or make the model a table",
            )
        self._model.properties["partitioned_by"] = self._columns("partition_by", partition)
        return "INCREMENTAL_BY_PARTITION"

    def _microbatch(self) -> str:
        from dbt.materializations.incremental.microbatch import MicrobatchBuilder

        config = self._config
        start = MicrobatchBuilder.truncate_timestamp(config.begin, config.batch_size)
        self._model.properties |= {
            "start": str(start.replace(tzinfo=None)).removesuffix(" 00:00:00"),
            "interval_unit": quote(str(config.batch_size)),
            "allow_partials": "true",
        }
        self._note(
            "microbatch",
            "In every microbatch model, lookback counts from the oldest period that is unfinished, "
            "not from the clock, so silt may take late rows that dbt would miss",
            "Lower lookback by one if it runs just once a period",
        )
        lookback = f"lookback {config.lookback}" if config.lookback else None
        # Each of dbt's batches is a query of its own, which an aggregate would notice.
        options = [f"time_column {self._columns('event_time')[0]}", lookback, "batch_size 1"]
        return clause("INCREMENTAL_BY_TIME_RANGE", options)

    def _snapshot(self) -> str:
        if self._get("hard_deletes") == "new_record":
            raise UnconvertibleError(
                "silt's history has no row for a delete, as hard_deletes: new_record asks",
                "Use hard_deletes: invalidate, and import again",
            )
        if self._get("dbt_valid_to_current"):
            raise UnconvertibleError(
                "silt ends current rows with NULL, not with dbt_valid_to_current",
                "Remove the setting, import again, and fill the end in a view",
            )
        if self._get("strategy") not in ("check", "timestamp"):
            raise UnconvertibleError(f"silt lacks the strategy {self._get('strategy')}")
        given = self._config.snapshot_meta_column_names
        names = {
            n: sql_name(getattr(given, n) or n)
            for n in ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
        }
        keys, updated_at = self._columns("unique_key"), self._columns("updated_at")
        options = [f"unique_key {listed(keys)}"]
        if checks := self._get("strategy") == "check":
            is_all = self._get("check_cols") == "all"
            options.append(f"columns {'*' if is_all else listed(self._columns('check_cols'))}")
        if updated_at:
            options += [f"updated_at_name {updated_at[0]}", "updated_at_as_valid_from true"]
            digest = " || '|' || ".join(f"coalesce({key}::TEXT, '')" for key in keys + updated_at)
            self._model.query = (
                f"SELECT\n  *,\n  md5({digest}) AS {names['dbt_scd_id']},\n"
                f"  {updated_at[0]} AS {names['dbt_updated_at']}\nFROM (\n{self._model.query}\n)"
            )
        else:
            options.append("execution_time_as_valid_from true")
            self._conversion.note(
                self._model.origin,
                "Without updated_at, this snapshot lacks dbt_scd_id and dbt_updated_at",
                "Use the key with dbt_valid_from in their place",
            )
        options += [f"valid_{end}_name {names[f'dbt_valid_{end}']}" for end in ("from", "to")]
        if self._get("invalidate_hard_deletes") or self._get("hard_deletes") == "invalidate":
            options.append("invalidate_hard_deletes true")
        self._conversion.note(
            self._model.origin,
            "The history that dbt has gathered for this snapshot is not copied",
            "Keep dbt's table, since silt's history starts with its first run",
        )
        return clause(f"SCD_TYPE_2_BY_{'COLUMN' if checks else 'TIME'}", options)


def all_of(conditions: list[str]) -> str:
    return " AND ".join(f"({each})" if len(conditions) > 1 else each for each in conditions)
