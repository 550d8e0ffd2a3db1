import json

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import Session, ask, capture, recall, recalled, run, write

from backstory import Memory
from backstory.cli import backstory

pytestmark = pytest.mark.on_postgres_if_asked

FILLER = [f"Chore {n}: tidy the {thing} folder." for n, thing in enumerate(["docs", "css", "ci"])]
LESSON = (
    "The exporter leaked because its database cursor was never closed, so every nightly run kept "
    "one more connection open until the pool was empty and the job hung without any message"
)


async def talk(session_id, *texts, **options):
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)
    ]
    await Memory().retain_conversation(messages, session_id=session_id, **options)


async def test_a_hit_is_the_passage_that_answers_and_not_the_whole_message():
    before, after = ("\n\n".join(f"Step {n} {w} " * 12 for n in range(20)) for w in ("up", "down"))
    await talk("s1", "Explain the build", f"{before}\n\n{LESSON}.\n\n{after}")
    [hit, *_] = recall("why did the exporter leak?", "--type", "turn")
    assert LESSON in hit["text"]
    assert len(hit["text"]) <= 1700


async def test_an_answer_is_found_beside_the_words_of_its_question():
    await talk("s1", "Which port does staging listen on?", "8443, behind the proxy.")
    assert "8443, behind the proxy." in recalled("what is the port of staging?")
    assert recalled("staging", "--type", "turn") == ["Which port does staging listen on?"]


async def test_the_session_about_a_subject_beats_one_that_mentions_it():
    await talk("aside", "Rename the button", "Done. The cache was not involved.", *FILLER)
    await talk("about", "The cache is stale", "The cache key lacks the locale.", "Fix the cache")
    assert recall("cache")[0]["session_id"] == "about"


async def test_a_named_speaker_is_preferred():
    lines = [("Ada", "I adopted a greyhound."), ("Bo", "Nice, Ada! I adopted a parrot.")]
    messages = [{"role": "user", "speaker": name, "content": text} for name, text in lines]
    await Memory().retain_conversation(messages, session_id="s1")
    assert recall("What did Ada adopt?", "--type", "turn")[0]["speaker"] == "Ada"


async def test_a_note_outranks_talk_and_a_later_note_an_earlier_one():
    await talk("s1", "How do we deploy?", "We deploy with rsync.")
    capture("We deploy with Fabric.")
    capture("We deploy with Ansible.")
    assert recalled("deploy")[:2] == ["We deploy with Ansible.", "We deploy with Fabric."]


async def test_duplicates_collapse_whatever_their_markup():
    for n in range(6):
        await talk(f"s{n}", f"Look at ticket {n}", f"{'*' * n}{LESSON}{'*' * n}.")
    assert sum("exporter leaked" in text for text in recalled("exporter cursor")) == 1


async def test_a_gist_does_not_repeat_the_turn_that_it_quotes():
    await talk("s1", "The invoice totals are a cent off for German customers")
    assert [hit["type"] for hit in recall("invoice totals")] == ["turn"]


async def test_scores_tell_an_answer_from_the_nearest_thing():
    await talk("s1", "Why does the nightly job hang?", LESSON, *FILLER)
    found, absent = (
        ask("recall", "exporter cursor"),
        ask("recall", "Why drop the Kafka job scheduler?"),
    )
    assert found["relevant"]
    assert not absent["relevant"]
    assert 1 > found["hits"][0]["score"] > 0.5 > absent["hits"][0]["score"] > 0
    assert "Nothing relevant" in run("recall", "Why drop the Kafka job scheduler?").stderr


async def test_better_matches_in_another_project_are_pointed_out(repo):
    await talk("s1", "Why does the job hang?", LESSON, project="reports")
    capture("The cursor blinks too fast.", cwd=repo)
    result = ask("recall", "exporter database cursor leak", cwd=repo)
    assert result["other_projects"] == ["reports"]
    assert all(hit["project"] == "shop" for hit in result["hits"])


async def test_a_filter_applies_before_the_cut():
    await talk("big", *(f"Cache note {n}: the cache, the cache." for n in range(400)))
    await talk("small", "A long remark that names the cache only once, among many other words.")
    assert [hit["session_id"] for hit in recall("cache", "--scope", "session:small")] == ["small"]


def test_explain_names_the_features():
    capture("We deploy with Ansible.")
    assert {"words", "note"} <= recall("deploy", "--explain")[0]["features"].keys()
    assert "note +2.0" in run("recall", "deploy", "--explain").stdout
    assert recall("deploy")[0]["features"] == {}


def test_the_terminal_shows_date_client_branch_id_and_the_match(repo):
    session = Session(repo, branch="fix/leak").turn("Why does the job hang?", LESSON).imported()
    shown = CliRunner().invoke(backstory, ["recall", "cursors"], color=True).stdout
    [hit, *_] = recall("cursors")
    for part in (f"{session.at.astimezone():%Y-%m-%d}", "claude-code", "fix/leak", hit["id"]):
        assert part in shown
    assert "\x1b[33m\x1b[1mcursor\x1b[0m" in shown
    assert "\x1b" not in run("recall", "cursors").stdout


def test_a_command_is_found_and_an_error_comes_with_its_fix(repo):
    session = Session(repo).user("Get the build going")
    error = "Exit code 1\nld: cannot find -lpq"
    session.call("Bash", {"command": "make server"}, error, failed=True)
    session.assistant("The linker needs the PostgreSQL client library, so I install libpq-dev.")
    session.call("Bash", {"command": "apt-get install -y libpq-dev"})
    session.call("Bash", {"command": "make server"}, "ok").assistant("It builds.").imported()
    failure, fix, *_ = recalled("ld: cannot find -lpq")
    assert failure.startswith("$ make server")
    assert fix.startswith("The linker needs")
    assert recalled("apt-get install")[0] == "$ apt-get install -y libpq-dev"


@pytest.mark.parametrize("path", ["src/tax.py", "tax.py", "{repo}/src/tax.py", "./src/tax.py"])
def test_a_file_leads_to_the_sessions_that_changed_it_and_why(repo, path):
    write(repo / "src/tax.py", "")
    for id, file, request in (
        ("s1", "src/tax.py", "Round the VAT once for each invoice"),
        ("s2", "src/syntax.py", "Speed up the parser of VAT rules"),
    ):
        session = Session(repo, id).user(request).call("Edit", {"file_path": f"{repo}/{file}"})
        session.assistant(f"That is done in {file}.").imported()
    [hit] = recall("--file", path.format(repo=repo), cwd=repo)
    assert hit["session_id"] == "s1"
    assert "Round the VAT once" in hit["text"]
    found = recall("VAT", "--file", path.format(repo=repo), cwd=repo)
    assert {hit["session_id"] for hit in found} == {"s1"}


def test_an_irregular_verb_finds_its_other_forms():
    capture("I bought a smoker and wrote it down.")
    assert recalled("buy") == recalled("writing") == ["I bought a smoker and wrote it down."]


PIECES = st.sampled_from(['"', "*", "(", "AND", "NOT", ":", "last", "999", "may", "ago", "years"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.lists(PIECES).map(" ".join))
def test_no_query_is_an_error(query):
    capture("Anything at all.")
    assert isinstance(json.loads(run("recall", "--json", "--", query).stdout)["hits"], list)


async def test_a_rare_word_of_grammar_weighs_less_than_the_subject():
    await talk("s1", "Hello", "It drifts along without a care, and never stops.")
    await talk("s2", "Hello", "The exporter keeps its cursor.")
    first, *_ = recalled("exporter cursor along without never", "--type", "turn")
    assert "exporter" in first


async def test_two_long_passages_of_a_turn_that_both_match_are_both_given():
    parts = [" ".join(f"The exporter {w} batch {n}." for n in range(25)) for w in ("gets", "puts")]
    await talk("s1", "Explain", "\n\n".join(parts))
    [hit] = recall("exporter", "--type", "turn")
    assert all(part in hit["text"] for part in parts)
