"""One broker and one registry for all tests here. `./dev test --all` installs them."""

import pytest
from stream_servers import Kafka, Registry


@pytest.fixture(scope="session")
def broker():
    with Kafka() as server:
        yield server


@pytest.fixture(scope="session")
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def kafka(broker, project):
    project.connect(broker.url)
    return broker
