"""The clients whose settings are unlike Claude Code's, and those that setup does not know."""

import json
from pathlib import Path

import pytest
from support import COMMAND, HOOK, ask, run, write

from backstory.clients.table import CLIENTS
from backstory.setup.plan import plan_setup, plan_uninstall, wired

OPENCODE = Path(".config/opencode")
PLUGIN = OPENCODE / "plugins/backstory.js"


def read(path):
    return json.loads(Path(path).read_bytes())


@pytest.mark.parametrize("client", CLIENTS)
def test_what_a_client_will_run_can_be_read_back(client, tmp_path):
    assert (wired(client).hooks, wired(client).server) == ({}, [])
    home = tmp_path / 'Ana\'s "store"'
    plan_setup([client], home).apply()

    words = [Path(HOOK).as_posix(), client, "--home", home.as_posix()]
    assert wired(client).hooks == dict.fromkeys(CLIENTS[client].hooks.events, words)
    assert wired(client).server[:2] == [COMMAND, "mcp"]
    assert plan_setup([client], home).changes == []
    plan_uninstall(home).apply()
    assert not list(Path().iterdir())


def test_cursor_gets_a_version_plain_hooks_and_a_server_that_knows_the_workspace(home):
    plan_setup(["cursor"], home).apply()

    settings = read(".cursor/hooks.json")
    assert settings["version"] == 1
    assert all(
        [set(hook) - {"matcher"} for hook in hooks] == [{"command", "timeout"}]
        for hooks in settings["hooks"].values()
    )
    assert settings["hooks"]["postToolUse"][0]["matcher"] == "Shell|Write"
    assert read(".cursor/mcp.json")["mcpServers"]["backstory"]["args"][-1] == "${workspaceFolder}"

    settings["hooks"]["stop"].append(theirs := {"command": "say done"})
    write(Path(".cursor/hooks.json"), json.dumps(settings))
    plan_uninstall(home).apply()
    assert read(".cursor/hooks.json") == {"version": 1, "hooks": {"stop": [theirs]}}


def test_opencode_gets_its_server_in_one_file_even_if_another_appears(tmp_path):
    write(OPENCODE / "opencode.jsonc", "{}")
    plan_setup(["opencode"], tmp_path / "store").apply()
    assert read(OPENCODE / "opencode.jsonc")["mcp"]["backstory"] == {
        "type": "local",
        "codemode": False,
        "command": [COMMAND, "mcp"],
        "environment": {"BACKSTORY_HOME": str(tmp_path / "store")},
    }
    write(OPENCODE / "opencode.json", "{}")
    assert plan_setup(["opencode"], tmp_path / "store").changes == []


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("XDG_CONFIG_HOME", "moved/opencode"), ("OPENCODE_CONFIG_DIR", "moved")],
)
def test_opencodes_settings_move_with_its_variables(home, monkeypatch, variable, folder):
    monkeypatch.setenv(variable, str(Path("moved").absolute()))
    plan_setup(["opencode"], home).apply()
    assert {path.name for path in Path(folder).iterdir()} == {"plugins", "opencode.json"}


def test_an_old_plugin_is_replaced_and_a_strangers_is_left(home):
    plan_setup(["opencode"], home).apply()
    current = PLUGIN.read_bytes()
    write(PLUGIN, current + b"// as an earlier release had it\n")
    plan_setup(["opencode"], home).apply()
    assert PLUGIN.read_bytes() == current

    write(PLUGIN, "export default {}")
    assert "Rename it" in plan_setup(["opencode"], home).problems[0]
    plan_uninstall(home).apply()
    assert PLUGIN.read_bytes() == b"export default {}"


def test_any_other_client_gets_a_snippet_and_a_slip_gets_a_correction():
    printed = json.loads(run("setup", "--client", "zed").stdout)
    assert printed == {"mcpServers": {"backstory": {"command": COMMAND, "args": ["mcp"]}}}
    assert json.loads(ask("setup", "--client", "other")["snippet"]) == printed
    assert "Did you mean claude-code?" in run("setup", "--client", "Claude", status=1).stderr
    assert not list(Path().iterdir())


def test_only_a_client_that_can_serve_as_a_model_is_offered_as_one():
    assert "--llm" not in run("setup", "--yes", "--client", "cursor").stderr
    assert "(Codex)" in run("setup", "--yes", "--client", "cursor", "--client", "codex").stderr
