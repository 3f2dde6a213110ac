import pytest
from object_stores import Azurite, Proxy


@pytest.fixture(scope="session")
def azurite():
    with Azurite() as store:
        yield store


@pytest.fixture(params=["minio", "azurite"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bucket(store, project):
    bucket = store.new_bucket()
    bucket.hold(project)
    return bucket


@pytest.fixture
def proxy(bucket, project):
    with Proxy(bucket.store) as proxy:
        project.environment |= proxy.variables()
        yield proxy
