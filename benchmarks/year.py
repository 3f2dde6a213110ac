"""Whether storage stays bounded when no one looks after it."""

import os
import random

from benchmarks.measure import Bench, report, silt

KEYS = 20_000
ROWS_PER_HOUR = 200
DAY_NS = 24 * 3600 * 10**9

# Tombstones have the real time in them, so their seven days would never pass. The 30 days of the
# log, which go by its files' times, are what keeps a file under the default settings too.
MODEL = """
MODEL (
  name t.m,
  source FILES (path 'landing', max_files_per_batch 1, clean_source delete),
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id),
  physical_properties (delta.deletedFileRetentionDuration = '0 seconds')
);
SELECT id, hour, md5((id + hour)::VARCHAR) AS payload FROM @source;
"""


def pass_day(bench: Bench) -> None:
    for path in (bench.folder / "warehouse").rglob("*"):
        then_ns = path.stat().st_mtime_ns - DAY_NS
        os.utime(path, ns=(then_ns, then_ns))


def hourly_upserts(bench: Bench) -> None:
    """Disk use over a simulated year of hourly upserts, with no VACUUM."""
    bench.model(MODEL)
    chance = random.Random(1)
    last_hour: dict[int, int] = {}
    megabytes = []
    days = bench.scaled(365)
    for day in range(days):
        for hour in range(24 * day, 24 * day + 24):
            ids = chance.sample(range(KEYS), ROWS_PER_HOUR if hour else KEYS)
            last_hour.update(dict.fromkeys(ids, hour))
            rows = "".join(f"{id_},{hour}\n" for id_ in ids)
            bench.write(f"landing/{hour:05}.csv", f"id,hour\n{rows}")
        bench.run(silt("run"))
        megabytes.append(bench.megabytes("warehouse"))
        if (day + 1) % 30 == 0:
            print(f"  most up to day {day + 1:3}{max(megabytes[-30:]):9.1f} MB", flush=True)
        pass_day(bench)
    expected = f"{len(last_hour)},{sum(id_ * hour for id_, hour in last_hour.items())}"
    if bench.query("SELECT count(*), sum(id * hour) FROM t.m") != expected:
        raise SystemExit("the table does not have the last row of each key")
    quarter = max(days // 4, 1)
    second, last = megabytes[quarter : 2 * quarter], megabytes[-quarter:]
    ratio = (sum(last) / len(last)) / (sum(second or last) / len(second or last))
    report("mean of the last quarter against the second", ratio, "about 1", ratio < 1.15)
