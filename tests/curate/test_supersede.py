"""What is superseded stays, and is on no default read path."""

from datetime import UTC, datetime, timedelta

import pytest
from support import (
    Session,
    ask,
    brief,
    capture,
    context,
    delete_index,
    recall,
    recalled,
    records,
    run,
    serving,
    store,
    traces,
    write,
)

from backstory.core import time

pytestmark = pytest.mark.on_postgres

OLD, NEW = "We deploy with Fabric.", "We deploy with Ansible."
CHOICE = "We decided to ship releases with Fabric because the hosts have no agent."


@pytest.fixture
def ids(repo):
    old, new = capture(OLD, cwd=repo), capture(NEW, cwd=repo)
    run("supersede", old, "--by", new, "--reason", "it was unmaintained")
    return old, new


def default_reads(repo):
    found = [brief(repo), context(cwd=repo)]
    for query in ("Fabric", "how do we ship releases?", "deploy", ""):
        found += recalled(query, cwd=repo)
    found.append(ask("reflect", "how do we deploy and ship releases?", cwd=repo)["answer"])
    return found


@pytest.mark.folder_only
@pytest.mark.parametrize("change", [lambda: None, delete_index])
def test_a_search_for_the_old_fact_leads_to_its_replacement(ids, repo, change):
    change()
    for query in ("deploy with Fabric", "Fabric"):
        [hit] = recall(query, cwd=repo)
        assert (hit["id"], hit["remarks"]) == (ids[1], [f"Replaces {ids[0]}: it was unmaintained"])
    assert not any("Fabric" in text for text in default_reads(repo))
    assert "it was unmaintained" in brief(repo)


@pytest.mark.folder_only
def test_it_stays_for_history_and_for_show(ids, repo):
    [hit] = recall("Fabric", "--history", cwd=repo)
    assert (hit["text"], hit["remarks"]) == (OLD, [f"Superseded by {ids[1]}."])
    assert f"Superseded by {ids[1]}" in run("show", ids[0]).stdout
    assert sum(f"superseded_by: {ids[1]}" in path.read_text() for path in records("note")) == 1


def test_the_log_holds_no_words(ids):
    assert not [
        name for word in ("Fabric", "unmaintained") for name in traces(word) if "logs" in name
    ]


@pytest.mark.folder_only
def test_it_can_be_undone(ids, repo):
    run("supersede", ids[0], "--undo")
    assert recalled("Fabric", cwd=repo) == [OLD]
    assert OLD in brief(repo)
    assert "unmaintained" not in brief(repo)
    assert "not superseded" in run("supersede", ids[0], "--undo", status=1).stderr


def test_a_chain_leads_to_its_end_and_a_cycle_is_refused(ids, repo):
    newest = capture("We deploy with Nix.", cwd=repo)
    run("supersede", ids[1], "--by", newest, "--reason", "builds were not reproducible")
    assert recalled("Fabric", cwd=repo) == ["We deploy with Nix."]
    for by in (*ids, newest):
        assert "cycle" in run("supersede", newest, "--by", by, "--reason", "x", status=1).stderr


def test_a_replacement_in_another_project_is_not_shown_here(repo):
    old, new = capture(OLD, cwd=repo), capture(NEW, "--project", "secret")
    run("supersede", old, "--by", new, "--reason", "moved")
    assert recalled("Fabric", cwd=repo) == []


@pytest.mark.folder_only
def test_one_bullet_goes_with_its_words_and_what_was_derived_from_it(repo):
    for n in range(6):
        Session(repo, f"s{n}").turn(f"Speed up report number {n}", "It is quicker.").imported()
    session = Session(repo, "ship").turn("Set up the release process", CHOICE)
    session.turn("And the logs?", "The root cause of the lost logs was a full disk.").imported()
    run("distill", cwd=repo)
    saved = ask("reflect", "--scope", "session:ship", "--save", cwd=repo)["id"]
    [bullet] = [id for id, text in ask("show", "ship")["bullets"].items() if "Fabric" in text]
    with serving(repo) as client:
        assert bullet in client.call("expand", id="ship")
        client.call("supersede", id=bullet, by=capture(NEW, cwd=repo), reason="unmaintained")
    session.turn("Rotate them as well", "I added rotation, so the disk cannot fill.").imported()

    reads = [*default_reads(repo), ask("reflect", cwd=repo)["text"]]
    reads += [path.read_text() for path in records("summary")]
    assert not any("Fabric" in text for text in reads)
    assert recalled("Fabric", cwd=repo) == [NEW]
    assert any("full disk" in text for text in recalled("lost logs", "--type", "gist", cwd=repo))
    assert CHOICE in recalled("Fabric", "--history", cwd=repo)
    assert ask("show", saved)["type"] == "reflect"


@pytest.mark.folder_only
def test_it_acts_on_the_file_where_that_now_is(repo):
    old = capture(OLD, cwd=repo)
    [path] = records("note")
    moved = write(store() / "projects/shop/ops/deploying.md", path.read_bytes())
    path.unlink()
    run("supersede", old, "--by", capture(NEW, cwd=repo), "--reason", "unmaintained")
    assert "superseded_by" in moved.read_text()
    assert not path.exists()


def test_forgetting_the_old_one_takes_the_reason_too(ids):
    run("forget", ids[0], "--yes")
    assert traces("unmaintained") == traces("Fabric") == []


def test_a_turn_stands_for_the_bullet_that_quotes_it(repo):
    Session(repo, "ship").turn("How do we ship?", CHOICE).turn("Thanks.", "Welcome.").imported()
    [bullet] = [id for id, text in ask("show", "ship")["bullets"].items() if "Fabric" in text]
    by = ("--by", capture(NEW, cwd=repo), "--reason", "unmaintained")
    assert ask("supersede", "ship:t4", *by)["id"].endswith(":t4")
    assert ask("supersede", "ship:t2", *by)["id"] == bullet
    assert ask("supersede", "ship:t2", "--undo")["id"] == bullet


CAUSE = "The root cause of the timeouts is that the Zanzibar gateway drops idle connections."


def bullet_with(word):
    return next(id for id, text in ask("show", "ship")["bullets"].items() if word in text)


@pytest.mark.parametrize("gap", ["\n\n", "\n- "])
def test_a_bullet_takes_its_own_sentence_and_no_other_of_its_turn(repo, gap):
    answer = gap.join(["Done.", CHOICE.replace("Fabric", "**Fabric**"), CAUSE])
    Session(repo, "ship").turn("Set up the release process", answer).imported()
    by = ("--by", capture(NEW, cwd=repo), "--reason", "unmaintained")
    run("supersede", old := bullet_with("Fabric"), *by)
    assert not any("Fabric" in text for text in default_reads(repo))
    assert recalled("Fabric", cwd=repo) == [NEW]
    for type in ("turn", "gist"):
        [text] = recalled("Zanzibar", "--type", type, cwd=repo)
        assert CAUSE in text
        assert "Fabric" not in text
    run("supersede", old, "--undo")
    assert "Fabric" in recalled("Fabric", "--type", "turn", cwd=repo)[0]


def test_a_turn_that_no_bullet_quotes_can_be_superseded_and_restored(repo):
    session = Session(repo, "ship").turn("How do we ship?", CHOICE)
    session.turn("Which host is staging?", "quokka-7").turn("Thanks.", "Welcome.").imported()
    run("supersede", "ship:t4", "--by", capture("It is wombat-2.", cwd=repo), "--reason", "moved")
    assert recalled("quokka", cwd=repo) == ["It is wombat-2."]
    assert CHOICE in recalled("Fabric", cwd=repo)[0]
    run("supersede", "ship:t4", "--undo")
    assert "quokka-7" in recalled("quokka", cwd=repo)[0]


def test_a_section_can_be_superseded():
    old = capture("-", stdin=f"## Deploys\n{OLD}\n\n## Money\nIt is integer cents.")
    run("supersede", f"{old}#deploys", "--by", capture(NEW), "--reason", "unmaintained")
    assert recalled("Fabric") == [NEW]
    [rest] = recalled("cents")
    assert "Fabric" not in rest


def test_an_undo_overrules_a_supersession_that_is_dated_ahead(repo, monkeypatch):
    Session(repo, "ship").turn("How do we ship?", CHOICE).imported()
    by = ("--by", capture(NEW, cwd=repo), "--reason", "unmaintained")
    with monkeypatch.context() as patch:
        patch.setattr(time, "now", lambda: datetime.now(UTC) + timedelta(days=1))
        run("supersede", bullet_with("Fabric"), *by)
    run("supersede", bullet_with("Fabric"), "--undo")
    assert CHOICE in recalled("Fabric", cwd=repo)[0]
