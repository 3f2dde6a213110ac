"""Reading and writing the Delta tables that the program names."""

from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from silt.spark.faults import BatchError


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def read(spark: SparkSession, table: dict[str, Any]) -> DataFrame:
    return spark.read.format("delta").option("versionAsOf", table["version"]).load(table["path"])


def loosen(kind: DataType) -> DataType:
    """Without NOT NULL, to which Spark cannot cast."""
    if isinstance(kind, StructType):
        result = StructType()
        for field in kind.fields:
            result.add(field.name, loosen(field.dataType))
        return result
    if isinstance(kind, ArrayType):
        return ArrayType(loosen(kind.elementType))
    if isinstance(kind, MapType):
        return MapType(loosen(kind.keyType), loosen(kind.valueType))
    return kind


def convert(value: Column, have: DataType, want: DataType) -> Column:
    """A cast that matches the fields of structs by name."""
    if isinstance(have, StructType) and isinstance(want, StructType):
        value = f.when(value.isNotNull(), f.struct(*by_name(value.getField, have, want)))
    elif isinstance(have, ArrayType) and isinstance(want, ArrayType):
        items = have.elementType, want.elementType
        value = f.transform(value, lambda item: convert(item, *items))
    elif isinstance(have, MapType) and isinstance(want, MapType):
        items = have.valueType, want.valueType
        value = f.transform_values(value, lambda _, item: convert(item, *items))
    return value.cast(loosen(want))


def by_name(get: Any, have: StructType, want: StructType) -> list[Column]:
    """The fields of `want`, which are NULL where `have` lacks them."""
    present = {field.name.lower(): field for field in have.fields}
    values = []
    for field in want.fields:
        given = present.get(field.name.lower())
        value = f.lit(None).cast(loosen(field.dataType))
        if given is not None:
            value = convert(get(given.name), given.dataType, field.dataType)
        values.append(value.alias(field.name))
    return values


def columns_as(rows: DataFrame, schema: StructType) -> list[Column]:
    return by_name(lambda name: f.col(quote(name)), rows.schema, schema)


@dataclass
class Output:
    """An empty table with the model's layout. The program takes its files over."""

    spark: SparkSession
    path: str
    schema: StructType
    order: list[str]
    version: int = 0

    def append(self, rows: DataFrame) -> int:
        """Returns the version that holds the rows."""
        if not self.spark.read.format("delta").load(self.path).columns:
            raise BatchError(f"Spark does not see {self.path}. Both must reach it by this path.")
        rows = rows.select(*columns_as(rows, self.schema))
        if self.order:
            rows = rows.orderBy(*map(quote, self.order))
        # Delta would skip a commit without rows, but for a txn.
        writer = rows.write.format("delta").mode("append").option("txnAppId", "silt-staging")
        self.version += 1
        writer.option("txnVersion", self.version).save(self.path)
        return self.version
