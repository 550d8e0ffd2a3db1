"""What is kept of a session between its turns, and the gist made from that."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from backstory.core.bullets import UNSTARTED, Bullet
from backstory.core.sessions import Call, Origin, Turn
from backstory.core.strings import one_line
from backstory.gist.artefacts import Work, is_supporting
from backstory.gist.decisions import Decisions, Done, Proposals, Quote, picks, proposals
from backstory.gist.stopped import Stop
from backstory.gist.threads import Threads
from backstory.gist.title import Subject, name, plan_heading
from backstory.text.exchanges import TYPED, Step, Walk, firsthand, is_edit
from backstory.text.sentences import abridge, sentences

# Between tool calls, a short message only announces the next one, and a long one is a report.
_REMARK, _REPORT = 100, 500
_HIGHLIGHTS = 2


class Gist(Struct, frozen=True):
    """What a colleague should know about a session."""

    title: str
    opening: Bullet | None
    decisions: tuple[Bullet, ...]
    threads: tuple[Bullet, ...]
    artefacts: tuple[Bullet, ...]
    highlights: tuple[str, ...]  # the ids of the best decisions, best first
    stopped: tuple[Bullet, ...] = ()  # the last request, the last answer, what is not committed


class Message(Struct, array_like=True):
    text: str
    turn: int


class Draft(Struct):
    """Everything needed to write the gist so far. Its size is bounded, whatever the session's."""

    turns: int = 0  # the number of the last turn seen
    subject: Subject = field(default_factory=Subject)
    decisions: Decisions = field(default_factory=Decisions)
    proposals: Proposals = field(default_factory=Proposals)
    threads: Threads = field(default_factory=Threads)
    stop: Stop = field(default_factory=Stop)
    work: Work = field(default_factory=Work)
    walk: Walk = field(default_factory=Walk)
    asked: bool = False  # the latest prompt was a question
    minor: bool = False  # it was about tidying up after the work, or explaining it
    plan: Message | None = None  # put up for approval, and not yet acted on
    unreported: Done = ""  # what was edited since the last final answer
    used_tools: bool = False
    changed_code: bool = False


def advance(draft: Draft, turns: Iterable[Turn]) -> Draft:
    """Take a session's next turns into its draft, which is changed in place and returned."""
    for turn in turns:
        draft.turns = turn.number
        if not turn.stands:
            continue
        if turn.role == "assistant" and not (turn.via or turn.speaker):
            turn = replace(turn, text=abridge(turn.text))  # the walk may hold it, in the draft
        for step in draft.walk.take(turn):
            _take(draft, step)
    return draft


def compose(draft: Draft, origin: Origin) -> Gist | None:
    """The gist if the session ended here, or None if there is nothing in it."""
    draft = msgspec.msgpack.decode(msgspec.msgpack.encode(draft), type=Draft)  # a quick deep copy
    for step in draft.walk.end():
        _take(draft, step)
    if draft.plan:
        said = firsthand(sentences(draft.plan.text), replace(draft.walk.since, edited=False))
        draft.decisions.plan(said, draft.plan.turn, approved=False)
    subject, work = draft.subject, draft.work
    opening = subject.opening
    chat = bool(opening) and (origin.is_chat or not origin.client) and not draft.used_tools
    commits = [work.first_subject, *(commit.subject for commit in work.commits)]
    about = " ".join([opening.text if opening else "", subject.plan, subject.request, *commits])

    threads = draft.threads.bullets(_unfinished(draft), chat=chat)
    chosen = draft.decisions.best(about, threads, chat=chat, coded=draft.changed_code)
    decisions = tuple(quote.bullet() for quote in chosen)
    # A slash command that led to nothing is housekeeping, such as choosing a model.
    spoke = subject.request or (subject.vague and (draft.used_tools or subject.vague[0] != "/"))
    if not (spoke or decisions or threads or work.files or work.commits or work.prs):
        return None
    quoted = [bullet.quoted for bullet in decisions + threads]
    title = name(subject, origin, commits, quoted)
    best = sorted(chosen, key=lambda quote: -round(quote.weight, 2))[:_HIGHLIGHTS]
    highlights = tuple(quote.bullet().id for quote in best)
    above = [*filter(None, [opening]), *decisions, *threads]
    stopped = () if chat else (*draft.stop.bullets(draft.walk.since, above), *work.left(origin))
    artefacts = tuple(work.bullets(origin))
    return Gist(title, opening, decisions, threads, artefacts, highlights, stopped)


def _take(draft: Draft, step: Step) -> None:
    turn = step.turn
    if turn.call:
        _call(draft, turn, turn.call)
    elif step.kind == "plan":
        draft.subject.read_plan(turn.text)
        draft.plan = Message(abridge(turn.text), turn.number)
    elif step.kind in ("remark", "answer"):
        _read(draft, step)
    elif step.kind in ("prompt", "refusal", "reply"):
        _hear(draft, step)


def _hear(draft: Draft, step: Step) -> None:
    turn, text = step.turn, step.turn.text.strip()
    draft.decisions.keep(picks(step.question, turn.text, turn.number))
    # Once work is under way, a long message is a few typed lines and then something pasted.
    pasted = draft.used_tools and turn.via != "plan" and len(text) > TYPED
    said = sentences(text[: text.find("\n", TYPED) + 1 or None] if pasted else text)
    speaker = one_line(turn.speaker or "You", 24)
    offered, draft.proposals = draft.proposals, Proposals()
    if turn.via == "plan":
        draft.subject.read_plan(text)
        draft.decisions.plan(said, turn.number, approved=True)
    elif draft.subject.opening:
        if agreed := offered.accepted(text):
            draft.decisions.keep([agreed])
        draft.decisions.reply(said, turn.number, speaker, typed=len(text) < TYPED)
        if not draft.used_tools:
            draft.decisions.confide(said, turn.number, speaker)
    draft.threads.ask(said, Quote(speaker, text, turn.number, 0), offered.advice)
    draft.subject.hear(turn, said)
    if step.kind != "reply" and turn.via != "plan":
        draft.stop.hear(said, Quote(speaker, text, turn.number, 0))
    if step.kind != "reply":
        draft.plan = None
    if step.kind == "prompt":
        draft.asked = any(s.question and "errand" not in s.cues for s in said[:2])
        draft.minor = draft.changed_code and any(s.cues & {"tidying", "lesson"} for s in said[:1])


def _call(draft: Draft, turn: Turn, call: Call) -> None:
    draft.used_tools = True
    edits = [artefact.name for artefact in call.artefacts if is_edit(artefact)]
    draft.threads.call(call, turn.text, turn.number, edits=bool(edits))
    for artefact in call.artefacts:
        draft.work.add(artefact, turn.number)
    if not edits:
        return
    # Tests and documents are the work itself in a session that has changed nothing else.
    supporting = all(map(is_supporting, edits))
    draft.changed_code |= not supporting
    secondary = supporting and draft.changed_code and draft.unreported != "work"
    draft.unreported = "support" if secondary else "work"
    if draft.plan:
        draft.decisions.plan(sentences(draft.plan.text), draft.plan.turn, approved=True)
        draft.plan = None


def _read(draft: Draft, step: Step) -> None:
    """Take a message of the agent's."""
    message, since, final = step.turn, step.since, step.kind == "answer"
    report = len(message.text) >= _REPORT
    said = sentences(message.text)
    answers = final and (report or not said or "begins" not in said[-1].cues)
    if since.echoing:
        said = [s for s in said if since.edited and "change" in s.cues]
    elif since.recalled:
        said = [s for s in said if "history" not in s.cues]
    offered = said  # what the person then agrees to is theirs, wherever it came from
    said = firsthand(said, since)
    draft.stop.read(said, message.number, final=answers)

    if not final and len(message.text) < _REMARK:
        return
    if since.edited and draft.threads.failed and not (final or report):
        return  # it is mending a check that its own edits broke
    if since.edited and not answers and any(s.cues & {"stumble", "chore"} for s in said[:3]):
        return  # a slip of its own, about to be mended
    if answers or report:
        done: Done = draft.unreported if answers else ""
        bonus = -1 if draft.minor else answers and draft.asked
        draft.decisions.answer(said, message.number, done=done, bonus=bonus)
        draft.proposals = proposals(offered, message.number)
    else:
        draft.decisions.aside(said, message.number, edited=since.edited)
    if answers:
        draft.threads.answer(said, message.number, worked=bool(draft.unreported))
        draft.unreported = ""
        if draft.subject.opening is None:
            draft.decisions.summary(said, message.number)


def _unfinished(draft: Draft) -> Quote | None:
    """The plan or the request that the session stopped in the middle of."""
    if draft.plan and (heading := plan_heading(draft.plan.text)):
        return Quote(UNSTARTED, heading, draft.plan.turn, 5)
    request, since = draft.threads.request, draft.walk.since
    # After edits, a missing answer is more often a transcript that ends early.
    if request is None or (since.edited and not since.interrupted):
        return None
    state = "unfinished" if since.edited else "unanswered"
    return replace(request, label=f"{request.label}, {state}")
