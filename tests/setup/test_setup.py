import json
import os
import re
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest

from backstory.core.errors import BackstoryError, InvalidInput
from backstory.setup.entries import our_hook_words
from backstory.setup.plan import installed_clients, plan_setup, plan_uninstall
from backstory.text.shell import shell_line

ALL = ["claude-code", "codex", "gemini"]
CLAUDE, STATE = Path(".claude/settings.json"), Path(".claude.json")
CODEX, CONFIG = Path(".codex/hooks.json"), Path(".codex/config.toml")
GEMINI = Path(".gemini/settings.json")
THEIRS = {"hooks": [{"type": "command", "command": "notify-send done"}]}
posix = pytest.mark.skipif(os.name != "posix", reason="needs sh, modes and links")


def write(path, content):
    if isinstance(content, dict):
        content = json.dumps(content, indent=2) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8-sig"))


def commands(path):
    groups = [group for groups in read(path)["hooks"].values() for group in groups]
    return [hook["command"] for group in groups for hook in group["hooks"]]


def snapshot():
    paths = (path for path in Path().rglob("*") if path.parts[0] != ".backstory")
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def install_at(tmp_path, monkeypatch):
    """Make the package look installed under a folder, with scripts that print their arguments."""

    def install(name, suffix=""):
        prefix = tmp_path / name
        info = prefix / "lib/backstory-1.dist-info"
        write(info / "METADATA", "Name: backstory\nVersion: 1\n")
        scripts = [f"backstory{suffix}", f"backstory-hook{suffix}"]
        write(info / "RECORD", "".join(f"../bin/{script},,\n" for script in scripts))
        for script in scripts:
            write(prefix / "bin" / script, '#!/bin/sh\nprintf "%s\\n" "$@"\n')
            (prefix / "bin" / script).chmod(0o755)
        monkeypatch.syspath_prepend(prefix / "lib")
        return prefix / "bin"

    return install


def test_each_client_gets_its_own_events_and_timeouts(home):
    plan_setup(ALL, home).apply()

    def timeouts(path):
        return {event: g["hooks"][0]["timeout"] for event, [g] in read(path)["hooks"].items()}

    shared = {"SessionStart": 10, "Stop": 10, "PreCompact": 10, "UserPromptSubmit": 10}
    shared |= {"PreToolUse": 3, "SubagentStart": 3}
    assert timeouts(CLAUDE) == shared | {"SessionEnd": 10, "PostToolUseFailure": 3}
    assert timeouts(CODEX) == shared | {"SessionEnd": 3, "PostToolUse": 3}
    slow = dict.fromkeys(["SessionStart", "AfterAgent", "SessionEnd", "BeforeAgent"], 10000)
    assert timeouts(GEMINI) == slow | {"AfterTool": 3000}
    assert all(command.endswith(" gemini") for command in commands(GEMINI))


def test_the_memory_tools_are_visible_and_allowed(home):
    plan_setup(ALL, home).apply()

    claude, gemini = (read(path)["mcpServers"]["backstory"] for path in (STATE, GEMINI))
    codex = read(CONFIG)["mcp_servers"]["backstory"]
    for server in (claude, codex, gemini):
        assert Path(server["command"]).is_absolute()
        assert Path(server["command"]).is_file()
        assert server["args"] == ["mcp"]
        assert not {"required", "env"} & server.keys()
    assert claude["alwaysLoad"]
    assert read(CLAUDE)["permissions"] == {"allow": ["mcp__backstory"]}
    assert codex["omit_tools_from"] == ["deferred"]
    assert "BACKSTORY_BANK" in codex["env_vars"]
    assert gemini["trust"]


def test_a_plan_says_what_it_would_do_and_writes_nothing(home):
    plan = plan_setup(["codex", "codex"], home)

    events = "SessionStart, Stop, PreCompact, SessionEnd, "
    events += "UserPromptSubmit, PreToolUse, PostToolUse, SubagentStart"
    assert [(change.client, change.path, change.summary) for change in plan.changes] == [
        ("codex", CODEX.absolute(), [f"add hooks: {events}"]),
        ("codex", CONFIG.absolute(), ["add the MCP server backstory"]),
    ]
    assert "approve" in plan.notes[0]
    plan_uninstall(home).apply()
    assert not list(Path().iterdir())


def test_an_unknown_client_is_answered_with_the_known_ones(home):
    with pytest.raises(InvalidInput, match=r"'vim'.*claude-code, codex, gemini"):
        plan_setup(["codex", "vim"], home)


@posix
def test_a_client_is_found_by_its_folder_or_its_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert installed_clients() == []
    Path(".codex").mkdir()
    write(tmp_path / "bin/gemini", "#!/bin/sh\n: > ran\n")
    (tmp_path / "bin/gemini").chmod(0o755)

    assert installed_clients() == ["codex", "gemini"]
    assert not Path("ran").exists()


def test_moved_settings_are_wired_and_later_found_without_the_variable(home, monkeypatch):
    with monkeypatch.context() as patch:
        for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
            Path(variable).mkdir()
            patch.setenv(variable, str(Path(variable).absolute()))
        before = snapshot()
        plan_setup(ALL, home).apply()

    assert {path.as_posix() for path, content in snapshot().items() if content} == {
        "CLAUDE_CONFIG_DIR/settings.json",
        "CLAUDE_CONFIG_DIR/.claude.json",
        "CODEX_HOME/hooks.json",
        "CODEX_HOME/config.toml",
        "GEMINI_CLI_HOME/.gemini/settings.json",
    }
    plan_uninstall(home).apply()
    assert snapshot() == before


@pytest.mark.promise("Your settings stay yours")
def test_their_hooks_and_rules_survive_two_setups_and_an_uninstall(home):
    hooks = {"Stop": [THEIRS], "SessionStart": [THEIRS]}
    write(CLAUDE, {"permissions": {"allow": ["Bash(ls)"]}, "hooks": hooks})
    before = snapshot()

    plan_setup(ALL, home).apply()
    assert plan_setup(ALL, home).changes == []
    settings = read(CLAUDE)
    assert settings["permissions"]["allow"] == ["Bash(ls)", "mcp__backstory"]
    assert [group == THEIRS for group in settings["hooks"]["Stop"]] == [True, False]
    assert CLAUDE.read_text("utf-8") == json.dumps(settings, indent=2) + "\n"

    plan_uninstall(home).apply()
    assert snapshot() == before


@pytest.mark.promise("Your settings stay yours")
def test_a_bom_crlf_tabs_and_comments_are_kept(home):
    write(GEMINI, '\ufeff{\r\n\t// thème\r\n\t"ui": "http://é" // mine\r\n}\r\n')
    plan_setup(["gemini"], home).apply()

    text = GEMINI.read_bytes().decode()
    assert text.startswith('\ufeff{\r\n\t// thème\r\n\t"ui": "http://é", // mine\r\n\t"hooks": {')
    assert '\r\n\t\t"SessionStart": [\r\n\t\t\t{' in text
    assert text.count("\n") == text.count("\r\n")


@pytest.mark.parametrize(
    ("path", "content", "complaint"),
    [
        (CLAUDE, '\ufeff{\r\n  "model": "opus"\r\n', "line 3: invalid JSON"),
        (CLAUDE, "[]", "line 1: the file should be an object"),
        (CLAUDE, '{\n"hooks": null}', "line 2: `hooks` should be an object"),
        (CLAUDE, '{"hooks": {\n\n"Stop": {}}}', "line 3: `hooks.Stop` should be a list"),
        (CLAUDE, '{"permissions": {"allow": "*"}}', "line 1: `permissions.allow` should be a list"),
        (STATE, '{\n"a": "é"}'.encode("cp1252"), "line 2 is not UTF-8; save it as UTF-8"),
        (STATE, '{"mcpServers": {\n"backstory": {"command": "novel"}}}', "line 2: another MCP"),
        (CONFIG, "a = 1\nb = \n", "line 2: invalid TOML"),
        (CONFIG, "a = 1\nmcp_servers = 3\n", "line 2: `mcp_servers` should be an object"),
        (CONFIG, "\n[[mcp_servers]]\n", "line 2: `mcp_servers` should be an object"),
    ],
)
def test_a_bad_file_is_named_and_only_its_client_is_skipped(home, path, content, complaint):
    write(path, content)
    before = snapshot()

    plan = plan_setup(["codex" if path == CONFIG else "claude-code", "gemini"], home)
    plan.apply()

    [problem] = plan.problems
    assert f"{path.absolute()}, {complaint}" in problem
    assert snapshot() == before | {GEMINI.parent: False, GEMINI: GEMINI.read_bytes()}


@pytest.mark.skipif(os.name == "posix" and os.geteuid() == 0, reason="root writes anything")
def test_a_read_only_file_is_not_replaced(home):
    write(STATE, {})
    STATE.chmod(0o444)
    plan = plan_setup(["claude-code"], home)
    assert plan.changes == []
    assert "read-only" in plan.problems[0]


def test_what_a_client_writes_after_the_plan_is_kept(home):
    write(STATE, {"numStartups": 1})
    plan = plan_setup(ALL, home)
    write(STATE, {"numStartups": 2})
    plan.apply()
    assert read(STATE)["numStartups"] == 2
    assert "backstory" in read(STATE)["mcpServers"]


def test_what_a_client_writes_during_our_write_is_kept(home, monkeypatch):
    write(STATE, {"numStartups": 1})

    def interrupt(handle):
        if list(Path().glob("..claude.json.*")) and read(STATE) == {"numStartups": 1}:
            write(STATE, {"numStartups": 2})

    monkeypatch.setattr(os, "fsync", interrupt)
    plan_setup(["claude-code"], home).apply()
    assert read(STATE)["numStartups"] == 2
    assert "backstory" in read(STATE)["mcpServers"]
    assert not list(Path().glob("..claude.json.*"))


def test_a_file_broken_after_the_plan_fails_only_its_client(home):
    plan = plan_setup(ALL, home)
    write(STATE, "{")
    with pytest.raises(BackstoryError, match=r"\.claude\.json, line 1"):
        plan.apply()
    assert not CLAUDE.exists()
    assert GEMINI.exists()


def test_a_home_that_cannot_be_written_is_named_and_nothing_is_wired(home):
    write(home, "a file")
    with pytest.raises(BackstoryError, match=r"\.backstory"):
        plan_setup(ALL, home).apply()
    assert snapshot() == {}


@posix
def test_links_and_modes_are_kept_and_new_files_are_private(home):
    real = Path("dotfiles/gemini.json")
    write(real, {"ui": {}})
    real.chmod(0o664)
    GEMINI.parent.mkdir()
    GEMINI.symlink_to(real.absolute())

    plan_setup(ALL, home).apply()

    assert GEMINI.is_symlink()
    assert "hooks" in read(real)
    paths = (real, STATE, home, home / "setup.json")
    assert [stat.S_IMODE(p.stat().st_mode) for p in paths] == [0o664, 0o600, 0o700, 0o600]


@posix
def test_hooks_and_server_reach_a_home_in_an_awkward_folder(install_at):
    scripts = install_at("Ana O'Neil (work)")
    home = scripts.parent / "$memoria ñ"
    plan_setup(ALL, home).apply()

    for client, path in zip(ALL, (CLAUDE, CODEX, GEMINI), strict=True):
        for command in commands(path):
            output = subprocess.check_output(["/bin/sh", "-c", command], env={"PATH": "/nowhere"})
            assert output.decode().splitlines() == [client, "--home", str(home)]
    for servers in (read(STATE)["mcpServers"], read(CONFIG)["mcp_servers"]):
        assert servers["backstory"]["command"] == str(scripts / "backstory")
        assert servers["backstory"]["env"] == {"BACKSTORY_HOME": str(home)}
    assert plan_setup(ALL, home).changes == []


@pytest.mark.parametrize(
    ("user", "windows", "expected"),
    [
        ("ana", True, "C:/ana/backstory-hook.exe codex"),
        ("Ana B", True, "& 'C:/Ana B/backstory-hook.exe' codex"),
        ("O'Neil $x", True, "& 'C:/O''Neil $x/backstory-hook.exe' codex"),
        ("O'Neil", False, """'C:/O'"'"'Neil/backstory-hook.exe' codex"""),
    ],
)
def test_a_path_is_quoted_for_the_shell_that_runs_it_and_read_back(user, windows, expected):
    words = [f"C:/{user}/backstory-hook.exe", "codex"]
    assert shell_line(words, windows=windows) == expected
    assert our_hook_words({"command": expected}, "codex") == words


@posix
@pytest.mark.parametrize(("folder", "shell"), [("ana", None), ("Ana B", "powershell")])
def test_on_windows_claude_code_is_told_which_shell_a_quoted_path_is_for(
    home, install_at, monkeypatch, folder, shell
):
    install_at(folder, suffix=".exe")
    monkeypatch.setattr("sys.platform", "win32")
    plan_setup(ALL, home).apply()

    [hook], [other] = (read(path)["hooks"]["Stop"][0]["hooks"] for path in (CLAUDE, CODEX))
    assert (hook.get("shell"), other.get("shell")) == (shell, None)
    assert hook["command"].startswith("& '") == bool(shell)
    assert plan_setup(ALL, home).changes == []


@posix
def test_a_moved_executable_is_updated_in_place_keeping_their_changes(home, install_at):
    old = install_at("old")
    plan_setup(ALL, home).apply()
    hooks = read(CODEX)
    hooks["hooks"]["Stop"][0]["hooks"][0]["timeout"] = 30
    hooks["hooks"]["Stop"].append(THEIRS)
    write(CODEX, hooks)
    write(CONFIG, CONFIG.read_text("utf-8").replace('backstory"\n', 'backstory" # why\n') + "[z]\n")
    write(GEMINI, GEMINI.read_text("utf-8").replace('"trust": true', '"trust": false'))
    before = snapshot()

    new = install_at("new")
    plan_setup(ALL, home).apply()

    assert snapshot() == {p: b and b.replace(bytes(old), bytes(new)) for p, b in before.items()}


def test_going_back_to_the_default_home_drops_the_other(home, tmp_path):
    plan_setup(ALL, home).apply()
    before = snapshot()
    plan_setup(ALL, tmp_path / "elsewhere").apply()
    plan_setup(ALL, home).apply()
    assert snapshot() == before


def test_hooks_are_appended_to_older_wiring_so_that_codexs_approvals_hold(home):
    plan_setup(["codex"], home).apply()
    hooks = read(CODEX)["hooks"]
    older = {event: [*hooks[event], THEIRS] for event in ("SessionStart", "Stop", "SessionEnd")}
    write(CODEX, {"hooks": older | {"PreToolUse": [THEIRS]}})

    plan_setup(["codex"], home).apply()

    assert read(CODEX)["hooks"] == hooks | older | {"PreToolUse": [THEIRS, *hooks["PreToolUse"]]}


@pytest.mark.parametrize(
    ("path", "event", "tools", "others"),
    [
        (CLAUDE, "PreToolUse", ["Bash", "Edit", "Write"], ["Read", "Grep"]),
        (CLAUDE, "PostToolUseFailure", ["Bash", "Edit"], ["Read"]),
        (CODEX, "PreToolUse", ["Bash", "apply_patch"], ["update_plan"]),
        (GEMINI, "AfterTool", ["run_shell_command", "replace"], ["read_file", "mcp_x_replace"]),
    ],
)
def test_tool_hooks_run_only_for_commands_and_edits(home, path, event, tools, others):
    plan_setup(ALL, home).apply()
    [group] = read(path)["hooks"][event]
    assert [tool for tool in tools + others if re.search(group["matcher"], tool)] == tools


def test_repeated_and_unwanted_hooks_of_ours_are_dropped(home):
    ours = {"hooks": [{"type": "command", "command": "backstory-hook gemini"}]}
    write(GEMINI, {"hooks": {"AfterAgent": [ours, THEIRS, ours], "PreCompress": [ours]}})
    plan_setup(["gemini"], home).apply()
    hooks = read(GEMINI)["hooks"]
    assert [group == THEIRS for group in hooks["AfterAgent"]] == [False, True]
    assert "PreCompress" not in hooks


@posix
def test_the_user_is_told_what_would_silence_the_hooks(home, install_at):
    write(CLAUDE, {"disableAllHooks": True})
    install_at(".cache/uv")
    switched_off, cached = plan_setup(["claude-code"], home).notes
    assert "turns all hooks off" in switched_off
    assert "uv tool install" in cached
    write(CONFIG, "[features]\nhooks = false\n")
    assert "config.toml turns all hooks off" in plan_setup(["codex"], home).notes[1]
