"""Opens the session, reads a batch's inputs and writes its rows."""

import functools
import json
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from silt.spark.faults import SECRET_NAME, BatchError, UntranslatableError
from silt.spark.tables import Output, quote, read
from silt.spark.translate import view_names
from silt.spark.upsert import Rule, Upsert

# A Spark Connect server has been given these when it started.
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}
# The translation counts on these.
MEANINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.databricks.delta.stats.collect": "true",
    "spark.databricks.delta.autoCompact.enabled": "false",
}


@functools.cache
def open_session(settings_json: str) -> SparkSession:
    settings = json.loads(settings_json)
    builder = SparkSession.builder.appName("silt")
    if settings["connect"]:
        builder = builder.remote(settings["connect"])
    elif settings["master"]:
        builder = builder.master(settings["master"]).config(map=dict(DELTA))
        # What the JVM is started with stands on its command line.
        public = [pair for pair in settings["conf"].items() if not SECRET_NAME.search(pair[0])]
        conf = SparkConf(loadDefaults=False).setMaster(settings["master"]).setAll(public)
        SparkContext._ensure_initialized(conf=conf)
    else:
        raise BatchError("silt.yaml names no Spark. Add spark: {master: URL} or {connect: URL}.")
    session: SparkSession = builder.config(map=settings["conf"] | MEANINGS).getOrCreate()
    return session


def query_rows(spark: SparkSession, request: dict[str, Any], sql: str) -> DataFrame:
    """With the names and types that DuckDB gives the query's columns."""
    for name, view in view_names(request["tables"]).items():
        table = read(spark, request["tables"][name])
        table.withColumnRenamed("__silt_metadata", "_metadata").createOrReplaceTempView(view)
    columns = StructType.fromJson(request["columns"]).fields
    try:
        rows = spark.sql(sql).toDF(*(f"c{i}" for i in range(len(columns))))
        casts = (rows[f"c{i}"].cast(c.dataType).alias(c.name) for i, c in enumerate(columns))
        rows = rows.select(*casts)
        # Spark Connect analyses only when it is asked something.
        return rows.select(*map(quote, rows.columns))
    except (AnalysisException, ParseException) as error:
        raise UntranslatableError(str(error).split(" SQLSTATE")[0].rstrip(".")) from None


def run(request: dict[str, Any], sql: str) -> dict[str, Any]:
    spark = open_session(json.dumps(request["session"]))
    rows = query_rows(spark, request, sql)
    schema = StructType.fromJson(request["schema"])
    output = Output(spark, request["output"], schema, request["order"])
    if request["task"] == "append":
        output.append(rows)
        return {}
    upsert = Upsert(spark, Rule(**request["rule"]), output)
    return {"updated_version": upsert.run(rows, request["target"], request["verdicts"])}
