"""What the pages show, over plain HTTP."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import pytest
from scripted_model import Status
from support import (
    Session,
    brief,
    capture,
    delete_index,
    git,
    hidden_fields,
    hook,
    observe,
    recalled,
    run,
    write,
)

from backstory.core.ids import gist_id
from backstory.curate.mental_models import mental_models
from backstory.curate.supersede import supersede
from backstory.curate.threads import threads
from backstory.home import Home
from backstory.recall.operations import expand, recall
from backstory.retain.operations import retain, retain_conversation

PLACES = ["", "timeline", "search", "ask", "threads", "rules", "mental-models", "reflections"]

on_each_back_end = pytest.mark.parametrize("back_end", ["folder", "postgres"], indirect=True)


def text(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def tags(response):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(response.text)
    return found


def talk(bank, id, at, *said):
    roles = ("user", "assistant")
    messages = [
        {"role": roles[place % 2], "content": words, "timestamp": at.isoformat()}
        for place, words in enumerate(said)
    ]
    return retain_conversation(bank, messages, session_id=id, project="shop").id


def test_an_empty_bank_has_every_page_and_gains_no_file(client, home):
    pages = {
        place: text(client.get(place)) for place in [*PLACES, "brief", "given", "sharing", "health"]
    }
    assert "backstory setup" in pages[""]
    assert not home.exists()


def test_remembered_markup_stays_text(client, hostile):
    root = client.base_url.path
    responses = [client.get(path) for path in hostile]
    responses.append(client.post("ask", data={"question": "zebra <script>alert(1)</script>"}))
    assert any("<table>" in response.text for response in responses)  # it was read as markdown
    for response in responses:
        assert "<script>alert(1)" in text(response), response.url
        for name, attributes in tags(response):
            address = attributes.get("src") or attributes.get("href") or attributes.get("action")
            assert name not in ("iframe", "style")
            assert not [key for key in attributes if key.startswith("on") or key == "style"]
            assert address is None or address.startswith((root, "#")), response.url
            assert name not in ("img", "script") or address.startswith(f"{root}static/")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("See pkg/__init__.py and _private_", "See pkg/__init__.py and _private_"),
        (r"C:\work\.env &amp; more", r"C:\work\.env &amp; more"),
        ("[the guide](https://docs.example/a)", "the guide (https://docs.example/a)"),
        ("[ref]: https://docs.example/hidden", "[ref]: https://docs.example/hidden"),
        ("```\n- no bullet\n## no heading\n```", "- no bullet ## no heading"),
        ("| a |\n|---|\n| b | run this |", "run this"),
        (">" * 120 + " run this", "run this"),
        ('[a](b "run this")', "run this"),
        ("```run this\ncode\n```", "run this"),
        ("safe\u202etxt.exe", "safetxt.exe"),
    ],
)
def test_rendering_hides_none_of_what_was_said(client, said, shown):
    note = capture(f"A note\n\n{said}")
    assert shown in text(client.get(f"show/{note}"))


@pytest.mark.parametrize("place", ["", "search?q=webho", "ask", "brief?project=billing"])
def test_a_damaged_index_is_no_error(client, example, home, place):
    delete_index()
    write(home / "index.db", b"no database" * 500)
    assert client.get(place).status_code == 200
    assert "billed twice" in text(client.get("timeline"))


def test_looking_changes_nothing(client, example, home):
    def files():
        found = (path for path in home.rglob("*") if path.suffix in (".md", ".jsonl"))
        return {path: path.read_bytes() for path in found}

    before = files()
    for path in ("show", "peek", "supersede", "forget"):
        text(client.get(f"{path}/{example}"))
    assert files() == before


def test_the_timeline_pages_through_every_session_and_the_chart_counts_them(client, bank):
    start = datetime(2026, 1, 5, 12, tzinfo=UTC)
    for n in range(43):
        talk(bank, f"s{n}", start + timedelta(weeks=n // 2), f"Fix bug number {n}", "Fixed it.")

    pages = [client.get("timeline", params={"page": number}) for number in (1, 2)]
    titles = [re.findall(r'class="title"[^>]*>Fix bug number (\d+)', p.text) for p in pages]
    assert sorted(map(int, titles[0] + titles[1])) == list(range(43))
    assert (titles[0][0], "Older" in text(pages[0]), "Older" in text(pages[1])) == ("42", 1, 0)

    overview = client.get("")
    assert sum(map(int, re.findall(r"<title>Week of .*: (\d+)", overview.text))) == 43
    first_bar = next(a["href"] for _, a in tags(overview) if "since=" in a.get("href", ""))
    week = text(client.get(client.base_url.join(first_bar)))
    assert set(re.findall(r"number (\d+)", week)) == {"0", "1"}


def test_the_timeline_leads_with_a_line_that_the_brief_quotes(client, tmp_path, bank):
    session = Session(tmp_path).user("Speed up the export.")
    session.call("Edit", {"file_path": str(tmp_path / "export.py")})
    session.assistant(
        "The invoice download now streams compressed rows, because the proxy cuts off a slow reply."
    )
    session.turn(
        "Never buffer the ledger, because it outgrows memory.",
        "The root cause is that the cursor fetches every row before it returns the first.",
    ).imported()
    [gist] = recall(bank).hits
    assert gist.text.index("streams compressed") < gist.text.index("Never buffer the ledger")
    assert "Never buffer the ledger" in text(client.get("timeline"))


def test_a_long_session_opens_at_the_stretch_that_holds_the_turn(client, bank):
    id = talk(bank, "long", datetime.now(UTC), *(f"Remark {n}." for n in range(1, 206)))
    late, early = (text(client.get(f"show/{id}:t{turn}")) for turn in (201, 200))
    assert re.findall(r"Remark (\d+)\.", late)[-5:] == ["201", "202", "203", "204", "205"]
    assert ("Remark 200." in late, "Remark 200." in early, "Later turns" in early) == (0, 1, 1)
    assert "has no turn 206" in text(client.get(f"show/{id}:t206"), 404)


@on_each_back_end
def test_search_finishes_a_half_typed_word_and_no_other(client, example):
    assert "for “payment webhook”" in text(client.get("search?q=payment+webho"))
    assert "for “index”" in text(client.get("search?q=index"))
    assert "for “webhook”" in text(client.get("search?q=webh"))
    assert "Nothing found" in text(client.get("search?q=webh+"))


def test_search_keeps_to_its_filters_and_points_past_them(client, example):
    capture("Webhooks are signed with Ed25519.", "--project", "shop")
    assert "Ed25519" not in text(client.get("search?q=webhook&type=turn"))
    assert "Ed25519" not in text(client.get("search?q=webhook&until=2026-01-01"))
    assert "Follow-up" in text(client.get("search?section=open-threads"))
    assert "matches in shop" in text(client.get("search?q=Ed25519&project=billing"))


@pytest.mark.parametrize(
    ("path", "status", "told"),
    [
        ("nowhere", 404, "no such page"),
        ("show/gzzzzzzzzz", 404, "No memory in this bank"),
        ("show/..%2F..%2Fconfig.toml", 404, "No memory in this bank"),
        ("timeline?page=0", 400, "page:"),
        ("timeline?since=soon", 400, "Cannot read 'soon' as a time"),
        ("search?type=poem", 400, "'poem' is no type"),
        ("?project=%00", 400, "cannot name a project"),
        ("timeline?path=x&self=y", 200, "Timeline"),
    ],
)
def test_bad_input_is_explained(client, path, status, told):
    assert told in text(client.get(path), status)


@pytest.mark.parametrize("back", ["//other.example", "http://other.example", "/\\other.example"])
def test_an_action_returns_only_to_our_own_pages(client, bank, example, back):
    thread = threads(bank, closed=False)[0]
    response = client.post("threads/closed", data={"id": thread.id, "back": back})
    assert response.headers["Location"].startswith(client.base_url.path)


@pytest.mark.parametrize("reason", [" ", "\a"])
def test_a_refused_supersession_keeps_what_was_typed_and_leaves_no_note(client, reason):
    old = capture("We deploy with Fabric.")
    response = client.post(f"supersede/{old}", data={"note": "We use Ansible.", "reason": reason})
    assert "Give a reason" in text(response, 400)
    assert "We use Ansible." in text(response, 400)
    assert recalled("Ansible") == []


def test_a_turn_is_forgotten_alone(client, tmp_path, bank):
    session = Session(tmp_path).turn("Rename the flag", "It is renamed.")
    session.turn("My address is Larkspur Lane", "Noted.").imported()
    id = recall(bank).hits[0].id
    listed = client.get(f"forget/{id}:t3")
    assert "Forget this turn?" in text(listed)
    text(client.post(f"forget/{id}:t3", data=hidden_fields(listed), follow_redirects=True))

    session = text(client.get(f"show/{id}:t1"))
    assert ("Larkspur" in session, "It is renamed." in session) == (False, True)
    assert "no longer in the archive" in text(client.get(f"peek/{id}:t3"), 404)


def test_the_page_asks_again_if_more_would_go_than_it_listed(client, tmp_path, bank):
    session = Session(tmp_path).turn("Rename the flag", "It is renamed.").imported()
    id = recall(bank).hits[0].id
    form = hidden_fields(client.get(f"forget/{id}"))
    session.turn("My address is Larkspur Lane", "Noted.").imported()

    assert "has changed" in text(client.post(f"forget/{id}", data=form), 409)
    assert "Larkspur" in text(client.get(f"show/{id}:t1"))


def test_a_models_answer_shows_its_quotations_and_health_its_cost(scripted, client):
    note = capture("We deploy with Ansible, from the release branch.")
    citation = {"memory_id": note, "quote": "from the release branch"}
    scripted.play({"answer": "With **Ansible**. ![x](/canary)", "citations": [citation]})

    answer = client.post("ask", data={"question": "how do we deploy?"})
    assert "With <strong>Ansible</strong>." in answer.text
    assert "<blockquote>from the release branch</blockquote>" in answer.text
    assert 'src="/canary"' not in answer.text
    assert "1 call, 120 of" in text(client.get("health"))


def test_all_that_the_last_session_was_given_is_shown_as_text(client, repo):
    capture("Money is integer cents.", cwd=repo)
    observe("Run <b>make</b> db first.", triggers=["make test"])
    hook("SessionStart", cwd=repo)
    hook("PreToolUse", cwd=repo, tool_name="Bash", tool_input={"command": "make test"})
    shown = text(client.get("given?project=shop"))
    said = ("at the start", "integer cents", 'matched "make test"', "Run <b>make</b> db first.")
    places = [shown.index(words) for words in said]
    assert places == sorted(places)


def test_each_session_leads_to_what_it_was_given(client, repo, home):
    for id, note in (("s1", "Money is integer cents."), ("s2", "Dates are in UTC.")):
        capture(note, cwd=repo)
        brief(repo, session_id=id)
        Session(repo, id).turn(f"Rename the flag in {id}", "It is renamed.").imported()
    first = gist_id("s1")
    assert f"given?session={first}" in client.get(f"show/{first}").text
    assert "Rename the flag in s1" in text(client.get("given"))
    shown = text(client.get(f"given?session={first}"))
    assert ("integer cents" in shown, "UTC" in shown) == (True, False)

    run("forget", recall(Home(), "UTC").hits[0].id, "--yes")  # it takes the given words
    shown = text(client.get(f"given?session={first}"))
    assert "only the ids" in shown
    assert recall(Home(), "integer cents").hits[0].id in shown


def test_the_brief_is_the_hooks_for_the_branch_that_is_checked_out_now(started_in, repo, tmp_path):
    def lines(response):
        [shown] = re.findall(r'(?s)<pre class="card brief">(.*?)</pre>', response.text)
        return unescape(re.sub("<[^>]*>", "", shown)).splitlines()[1:]  # the first holds the time

    git(repo, "worktree", "add", "-b", "b0", worktree := tmp_path / "elsewhere")
    write(worktree / ".backstory" / "tabs.md", "Indent with tabs.")
    for n in range(14):
        at = datetime.now(UTC) - timedelta(hours=20 - n)
        Session(repo, f"s{n}", at=at, branch=f"b{n}").turn(f"Fix bug number {n}", "Fixed it.")
    run("import", Path.home() / ".claude")
    client = started_in(worktree)

    assert "Indent with tabs" in text(opened := client.get("brief"))
    assert lines(opened) == brief(worktree).splitlines()[1:]
    assert len(re.findall('<option value="b\\d+">', opened.text)) == 14
    git(worktree, "switch", "-c", "b1")
    assert "this branch stopped b1: fix bug" in text(client.get("brief"))
    assert "this branch stopped b5: fix bug" in text(client.get("brief?branch=b5"))
    assert "the last session stopped" in text(client.get("brief?branch=unheard-of"))


def problem(response):
    """The mistake that is shown on a page which still has its form."""
    assert (response.status_code, "<form" in response.text) == (400, True)
    [found] = re.findall(r'<p class="problem" role="alert">(.*?)</p>', response.text)
    return unescape(found)


@pytest.mark.parametrize("place", ["timeline", "search"])
def test_dates_in_the_wrong_order_stay_in_their_fields(client, place):
    response = client.get(place, params={"since": "2026-03-09", "until": "2026-03-01"})
    assert "Swap them" in problem(response)
    assert 'name="since" value="2026-03-09"' in response.text


def test_a_mistake_in_a_form_is_shown_beside_what_was_typed(client):
    assert "question is empty" in problem(client.post("ask", data={"question": ""}))
    assert "session" in problem(client.post("reflections"))
    blank = client.post("mental-models", data={"name": "deploys", "query": ""})
    assert ("a question" in problem(blank), 'value="deploys"' in blank.text) == (True, True)
    model = {"name": "deploys", "query": "Who ships it?"}
    assert client.post("mental-models", data=model).status_code == 303
    twice = client.post("mental-models", data=model)
    assert ("exists" in problem(twice), 'value="Who ships it?"' in twice.text) == (True, True)


def test_a_mental_model_for_all_projects_reads_them_all(client):
    capture("We deploy with Ansible.", "--project", "shop")
    model = {"name": "deploys", "query": "How do we deploy?"}
    assert "Ansible" in text(client.post("mental-models", data=model, follow_redirects=True))


def test_a_failed_model_call_keeps_the_old_answer_and_says_why(scripted, client, bank, example):
    note = capture("We deploy with Ansible.")
    citation = {"memory_id": note, "quote": "deploy with Ansible"}
    scripted.play({"answer": "By a playbook.", "citations": [citation]})
    client.post("mental-models", data={"name": "deploys", "query": "How do we deploy?"})
    [model] = mental_models(bank)

    scripted.otherwise = Status(401)
    refreshed = client.post("mental-models/refresh", data={"id": model.id})
    assert "keeps its old answer" in problem(refreshed)
    assert "By a playbook." in text(refreshed, 400)
    made = client.post("mental-models", data={"name": "tools", "query": "What do we deploy with?"})
    assert "without the language model" in problem(made)
    assert "Only quotations were saved" in problem(client.post("reflections"))


def test_a_note_is_not_dropped_for_a_memory_that_was_picked_too(client):
    old, other = capture("We deploy with Fabric."), capture("Ansible ships the releases.")
    form = {"by": other, "note": "We use Salt.", "reason": "Fabric is unmaintained"}
    refused = client.post(f"supersede/{old}", data=form)
    assert "Pick the note, or clear it" in problem(refused)
    assert "We use Salt." in text(refused, 400)
    assert recalled("Fabric") == ["We deploy with Fabric."]


def test_an_answer_and_a_hit_mark_a_thread_that_was_closed(client, bank, example):
    [thread] = [each for each in threads(bank) if "refund queue" in each.text]
    client.post("threads/closed", data={"id": thread.id})
    answer = client.post("ask", data={"question": "what is the follow-up?"})
    assert "(closed since)" in text(answer)
    assert text(answer).count("has since been closed") == 1
    assert "has since been closed: Follow-up" in text(client.get("search?q=refund+queue"))


@on_each_back_end
def test_each_bar_opens_the_sessions_that_it_counts(client, bank):
    start = datetime(2026, 1, 5, 12, tzinfo=UTC)
    for n, (first, last) in enumerate([(0, 0), (0, 2), (1, 1), (1, 3), (3, 3)]):
        days = [(start + timedelta(day)).isoformat() for day in (first, last)]
        said = [{"role": "user", "content": f"Fix bug {n} on {d}", "timestamp": d} for d in days]
        id = retain_conversation(bank, said, session_id=f"s{n}", project="shop").id
    supersede(bank, id, retain(bank, "It was no bug.", project="shop").id, "Mistaken")

    bars = re.findall(r'href="([^"]*since=[^"]*)"[^>]*>\s*<title>.*: (\d+)', client.get("").text)
    assert [counted for _, counted in bars] == ["1"] * 4
    for link, _ in bars:
        assert client.get(client.base_url.join(unescape(link))).text.count('class="title"') == 1


@pytest.mark.parametrize("place", ["", "?project=shop"])
def test_a_first_note_is_on_the_overview(client, repo, place):
    capture("Money is integer cents.", cwd=repo)
    assert "Money is integer cents." in text(client.get(place))


def test_search_says_that_there_are_more_hits_and_gives_them(client, bank):
    for n in range(25):
        retain(bank, f"The zebra in stall {n} eats hay.")
    first = client.get("search?q=zebra")
    assert "The first 20 hits" in text(first)
    [more] = [a["href"] for _, a in tags(first) if a.get("rel") == "next"]
    rest = text(client.get(client.base_url.join(more)))
    assert (len(set(re.findall(r"stall \d+", rest))), "Show more" in rest) == (25, False)


@on_each_back_end
def test_search_takes_an_id_of_any_kind(client, bank, example):
    thread, session = threads(bank)[0], expand(bank, example).session_id
    for id, words in [
        (example, "billed twice"),
        (f" [{example}:t4] ", "use a Redis lock"),
        (session[:8], "billed twice"),
        (thread.id, "Last run failed"),
    ]:
        assert words in text(client.get("search", params={"q": id, "project": "other"}))
    assert "Nothing found" in text(client.get("search?q=gzzzzzzzzz"))


def test_a_turn_is_reached_by_its_number(client, bank):
    id = talk(bank, "long", datetime.now(UTC), *(f"Remark {n}." for n in range(1, 206)))
    for typed in ("203", "t203"):
        found = client.get(f"show/{id}:t1", params={"turn": typed})
        assert found.headers["Location"].endswith(f"show/{id}:t203#t203")
    for typed in ("206", "0", "last", ""):
        assert "from 1 to 205" in problem(client.get(f"show/{id}:t1", params={"turn": typed}))


def test_a_refused_rewording_keeps_its_words(client, rule):
    refused = client.post("rules", data={"id": rule, "text": "Never amend. " * 40})
    assert "at most 400 characters" in problem(refused)
    assert "Never amend. " * 40 in refused.text


def test_only_what_is_ticked_is_shared_and_into_the_working_folder(started_in, repo, tmp_path):
    chosen = capture(f"Fixtures are in {repo}/data.", cwd=repo)
    capture("My zinnia plan is private.", cwd=repo)
    git(repo, "worktree", "add", worktree := tmp_path / "elsewhere")
    client = started_in(worktree)

    proposed = text(client.get("sharing"))
    assert ("Fixtures are in ./data." in proposed, "zinnia" in proposed) == (True, True)
    assert "Tick those" in problem(client.post("sharing"))
    assert not (worktree / ".backstory").exists()
    after = text(client.post("sharing", data={"ids": [chosen]}, follow_redirects=True))
    [file] = (worktree / ".backstory").iterdir()
    assert file.read_text("utf-8").endswith("Fixtures are in ./data.\n")
    assert "The team has shared Fixtures are in ./data." in after
    assert not (repo / ".backstory").exists()


def test_a_teams_item_is_found_and_declined_for_this_person_alone(started_in, repo):
    file = write(repo / ".backstory" / "tabs.md", "Indent with <script>tabs</script>.")
    client, form = started_in(repo), {"id": ".backstory/tabs.md"}
    assert "sharing#.backstory/tabs.md" in client.get("search?q=indent").text
    assert "&lt;script&gt;tabs" in client.get("sharing").text

    declined = client.post("sharing/withheld", data=form, follow_redirects=True)
    assert ("sharing/given" in declined.text, "Indent" in brief(repo)) == (True, False)
    assert file.exists()
    client.post("sharing/given", data=form)
    assert "Indent" in brief(repo)


def test_a_turn_is_superseded_in_sight_of_its_words_and_restored_in_place(client, example):
    turn = f"{example}:t4"
    assert "use a Redis lock" in text(client.get(f"supersede/{turn}"))
    client.post(f"supersede/{turn}", data={"note": "Locks are fine now.", "reason": "Redlock"})
    assert "Restore" in text(client.get(f"show/{turn}"))
    client.post("restore", data={"id": turn})
    assert "Superseded by" not in text(client.get(f"show/{turn}"))


def test_the_brief_is_that_of_the_client_last_used_or_of_another(started_in, repo):
    Session(repo).turn("Rename the flag", "It is renamed.").imported()
    capture("Money is integer cents.", cwd=repo)
    write(repo / "GEMINI.md", "Money is integer cents.")
    client = started_in(repo)
    assert "<option selected>claude-code" in client.get("brief").text
    assert "integer cents" in text(client.get("brief"))
    assert "integer cents" not in text(client.get("brief?client=gemini"))


def test_all_the_words_of_a_long_turn_are_shown_before_it_is_forgotten(client, bank):
    id = talk(bank, "long", datetime.now(UTC), "Read this. " * 500 + "Larkspur Lane.", "Noted.")
    assert "Larkspur Lane." in text(client.get(f"forget/{id}:t1"))
