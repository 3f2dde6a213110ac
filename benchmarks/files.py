from benchmarks.data import COLUMNS, payments
from benchmarks.measure import Bench, Contender, duckdb, report, silt


def _model(options: str) -> str:
    return f"""
        MODEL (name t.loaded, source FILES (path 'landing', {options}), kind APPEND);
        SELECT * FROM @source;"""


def _load(bench: Bench, file_format: str, rows: int) -> None:
    bench.model(_model(f"format {file_format}"))
    options = f"FORMAT {file_format}, FILE_SIZE_BYTES '100MB'"
    bench.run(duckdb(f"COPY ({payments(f'range({bench.scaled(rows)})')}) TO 'landing' ({options})"))
    print(f"  {bench.megabytes('landing'):.0f} MB")
    copy = f"COPY (FROM 'landing/*.{file_format}') TO 'copied.parquet'"
    costs = bench.compare(
        {
            "silt": Contender(silt("run"), lambda: bench.remove("warehouse")),
            "DuckDB COPY": Contender(
                duckdb(copy), lambda: (bench.folder / "copied.parquet").unlink(missing_ok=True)
            ),
        }
    )
    bench.check_equal(COLUMNS, ["t.loaded", "'copied.parquet'"])
    ratio = costs["silt"].seconds / costs["DuckDB COPY"].seconds
    report("times the COPY", ratio, "at most 1.25", ratio <= 1.25)


def load_json(bench: Bench) -> None:
    """loading 700 MB of JSON"""
    _load(bench, "json", 3_950_000)


def load_csv(bench: Bench) -> None:
    """loading 700 MB of CSV"""
    _load(bench, "csv", 7_500_000)


def few_among_many(bench: Bench) -> None:
    """10 new files beside 1,000,000 loaded ones"""
    count = 0

    def land(files: int) -> None:
        nonlocal count
        for number in range(count, count + files):
            folder = bench.folder / "landing" / f"{number // 1000:04}"
            if number % 1000 == 0:
                folder.mkdir(parents=True)
            (folder / f"events-{number:07}.json").write_text(f'{{"id": {number}}}\n')
        count += files

    bench.model(_model("format json, max_files_per_batch 50000"))
    land(bench.scaled(1_000_000))
    bench.run(silt("run"))
    state = "warehouse/t/loaded/_silt"
    state_mb = bench.megabytes(state)
    print(f"  {count:,} files loaded")
    find = ["find", "landing", "-type", "f", "-printf", r"%s %p\n"]
    costs = bench.compare(
        {"silt": Contender(silt("run"), lambda: land(10)), "find": Contender(find)}
    )
    bench.check_equal("id", ["t.loaded", f"range({count}) r(id)"])
    ratio = costs["silt"].seconds / costs["find"].seconds
    report("times the listing", ratio, "at most 2", ratio <= 2)
    report("memory in MB", costs["silt"].peak_mb, "under 500", costs["silt"].peak_mb < 500)
    written_kb = 1000 * (bench.megabytes(state) - state_mb) / bench.repeats
    print(f"  state written by a run: {written_kb:.1f} kB")
