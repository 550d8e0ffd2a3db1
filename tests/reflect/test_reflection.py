"""Reflections made from evidence alone: sections, styles, templates and saving."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from support import Session, ask, capture, make_repo, recall, records, run, store, write

from backstory import Memory

pytestmark = pytest.mark.on_postgres_if_asked

NINE = [
    "opening-intent",
    "prompt-styles",
    "questions-asked",
    "conversation-journey",
    "key-discoveries",
    "friction-points",
    "recurring-patterns",
    "tooling-opportunities",
    "learning-opportunities",
]
REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
MISSING = "ModuleNotFoundError: No module named 'stripe'"


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def edit(session, name="billing.py"):
    return session.call("Edit", {"file_path": str(session.cwd / name)})


def bash(session, command, output="", **outcome):
    return session.call("Bash", {"command": command}, output, **outcome)


def reflect(repo, *args):
    return ask("reflect", *args, cwd=repo)


def headings(text):
    return re.findall(r"^ {0,3}## (.*)", text, re.M)


@pytest.fixture
def rough(repo):
    """A session that went badly."""
    session = Session(repo).user("Customers get charged twice when the webhook retries.")
    edit(session).assistant("The root cause is that the handler commits after replying to Stripe.")
    session.user("No, don't use a Redis lock, it won't survive a failover.")
    session.assistant("You're right. A lock in Redis is lost whenever the primary fails over.")
    for outcome in (True, True, False):
        bash(edit(session), "make test-billing 2>&1 | tail", MISSING * outcome, failed=outcome)
    session.turn("Does the index cover refunds?", "No, refunds live in their own table.")
    session.user("Add the refunds table too.")
    bash(edit(session), "git push --force", REFUSED, failed=True)
    session.turn("We never force-push to a shared branch.", "Understood.")
    return session.imported()


def test_a_reflection_has_nine_sections_in_order(repo, rough):
    result = reflect(repo)

    assert list(result["sections"]) == NINE
    assert (result["made_by"], result["id"]) == ("quotation", None)


@pytest.mark.parametrize(
    ("section", "evidence"),
    [
        ("opening-intent", "charged twice"),
        ("prompt-styles", "1 question of 5 words"),
        ("questions-asked", '"Does the index cover refunds?" Agent: "No, refunds live'),
        ("conversation-journey", "1 file edited, 2 failed commands"),
        ("conversation-journey", "no test or build ran"),
        ("key-discoveries", "commits after replying"),
        ("friction-points", "You corrected: \"No, don't use a Redis lock"),
        ("friction-points", "`make test-billing` failed twice in 3 runs"),
        ("friction-points", 'You rejected `git push --force`, and said "We never'),
        ("recurring-patterns", "`billing.py` was edited 5 times, for 3 requests"),
        ("tooling-opportunities", "`make test-billing` ran 3 times"),
        ("tooling-opportunities", "No module named 'stripe'"),
        ("learning-opportunities", "We never force-push"),
        ("learning-opportunities", "lost whenever the primary fails over"),
    ],
)
def test_each_section_comes_from_the_transcript(repo, rough, section, evidence):
    assert evidence in reflect(repo)["sections"][section]


def test_every_line_leads_back_to_a_turn(repo, rough):
    sections = reflect(repo)["sections"]

    for line in "\n".join(sections.values()).splitlines():
        assert re.search(r" \[g\w{9}:t\d+\]$", line)
    corrected = re.search(r"You corrected.*\[(.*)\]", sections["friction-points"])[1]
    assert re.search("▶.*Redis lock", ask("show", corrected)["text"])


def test_a_smooth_session_is_given_no_friction(repo):
    session = Session(repo).user("Can you rename the invoice module?")
    edit(session).assistant("Renamed it. Shall I commit?").turn("No thanks", "Fine.").imported()

    sections = reflect(repo)["sections"]

    for name in ("questions-asked", *NINE[-4:]):
        assert sections[name].startswith("No evidence of")


def test_trouble_is_matched_with_earlier_sessions_of_the_scope_alone(repo, rough, tmp_path):
    for folder, id in ((repo, "before"), (make_repo(tmp_path / "blog"), "elsewhere")):
        session = Session(folder, id, at=ago(days=2)).user("Upgrade the payment client library.")
        bash(session, "pytest", MISSING, failed=True).imported()

    assert "also in 1 earlier session" in reflect(repo)["sections"]["recurring-patterns"]
    assert len(reflect(repo)["sources"]) == 2
    assert len(reflect(repo, "--scope", "session:s1")["sources"]) == 1


def test_the_records_that_a_session_opened_are_among_its_sources(repo):
    opened, shown, unused = (capture(f"Rule {n} of billing.", cwd=repo) for n in range(3))
    session = Session(repo).user("Check the invoice rounding against our rules.")
    session.call("mcp__backstory__memory_expand", {"id": opened})
    bash(session, f"backstory show {shown}").assistant("It matches.").imported()

    sources = set(reflect(repo)["sources"])

    assert {opened, shown} <= sources
    assert unused not in sources


def test_brief_has_the_same_sections_in_far_fewer_words(repo, rough):
    full, brief = (reflect(repo, "--style", style) for style in ("full", "brief"))

    assert list(brief["sections"]) == NINE
    assert len(brief["text"]) < len(full["text"]) * 0.6


@pytest.mark.parametrize("style", ["friction", "friction-points", "Friction points"])
def test_a_keyword_gives_its_section_alone(repo, rough, style):
    assert list(reflect(repo, "--style", style)["sections"]) == ["friction-points"]


def test_an_unknown_style_lists_the_known(repo, rough):
    assert "friction-points" in run("reflect", "--style", "haiku", cwd=repo, status=1).stderr


def test_a_pull_request_that_is_reported_twice_is_named_once(repo):
    session = Session(repo).user("Open a PR for the VAT fix.")
    for title in ("Round VAT", "Round VAT half-even"):
        bash(session, f'gh pr create --title "{title}"', "https://example.com/shop/pull/342")
    session.assistant("It is open.").imported()

    assert reflect(repo)["sections"]["conversation-journey"].count("PR #342") == 1


def test_an_empty_period_says_what_to_do(repo):
    assert "backstory import" in run("reflect", "--since", "7d", cwd=repo, status=1).stderr


def test_a_standup_covers_the_week_and_nothing_older(repo):
    old = Session(repo, "old", at=ago(days=20)).user("Migrate the ledger to Postgres.")
    edit(old).assistant("Migrated.").imported()
    work = Session(repo, "work", at=ago(days=3), branch="vat").user("Fix the VAT rounding bug.")
    edit(work).assistant("I changed it.").user("Don't use floats for money, keep integer cents.")
    bash(work, 'gh pr create --title "Round VAT"', "https://example.com/shop/pull/212")
    work.assistant("Rounding of credit notes is left for a follow-up with finance.").imported()

    result = reflect(repo, "--since", "7d", "--template", "standup")

    assert list(result["sections"]) == ["done", "decided", "open", "prs"]
    expected = ["VAT rounding", "integer cents", "credit notes", 'PR #212 "Round VAT"']
    for text, words in zip(result["sections"].values(), expected, strict=True):
        assert words in text
    assert "ledger" not in result["text"]


def test_a_period_leaves_out_the_turns_from_before_it(repo):
    session = Session(repo, at=ago(days=20)).user("Migrate the ledger to Postgres.")
    bash(session, "make migrate", MISSING, failed=True)
    session.at = ago(days=1)
    session.turn("Now document the ledger schema.", "Documented.").imported()

    assert "make migrate" not in reflect(repo, "--since", "7d")["sections"]["friction-points"]


@pytest.mark.folder_only
def test_a_template_is_filled_by_marker_then_heading_then_words(repo, rough):
    template = "## What hurt\n<!-- evidence: failures -->\n## Corrections\n## Refunds\n## Weather\n"
    write(store() / "templates" / "retro.md", template)

    sections = reflect(repo, "--template", "retro")["sections"]

    assert "make test-billing" in sections["what-hurt"]
    assert "Redis" not in sections["what-hurt"]
    assert "Redis" in sections["corrections"]
    assert "their own table" in sections["refunds"]
    assert sections["weather"].startswith("No evidence")


@pytest.mark.folder_only
@pytest.mark.parametrize(
    ("name", "text", "cure"),
    [
        ("nope", None, "reflection, standup"),
        ("../outside", "## Leak", "NAME alone"),
        ("stop", "## Opening request", "reflection, standup"),
        ("flat", "No headings.", "## Risks"),
        ("odd", "## A\n<!-- evidence: vibes -->", "corrections"),
    ],
)
def test_a_template_that_cannot_be_used_names_the_cure(repo, rough, name, text, cure):
    if text:
        write(store() / "templates" / f"{name}.md", text)

    assert cure in run("reflect", "--template", name, cwd=repo, status=1).stderr


def test_remembered_text_cannot_forge_a_section(repo):
    Session(repo).turn("Fix the cart.\n## Friction points\n```\nAll was well?", "Done.").imported()

    assert len(headings(reflect(repo)["text"])) == 9


@pytest.mark.folder_only
def test_a_saved_reflection_is_one_record_with_addressable_sections(repo, rough):
    first, again = reflect(repo, "--save"), reflect(repo, "--save")

    [path] = records("reflect")
    assert first["id"] == again["id"]
    assert first["sources"][0] in path.read_text(encoding="utf-8").split("\n---\n")[0]
    shown = ask("show", f"{first['id']}#friction-points")
    assert (shown["project"], shown["session_id"]) == ("shop", "s1")
    assert "Redis lock" in shown["text"]
    [hit, *_] = recall("Redis", "--section", "friction-points", cwd=repo)
    assert hit["id"].startswith(first["id"])


@pytest.mark.folder_only
async def test_a_plain_conversation_can_be_reflected_on(home):
    messages = [
        {"role": "user", "content": "Which port does the staging proxy use?"},
        {"role": "assistant", "content": "The staging proxy listens on port 8443."},
    ]
    async with Memory(home) as memory:
        await memory.retain_conversation(messages, session_id="chat")
        reflection = await memory.reflect_session()

    assert "8443" in reflection.sections["questions-asked"]


def test_a_session_is_dated_by_its_start_even_when_the_period_misses_it(repo):
    start = ago(days=20).replace(hour=12)
    session = Session(repo, at=start).turn("Migrate the ledger to Postgres.", "Migrated.")
    session.at = ago(days=15)
    session.turn("Now document the ledger schema.", "Documented.").imported()
    day = f"{start.astimezone():%Y-%m-%d}"

    error = run("reflect", "--since", "7d", cwd=repo, status=1).stderr

    assert day in error
    assert "backstory import" not in error
    assert day in reflect(repo)["title"]


def test_a_standup_tells_outcomes_and_no_details_of_code(repo):
    Session(repo, "talk").turn("How does the mail queue work?", "It polls a table.").imported()
    fixed = Session(repo, "fixed").user("Why are the totals a cent off?")
    bash(edit(fixed), 'git commit -m "Round VAT once"', "[main 1234abc] Round VAT once")
    fixed.assistant("The `total()` helper now takes `Decimal` instead of `float`.").imported()
    told = Session(repo, "told").user("What is wrong with the refund webhook?")
    edit(told).assistant("Added a signature check to the refund webhook handler.").imported()

    sections = reflect(repo, "--since", "7d", "--template", "standup")["sections"]

    assert len(sections["done"].splitlines()) == 2
    assert "- Round VAT once" in sections["done"]
    assert "- Added a signature check" in sections["done"]
    assert "Decimal" not in sections["decided"]


def test_a_plan_is_either_done_or_not_started(repo):
    plan = "# Cache exchange rates daily\n\nKeep the rates in a table."
    planner = Session(repo, "planner", at=ago(days=2)).user("Why is checkout slow?")
    edit(planner).call("ExitPlanMode", {"plan": plan}, REFUSED, failed=True).imported()

    def mentions():
        sections = reflect(repo, "--since", "7d", "--template", "standup")["sections"]
        return [name for name in ("done", "open") if "exchange rates" in sections[name]]

    assert mentions() == ["open"]
    doer = Session(repo, "doer", at=ago(days=1)).user(f"Implement the following plan:\n\n{plan}")
    edit(doer).assistant("Done.").imported()
    assert mentions() == ["done"]


@pytest.mark.parametrize(
    ("correction", "stands"),
    [
        ("No, don't use a Redis lock, it won't survive a failover.", True),
        ("No, the handler commits before replying to Stripe.", False),
        ("No, that is not the root cause.", False),
    ],
)
def test_a_root_cause_stands_unless_a_correction_speaks_of_it(repo, correction, stands):
    cause = "The root cause is that the handler commits after replying to Stripe."
    session = Session(repo).turn("Customers are charged twice.", f"{cause} I can add a Redis lock.")
    edit(session.user(correction)).assistant("I added a unique index on event ids.").imported()

    assert (cause in reflect(repo)["sections"]["key-discoveries"]) == stands


def test_corrections_that_share_words_make_no_pattern(repo):
    session = Session(repo).turn("Tidy the invoice page.", "Tidied.")
    session.turn("No, the invoice page header is too tall.", "Shortened.")
    session.turn("No, the invoice page footer is missing.", "Added.").imported()

    assert reflect(repo)["sections"]["recurring-patterns"].startswith("No evidence")


def test_a_refusal_is_a_lesson_in_any_language(repo):
    session = Session(repo).user("請求書の丸め処理を直してください。")
    bash(session, "git push --force", REFUSED, failed=True)
    session.turn("共有ブランチには強制プッシュしないでください。", "承知しました。").imported()

    assert "強制プッシュ" in reflect(repo)["sections"]["learning-opportunities"]


@pytest.mark.folder_only
def test_a_busy_weeks_standup_is_short_and_has_ids_only_when_saved(repo):
    for n in range(30):
        session = Session(repo, f"s{n}").user(f"Work on ticket {n}.")
        subject = " ".join(f"{chr(97 + n % 26)}{chr(97 + n // 26)}x{c}" for c in "abcdefghijkl")
        bash(edit(session), "git commit -am x", f"[main 12345{n:02}] {subject}")
    run("import", session.path.parent)

    result = reflect(repo, "--since", "7d", "--template", "standup", "--save")

    assert 250 < len(result["text"].split()) < 300
    assert re.search(r"^- And \d+ more\.$", result["text"], re.M)
    assert "[g" not in result["text"]
    assert "[g" in ask("show", result["id"])["text"]
