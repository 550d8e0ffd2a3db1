import json
import shutil
from pathlib import Path

import pytest

from backstory.setup.plan import plan_setup, plan_uninstall

ALL = ["claude-code", "codex", "gemini", "cursor", "opencode"]
CLAUDE, CONFIG = Path(".claude/settings.json"), Path(".codex/config.toml")
GEMINI = Path(".gemini/settings.json")
CURSOR, OPENCODE = Path(".cursor/hooks.json"), Path(".config/opencode/opencode.jsonc")
THEIRS = {"type": "command", "command": "notify-send done"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def read(path):
    return path.read_bytes().decode()


def assert_restored(home, path, text):
    write(path, text)
    plan = plan_setup(ALL, home)
    plan.apply()
    assert plan.problems == []
    assert "backstory" in read(path)
    assert plan_setup(ALL, home).changes == []
    plan_uninstall(home).apply()
    assert read(path) == text
    assert plan_uninstall(home).changes == []


def test_what_setup_created_goes_and_the_memories_stay(home):
    Path(".codex").mkdir()
    plan_setup(ALL, home).apply()
    write(home / "note.md", "We deploy with Ansible.")
    plan_uninstall(home).apply()
    assert {path.name for path in Path().rglob("*")} == {".codex", ".backstory", "note.md"}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (CLAUDE, ""),
        (CLAUDE, "\ufeff{ }\r\n"),
        (CLAUDE, '{"hooks": {"Stop": [\n]}, "permissions": {"allow": []}}'),
        (CLAUDE, '{"permissions": {"allow": ["mcp__backstory"]}}'),
        (CLAUDE, '{"hooks": {"x": 1}, "hooks": {"Stop": [3, {}]}, "n": 1.50, "s": "\\ud83d"}'),
        (GEMINI, "// mine\n{}"),
        (GEMINI, '{\r\n  "hooks": {\n    // none yet  \r\n  }\n}'),
        (CURSOR, '{"version": 1}'),
        (CURSOR, '{"hooks": {}}'),
        (CURSOR, '{"version": 1, "hooks": {"stop": [{"command": "say done"}]}}'),
        (OPENCODE, '{\n  "mcp": {\n    "a": {"command": ["b",],}, // mine\n  },\n}\n'),
        (OPENCODE, '{"theme": ",]", }'),
        (CONFIG, ""),
        (CONFIG, "# only a comment"),
        (CONFIG, "[mcp_servers]\n"),
        (CONFIG, "mcp_servers = {}\n"),
        (CONFIG, 'mcp_servers = {notes = {command = "true"}} # inline\n'),
        (CONFIG, 'mcp_servers = { notes = { command = "true" } }\n'),
        (CONFIG, 'mcp_servers.notes.command = "true"\n'),
    ],
)
def test_unusual_settings_come_back_byte_for_byte(home, path, text):
    assert_restored(home, path, text)


@pytest.mark.parametrize(
    "command",
    [
        "~/backstory/notify.sh claude-code",
        "/opt/my-backstory-hook claude-code",
        "backstory-hook claude-code && say done",
        "backstory-hook claude-code --home a;say",
        "timeout 5 /bin/backstory-hook claude-code",
        "echo 'backstory-hook",
    ],
)
def test_a_hook_that_only_resembles_ours_is_theirs(home, command):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}
    assert_restored(home, CLAUDE, json.dumps({"hooks": hooks}))


def test_their_server_of_the_same_name_stays(home):
    write(CONFIG, '[mcp_servers.backstory]\ncommand = "novel"\n')
    assert plan_uninstall(home).changes == []


def test_edits_made_since_setup_are_kept(home):
    plan_setup(ALL, home).apply()
    claude = json.loads(read(CLAUDE))
    claude["hooks"]["Stop"][0]["hooks"].append(THEIRS)
    claude["permissions"]["allow"].append("Read")
    write(CLAUDE, json.dumps(claude))
    later = '# Trusted on Monday.\n[projects."/a"]\ntrust_level = "trusted"\n'
    write(CONFIG, f'{read(CONFIG)}\n[mcp_servers.backstory.env]\nA = "1"\n{later}')
    write(GEMINI, read(GEMINI).replace('"mcpServers": {', '"mcpServers": { // mine'))

    plan_uninstall(home).apply()

    kept = {"hooks": {"Stop": [{"hooks": [THEIRS]}]}, "permissions": {"allow": ["Read"]}}
    assert read(CLAUDE) == json.dumps(kept)
    assert read(CONFIG) == later
    assert read(GEMINI) == '{\n  "mcpServers": { // mine\n  }\n}\n'


def test_their_allow_rule_outlasts_a_later_setup_that_changes_something(home):
    text = '{"permissions": {"allow": ["mcp__backstory"]}, "hooks": {"UserPromptSubmit": []}}'
    write(CLAUDE, text)
    for _ in range(2):
        plan_setup(ALL, home).apply()
    plan_uninstall(home).apply()
    assert read(CLAUDE) == text


@pytest.mark.parametrize("lose", [shutil.rmtree, lambda home: write(home / "setup.json", "[")])
def test_uninstall_works_without_its_receipt(home, lose):
    write(CLAUDE, '{\n  "model": "opus"\n}\n')
    plan_setup(ALL, home).apply()
    lose(home)
    plan_uninstall(home).apply()
    assert read(CLAUDE) == '{\n  "model": "opus"\n}\n'
    assert not CONFIG.exists()


def test_a_broken_file_holds_back_only_its_client(home):
    plan_setup(ALL, home).apply()
    write(CONFIG, read(CONFIG) + "[")
    plan = plan_uninstall(home)
    plan.apply()
    assert "config.toml, line" in plan.problems[0]
    assert "backstory" in read(CONFIG)
    assert not CLAUDE.exists()
