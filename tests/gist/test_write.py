"""Gists as they are stored: their form, their templates, and a person's edits."""

import pytest
from ruamel.yaml import YAML
from support import Session, ask, context, edit, gist, recall, records, run, write

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."
MORE = ("Why is the import slow?", "The root cause is a missing index on the orders table.")
LAST = ("Why do the dates shift?", "The root cause is that the parser ignores the offset.")
THREADS = "## Open threads"


@pytest.fixture
def session(repo):
    return Session(repo).turn(PROMPT, ANSWER)


def test_a_gist_has_its_frontmatter_and_its_sections(session, repo, home):
    session.user("Fix it").call("Edit", {"file_path": str(repo / "exporter.py")})
    session.assistant("Done.").user("Then rewrite the nightly importer as well").imported()
    _, head, body = gist().split("---\n")
    fields = YAML(typ="safe").load(head)
    expected = {"type": "gist", "project": "shop", "written_by": "rules", "session_id": "s1"}
    assert expected.items() <= fields.items()
    assert fields.keys() >= {"id", "title", "occurred_at"}
    assert [line[3:] for line in body.splitlines() if line.startswith("## ")] == [
        *("Opening request", "Decisions and discoveries", "Open threads"),
        *("Where it stopped", "Artefacts"),
    ]
    assert records()[0].is_relative_to(home / "projects" / "shop")


def test_empty_sections_are_left_out(session):
    session.imported()
    assert THREADS not in gist()


@pytest.mark.parametrize(
    "said", [[], ["<command-name>/clear</command-name>"], ["<system-reminder>x</system-reminder>"]]
)
def test_a_session_with_nothing_in_it_leaves_no_gist(repo, said):
    session = Session(repo)
    for text in said:
        session.user(text)
    session.hook("SessionEnd")
    assert not records()


def test_a_gist_is_the_same_whether_it_grew_or_was_imported(session, tmp_path):
    session.imported().turn(*MORE).imported().turn(*LAST).imported()
    session.imported("--bank", "whole")
    [whole] = tmp_path.glob("**/banks/whole/projects/**/*.md")
    assert whole.read_text(encoding="utf-8") == gist()


def test_a_retitled_gist_is_still_one_file(session):
    session.imported().append('{"type": "custom-title", "customTitle": "Cursor leak"}\n').imported()
    assert "# Cursor leak" in gist()


def test_pre_compact_serves_until_the_first_stop_and_never_shrinks_a_gist(session):
    session.user("Then rewrite the nightly importer as well").hook("PreCompact")
    assert ANSWER in gist()
    assert THREADS not in gist()
    session.hook("Stop")
    assert THREADS in (whole := gist())
    session.hook("PreCompact")
    assert gist() == whole


def test_each_event_takes_the_users_own_template(session, home):
    write(home / "templates" / "pre_compact.md", "So far: {{ title }}")
    write(home / "templates" / "stop.md", "\ufeff## On {{ branch }}\r\n{{ decisions | join }}")
    session.hook("PreCompact")
    assert gist().endswith(f"\nSo far: {PROMPT}\n")
    session.hook("Stop")
    assert "So far" not in gist()
    assert recall("cursor", "--section", "On main")


@pytest.mark.parametrize("template", ["{% if %}", "{{ no_such_value }}", "{{ 1 / 0 }}"])
def test_a_broken_template_is_named_and_costs_no_gist(session, home, template):
    path = write(home / "templates" / "stop.md", template)
    session.imported()
    assert ANSWER in gist()
    assert str(path) in ask("status")["problems"][0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("the unclosed cursor", "the pool, says Ops"),
        ("## Opening request", "## Mine\nAsk Ops first.\n\n## Opening request"),
        (f'title: "{PROMPT}"', "title: My own title"),
        ("type: gist\n", "type: gist\n# checked\ntags: [leak, db]\n"),
    ],
    ids=["line", "section", "title", "frontmatter"],
)
def test_an_edit_stays_while_later_turns_are_added(session, old, new):
    session.imported()
    edit(records()[0], old, new)
    session.turn(*MORE).imported()
    run("reindex")
    session.turn(*LAST).imported()
    assert [gist().count(text) for text in (new, MORE[1], LAST[1])] == [1, 1, 1]
    assert old in new or old not in gist()


def test_an_edit_to_what_was_added_stays_too(session):
    session.imported()
    edit(records()[0], "unclosed", "forgotten")
    session.turn(*MORE).imported()
    edit(records()[0], "orders table", "invoices table")
    session.turn(*LAST).imported()
    assert all(text in gist() for text in ("forgotten cursor", "invoices table", LAST[1]))
    assert "orders table" not in gist()


def test_the_brief_does_not_take_what_was_added_for_the_opening_request(session, repo):
    session.imported()
    write(records()[0], gist().partition("## Decisions")[0])
    session.turn(*MORE).imported()
    assert MORE[1] in context(cwd=repo)
    assert "Later" not in context(cwd=repo)


def test_saving_with_other_line_ends_is_no_edit(session):
    session.imported()
    edit(records()[0], "\n", "\r\n")
    session.turn(*MORE).imported()
    assert gist().count("## Decisions") == 1


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "All of this is mine now.",
        lambda text: text.replace("type: gist", "type: *gist*: x"),
        lambda text: text.replace("id: ", "id: [", 1),
        lambda text: text.replace("id: g", "id: mine-", 1),
    ],
    ids=["no frontmatter", "broken", "broken id", "other id"],
)
def test_a_gist_that_is_no_longer_ours_is_not_overwritten(session, rewrite):
    session.imported()
    [path] = records()
    write(path, mine := rewrite(gist()))
    session.turn(*MORE).imported().turn(*LAST).imported()
    assert path.read_text(encoding="utf-8") == mine
    assert len(list(path.parent.iterdir())) <= 2


def test_a_moved_gist_goes_on_where_it_now_is(session):
    session.imported()
    [path] = records()
    moved = path.rename(path.parent.with_name("leak.md"))
    session.turn(*MORE).imported()
    assert records() == [moved]
    assert MORE[1] in gist()
