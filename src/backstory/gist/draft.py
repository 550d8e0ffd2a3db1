"""What is kept of a session between its turns, and the gist made from that."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from backstory.core.sessions import Call, Origin, Turn
from backstory.core.strings import one_line
from backstory.gist.artefacts import Work, is_edit, is_supporting
from backstory.gist.decisions import Decisions, Done
from backstory.gist.lines import UNSTARTED, Gist, Quote, quoted_in
from backstory.gist.proposals import Proposals, picks, proposals
from backstory.gist.subject import Subject, plan_heading
from backstory.gist.threads import TYPED, Threads
from backstory.gist.title import name
from backstory.text.relayed import fetches, firsthand
from backstory.text.sentences import abridge, sentences

# Between tool calls, a short message only announces the next one, and a long one is a report.
_REMARK, _REPORT = 100, 500


class Message(Struct, array_like=True):
    text: str
    turn: int


class Exchange(Struct):
    """What has happened since the person's latest prompt."""

    asked: bool = False  # it was a question
    minor: bool = False  # it was about tidying up after the work, or explaining it
    edited: bool = False
    recalled: bool = False  # the agent looked into its memory
    echoing: bool = False  # and has called no other tool since
    fetched: bool = False  # it has read something from the web
    interrupted: bool = False


class Draft(Struct):
    """Everything needed to write the gist so far. Its size is bounded, whatever the session's."""

    turns: int = 0  # the number of the last turn seen
    subject: Subject = field(default_factory=Subject)
    decisions: Decisions = field(default_factory=Decisions)
    proposals: Proposals = field(default_factory=Proposals)
    threads: Threads = field(default_factory=Threads)
    work: Work = field(default_factory=Work)
    exchange: Exchange = field(default_factory=Exchange)
    held: Message | None = None  # the agent's latest: the next turn shows if it is a final answer
    plan: Message | None = None  # put up for approval, and not yet acted on
    unreported: Done = ""  # what was edited since the last final answer
    used_tools: bool = False
    changed_code: bool = False


def advance(draft: Draft, turns: Iterable[Turn]) -> Draft:
    """Take a session's next turns into its draft, which is changed in place and returned."""
    for turn in turns:
        draft.turns = turn.number
        if turn.via == "answer" and draft.held:
            draft.decisions.keep(picks(draft.held.text, turn.text, turn.number))
        if turn.call:
            _release(draft, final=False)
            _call(draft, turn, turn.call)
        elif turn.role == "user" or turn.speaker:  # named speakers are people, whatever their role
            _release(draft, final=turn.via in (None, "command", "plan"))
            _hear(draft, turn)
        elif turn.via == "forgotten":  # it may have been the prompt that followed an answer
            _release(draft, final=True)
        elif turn.via == "plan":
            _release(draft, final=False)
            draft.subject.read_plan(turn.text)
            draft.plan = Message(abridge(turn.text), turn.number)
        elif turn.via is None:
            _release(draft, final=False)
            draft.held = Message(abridge(turn.text), turn.number)
    return draft


def compose(draft: Draft, origin: Origin) -> Gist | None:
    """The gist if the session ended here, or None if there is nothing in it."""
    draft = msgspec.msgpack.decode(msgspec.msgpack.encode(draft), type=Draft)  # a quick deep copy
    _release(draft, final=True)
    if draft.plan:
        said = firsthand(sentences(draft.plan.text), fetched=draft.exchange.fetched, edited=False)
        draft.decisions.plan(said, draft.plan.turn, approved=False)
    subject, work = draft.subject, draft.work
    opening = subject.opening
    chat = bool(opening) and (origin.is_chat or not origin.client) and not draft.used_tools
    commits = [work.first_subject, *(commit.subject for commit in work.commits)]
    about = " ".join([opening.text if opening else "", subject.plan, subject.request, *commits])

    threads = draft.threads.lines(_unfinished(draft), chat=chat)
    decisions = draft.decisions.lines(about, threads, chat=chat, coded=draft.changed_code)
    # A slash command that led to nothing is housekeeping, such as choosing a model.
    spoke = subject.request or (subject.vague and (draft.used_tools or subject.vague[0] != "/"))
    if not (spoke or decisions or threads or work.files or work.commits or work.prs):
        return None
    quoted = [quoted_in(line.text) for line in decisions + threads]
    title = name(subject, origin, commits, quoted)
    return Gist(title, opening, decisions, threads, tuple(work.lines(origin)))


def _hear(draft: Draft, turn: Turn) -> None:
    text = turn.text.strip()
    draft.exchange.interrupted = not text
    if not text:
        return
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
    if turn.via != "answer":
        draft.plan = None
    if turn.via not in ("answer", "rejection"):
        draft.exchange = Exchange(
            asked=any(s.question and "errand" not in s.cues for s in said[:2]),
            minor=draft.changed_code and any(s.cues & {"tidying", "lesson"} for s in said[:1]),
        )


def _call(draft: Draft, turn: Turn, call: Call) -> None:
    exchange = draft.exchange
    exchange.echoing = call.reads_memory
    exchange.recalled |= exchange.echoing
    exchange.fetched |= fetches(turn)
    draft.used_tools = True
    edits = [artefact.name for artefact in call.artefacts if is_edit(artefact)]
    draft.threads.call(call, turn.text, turn.number, edits=bool(edits))
    for artefact in call.artefacts:
        draft.work.add(artefact, turn.number)
    if not edits:
        return
    exchange.edited = True
    # Tests and documents are the work itself in a session that has changed nothing else.
    supporting = all(map(is_supporting, edits))
    draft.changed_code |= not supporting
    secondary = supporting and draft.changed_code and draft.unreported != "work"
    draft.unreported = "support" if secondary else "work"
    if draft.plan:
        draft.decisions.plan(sentences(draft.plan.text), draft.plan.turn, approved=True)
        draft.plan = None


def _release(draft: Draft, *, final: bool) -> None:
    """Read the held message, now that it is known whether it ended the agent's turn."""
    held, draft.held = draft.held, None
    if held is None or (not final and len(held.text) < _REMARK):
        return
    exchange, report = draft.exchange, len(held.text) >= _REPORT
    if exchange.edited and draft.threads.failed and not (final or report):
        return  # it is mending a check that its own edits broke
    said = sentences(held.text)
    answers = final and (report or not said or "begins" not in said[-1].cues)
    if exchange.echoing:
        said = [s for s in said if exchange.edited and "change" in s.cues]
    elif exchange.recalled:
        said = [s for s in said if "history" not in s.cues]
    offered = said  # what the person then agrees to is theirs, wherever it came from
    said = firsthand(said, fetched=exchange.fetched, edited=exchange.edited)

    if exchange.edited and not answers and any(s.cues & {"stumble", "chore"} for s in said[:3]):
        return  # a slip of its own, about to be mended
    if answers or report:
        done: Done = draft.unreported if answers else ""
        bonus = -1 if exchange.minor else answers and exchange.asked
        draft.decisions.answer(said, held.turn, done=done, bonus=bonus)
        draft.proposals = proposals(offered, held.turn)
    else:
        draft.decisions.aside(said, held.turn, edited=exchange.edited)
    if answers:
        draft.threads.answer(said, held.turn, worked=bool(draft.unreported))
        draft.unreported = ""
        if draft.subject.opening is None:
            draft.decisions.summary(said, held.turn)


def _unfinished(draft: Draft) -> Quote | None:
    """The plan or the request that the session stopped in the middle of."""
    if draft.plan and (heading := plan_heading(draft.plan.text)):
        return Quote(UNSTARTED, heading, draft.plan.turn, 5)
    request, exchange = draft.threads.request, draft.exchange
    # After edits, a missing answer is more often a transcript that ends early.
    if request is None or (exchange.edited and not exchange.interrupted):
        return None
    state = "unfinished" if exchange.edited else "unanswered"
    return replace(request, label=f"{request.label}, {state}")
