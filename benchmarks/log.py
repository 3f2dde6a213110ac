import statistics

from benchmarks.measure import Bench, report, silt

# Whole checkpoint intervals, so that each table pays for its share of checkpoints.
APPENDS = 20


def append_to_old_log(bench: Bench, properties: str = "") -> None:
    """opening a table and appending at commit 5,000, against commit 100"""
    ages = {"young": 100, "old": max(100, bench.scaled(5000))}
    bench.write("silt.yaml", "name: bench\n")
    for name, commits in ages.items():
        inserts = "".join(f"INSERT INTO t.{name} VALUES ({i});\n" for i in range(1, commits + 1))
        bench.write("fill.sql", f"CREATE TABLE t.{name} (id BIGINT) {properties};\n{inserts}")
        bench.run(silt("sql", "-f", "fill.sql"))
    seconds: dict[str, list[float]] = {name: [] for name in ages}
    for _ in range(APPENDS * bench.repeats):
        for name in ages:
            ages[name] += 1
            cost = bench.run(silt("sql", f"INSERT INTO t.{name} VALUES ({ages[name]})"))
            seconds[name].append(cost.seconds)
    for name, commits in ages.items():
        first = commits - len(seconds[name])
        print(f"  mean append from commit {first:<6}{statistics.mean(seconds[name]):8.3f} s")
        bench.check_equal("id", [f"t.{name}", f"range(1, {commits + 1}) r(id)"])
    ratio = statistics.mean(seconds["old"]) / statistics.mean(seconds["young"])
    report("times the young table's cost", ratio, "at most 1.5", ratio <= 1.5)
