"""Rolling gists up by topic and period."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scripted_model import Status

from backstory.core.ids import gist_id
from backstory.core.records import Record
from backstory.core.settings import Settings
from backstory.distill.summaries import summarize
from backstory.llm import configured_model

pytestmark = pytest.mark.on_postgres_if_asked

START = datetime(2025, 3, 3, tzinfo=UTC)
ROUNDING = "Totals round half-even because the ledger does."
TOPICS = {
    "invoices": ("Invoice rounding", "billing/{round.py, tax.py}", ROUNDING),
    "login": ("Login tokens", "auth/token.py", "Tokens expire hourly so that leaks are brief."),
    "search": ("Search ranking", "search/rank.py", "We chose BM25 instead of vectors for speed."),
}


def gist(number, topic="invoices", days=None):
    name, files, decision = TOPICS[topic]
    title = f"{name}, part {number}"
    return Record(
        id=gist_id(f"{topic}{number}"),
        type="gist",
        title=title,
        project="shop",
        occurred_at=START + timedelta(days=number if days is None else days),
        written_by="rules",
        branch=f"feat/{topic}",
        body=f'# {title}\n\n## Decisions and discoveries\n- Agent: "{decision}" [t4]\n\n'
        '## Open threads\n- You, unanswered: "What about zebras?" [t9]\n\n'
        f"## Artefacts\n- Branch feat/{topic}; PR #{number + 10}\n- {files}",
    )


def history(*topics, each=6):
    return [gist(number, topic) for topic in topics for number in range(each)]


def after(gists, existing=(), model=None):
    """All the summaries once a run is over, which leaves the next nothing to do."""
    changed = summarize("shop", gists, existing, model)
    now = list({summary.id: summary for summary in [*existing, *changed]}.values())
    assert summarize("shop", gists[::-1], now[::-1], model) == []
    return now


@pytest.fixture
def model(scripted, home):
    return configured_model(str(home), Settings())


def reply(quote="round half-even because the ledger does"):
    true = {"text": "Rounding follows the ledger.", "id": f"{gist(0).id}:t4", "quote": quote}
    false = true | {"text": "Floats are banned.", "quote": "never use floats anywhere"}
    return {"topic": "How invoices round", "work": [], "decisions": [true, false, "Unquoted."]}


@pytest.mark.folder_only
def test_a_summary_names_its_topic_and_period_and_cites_its_gists():
    invoices, login = sorted(after(history("invoices", "login")), key=lambda s: s.title)

    assert re.fullmatch(r"Invoice rounding.* \(3–8 Mar 2025\)", invoices.title)
    assert "Login tokens" in login.title
    assert re.fullmatch(r"s\w{9}", invoices.id)
    assert invoices.sources == tuple(g.id for g in history("invoices"))
    assert (invoices.occurred_at, invoices.updated_at) == (START, gist(5).occurred_at)
    assert re.search(rf'Mar 2025, Agent: "{ROUNDING}" \[g\w{{9}}:t4\]', invoices.body)
    assert invoices.body.count(ROUNDING) == 1
    assert "billing/round.py, billing/tax.py" in invoices.body
    assert "#10" in invoices.body
    assert "zebras" not in invoices.body


@pytest.mark.folder_only
def test_fewer_than_five_gists_give_none():
    assert after([]) == after(history("invoices", each=4)) == []


@pytest.mark.folder_only
def test_a_topic_that_returns_months_later_gets_another_summary():
    later = [gist(number, days=200 + number) for number in range(6, 12)]
    assert len(after(history("invoices") + later, after(history("invoices")))) == 2


@pytest.mark.folder_only
def test_a_new_session_changes_only_its_topic_s_summary():
    gists = history(*TOPICS)
    before = after(gists)

    [changed] = summarize("shop", [*gists, gist(7, "login")], before, None)

    assert changed.id in [summary.id for summary in before if "Login" in summary.title]
    assert changed.sources[-1] == gist(7, "login").id


@given(st.lists(st.tuples(st.sampled_from(list(TOPICS)), st.integers(-20, 120)), max_size=30))
def test_as_sessions_arrive_ids_hold_and_summaries_stay_within_a_fifth(sessions):
    gists, summaries = [], []
    for number, (topic, days) in enumerate(sessions):
        gists.append(gist(number, topic, days))
        summaries = after(gists, summaries)
        sources = [id for summary in summaries for id in summary.sources]
        assert len(summaries) <= len(gists) // 5
        assert len(sources) == len(set(sources))
        assert all(summary.sources and not summary.superseded_by for summary in summaries)


@pytest.mark.folder_only
def test_chats_with_nothing_in_common_are_summed_up_too():
    titles = ["Pottery class", "Lisbon trip", "Puppy adoption", "Marathon training", "东京旅行"]
    chats = [replace(gist(n), title=t, body=f"# {t}", branch=None) for n, t in enumerate(titles)]

    [summary] = after(chats)

    assert "and more" in summary.title
    assert all(title in summary.body for title in titles)


@pytest.mark.folder_only
def test_chats_that_open_with_greetings_are_named_by_what_recurs():
    body = '# Hey!\n\n## Decisions and discoveries\n- You: "My pottery class has a kiln." [t2]'
    [summary] = after([replace(gist(n), title="Hey!", body=body, branch=None) for n in range(5)])
    assert summary.title == "Pottery, class, kiln (3–7 Mar 2025)"


@pytest.mark.folder_only
def test_a_bullet_or_a_gist_that_is_gone_leaves_the_summary():
    gists = history("invoices")
    [before] = after(gists)
    left = [replace(g, body=g.body.replace(f'- Agent: "{ROUNDING}" [t4]', "")) for g in gists[1:]]

    [summary] = after(left, [before])

    assert summary.id == before.id
    assert gists[0].id not in summary.sources
    assert "half-even" not in summary.body


@pytest.mark.folder_only
def test_a_summary_without_gists_keeps_none_of_their_words():
    [summary] = after([], after(history("invoices")))
    assert summary.sources == ()
    assert "nvoice" not in summary.title + summary.body


@pytest.mark.folder_only
def test_a_summary_of_one_gist_is_absorbed():
    before = after(history("invoices", "login"))

    now = after([*history("login"), gist(0)], before)

    absorbed, heir = sorted(now, key=lambda summary: len(summary.sources))
    assert absorbed.superseded_by == heir.id
    assert gist(0).id in heir.sources


@pytest.mark.folder_only
def test_an_edited_summary_is_left_alone_and_gets_no_twin():
    [summary] = after(history("invoices"))
    edited = replace(summary, body=summary.body + "\nMine.")
    assert summarize("shop", history("invoices", each=10)[1:], [edited], None) == []


@pytest.mark.folder_only
def test_a_superseded_summary_stays_so_and_still_loses_what_is_forgotten():
    [summary] = after(history("invoices"))
    [summary] = after(history("invoices")[1:], [replace(summary, superseded_by="n123456789")])
    assert summary.superseded_by == "n123456789"
    assert gist(0).id not in summary.body


@pytest.mark.folder_only
def test_a_model_s_lines_are_kept_only_with_a_true_quote(scripted, model):
    scripted.play(reply())

    [summary] = after(history("invoices"), model=model)

    assert (summary.title, summary.written_by) == ("How invoices round (3–8 Mar 2025)", model.name)
    assert f'the ledger does") [{gist(0).id}:t4]' in summary.body
    assert "Floats" not in summary.body
    assert "Unquoted" not in summary.body
    assert "zebras" not in scripted.requests[0].text
    assert summarize("shop", history("invoices"), [summary], None) == []


@pytest.mark.folder_only
def test_a_model_that_proves_nothing_is_not_asked_again(scripted, model):
    scripted.play(reply("words that nobody said"))

    [summary] = after(history("invoices"), model=model)

    assert summary.written_by == "rules"
    assert ROUNDING in summary.body
    assert len(scripted.requests) == 1


@pytest.mark.folder_only
def test_quotation_stands_in_for_a_failed_model_until_a_later_run(scripted, model):
    gists = history("invoices", "login")
    scripted.play(Status(401))
    quoted = summarize("shop", gists, [], model)
    assert [summary.written_by for summary in quoted] == ["rules", "rules"]
    assert len(scripted.requests) == 1

    scripted.play(reply(), reply())

    assert model.name in [summary.written_by for summary in after(gists, quoted, model)]
