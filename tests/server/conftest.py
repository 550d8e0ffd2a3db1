import uuid

import pytest
from server.servers import Server, environment


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One for many tests, as starting it is slow. Each test keeps to banks of its own."""
    pytest.importorskip("prometheus_client", reason="the extra `server` is not installed")
    with Server(environment(tmp_path_factory.mktemp("server")), "--rate-limit", 0) as server:
        server.token("--read", "nothing")
        yield server
        assert "Traceback" not in server.log


@pytest.fixture
def bank():
    return f"user-{uuid.uuid4().hex[:8]}"
