import pytest
from object_stores import SECRET

from .emulator import Kinesalite, Proxy


@pytest.fixture(scope="session")
def kinesis():
    with Kinesalite() as server:
        yield server


@pytest.fixture
def proxy(project, kinesis):
    """The project's connection `db` leads through it."""
    proxy = Proxy(kinesis.port)
    project.connect(f"kinesis://us-east-1?endpoint={proxy.url}")
    project.environment |= {"AWS_ACCESS_KEY_ID": "silt", "AWS_SECRET_ACCESS_KEY": SECRET}
    project.environment["no_proxy"] = "127.0.0.1"
    yield proxy
    proxy.close()
