"""What is kept of a session between its turns, and the gist made from that."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from backstory.core.turns import Call, Origin, Turn
from backstory.gist.artefacts import Work, is_edit, is_supporting
from backstory.gist.decisions import Decisions, Done
from backstory.gist.lines import Gist, Quote
from backstory.gist.proposals import Proposals, proposals
from backstory.gist.sentences import abridge, sentences, shorten
from backstory.gist.threads import TYPED, Threads
from backstory.gist.title import Subject, plan_heading

# Between tool calls, a short message only announces the next one, and a long one is a report.
_REMARK, _REPORT = 100, 500


class Message(Struct, array_like=True):
    text: str
    turn: int


class Draft(Struct):
    """Everything needed to write the gist so far. Its size is bounded, whatever the session's."""

    turns: int = 0  # the number of the last turn seen
    subject: Subject = field(default_factory=Subject)
    decisions: Decisions = field(default_factory=Decisions)
    threads: Threads = field(default_factory=Threads)
    proposals: Proposals = field(default_factory=Proposals)
    work: Work = field(default_factory=Work)
    held: Message | None = None  # the agent's latest: the next turn shows if it is a final answer
    plan: Message | None = None  # put up for approval, and not yet acted on
    interrupted: bool = False
    edited: bool = False  # since the person last spoke
    recalled: bool = False  # likewise
    asked: bool = False  # whether they asked a question then
    unreported: Done = ""  # edited since the last final answer
    used_tools: bool = False
    changed_code: bool = False


def advance(draft: Draft, turns: Iterable[Turn]) -> Draft:
    """Take a session's next turns into its draft, which is changed in place and returned."""
    for turn in turns:
        draft.turns = turn.number
        if turn.call:
            _release(draft, final=False)
            _call(draft, turn, turn.call)
        elif turn.role == "user" or turn.speaker:  # named speakers are people, whatever their role
            _release(draft, final=turn.via in (None, "command", "plan"))
            _hear(draft, turn)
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
    draft = msgspec.msgpack.decode(msgspec.msgpack.encode(draft), type=Draft)
    _release(draft, final=True)
    if draft.plan:
        draft.decisions.plan(sentences(draft.plan.text), draft.plan.turn, approved=False)
    subject, work = draft.subject, draft.work
    opening = subject.opening
    chat = not (origin.client or draft.used_tools)
    threads = draft.threads.lines(_unfinished(draft), chat=chat)
    commits = [work.first_subject, *(commit.subject for commit in work.commits)]
    about = " ".join([opening.text if opening else "", subject.plan, subject.request, *commits])
    decisions = draft.decisions.lines(about, threads, chat=chat)
    if not (subject.vague or decisions or threads or work.files or work.commits or work.prs):
        return None
    summary = decisions[0].text.partition('"')[2][:-1] if decisions else ""
    title = subject.title(origin, commits, summary)
    return Gist(title, opening, decisions, threads, tuple(work.lines(origin)))


def _hear(draft: Draft, turn: Turn) -> None:
    text = turn.text.strip()
    draft.interrupted = not text
    if not text:
        return
    said, speaker = sentences(text), shorten(turn.speaker or "You", 24)
    offered, draft.proposals = draft.proposals, Proposals()
    agreed = offered.accepted(text)
    if turn.via == "plan":
        draft.subject.read_plan(text)
        draft.decisions.plan(said, turn.number, approved=True)
    elif draft.subject.opening:
        draft.decisions.keep([agreed] if agreed else [])
        draft.decisions.reply(said, turn.number, speaker, typed=len(text) < TYPED)
        if not draft.used_tools:
            draft.decisions.confide(said, turn.number, speaker)
    draft.asked = any(s.question and "errand" not in s.cues for s in said[:2])
    draft.threads.ask(said, Quote(speaker, text, turn.number, 0), offered.advice)
    draft.subject.hear(turn, said)
    if turn.via != "answer":
        draft.plan = None
    if turn.via not in ("answer", "rejection"):
        draft.edited = draft.recalled = False


def _call(draft: Draft, turn: Turn, call: Call) -> None:
    edits = [artefact.name for artefact in call.artefacts if is_edit(artefact)]
    draft.used_tools = True
    if edits:
        draft.edited = True
        # Tests and documents are the work itself in a session that has changed nothing else.
        supporting = all(map(is_supporting, edits))
        draft.changed_code |= not supporting
        secondary = supporting and draft.changed_code and draft.unreported != "work"
        draft.unreported = "support" if secondary else "work"
    draft.recalled |= call.action == "memory"
    draft.threads.call(call, turn.text, turn.number, edits=bool(edits))
    for artefact in call.artefacts:
        draft.work.add(artefact, turn.number)
    if draft.plan and edits:
        draft.decisions.plan(sentences(draft.plan.text), draft.plan.turn, approved=True)
        draft.plan = None


def _release(draft: Draft, *, final: bool) -> None:
    """Read the held message, now that it is known whether it ended the agent's turn."""
    held, draft.held = draft.held, None
    if held is None or (not final and len(held.text) < _REMARK):
        return
    said = sentences(held.text)
    announces = bool(said) and len(held.text) < _REPORT and "narration" in said[-1].cues
    if draft.recalled:
        # What follows a look into memory is an echo of it, except for reports of new work.
        said = [s for s in said if draft.edited and "change" in s.cues]
    if final or len(held.text) >= _REPORT:
        done: Done = draft.unreported if final else ""
        draft.decisions.answer(said, held.turn, done=done, asked=final and draft.asked)
        draft.proposals = proposals(said, held.turn)
    elif not (draft.edited and draft.threads.failed):  # or it is mending a slip of its own
        draft.decisions.aside(said, held.turn, edited=draft.edited)
    if final and not announces:
        draft.threads.answer(said, held.turn, worked=bool(draft.unreported))
        draft.unreported = ""


def _unfinished(draft: Draft) -> Quote | None:
    """The plan or the request that the session stopped in the middle of."""
    if draft.plan and (heading := plan_heading(draft.plan.text)):
        return Quote("Planned, not started", heading, draft.plan.turn, 5)
    request = draft.threads.request
    # After edits, a missing answer is more often a transcript that ends early.
    if request is None or (draft.edited and not draft.interrupted):
        return None
    return replace(
        request, label=f"{request.label}, {'unfinished' if draft.edited else 'unanswered'}"
    )
