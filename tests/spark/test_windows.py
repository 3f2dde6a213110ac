"""Random streams, out of order, give the same tables in silt and in Spark Structured Streaming."""

import datetime
import json
import random

import pytest
from pyspark.sql import functions

pytestmark = pytest.mark.xdist_group("spark")

BATCHES = 6
AGGREGATES = "count(*) AS n, sum(value) AS total, max(value) AS top"
CASES = [
    (1, "size", "append"),
    (2, "slide", "append"),
    (3, "gap", "append"),
    (4, "size", "update"),
    (5, "slide", "update"),
    (6, "slide", "complete"),
    (7, "gap", "complete"),
    (8, "repeats", "append"),
]


def random_batch(chance, number):
    """Times fall on whole ten seconds, so that many meet a window's end or the watermark."""
    start = datetime.datetime(2024, 1, 15, 23, 57) + datetime.timedelta(seconds=100 * number)
    for _ in range(chance.randint(5, 25)):
        time = start + datetime.timedelta(seconds=10 * round(chance.gauss(0, 9)))
        time += datetime.timedelta(microseconds=chance.choice([0, 0, 0, 1, -1, 999]))
        yield {"ts": time.isoformat(), "who": chance.choice("abc"), "value": chance.randint(0, 9)}


def plans(chance, shape, mode, events):
    """The model's kind and query, and the same as a Spark stream."""
    delay, size = (f"{chance.choice([20, 30, 60])} seconds" for _ in range(2))
    # Spark drops late rows from complete sessions, though from no other complete windows.
    delay = "1 day" if (shape, mode) == ("gap", "complete") else delay
    events = events.withWatermark("ts", delay)
    if shape == "repeats":
        kind = f"APPEND (unique_key (who, value), time_column ts, watermark '{delay}')"
        unique = events.dropDuplicatesWithinWatermark(["who", "value"])
        return kind, "SELECT who, value, ts FROM @source", unique.select("who", "value", "ts")
    options, window = {
        "size": (f"size '{size}'", functions.window("ts", size)),
        "slide": (f"size '70 seconds', slide '{size}'", functions.window("ts", "70 seconds", size)),
        "gap": (f"gap '{size}'", functions.session_window("ts", size)),
    }[shape]
    kind = f"WINDOWED (time_column ts, watermark '{delay}', {options}, output_mode {mode})"
    query = f"SELECT window_start, window_end, who, {AGGREGATES} FROM @source GROUP BY ALL"
    grouped = events.groupBy(window, "who").agg(*map(functions.expr, AGGREGATES.split(", ")))
    name = grouped.columns[0]
    return kind, query, grouped.select(f"{name}.start", f"{name}.end", *grouped.columns[1:])


@pytest.mark.parametrize(("seed", "shape", "mode"), CASES)
def test_same_tables_after_each_batch(project, spark, seed, shape, mode):
    chance = random.Random(seed)
    landing = project.folder / "landing"
    landing.mkdir()
    events = spark.readStream.schema("ts TIMESTAMP, who STRING, value LONG").json(str(landing))
    kind, query, frame = plans(chance, shape, mode, events)
    source = "FILES (path 'landing', schema_hints (ts TIMESTAMP))"
    project.write("models/m.sql", f"MODEL (name t.m, source {source}, kind {kind}); {query};")
    table = {}

    def take(batch, _number):
        micros = [
            functions.unix_micros(name) if kind == "timestamp" else name
            for name, kind in batch.dtypes
        ]
        rows = batch.select(*micros).collect()
        if mode == "complete":
            table.clear()
        table.update({tuple(row[:3]): tuple(row) for row in rows})

    writer = frame.writeStream.outputMode(mode).foreachBatch(take)
    stream = writer.option("checkpointLocation", str(project.folder / "checkpoint")).start()
    try:
        for number in range(BATCHES):
            # Which of one batch's repeats Spark keeps is not defined, so it gets them in order.
            batch = sorted(random_batch(chance, number), key=lambda event: event["ts"])
            if shape != "repeats":
                chance.shuffle(batch)
            lines = "".join(json.dumps(event) + "\n" for event in batch)
            project.write("next", lines).rename(landing / f"{number}.json")
            project.silt("run")
            stream.processAllAvailable()
            ours = project.arrow("FROM t.m")
            numbers = [c.cast("int64") if "time" in str(c.type) else c for c in ours.columns]
            rows = zip(*(column.to_pylist() for column in numbers), strict=True)
            assert sorted(rows) == sorted(table.values()), f"{kind}, after batch {number}"
    finally:
        stream.stop()
    assert len(table) > 5
