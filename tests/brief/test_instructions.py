"""What stands in the instruction files that a client loads is not said to it again."""

import pytest
from support import Session, brief, capture, context, hook, observe, run, write

RULE = "Never amend a commit that has been pushed."
OTHER = "Never amend the changelog's released sections."


def moments(repo, client, **subagent):
    """What is given at each moment, in a session of its own."""
    call = {"tool_name": "Bash", "tool_input": {"command": "git commit --amend"}}
    given = {
        "UserPromptSubmit": {"prompt": "Now run git commit --amend"},
        "PreToolUse": call,
        "PostToolUseFailure": call | {"error": "refused"},
        "SubagentStart": {"agent_id": "a1"} | subagent,
    }
    told = [hook(e, client=client, cwd=repo, session_id=client + e, **p) for e, p in given.items()]
    return [brief(repo, client=client), *told]


@pytest.mark.parametrize("source", ["own", "team"])
def test_it_is_given_at_no_moment_but_reaches_a_client_that_does_not_load_it(repo, source):
    capture("Releases are cut on Tuesdays.", cwd=repo)
    observe(OTHER, kind="rule", triggers=["commit --amend"])
    if source == "own":
        observe(RULE, kind="rule", triggers=["git commit --amend"])
    else:
        shared = f"---\nkind: rule\ntriggers: [git commit --amend]\n---\n{RULE}\n"
        write(repo / ".backstory/amend.md", shared)
    write(repo / "CLAUDE.md", f"# Git\n\n- {RULE}\n")
    for told in moments(repo, "claude-code"):
        assert "released sections" in told
        assert RULE not in told
    assert all(RULE in told for told in moments(repo, "codex"))
    assert RULE in hook("SubagentStart", cwd=repo, agent_id="a2", agent_type="Explore")
    write(repo / "AGENTS.md", RULE)
    assert RULE not in brief(repo, client="codex")


def test_the_command_prints_the_brief_of_the_client_that_is_named(repo):
    capture(RULE, cwd=repo)
    write(repo / "CLAUDE.md", RULE)
    assert RULE in context("--client", "codex", cwd=repo)
    assert RULE not in context("--client", "claude-code", cwd=repo)
    assert "Use claude-code, codex" in run("context", "--client", "claude", status=1).stderr
    assert "Leave out --last" in run("context", "--client", "codex", "--last", status=1).stderr


def test_neither_a_note_nor_a_sessions_quotation_repeats_it(repo):
    Session(repo).turn("Fix the totals", "Amended.").turn(RULE, "Sorry.").imported()
    Session(repo, "s2").turn("Fix the taxes", "Done.").imported()
    run("distill", cwd=repo)
    capture(RULE, cwd=repo)
    assert RULE in brief(repo)
    write(repo / "CLAUDE.md", "See @docs/git.md\n")
    write(repo / "docs/git.md", RULE)
    assert RULE not in brief(repo)


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("Tools\n1. **Always** use `npm` for installs\n2. Test", True),
        ("It is a web shop. Use npm\nfor installs. Then test.", True),
        ("# Tools\r\nUse npm for installs\r\nTest often\r\n", True),
        ("Never use npm for installs.", False),
        ("You must never\nuse npm for installs.", False),
        ("Use npm for installs only on Windows.", False),
        ("Use pnpm for installs.", False),
        ("<!-- Use npm for installs. -->", False),
        (b"\xff\xfe\x00", False),
    ],
)
def test_only_the_whole_sentence_counts(repo, text, stands):
    capture("Use npm for installs.", cwd=repo)
    write(repo / "AGENTS.md", text)
    assert ("npm" not in context(cwd=repo)) == stands
