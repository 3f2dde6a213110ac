"""Materialized views of the 22 TPC-H queries, while orders come and go with their line items."""

import statistics
from pathlib import Path

from benchmarks.measure import Bench, python_with_duckdb, report
from benchmarks.tpch import Query, Refresh, Result, State, Workspace

SHARE = 0.001
PERCENTAGES = (0.1, 10, 25)
# The newest orders that `views-auto` holds back, and so the most that it inserts or deletes.
HELD_BACK = 0.25
SCATTERED = f"hash({{key}}) % {round(1 / SHARE)}"

DUCKDB_QUERY = """
import duckdb, time
duckdb.execute("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
duckdb.execute("CREATE SCHEMA tpch")
for table, folder in {folders!r}.items():
    duckdb.execute(f"CREATE VIEW tpch.{{table}} AS FROM '{{folder}}/*.parquet'")
start = time.perf_counter()
duckdb.execute("CREATE TEMP TABLE result AS " + {sql!r})
print(time.perf_counter() - start)
duckdb.execute("COPY result TO '{result}'")
"""


def between(space: Workspace, low: float, high: float) -> str:
    return f"{{key}} > {space.key_at(low)} AND {{key}} <= {space.key_at(high)}"


def loaded(space: Workspace) -> State:
    """The state that all others come from. It lacks the newest orders and a scattered few."""
    return State("loaded", None, f"{between(space, 0, 1 - HELD_BACK)} AND {SCATTERED} <> 0")


def median(runs: list[Refresh]) -> Refresh:
    strategies = "/".join(sorted({run.strategy for run in runs}))
    return Refresh(statistics.median(run.seconds for run in runs), strategies)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def recompute(space: Workspace, state: State, query: Query) -> tuple[float, Result]:
    """DuckDB's time for the query alone, and its result."""
    folders = {table: str(path) for table, path in space.plain_files(state).items()}

    def make(folder: Path) -> None:
        folder.mkdir()
        result = folder / "result.parquet"
        program = DUCKDB_QUERY.format(folders=folders, sql=query.sql, result=result)
        command = python_with_duckdb(program)
        seconds = statistics.median(float(space.output(command)) for _ in range(repeats))
        (folder / "seconds").write_text(str(seconds))

    repeats = space.bench.repeats
    folder = space.once(f"duckdb/{state.name}/{query.name}-{repeats}-runs", make)
    return float((folder / "seconds").read_text()), space.result(
        query, f"'{folder}/result.parquet'"
    )


def race(space: Workspace, state: State) -> None:
    title = f"{SHARE:.1%} of the orders inserted and as many deleted, with {state.name} keys"
    print_heading(
        title, "Query", "Strategy", "Indexing, s", "silt, s", "DuckDB, s", "DuckDB / silt"
    )
    ratios: dict[Query, float] = {}
    for query in space.queries:
        theirs, expected = recompute(space, state, query)
        indexing = max(space.refresh(state, query, "auto").seconds for _ in range(2))
        ours = median([space.refresh(state, query, "auto") for _ in range(space.bench.repeats)])
        space.result(query).check(expected, query.name)
        ratio = theirs / ours.seconds
        times = f"{indexing:.2f}", f"{ours.seconds:.3f}", f"{theirs:.3f}", f"{ratio:.2f}"
        print_row(f"Q{query.number}", ours.strategy, *times)
        if "full" not in ours.strategy:
            ratios[query] = ratio

    print(f"\n  all {len(space.queries)} results agree")
    affected = [ratio for query, ratio in ratios.items() if query.is_affected]
    report("refreshed incrementally", len(ratios), "at least 18", len(ratios) >= 18)
    print(f"  of which read orders or lineitem: {len(affected)}")
    for which, values in (("them", list(ratios.values())), ("those that do", affected)):
        if values:
            mean = statistics.geometric_mean(values)
            least = 4 if state.name == "scattered" else 10
            report(f"geometric mean for {which}", mean, f"at least {least}", mean >= least)


def against_duckdb(bench: Bench) -> None:
    """TPC-H views at scale 10 after a change of 0.1%, beside DuckDB's recomputation"""
    space = Workspace(bench)
    rest = f"{between(space, 1 - HELD_BACK, 1 - SHARE)} AND {SCATTERED} <> 0"
    before = State("nearly-all", loaded(space), rest)
    states = [
        State("contiguous", before, between(space, 1 - SHARE, 1), between(space, 0, SHARE)),
        State("scattered", before, f"{SCATTERED} = 0", f"{SCATTERED} = 1"),
    ]
    for state in states:
        if bench.keys in (None, state.name):
            race(space, state)


def choice_of_strategy(bench: Bench) -> None:
    """TPC-H views at scale 1 with refresh auto, incremental and full, after 0.1% to 25%"""
    space = Workspace(bench)
    losses: dict[str, float] = {}
    for percentage in bench.shares or PERCENTAGES:
        share = min(percentage / 100, HELD_BACK)
        inserted = between(space, 1 - HELD_BACK, 1 - HELD_BACK + share)
        state = State(f"share-{share:g}", loaded(space), inserted, between(space, 0, share))
        title = f"{100 * share:g}% of the orders inserted and as many deleted"
        times = "auto, s", "incremental, s", "full, s"
        print_heading(title, "Query", "Choice", *times, "auto / better")
        for query in space.queries:
            runs: dict[str, list[Refresh]] = {"full": [], "incremental": [], "auto": []}
            results = {}
            for _ in range(2):
                space.refresh(state, query, "incremental")
            for _ in range(bench.repeats):
                for mode, each in runs.items():
                    each.append(space.refresh(state, query, mode))
                    if mode not in results:
                        results[mode] = space.result(query)
                        results[mode].check(results["full"], f"{query.name} with refresh {mode}")
            full, incremental, auto = map(median, runs.values())
            loss = auto.seconds / min(incremental.seconds, full.seconds)
            losses[f"Q{query.number} at {100 * share:g}%"] = loss
            seconds = [f"{run.seconds:.3f}" for run in (auto, incremental, full)]
            print_row(f"Q{query.number}", auto.strategy, *seconds, f"{loss:.2f}")

    worst = max(losses, key=lambda case: losses[case])
    print(f"\n  all {len(losses)} results agree")
    report(
        f"auto over the better, at worst ({worst})",
        losses[worst],
        "at most 1.3",
        losses[worst] <= 1.3,
    )
