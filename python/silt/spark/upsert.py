"""INCREMENTAL_BY_UNIQUE_KEY, with the meaning that src/table/upsert.h gives it."""

from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import StructField

from silt.spark.faults import BatchError, KeyTieError
from silt.spark.tables import Output, columns_as, read

EXACT_TIMES = """map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS',
    'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"""


@dataclass
class Rule:
    keys: list[str]
    order_by: list[str]
    takes_change_rows: bool
    deletes_missing: bool
    partition_columns: list[str]


def sort_key(alias: str, columns: list[str]) -> str:
    """One value that sorts as these do together, with NULL lowest."""
    return "struct(" + ", ".join(f"{alias}.{column}" for column in columns) + ")"


class Upsert:
    """The table's columns are named c0, c1 and so on, so that no name of the user's enters SQL."""

    def __init__(self, spark: SparkSession, rule: Rule, output: Output) -> None:
        self.spark, self.rule, self.output = spark, rule, output
        names = [name.lower() for name in output.schema.names]
        self.columns = [f"c{i}" for i in range(len(names))]
        self.keys = [f"c{names.index(name.lower())}" for name in rule.keys]
        self.order = [f"c{names.index(name.lower())}" for name in rule.order_by]

    def numbered(self, rows: DataFrame, **others: str) -> DataFrame:
        extras = [f.col(column) for column in others.values()]
        typed = zip(columns_as(rows, self.output.schema), self.output.schema.fields, strict=True)
        values = rows.select(*(self.as_stored(value, field) for value, field in typed), *extras)
        return values.toDF(*self.columns, *others)

    def as_stored(self, value: Column, field: StructField) -> Column:
        """An empty partition value is read back as NULL."""
        has_length = field.dataType.typeName() in ("string", "binary")
        is_partition = field.name in self.rule.partition_columns
        return f.when(f.length(value) > 0, value) if has_length and is_partition else value

    def same_key(self, left: str, right: str) -> str:
        return " AND ".join(f"{left}.{key} <=> {right}.{key}" for key in self.keys)

    def comparable(self, alias: str) -> str:
        """The whole row. Spark cannot compare maps."""
        values = []
        for column, field in zip(self.columns, self.output.schema.fields, strict=True):
            value = f"{alias}.{column}"
            has_map = "map<" in field.dataType.simpleString()
            values.append(f"to_json({value}, {EXACT_TIMES}) AS {column}" if has_map else value)
        return f"struct({', '.join(values)})"

    def newest(self, rows: str, order: list[str]) -> str:
        """A row for each key, which `is_tied` if another is as new and differs."""
        keys = ", ".join(self.keys)
        rank = f"rank() OVER (PARTITION BY {keys} ORDER BY {sort_key('r', order)} DESC)"
        row = self.comparable("r")
        return f"""SELECT * FROM (
            SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY {keys}) AS number,
                NOT min({row}) OVER (PARTITION BY {keys}) <=> max({row}) OVER (PARTITION BY {keys})
                    AS is_tied
            FROM (SELECT *, {rank if order else 1} AS place FROM {rows} r) r WHERE place = 1
        ) WHERE number = 1"""

    def reduced(self, rows: DataFrame) -> DataFrame:
        """A row for each key, with is_tied, is_delete and is_reborn."""
        columns = ", ".join(f"r.{column}" for column in self.columns)
        if not self.rule.takes_change_rows:
            self.numbered(rows).createOrReplaceTempView("silt_rows")
            return self.spark.sql(
                f"""SELECT {columns}, is_tied, false AS is_delete, false AS is_reborn
                FROM ({self.newest("silt_rows", self.order)}) r"""
            )
        changes = self.numbered(rows, change_type="_change_type", sequence="_sequence")
        changes.persist().createOrReplaceTempView("silt_rows")
        takes_back = f"{self.same_key('r', 'd')} AND d.sequence > r.sequence"
        if self.order:
            is_as_new = f"{sort_key('d', self.order)} >= {sort_key('r', self.order)}"
            takes_back += f" AND (d.{self.order[0]} IS NULL OR {is_as_new})"
        order = [*self.order, "sequence"]
        return self.spark.sql(
            f"""WITH removals AS (
                SELECT * FROM silt_rows WHERE change_type IN ('delete', 'update_preimage')),
            standing AS (SELECT * FROM silt_rows r ANTI JOIN removals d ON {takes_back}
                WHERE r.change_type IN ('insert', 'update_postimage')),
            kept AS ({self.newest("standing", order)}),
            gone AS (SELECT * FROM removals r ANTI JOIN kept k ON {self.same_key("r", "k")}),
            deletions AS (SELECT {", ".join(self.keys)}, min(sequence) AS sequence FROM removals
                WHERE change_type = 'delete' GROUP BY ALL)
            SELECT {columns}, is_tied, false AS is_delete,
                coalesce(d.sequence < r.sequence, false) AS is_reborn
            FROM kept r LEFT JOIN deletions d ON {self.same_key("r", "d")}
            UNION ALL SELECT {columns}, false, true, false FROM ({self.newest("gone", order)}) r"""
        )

    def verdict(self) -> str:
        """What becomes of the stored row t, given the batch's row b."""
        is_older = is_dated = "false"
        if self.order:
            is_older = f"{sort_key('b', self.order)} < {sort_key('t', self.order)}"
            is_dated = f"b.{self.order[0]} IS NOT NULL"
        return f"""CASE WHEN b.is_delete IS NULL THEN 'remove'
            WHEN t.file IS NULL THEN if(b.is_delete, 'keep', 'insert')
            WHEN b.is_delete THEN if({is_dated} AND {is_older}, 'keep', 'remove')
            WHEN {is_older} AND NOT b.is_reborn THEN 'keep'
            WHEN {self.comparable("b")} <=> {self.comparable("t")} THEN 'keep'
            ELSE 'replace' END"""

    def example_key(self, rows: DataFrame) -> str | None:
        texts = (f"coalesce(cast({key} AS STRING), 'NULL')" for key in self.keys)
        for row in rows.selectExpr(*texts).limit(1).collect():
            return ", ".join(f"{n} = {v}" for n, v in zip(self.rule.keys, row, strict=True))
        return None

    def refuse_ties(self, batch: DataFrame) -> None:
        if key := self.example_key(batch.where("is_tied")):
            names = ", ".join(self.rule.order_by)
            raise KeyTieError(
                f"rows of this batch share the key {key} and differ, "
                + (f"with the same {names}" if names else "with nothing to order them")
                + ". Fix the input, or name a column in order_by that says which row is newer."
            )

    def write(self, rows: DataFrame) -> int:
        return self.output.append(rows.select(*self.columns).toDF(*self.output.schema.names))

    def judge(self, batch: DataFrame, target: dict[str, Any], path: str) -> DataFrame:
        """The verdicts are written down, so that all that follows sees the same ones."""
        stored = read(self.spark, target)
        stored = self.numbered(stored, file="_metadata.file_path", position="_metadata.row_index")
        stored.createOrReplaceTempView("silt_stored")
        batch.createOrReplaceTempView("silt_batch")
        keys = ", ".join(f"coalesce(b.{key}, t.{key})" for key in self.keys)
        join = "FULL JOIN" if self.rule.deletes_missing else "LEFT JOIN"
        self.spark.sql(
            f"""SELECT * FROM (
                SELECT b.*, t.file, t.position, {self.verdict()} AS verdict,
                    count(b.is_delete) OVER (PARTITION BY {keys}) AS matches
                FROM silt_batch b {join} silt_stored t ON {self.same_key("b", "t")}
            ) WHERE verdict <> 'keep' OR matches > 1"""
        ).write.format("delta").save(path)
        verdicts = self.spark.read.format("delta").load(path)
        if key := self.example_key(verdicts.where("matches > 1 AND is_delete IS NOT NULL")):
            raise BatchError(
                f"the table holds several rows with the key {key}. Delete all but one, or rebuild "
                "the model with --full-refresh."
            )
        return verdicts

    def run(self, rows: DataFrame, target: dict[str, Any] | None, verdicts_path: str) -> int | None:
        """Returns the version of the output that holds the new states of replaced rows."""
        batch = self.reduced(rows).persist()
        try:
            self.refuse_ties(batch)
            if target is None:
                self.write(batch.where("NOT is_delete"))
                return None
            verdicts = self.judge(batch, target, verdicts_path)
            self.write(verdicts.where("verdict = 'insert'"))
            return self.write(verdicts.where("verdict = 'replace'"))
        finally:
            batch.unpersist()
            self.spark.catalog.dropTempView("silt_rows")
