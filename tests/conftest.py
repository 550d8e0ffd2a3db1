import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

import postgres_server  # noqa: E402
import support  # noqa: E402
from scripted_model import ScriptedModel  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

CLIENT_VARIABLES = (
    "BACKSTORY_",
    "CLAUDE_",
    "CODEX_",
    "GEMINI_",
    "CURSOR_",
    "OPENCODE_",
    "COPILOT_",
    "APPDATA",
    "GIT_",
    "XDG_",
)
MODEL_VARIABLES = ("ANTHROPIC_", "OPENAI_", "OLLAMA_")


def pytest_addoption(parser):
    wider = "run the tests of ranking, reflect and distillation on PostgreSQL too"
    parser.addoption("--all-on-postgres", action="store_true", help=wider)


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    asked = metafunc.config.getoption("all_on_postgres") and marked("on_postgres_if_asked")
    if (marked("on_postgres") or asked) and not marked("folder_only"):
        metafunc.parametrize("back_end", ["folder", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def back_end(request, home, monkeypatch):
    name = getattr(request, "param", "folder")
    if name == "postgres":
        monkeypatch.setenv("BACKSTORY_HOME", url := request.getfixturevalue("shared_database"))
        postgres_server.empty(url)
    return name


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The store's folder. Every test gets its own, and its own HOME, which is where it starts."""
    user = tmp_path / "user"
    user.mkdir()
    for name in list(os.environ):
        if name.startswith(CLIENT_VARIABLES + MODEL_VARIABLES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("USERPROFILE", str(user))
    monkeypatch.setenv("BACKSTORY_HOME", str(user / ".backstory"))
    monkeypatch.setenv("BACKSTORY_EMBEDDINGS", "off")
    # Or each of some hundred processes compiles the package again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(user)
    yield user / ".backstory"
    support.wait_until(lambda: not support.workers(tmp_path))


@pytest.fixture(autouse=True)
def worker(request, monkeypatch):
    if request.node.get_closest_marker("real_worker"):
        monkeypatch.setattr(support, "REAL_WORKER", True)


@pytest.fixture
def repo(tmp_path):
    """A repository whose project is named shop."""
    return support.make_repo(tmp_path / "shop")


@pytest.fixture
def scripted(home, monkeypatch):
    """A scripted server, named in the environment as the model to use."""
    with ScriptedModel() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="session")
def postgres():
    """A real server, started once for the run."""
    pytest.importorskip("psycopg", reason="needs the extra `server`")
    with ExitStack() as stack:
        try:
            server = stack.enter_context(postgres_server.Postgres())
        except postgres_server.Unavailable as reason:
            pytest.skip(str(reason))
        yield server


@pytest.fixture(scope="session")
def shared_database(postgres):
    """Emptying one is quicker than making one for each test."""
    return postgres.create_database()


@pytest.fixture
def database(postgres):
    """The URL of an empty database, which is this test's own."""
    from backstory.store.postgres.database import connect

    yield (url := postgres.create_database())
    connect(url).close()
    postgres.drop_database(url)
