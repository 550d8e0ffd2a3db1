import uuid
from contextlib import contextmanager

import pytest
from server.servers import Server, environment


@contextmanager
def _serving(user, home=None):
    """One for many tests, as starting it is slow. Each test keeps to banks of its own."""
    with Server(environment(user, home), "--rate-limit", 0) as server:
        server.token("--read", "nothing")
        yield server
        assert "Traceback" not in server.log


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with _serving(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def database_server(tmp_path_factory, postgres):
    with _serving(tmp_path_factory.mktemp("server"), postgres.create_database()) as server:
        yield server


@pytest.fixture(params=["server", "database_server"])
def either(request):
    """A server on each back end in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def bank():
    return f"user-{uuid.uuid4().hex[:8]}"
