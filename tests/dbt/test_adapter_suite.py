"""dbt's suite for adapters: each class of it that applies, and why the others do not."""

import importlib
import inspect
import pkgutil

import pytest

TOPICS = [
    "basic",
    "concurrency",
    "incremental",
    "python_model",
    "simple_seed",
    "simple_snapshot",
    "unit_testing",
    "utils",
    "utils.data_types",
]
# Classes, or their single tests.
LEFT_OUT = {
    "BaseDocsGenerate": "It expects Postgres's owners and types. See test_adapter.py.",
    "BaseDocsGenReferences": "The same.",
    "BaseGetCatalogForSingleRelation": "That optional method is not offered, nor by dbt-duckdb.",
    "BasePySparkTests": "Python models get DuckDB's relations, and not Spark's frames.",
    "BasePythonMetaGetTests": "Its models call Spark's createDataFrame.",
    "BaseBasicSeedTests.test_simple_seed_full_refresh_flag": "Replacing a table drops no view.",
    "BaseSeedConfigFullRefreshOn": "The same.",
    "BaseSeedSpecificFormats": "A table is a folder, and one of its seeds has dots in its name.",
    "BaseSimpleSeedWithBOM": "Its file is not in the package. test_adapter.py has such a seed.",
    "BaseSnapshotDbtValidToCurrent": "It expects an order of rows that its query does not ask for.",
    "BaseArrayUtils": "It is only the base of other classes.",
    "BaseDataTypeMacro": "The same.",
    "BaseCurrentTimestampNaive": "An adapter takes this or BaseCurrentTimestampAware.",
    "BaseEscapeSingleQuotesBackslash": "An adapter takes this or BaseEscapeSingleQuotesQuote.",
}
# The suite's models are written for Postgres and Spark. These are the same in DuckDB's spelling.
SPELLINGS = {
    ":00-0'": ":00+00'",
    "df.id > 5": "'id > 5'",
    "target.type == 'postgres'": "true",
    "'09/01/2023'": "'2023-09-01'",
    "'09/12/2023'": "'2023-09-12'",
    " default 'dummy_value'": "",
    "col.name: col.data_type": "col.name: {'VARCHAR': 'text', 'TIMESTAMP': "
    "'timestamp without time zone'}.get(col.dtype, col.dtype | lower)",
}
# What the suite leaves to each adapter.
FIXTURES = {
    "BaseCurrentTimestamps": {
        "expected_sql": None,
        "expected_schema": {
            "current_timestamp": "TIMESTAMP WITH TIME ZONE",
            "current_timestamp_in_utc_backcompat": "TIMESTAMP",
            "current_timestamp_backcompat": "TIMESTAMP",
        },
    },
    "BaseTypeFloat": {"project_config_update": {"flags": {"duckdb_float_as_double": True}}},
}


def respelled(text):
    for theirs, ours in SPELLINGS.items():
        text = text.replace(theirs, ours)
    return text


def base_classes():
    """The suite's Test classes only repeat these for Postgres."""
    for topic in TOPICS:
        package = f"dbt.tests.adapter.{topic}"
        for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
            module = importlib.import_module(f"{package}.{entry.name}")
            for name, member in vars(module).copy().items():
                if isinstance(member, str) and not name.startswith("__"):
                    setattr(module, name, respelled(member))
                is_own = inspect.isclass(member) and member.__module__ == module.__name__
                has_tests = is_own and any(each.startswith("test_") for each in dir(member))
                if has_tests and name.startswith("Base"):
                    yield name, member


@pytest.fixture(autouse=True)
def _respell_statements(project, monkeypatch):
    run = project.run_sql
    monkeypatch.setattr(
        project, "run_sql", lambda sql, *rest, **more: run(respelled(sql), *rest, **more)
    )


def constant(value):
    return pytest.fixture(scope="class")(lambda self: value)


for name, base in base_classes():
    if name not in LEFT_OUT:
        absent = {key.split(".")[1]: None for key in LEFT_OUT if key.startswith(f"{name}.")}
        fixtures = {key: constant(value) for key, value in FIXTURES.get(name, {}).items()}
        ours = name.replace("Base", "Test", 1)
        globals()[ours] = type(ours, (base,), absent | fixtures)
