import pytest

from backstory.clients.table import CLIENTS


@pytest.mark.parametrize(
    ("name", "variable", "session", "other"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "projects/p/s.jsonl", "projects/p/agent-1.jsonl"),
        ("codex", "CODEX_HOME", "sessions/2026/03/01/rollout-s.jsonl", "history.jsonl"),
        (
            "gemini",
            "GEMINI_CLI_HOME",
            ".gemini/tmp/p/chats/session-s.json",
            ".gemini/tmp/p/logs.json",
        ),
    ],
)
def test_a_clients_history_is_found_where_its_variable_says(
    tmp_path, monkeypatch, name, variable, session, other
):
    assert CLIENTS[name].transcripts() == []
    monkeypatch.setenv(variable, str(tmp_path))
    for path in (tmp_path / session, tmp_path / other):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert CLIENTS[name].transcripts() == [tmp_path / session]


def test_a_resume_command_is_safe_to_paste():
    assert CLIENTS["codex"].resume_command("a; b") == "codex resume 'a; b'"
