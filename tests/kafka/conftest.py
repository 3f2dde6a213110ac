"""One broker for all tests here. `./dev test --all` installs it."""

import pytest
from stream_servers import Kafka


@pytest.fixture(scope="session")
def broker():
    with Kafka() as server:
        yield server


@pytest.fixture
def kafka(broker, project):
    project.connect(broker.url)
    return broker
