"""Rolling gists up by period."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scripted_model import Status

from backstory.core.ids import digest, gist_id
from backstory.core.records import Record, Seal
from backstory.core.settings import Settings
from backstory.distill.summaries import summarize
from backstory.llm.model import configured_model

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


def week(number=0, topic="invoices", sessions=6):
    return [gist(100 * number + n, topic, days=7 * number + n % 7) for n in range(sessions)]


def after(gists, existing=(), model=None):
    """All the summaries once a run is over, which leaves the next nothing to do."""
    changed = summarize("shop", gists, existing, model)
    now = list({summary.id: summary for summary in [*existing, *changed]}.values())
    assert summarize("shop", gists[::-1], now[::-1], model) == []
    return sorted(now, key=lambda summary: (summary.occurred_at, summary.id))


def without_rounding(gists):
    return [replace(g, body=g.body.replace(f'- Agent: "{ROUNDING}" [t4]', "")) for g in gists]


@pytest.fixture
def model(scripted, home):
    return configured_model(str(home), Settings())


def reply(quote="round half-even because the ledger does"):
    true = {"text": "Rounding follows the ledger.", "id": f"{gist(0).id}:t4", "quote": quote}
    false = true | {"text": "Floats are banned.", "quote": "never use floats anywhere"}
    return {"topic": "How invoices round", "work": [], "decisions": [true, false, "Unquoted."]}


def test_a_summary_is_named_by_its_period_and_cites_its_gists():
    invoices, login = after(week() + week(1, "login"))

    assert (invoices.title, login.title) == ("3–8 Mar 2025", "10–15 Mar 2025")
    assert invoices.sources == tuple(g.id for g in week())
    assert (invoices.occurred_at, invoices.updated_at) == (START, gist(5).occurred_at)
    assert all(f"{g.title} [{g.id}]" in invoices.body for g in week())
    assert f'3 Mar 2025, Agent: "{ROUNDING}" [{gist(0).id}:t4]' in invoices.body
    assert invoices.body.count(ROUNDING) == 1
    assert "billing/round.py, billing/tax.py" in invoices.body
    assert "#10" in invoices.body
    assert "zebras" not in invoices.body


@pytest.mark.parametrize(
    ("days", "titles"),
    [
        ([], []),
        ([0, 1, 2, 3], []),
        ([0, 1, 7, 8, 14, 15], ["3–18 Mar 2025"]),
        ([0] * 15 + [1] * 5, ["3 Mar 2025", "4 Mar 2025"]),
        ([0] * 5 + [21], ["3 Mar 2025"]),
        ([0] * 5 + [21, 40], ["3–24 Mar 2025"]),
    ],
)
def test_quiet_weeks_are_joined_and_busy_ones_cut(days, titles):
    assert [s.title for s in after([gist(n, days=day) for n, day in enumerate(days)])] == titles


@given(st.lists(st.integers(0, 3) | st.integers(-20, 60), max_size=45))
def test_sessions_give_the_same_summaries_one_by_one_as_all_at_once(days):
    gists, summaries = [], []
    for number, day in enumerate(days):
        gists.append(gist(number, list(TOPICS)[number % 3], day))
        summaries = after(gists, summaries)

    sources = [id for summary in summaries for id in summary.sources]
    assert summaries == after(gists)
    assert len(summaries) <= len(gists) // 5
    assert len(sources) == len(set(sources))


def test_a_bullet_or_a_gist_that_is_gone_leaves_the_summary():
    [before] = after(week())

    [summary] = after(without_rounding(week()[1:]), [before])

    assert summary.id == before.id
    assert gist(0).id not in summary.sources
    assert "half-even" not in summary.body


def test_a_summary_without_gists_keeps_none_of_their_words():
    [summary] = after([], after(week()))
    assert summary.sources == ()
    assert "nvoice" not in summary.title + summary.body


@pytest.mark.parametrize("change", [{"body": "Mine."}, {"superseded_by": "n123456789"}])
def test_an_edited_or_superseded_summary_is_left_alone_and_gets_no_twin(change):
    gists = week() + week(1) + week(2)
    first, second, third = after(gists)
    assert summarize("shop", gists, [first, replace(second, **change), third], None) == []


def test_a_summary_by_topic_gives_way_unless_it_was_edited():
    def by_topic(id, gists):
        title, body, sources = "Invoices and more", "# Invoices", tuple(g.id for g in gists)
        seal = Seal(digest(title, body), of="abcdefghjk+")
        return replace(
            gists[0], id=id, type="summary", title=title, body=body, sources=sources, seal=seal
        )

    edited = replace(by_topic("s222222222", week(1)), body="Mine.")

    now = after(week() + week(1), [by_topic("s111111111", week()), edited])

    new, kept = (summary for summary in now if summary.sources)
    assert (new.title, kept) == ("3–8 Mar 2025", edited)


def test_a_model_s_lines_need_a_true_quote_which_is_kept_out_of_sight(scripted, model):
    scripted.play(reply())

    [summary] = after(week(), model=model)

    assert (summary.title, summary.written_by) == ("How invoices round (3–8 Mar 2025)", model.name)
    [line] = summary.bullets("decisions-and-discoveries")
    assert line.line == f"Rounding follows the ledger. [{gist(0).id}:t4]"
    assert line.quoted == "round half-even because the ledger does"
    assert "zebras" not in scripted.requests[0].text
    assert summarize("shop", week(), [summary], None) == []


def test_a_model_is_not_asked_before_the_week_is_over(scripted, model):
    today = [replace(g, occurred_at=datetime.now(UTC).replace(microsecond=0)) for g in week()]

    [summary] = after(today, model=model)

    assert (summary.written_by, scripted.requests) == ("rules", [])


def test_a_model_is_asked_again_only_once_much_has_changed(scripted, model):
    scripted.otherwise, summaries, calls = reply(), [], []
    for sessions in range(5, 11):
        summaries = after(week(sessions=sessions), summaries, model)
        calls.append(len(scripted.requests))
        assert "Rounding follows the ledger." in summaries[0].body
        assert summaries[0].title.startswith("How invoices round")
        assert len(summaries[0].sources) == sessions

    assert calls == [1, 1, 1, 2, 2, 2]


def test_a_model_s_line_goes_with_the_bullet_that_it_rests_on(scripted, model):
    scripted.play(reply())
    first, *rest = week()

    [summary] = after([*without_rounding([first]), *rest], after(week(), model=model), model)

    assert (summary.title, summary.quotations) == ("3–8 Mar 2025", {})
    assert "follows the ledger" not in summary.body
    assert len(scripted.requests) == 1


def test_of_an_imported_history_a_model_sums_up_only_the_latest_periods(scripted, model):
    scripted.otherwise = reply()
    after([g for number in range(12) for g in week(number)], model=model)
    assert len(scripted.requests) == 3


def test_a_model_that_proves_nothing_is_not_asked_again(scripted, model):
    scripted.play(reply("words that nobody said"))

    [summary] = after(week(), model=model)

    assert summary.written_by == "rules"
    assert ROUNDING in summary.body
    assert len(scripted.requests) == 1


def test_quotation_stands_in_for_a_failed_model_until_a_later_run(scripted, model):
    gists = week() + week(1, "login")
    scripted.play(Status(401))
    quoted = summarize("shop", gists, [], model)
    assert [summary.written_by for summary in quoted] == ["rules", "rules"]
    assert len(scripted.requests) == 1

    scripted.play(reply(), reply())

    assert model.name in [summary.written_by for summary in after(gists, quoted, model)]
