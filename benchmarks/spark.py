"""Programs for Spark with Delta, on the same cores as silt."""

from benchmarks.measure import Command, python

SESSION = """
import os
from pyspark.sql import SparkSession
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
spark = SparkSession.builder.config(map={
    "spark.master": "local[*]",
    "spark.driver.memory": "8g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "FATAL",
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "2",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}).getOrCreate()
"""


def spark(program: str) -> Command:
    return python(SESSION + program)


def available_now(folder: str, columns: str) -> Command:
    """Loads the new JSON files of the folder into the table spark/bronze."""
    return spark(f"""
rows = spark.readStream.schema({columns!r}).json({folder!r})
writer = rows.writeStream.format("delta").option("checkpointLocation", "spark/checkpoint")
writer.trigger(availableNow=True).start(os.path.abspath("spark/bronze")).awaitTermination()
""")
