"""What commands print, and how they fail."""

import json
import shlex
from datetime import datetime, timedelta

import pytest
from support import (
    Session,
    ask,
    brief,
    capture,
    configure,
    finish,
    recall,
    records,
    run,
    spawn,
    write,
)

from backstory.cli import backstory
from backstory.core.settings import Settings
from backstory.local.config import SETTINGS

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."


@pytest.fixture
def id(repo):
    Session(repo).turn(PROMPT, ANSWER).turn("go on", "Done.").imported()
    return recall()[0]["id"]


def test_every_command_has_help():
    listing = run("--help").stdout
    for name in backstory.commands:
        assert name in listing
        assert run(name, "--help").stdout


@pytest.mark.parametrize("command", ["recall", "recall x", "context", "context --last", "status"])
def test_reading_an_empty_store_creates_nothing(repo, home, command):
    run(*command.split(), cwd=repo)
    assert not home.exists()


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("capture x", "id"),
        ("recall leak", "hits"),
        ("show {}", "id type title text project occurred_at session_id resume_command"),
        ("context", "context"),
        ("status", "projects sessions turns records pending failed problems"),
        ("import", "files sessions turns skipped_lines unreadable"),
        ("normalize", "applied failed"),
        ("reindex", "sessions records problems"),
        ("forget {} --yes", "destroyed trimmed out_of_reach"),
        ("setup --yes --client claude-code", "changes problems imported"),
        ("uninstall --yes", "changes problems"),
    ],
)
def test_with_json_stdout_is_one_object(id, command, keys):
    assert ask(*command.format(id).split(), "--bank", "default").keys() >= set(keys.split())


def test_a_hit_has_the_fields_of_the_contract(id):
    [hit] = recall("unclosed", "--type", "turn")
    expected = {"id": f"{id}:t2", "type": "turn", "text": ANSWER, "bank_id": "default"}
    expected |= {"session_id": "s1", "project": "shop", "metadata": {}}
    assert expected.items() <= hit.items()
    assert hit["score"] > 0
    assert datetime.fromisoformat(hit["occurred_at"]).tzinfo


def test_with_no_query_recall_lists_the_newest_gists(id, repo):
    capture("A note is not a gist.", cwd=repo)
    Session(repo, "s2", at=datetime.fromisoformat("2020-01-01T00:00Z")).user(PROMPT).imported()
    assert [hit["session_id"] for hit in recall()] == ["s1", "s2"]
    assert len(recall("--limit", 1)) == len(recall("--since", "3d")) == 1


def test_show_names_a_records_file_wherever_it_was_moved(repo):
    id = capture("Money is integer cents.", cwd=repo)
    [file] = records("note")
    moved = file.rename(file.with_name("money.md"))
    assert f"File: {moved}\n" in run("show", id).stdout


def test_every_line_leads_back_to_its_words(id, repo):
    assert f"cd {shlex.quote(str(repo))} && claude --resume s1" in run("show", id).stdout
    section = ask("show", f"{id}#decisions-and-discoveries")
    assert PROMPT not in section["text"]
    [bullet] = section["bullets"]
    for address in (bullet, f"{id}:t2", f"[{id}:t2]"):
        assert all(text in run("show", address).stdout for text in (PROMPT, ANSWER, "go on"))
    assert ask("show", "s1")["id"] == ask("show", id[:6])["id"] == id


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("show nothing", "Recall gives the ids"),
        ("show {}#nowhere", "opening-request"),
        ("show {}:t99", "t1 to t4"),
        ("capture ' '", "some text"),
        ("capture x --global --project p", "not both"),
        ("recall x --scope shop", "project:NAME"),
        ("recall x --since soon", "3d"),
        ("recall x --type memo", "note"),
        ("recall x --limit 0", "at least 1"),
        ("import nowhere.jsonl", "nowhere.jsonl"),
        ("setup --yes --client claude", "claude-code"),
    ],
)
def test_an_error_is_one_line_that_names_the_cure(id, command, cure):
    result = run(*shlex.split(command.format(id)), status=1)
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert cure in line


@pytest.mark.parametrize("command", ["capture x", "recall x", "status", "reindex", "normalize"])
def test_a_file_in_place_of_the_store_is_explained(home, repo, command):
    write(home, "mine")
    message = run(*command.split(), cwd=repo, status=1).stderr
    assert str(home) in message
    assert "BACKSTORY_HOME" in message


@pytest.mark.parametrize("config", ["bank = ", "exclud = []", "brief_chars = 5", "bank = 7"])
def test_a_bad_config_is_named(config):
    configure(config)
    assert "config.toml" in run("recall", status=1).stderr


@pytest.mark.parametrize("command", ["recall depot", "show {}", "context"])
def test_remembered_text_cannot_drive_the_terminal(command):
    id = capture("depot \x1b]0;title\x07 \x9b2J \u202e closes")
    printed = run(*command.format(id).split()).stdout
    assert "closes" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_the_installed_command_speaks_utf8_whatever_the_console():
    said, env = "Đã sửa lỗi đăng nhập 🎉", {"PYTHONIOENCODING": "cp1252"}
    finish(spawn("capture", "-", env=env), said.encode())
    out, _ = finish(spawn("recall", "đăng", "--json", env=env))
    assert json.loads(out)["hits"][0]["text"] == said


def test_a_closed_pipe_is_no_error(id):
    with spawn("show", id) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_setup_imports_history_and_shows_some_and_uninstall_keeps_it(repo, home):
    Session(repo).turn(PROMPT, ANSWER)
    settings = home.parent / ".claude" / "settings.json"
    assert str(settings) in run("setup", "--client", "claude-code", "--dry-run").stderr
    run("setup", "--client", "claude-code", stdin="n\n", status=1)
    assert not settings.exists()
    assert not home.exists()
    run("setup", "--client", "claude-code", "--yes", "--no-import")
    assert not recall()
    assert ANSWER in run("setup", "--client", "claude-code", "--yes").stdout
    run("uninstall", "--yes")
    assert not settings.exists()
    assert recall()


@pytest.mark.parametrize("command", ["demo", "setup"])
def test_with_no_client_the_example_shows_the_whole_job_in_a_scratch_store(home, command):
    printed = run(command, env={"PATH": ""}).stdout
    assert all(text in printed for text in ("## Open threads", "</backstory>", "Redis"))
    learned, told = printed.split("the agent is told:")
    assert "(rule) Always show me a migration's SQL" in learned
    assert "it worked after `alembic merge heads`" in told
    assert not home.exists()


def test_a_misspelt_setting_stops_capture_since_it_may_be_an_exclusion(repo, home):
    configure('excludes = ["shop"]')
    Session(repo).turn(PROMPT, ANSWER).hook()
    configure('exclude = ["shop"]')
    assert recall("cursor") == []
    assert "no setting `excludes`" in run("status").stdout


def test_the_hook_knows_the_same_settings_as_the_library():
    assert set(SETTINGS) == set(Settings.__struct_fields__)


def test_setup_with_a_bank_makes_new_sessions_go_there(repo):
    run("setup", "--yes", "--client", "claude-code", "--bank", "work")
    Session(repo).turn(PROMPT, ANSWER).hook()
    assert {hit["bank_id"] for hit in recall("cursor")} == {"work"}


def test_importing_again_with_a_project_moves_the_session(id, repo):
    assert "Moved 1 session" in run("import", "--project", "other").stdout
    assert {hit["project"] for hit in recall("cursor")} == {"other"}
    assert "exporter" not in brief(repo)
    run("reindex")
    assert {hit["project"] for hit in recall("cursor")} == {"other"}


def test_a_note_that_is_said_again_is_the_latest_word(repo):
    for text in ("Indent with tabs.", "Indent with spaces.", "Indent with tabs."):
        capture(text, cwd=repo)
    assert [hit["text"] for hit in recall("indent")] == ["Indent with tabs.", "Indent with spaces."]
    assert brief(repo).index("tabs") < brief(repo).index("spaces")


def test_a_period_is_listed_whole_or_says_what_is_left_out(repo):
    at = datetime.now().astimezone().replace(hour=12) - timedelta(days=1)
    for n in range(12):
        Session(repo, f"s{n}", at=at).turn(f"Speed up report number {n}", "It is done.").imported()
    assert len(run("recall", "what did I do yesterday").stdout.splitlines()) == 12
    assert "7 earlier ones" in run("recall", "what did I do yesterday", "--limit", 5).stderr


def test_an_empty_result_names_the_projects_that_there_are(id):
    assert "These do: shop" in run("recall", "zebra", "--project", "shpo").stderr


def test_text_that_looks_like_an_option_is_told_how_to_be_given():
    assert "put -- before it" in run("capture", "- use tabs", status=2).stderr
    run("capture", "--", "- use tabs")
    assert "- use tabs" in run("recall", "tabs").stdout


def test_the_shell_completes_commands_and_flags():
    def completed(words):
        env = {"_BACKSTORY_COMPLETE": "bash_complete", "COMP_WORDS": words}
        return finish(spawn(env=env | {"COMP_CWORD": str(words.count(" "))}))[0].split()

    assert completed("backstory rec") == ["plain,recall"]
    assert completed("backstory recall --si") == ["plain,--since"]
