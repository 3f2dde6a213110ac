import pytest
from harness import Project
from object_stores import Minio
from servers import Mariadb, Mysql, Postgres


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with Mysql() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with Mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with Minio() as store:
        yield store
