"""Run `backstory serve` and `backstory worker` as an operator does."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import httpx2 as httpx
import pytest
from support import COMMAND, PATIENCE, ask, wait_until

from backstory import Memory


def environment(user, home=None):
    """Nothing of the person who runs the tests."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    return kept | {
        "HOME": str(user),
        "USERPROFILE": str(user),
        "BACKSTORY_HOME": str(home or user / "store"),
        "BACKSTORY_EMBEDDINGS": "off",
    }


class Process:
    greeting = "Working"

    def __init__(self, env, *args):
        self.env, self.args = env, list(map(str, args))
        self._log = Path(tempfile.mkdtemp(dir=env["HOME"]), "log")
        self.start()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def start(self):
        with self._log.open("w") as log:
            command = [COMMAND, *self.args]
            self.process = subprocess.Popen(command, env=self.env, cwd=self.env["HOME"], stderr=log)

    def ready(self):
        wait_until(lambda: re.search(self.greeting, self.log) or self.process.poll() is not None)
        assert re.search(self.greeting, self.log), self.log

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE)

    def __enter__(self):
        try:
            self.ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_exception):
        self.kill()


class Server(Process):
    greeting = r"Serving on (\S+:(\d+))\n"

    def __init__(self, env, *args):
        pytest.importorskip("prometheus_client", reason="needs the extra `server`")
        super().__init__(env, "serve", "--port", 0, *args)

    def ready(self):
        super().ready()
        self.url, self.port = re.search(self.greeting, self.log).groups()
        self.args[2] = self.port  # for when it is started again

    def token(self, *grants):
        return ask("token", "create", "test", *grants, env=self.env)["token"]

    def memory(self, *grants):
        return Memory(self.url, token=self.token(*grants))

    def request(self, method, path, token=None, *, headers=(), **options):
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        options = {
            "headers": bearer | dict(headers),
            "timeout": PATIENCE,
            "verify": False,
        } | options
        return httpx.request(method, self.url + path, **options)

    def get(self, path, token=None, **options):
        return self.request("GET", path, token, **options)

    def post(self, path, token=None, **options):
        return self.request("POST", path, token, **options)
