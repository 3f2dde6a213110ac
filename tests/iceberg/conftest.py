import itertools

import pytest

from iceberg.peers import Engines, Moto, Rest, Unity

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def rest(tmp_path_factory):
    with Rest(tmp_path_factory.mktemp("rest")) as server:
        yield server


@pytest.fixture(scope="session")
def engines(tmp_path_factory, rest):
    engines = Engines(tmp_path_factory.mktemp("engines"), rest)
    yield engines
    engines.close()


@pytest.fixture(scope="session")
def unity(tmp_path_factory):
    with Unity(tmp_path_factory.mktemp("unity")) as server:
        root = f"file://{server.folder}/managed"
        server.call(f"{server.API}/catalogs", {"name": "uc", "storage_root": root})
        yield server


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with Moto(tmp_path_factory.mktemp("moto")) as server:
        yield server


@pytest.fixture
def schema(project):
    """The name of a schema that no other test has in a catalog."""
    project.environment["no_proxy"] = "127.0.0.1"
    return f"s{next(NUMBERS)}"
