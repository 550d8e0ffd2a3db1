"""The examples of docs/server.md and docs/postgres.md run as they are written."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

import httpx2 as httpx
import pytest
from postgres_server import sql
from support import COMMAND, PATIENCE, ask, recalled

from backstory import Memory

ROOT = Path(__file__).parents[2]
NOTE = "We deploy with Ansible."

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")


def block(page, holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    [found] = [text for text in blocks if holding in text]
    return found


def with_programs(*folders):
    path = os.pathsep.join([*map(str, folders), str(Path(COMMAND).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path}


def shell(script, env):
    return subprocess.check_output(["sh", "-ec", script], env=env, text=True, timeout=PATIENCE)


async def python(source, **names):
    exec(f"async def example():\n{textwrap.indent(source, '    ')}    return locals()", names)
    return await names["example"]()


async def test_the_servers_examples_run(database_server):
    url, usual = database_server.url, "http://127.0.0.1:8420"
    env = database_server.env | {"PATH": with_programs()["PATH"]}
    token = shell(block("server.md", "token list").splitlines()[0], env).strip()
    client = block("server.md", "user.retain").replace(usual, url)
    assert (await python(client, token=token))["hits"][0].text == NOTE

    await Memory().retain("The depot closes early.")
    await python(block("server.md", ".import_("), Memory=Memory, url=url, token=token)
    assert (await Memory(url, token=token).status(bank_id="user-42")).records == {"note": 2}
    if shutil.which("curl"):
        curl = block("server.md", "curl").replace(usual, url)
        assert NOTE in shell(curl, env | {"TOKEN": token})


def test_a_plain_role_can_set_up_back_up_and_restore(postgres):
    def address(role, name):
        return postgres.url(name).replace("//postgres:", f"//{role}:")

    env = with_programs(postgres.programs) | {"OLD": address("app", "backstory")}
    env |= {"NEW": address("app", "restored"), "BACKSTORY_HOME": env["OLD"]}
    setup = block("postgres.md", "CREATE ROLE").replace("…", postgres.password)
    for script in (setup, setup.partition("\n")[2].replace("backstory", "restored")):
        psql = [postgres.programs / "psql", "-v", "ON_ERROR_STOP=1", postgres.url()]
        subprocess.run(psql, input=script, text=True, check=True, capture_output=True)
    shell(f"backstory capture '{NOTE}' --bank user-42; backstory token create app --read a", env)

    shell(block("postgres.md", "pg_dump"), env)
    restored = {"BACKSTORY_HOME": env["NEW"]}
    assert recalled("deploy", "--bank", "user-42", env=restored) == [NOTE]
    assert [token["name"] for token in ask("token", "list", env=restored)["tokens"]] == ["app"]
    ask("capture", "The depot closes early.", "--bank", "user-43", env=restored)
    assert sql(env["NEW"], "SELECT count(*) FROM backstory.chores") == [(2,)]


def test_one_command_serves_a_database_of_its_own_and_keeps_it(postgres):
    def answer(folder, method, **arguments):
        script = ROOT / "examples" / "serve_on_postgres.sh"
        command = ["sh", script, folder, "--port", "0"]
        options = {"env": with_programs(), "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, start_new_session=True, **options) as server:
            try:
                url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
                return httpx.post(f"{url}/v1/{method}", json=arguments, timeout=PATIENCE).json()
            finally:
                os.killpg(server.pid, signal.SIGTERM)

    with tempfile.TemporaryDirectory(suffix=" db") as folder:  # short, as a socket's path must be
        os.chmod(folder, 0o755)
        Path(folder, "programs").mkdir()
        Path(folder, "programs", "bin").symlink_to(postgres.programs)  # so that it fetches nothing
        answer(folder, "retain", text=NOTE)
        assert not Path(folder, "data", "postmaster.pid").exists()
        assert answer(folder, "recall", query="deploy")["hits"][0]["text"] == NOTE
    assert not Path.home().joinpath(".backstory", "projects").exists()
