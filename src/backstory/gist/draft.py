"""What is kept of a session between its turns, and the gist made from that."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from backstory.core.bullets import UNSTARTED, Bullet
from backstory.core.sessions import Call, Origin, Turn
from backstory.core.strings import one_line
from backstory.gist.artefacts import Work
from backstory.gist.choices import Proposals, picks, proposals
from backstory.gist.decisions import Decisions, Quote
from backstory.gist.stopped import Stop
from backstory.gist.threads import Threads
from backstory.gist.title import Subject, name, plan_heading
from backstory.text.exchanges import TYPED, Step, Walk, firsthand, is_edit
from backstory.text.sentences import LONGEST, abridge, sentences
from backstory.text.topics import topic

# Between tool calls, a short message only announces the next one, and a long one is a report.
_REMARK, _REPORT = 100, 500
_HIGHLIGHTS = 2
_NO_SUMMARY = {"status", "narration", "offer"}


class Gist(Struct, frozen=True):
    """What a colleague should know about a session."""

    title: str
    opening: Bullet | None
    decisions: tuple[Bullet, ...]
    threads: tuple[Bullet, ...]
    artefacts: tuple[Bullet, ...]
    highlights: tuple[str, ...]  # the ids of the best decisions, best first
    stopped: tuple[Bullet, ...] = ()  # the last exchange, and what is not committed


class Draft(Struct):
    """Everything needed to write the gist so far. Its size is bounded, whatever the session's."""

    turns: int = 0  # the number of the last turn seen
    is_app: bool = False  # of an application, where a session without tools is a chat
    subject: Subject = field(default_factory=Subject)
    decisions: Decisions = field(default_factory=Decisions)
    proposals: Proposals = field(default_factory=Proposals)
    threads: Threads = field(default_factory=Threads)
    stop: Stop = field(default_factory=Stop)
    work: Work = field(default_factory=Work)
    walk: Walk = field(default_factory=Walk)
    plan: Quote | None = None  # put up for approval, and not yet acted on
    unreported: list[str] = []  # what was done since the last answer, as features
    used_tools: bool = False
    last_at: datetime | None = None
    tainted: bool = False  # a recap might retell a page, a memory or a forgotten turn


def begin(origin: Origin) -> Draft:
    return Draft(is_app=origin.is_app)


def advance(draft: Draft, turns: Iterable[Turn]) -> Draft:
    """Take a session's next turns into its draft, which is changed in place and returned."""
    for turn in turns:
        draft.turns, draft.last_at = turn.number, turn.at
        if not turn.stands:
            continue
        if turn.role == "assistant" and not (turn.via or turn.speaker):
            turn = replace(turn, text=abridge(turn.text))  # the walk may hold it, in the draft
        for step in draft.walk.take(turn):
            _take(draft, step)
    return draft


def ended(draft: Draft) -> Draft:
    """A copy, as it would be if the session ended here."""
    draft = msgspec.msgpack.decode(msgspec.msgpack.encode(draft), type=Draft)  # a quick deep copy
    for step in draft.walk.end():
        _take(draft, step)
    subject = draft.subject
    about = f"{subject.opening or ''} {subject.plan} {subject.request}"
    draft.decisions.relate(about)
    return draft


def compose(draft: Draft, origin: Origin) -> Gist | None:
    """The gist if the session ended here, or None if there is nothing in it."""
    draft = ended(draft)
    subject, work = draft.subject, draft.work
    opening = subject.opening
    chat = bool(opening) and origin.is_app and not draft.used_tools

    threads = draft.threads.bullets(_unfinished(draft), chat=chat)
    chosen = draft.decisions.best(threads, chat=chat)
    best = [quote.bullet() for quote in chosen]
    chosen.sort(key=lambda quote: (quote.turn, quote.place))
    decisions = tuple(quote.bullet() for quote in chosen)
    # A slash command that led to nothing is housekeeping, such as choosing a model.
    spoke = subject.request or (subject.vague and (draft.used_tools or subject.vague[0] != "/"))
    if not (spoke or decisions or threads or work.files or work.commits or work.prs):
        return None
    title = name(subject, origin, work.subjects, [bullet.quoted for bullet in (*best, *threads)])
    highlights = tuple(bullet.id for bullet in best[:_HIGHLIGHTS])
    above = [*filter(None, [opening]), *decisions, *threads]
    stop = draft.stop.bullet(draft.walk.since, above, _recap(draft, origin))
    step = draft.stop.step(draft.walk.since, above)
    stopped = () if chat else tuple(filter(None, [stop, step, work.left(origin)]))
    artefacts = tuple(work.bullets(origin))
    return Gist(title, opening, decisions, threads, artefacts, highlights, stopped)


def _take(draft: Draft, step: Step) -> None:
    turn = step.turn
    draft.tainted |= step.since.fetched or step.since.recalled or turn.via == "forgotten"
    if turn.call:
        _call(draft, turn, turn.call)
    elif step.kind == "plan":
        draft.subject.read_plan(turn.text)
        draft.plan = Quote("Plan", abridge(turn.text), turn.number, ["plan"])
        draft.stop.answered, draft.stop.answer = True, None
    elif step.kind in ("remark", "answer"):
        _read(draft, step)
    elif step.kind in ("prompt", "refusal", "reply"):
        _hear(draft, step)


def _hear(draft: Draft, step: Step) -> None:
    """Take a message of the person's."""
    turn, text, decisions = step.turn, step.turn.text.strip(), draft.decisions
    # Once work is under way, a long message is a few typed lines and then something pasted.
    pasted = draft.used_tools and turn.via != "plan" and len(text) > TYPED
    said = sentences(text[: text.find("\n", TYPED) + 1 or None] if pasted else text)
    message = Quote(one_line(turn.speaker or "You", 24), text, turn.number, ["person"])
    message.features += ["chatting"] * (not draft.used_tools)
    offered, draft.proposals = draft.proposals, Proposals()
    if turn.via == "plan":
        draft.subject.read_plan(text)
        decisions.take(said, Quote("Plan", text, turn.number, ["plan"]))
    elif chosen := picks(step.question, turn) if step.question else offered.accepted(text):
        decisions.keep(chosen)
    elif draft.subject.opening:
        message.features += ["pasted"] * (len(text) > TYPED)
        message.features += ["refused"] * (step.kind == "refusal")
        message.features += ["after a stop"] * step.since.interrupted
        if said and "dissent" in said[0].cues:
            decisions.doubt(offered.turn, said[0])
        decisions.reverse([s for s in said if s.cues & {"forbids", "dissent"}])
        decisions.take(said, message)
    elif not draft.used_tools:
        decisions.take([s for s in said if "personal" in s.cues], message)
    draft.subject.hear(turn, said)
    if step.kind != "reply":
        draft.plan = None
        draft.stop.hear(said, message)
    asks = bool(draft.stop.request and draft.stop.request.turn == turn.number)
    draft.threads.hear(said if len(text) < TYPED else [], message, request=asks)


def _call(draft: Draft, turn: Turn, call: Call) -> None:
    if not draft.used_tools:
        draft.decisions.drop_personal()
    draft.used_tools = True
    edits = [artefact.name for artefact in call.artefacts if is_edit(artefact)]
    draft.threads.call(call, turn.text, turn.number, edits=bool(edits))
    done = ["report"] * bool(edits)
    for artefact in call.artefacts:
        draft.work.add(artefact, turn.number)
        done += ["committed"] * (artefact.kind in ("commit", "push", "pr"))
    if call.action == "run" and call.outcome == "ok" and "git commit" in turn.text:
        draft.work.committed = turn.number  # a quiet one leaves no artefact
        done.append("committed")
    if edits:
        draft.stop.answer = None
    draft.unreported = sorted({*draft.unreported, *done})
    if edits and (plan := draft.plan):
        draft.decisions.take(sentences(plan.text), plan)
        draft.plan = None


def _read(draft: Draft, step: Step) -> None:
    """Take a message of the agent's."""
    turn, since = step.turn, step.since
    if not (since.fetched or since.recalled):  # an answer takes it back
        draft.stop.remark = Quote("Agent, unfinished", turn.text[:_REPORT], turn.number)
    if step.kind != "answer" and len(turn.text) < _REMARK:
        return
    said = sentences(turn.text)
    is_long = len(turn.text) >= _REPORT
    answers = step.kind == "answer" and (is_long or not said or "begins" not in said[-1].cues)
    if since.echoing:
        said = [s for s in said if since.edited and "change" in s.cues]
    elif since.recalled:
        said = [s for s in said if "history" not in s.cues]
    offered = said  # what the person then agrees to is theirs, wherever it came from
    said = firsthand(said, since)
    if not answers and len(turn.text) < _REMARK:
        return

    advises = draft.is_app and not draft.used_tools and draft.subject.opening is not None
    if answers:
        features = ["answer", *draft.unreported]
        draft.stop.read([] if advises else said, turn.number, done=draft.unreported)
        if worked := "report" in draft.unreported:
            draft.decisions.reverse(said)
        if draft.unreported:
            draft.decisions.overtake(said)
        draft.threads.read(said, turn.number, worked=worked)
        draft.unreported = []
    else:
        features = ["remark"]
    if answers or is_long:
        draft.proposals = proposals(offered, turn.number)
    request = draft.stop.request.text if draft.stop.request else ""
    draft.decisions.take(said, Quote("Agent", turn.text, turn.number, features), request, advises)
    if answers and draft.subject.opening is None and not draft.decisions.best((), chat=False):
        # A hook may hand over a summary and nothing else, so it is kept however plain.
        plain = [s for s in said if topic(s.text) and s.words > 2 and not s.cues & _NO_SUMMARY]
        if plain and not plain[0].question:
            words = one_line(plain[0].text, LONGEST)
            draft.decisions.keep([Quote("Agent", words, turn.number, ["summary"])])


def _recap(draft: Draft, origin: Origin) -> str:
    """The client's short account of where the work stands, if nothing has happened since."""
    is_current = draft.last_at and origin.recap_at and origin.recap_at >= draft.last_at
    recap = origin.recap or ""
    return recap if is_current and not draft.tainted and len(recap) <= TYPED else ""


def _unfinished(draft: Draft) -> Quote | None:
    """The plan or the request that the session stopped in the middle of."""
    if draft.plan and (heading := plan_heading(draft.plan.text)):
        return Quote(UNSTARTED, heading, draft.plan.turn)
    request, since = draft.stop.request, draft.walk.since
    # After edits, a missing answer is more often a transcript that ends early.
    if not request or draft.stop.answered or "committed" in draft.unreported:
        return None
    if since.edited and not since.interrupted:
        return None
    state = "unfinished" if since.edited else "unanswered"
    return replace(request, label=f"{request.label}, {state}")
