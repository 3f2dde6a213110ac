"""Runs Python code, a JSON string a line, in the environment of tools/iceberg.sh.

The code sees `spark`, whose catalog `rest` is the server at the first argument, and `duck()`.
"""

import importlib.util
import json
import os
import sys
import traceback
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

URI, FOLDER, JAR = sys.argv[1:]
SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraClassPath": JAR,
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.log.level": "FATAL",
    "spark.local.dir": FOLDER,
    "spark.sql.warehouse.dir": f"{FOLDER}/warehouse",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.rest": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.rest.type": "rest",
    "spark.sql.catalog.rest.uri": URI,
    "spark.sql.catalog.rest.cache-enabled": "false",
    "spark.sql.catalog.rest.io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}


def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(importlib.util.find_spec(f"duckdb_extension_{name}").origin).parent
        connection.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    connection.execute("SET TimeZone = 'UTC'")
    connection.execute(
        f"ATTACH '' AS rest (TYPE iceberg, ENDPOINT '{URI}', AUTHORIZATION_TYPE 'none')"
    )
    return connection


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
    for line in sys.stdin:
        try:
            exec(json.loads(line), {"spark": spark, "duck": duck})
            fault = None
        except Exception:
            fault = traceback.format_exc()[:6000]
        print(json.dumps(fault), file=answers, flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
