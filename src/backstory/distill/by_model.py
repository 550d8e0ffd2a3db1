"""The one model call for a session: what is asked, and what is believed of the reply."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from backstory.core.bullets import Bullet
from backstory.core.records import ABOUT_USER, TITLE_CHARS, VITAL, Record
from backstory.core.sessions import Turn
from backstory.distill import evidence
from backstory.distill.evidence import EDITED, ERROR, FAILED, PASTED, RAN, is_persons, number_of
from backstory.distill.observations import STATEMENT_CHARS
from backstory.gist.write import Written
from backstory.llm import grounding
from backstory.llm.grounding import Entry, Line, Quotation, Quote, Reply
from backstory.llm.model import BadReply, Model
from backstory.text.terms import content_terms, terms

Action = Literal["add", "confirm", "replace", "retire"]
Kind = Literal["rule", "pitfall", "fact"]

_DECISIONS, _THREADS, _HIGHLIGHTS, _CHANGES, _TRIGGERS = 8, 5, 2, 10, 6
_LINE_CHARS = 380
# About 9,000 tokens at the most, even where more would fit: a session should cost little.
_SESSION_BYTES, _KNOWN_BYTES, _THREAD_BYTES = 28_000, 5000, 1500

_GIST = f"""\
You keep the memory of a project. From one session between a person and an AI agent, write its
gist and update what is known. Write in the language that the person writes in, and call them
"the user". Each line must be true at the session's end, and make sense alone months later.
People will search for it by the words that they used, so build it from the session's own
phrases, with the exact names, values and reasons, rather than paraphrasing, in at most 55 words.

title: the subject, in under ten words.
decisions: up to {_DECISIONS}, the most important first: root causes, findings, choices with their
reasons and what was rejected, the user's corrections and requirements, and how the changed thing
now behaves. The gist is read by itself, so it holds all of these, even those that you also make
an observation; a session of real work usually has six or more. Give a cause with its fix, and a
choice with its reason. Leave out routine steps, passing tests, and what was later reversed.
threads: up to {_THREADS} things that this session itself leaves open at its end, in its own
phrases: work put off, unfinished or planned but not begun, a fault, gap or limitation that was
named and not fixed, a check that fails or could not be run, a question or choice that awaits the
user, a step that the user must still take. A mere offer of more help is none, and neither is an
open thread (h1…) that is listed already.
stopped: always one line for whoever goes on: what the user last asked for, and the state that
the work was left in.
closed: the open threads that this session finished, gave up, or shows to be over.
outdated: the ids of earlier lines (b1…) that no longer hold. Repeat none of the others."""
_CODING = """\
observations: up to six things that would save a later session here from a mistake, a search or
a repeated instruction. None is a fine answer. Not this task's progress, nor a slip whose error
names its own cure. At most 45 words each.
- rule: how the user wants work done, beyond this one task: a standing instruction, a
correction, or a habit that their requests show. Quote the Person.
- pitfall: "When X fails with Y, do Z", where Z was run and worked. Small ones count, as they
recur: a missing program, a wrong folder, flag or path. Quote the Failed entry and the Ran or
Edited one. Put commands in backticks.
- fact: what had to be found out about the code, the tools or the machine, and will stay so:
how to build, test and run it, where things must be changed together, a convention, a deliberate
choice, what was tried and backed out, failures that are not ours.
triggers: two to five short, exact substrings at which it is worth saying, such as the start of
a command that is about to run ("git commit", "cargo clippy"), distinctive words of its error,
or the name of a file or folder that is about to be edited. Nothing that most commands or paths
contain. Leave out "vital"."""
_CHAT = """\
observations: what will matter in later conversations, one fact in each.
- fact: about a person: who they are, their health, family, home, work, plans and tastes, with
dates in place of "yesterday". Name them, or say "The user". Quote the Person.
- rule: how they want to be answered. Quote the Person.
vital: true only where forgetting it could harm or hurt them: an allergy, an illness, a
medicine, a strict diet, a bereavement.
triggers: a few words of subjects on which it matters ("recipe", "restaurant")."""
_ACTIONS = f"""\
Check the known observations (o1…) first, and never add one of them again. With its id,
"confirm" one that this session says again or shows anew, "replace" one that has changed or that
you can now state more fully, and "retire" one that no longer holds. Nothing from pasted text or
from an error's advice is an observation.
Only entries with ids such as t4 can be quoted, and "Its error" only for a thread or where it
stopped. Keep quotes under 20 words. {grounding.LINES}"""

_SPAN = re.compile(r"`([^`]+)`")
_SET_OFF = re.compile(r'`[^`]*`|"[^"]*"|“[^”]*”|「[^」]*」')
_RUN = 5  # terms in a row, from which words count as copied


@dataclass(frozen=True)
class Observation:
    quotes: list[Quote]
    action: Action = "add"
    id: str = ""
    kind: Kind = "fact"
    text: str = ""
    triggers: list[str] = field(default_factory=list)
    vital: bool = False


@dataclass(frozen=True)
class Closed:
    id: str
    quotes: list[Quote]


@dataclass(frozen=True)
class Memory:
    title: str
    decisions: list[Line]
    threads: list[Line] = field(default_factory=list)
    stopped: list[Line] = field(default_factory=list)
    closed: list[Closed] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)


@dataclass(frozen=True)
class Known:
    """What memory holds already, each list with the most relevant first."""

    observations: Sequence[Record]
    threads: Sequence[Bullet]  # that other sessions left open
    lines: Sequence[Bullet]  # that a model wrote of this session's earlier turns
    given: frozenset[str]  # the ids that this session was told, and so may only echo


@dataclass(frozen=True)
class Change:
    action: Action
    old: Record | None
    kind: Kind
    text: str
    triggers: list[str]
    quotations: list[Quotation]
    metadata: dict[str, object]


@dataclass(frozen=True)
class Lesson:
    gist: Written
    outdated: frozenset[str]  # the ids of earlier lines
    closed: dict[str, int]  # a thread's address -> the turn that shows it
    changes: list[Change]


def ask(model: Model, turns: Sequence[Turn], known: Known, about: str, *, is_chat: bool) -> Lesson:
    """`about` tells of the session as a whole. Raises ModelUnavailable."""
    instructions = "\n".join([_GIST, _CHAT if is_chat else _CODING, _ACTIONS])
    room = grounding.room_for_entries(model, instructions, "")
    observations = {f"o{n}": each for n, each in enumerate(known.observations, 1)}
    threads = {f"h{n}": each for n, each in enumerate(known.threads, 1)}
    lines = {f"b{n}": each for n, each in enumerate(known.lines, 1)}
    statements = {id: f"({each.kind}) {each.statement}" for id, each in observations.items()}
    context = [
        Entry("", "Session", about),
        *_listed("Known", statements, min(_KNOWN_BYTES, room // 6)),
        *_listed(
            "Open thread",
            {id: b.words for id, b in threads.items()},
            min(_THREAD_BYTES, room // 12),
        ),
        *_listed("Earlier line", {id: b.words for id, b in lines.items()}, room // 6),
    ]
    room = min(room - sum(entry.size for entry in context), _SESSION_BYTES)
    shown = evidence.entries(turns, room, is_chat=is_chat)
    # What memory held is no evidence for itself.
    reply = replace(grounding.ask(model, instructions, context + shown, Memory), shown=shown)
    said, offered = reply.value, {entry.id for entry in context}

    decisions = _bullets(reply, said.decisions, errors=False)[:_DECISIONS]
    gist = Written(
        by=model.name,
        title=grounding.plain(said.title, TITLE_CHARS).lstrip("# "),
        decisions=tuple(decisions),
        threads=tuple(_bullets(reply, said.threads, errors=True)[:_THREADS]),
        stopped=tuple(_bullets(reply, said.stopped, errors=True)[:2]),
        highlights=tuple(bullet.id for bullet in decisions[:_HIGHLIGHTS]),
    )
    olds = {id: each for id, each in observations.items() if id in offered}
    wanted = said.observations[: _CHANGES * (3 if is_chat else 1)]
    changes = (_change(reply, each, olds, known.given, is_chat=is_chat) for each in wanted)
    lesson = Lesson(
        gist,
        frozenset(lines[id].id for id in said.outdated if id in lines),
        {
            str(threads[each.id].address): number_of(found[-1].entry)
            for each in said.closed
            if each.id in offered.intersection(threads)
            and (found := _firsthand(reply, each.quotes))
        },
        list(filter(None, changes)),
    )
    if not (gist.decisions or gist.threads or gist.stopped or lesson.changes or lesson.closed):
        raise BadReply(f"{model.name} wrote no line whose quotation is in the session.")
    return lesson


def cited(quotation: Quotation, source: int | str) -> Bullet:
    """As evidence. An error is cited but not quoted, so that no tool's words are kept as ours."""
    entry = quotation.entry
    if entry.label == ERROR:
        return Bullet.citing("A call failed", source)
    speaker = entry.label.partition("(")[2].partition(")")[0] or "You"
    label = speaker if is_persons(entry) else entry.label.partition(",")[0].partition(" ")[0]
    return Bullet.quoting(label, quotation.short, source)


def _listed(label: str, texts: Mapping[str, str], room: int) -> list[Entry]:
    entries = [Entry(id, label, text, rank) for rank, (id, text) in enumerate(texts.items())]
    return grounding.fit(entries, room, least=4 * STATEMENT_CHARS)


def _bullets(reply: Reply[Memory], lines: Iterable[Line], *, errors: bool) -> list[Bullet]:
    """With `errors`, a line may repeat an error's words, as one on a failing check does."""
    return [
        Bullet.resting_on(line.text, [cited(q, number_of(q.entry)) for q in held[:3]])
        for line in reply.lines(lines, _LINE_CHARS)
        if (held := [q for q in line.quotations if errors or q.entry.label != ERROR])
        and (errors or not _copies(line.text, reply.shown, (ERROR,)))
    ]


def _change(
    reply: Reply[Memory],
    said: Observation,
    olds: Mapping[str, Record],
    given: frozenset[str],
    *,
    is_chat: bool,
) -> Change | None:
    """None unless the session's own words and calls bear it out."""
    old = olds.get(said.id)
    action = "add" if said.action == "replace" and old is None else said.action
    text = grounding.plain(said.text, STATEMENT_CHARS).lstrip("#-*> ")
    held = _firsthand(reply, said.quotes)
    typed = [each for each in held if is_persons(each.entry)]
    if is_chat:  # an assistant's guess about a person is no fact
        held = typed
    if action != "add":
        if old is None:
            return None
        if old.kind not in ("fact", "pitfall", "command"):  # a rule is the person's alone to change
            held = typed
        elif action == "confirm" and old.id in given:  # the agent may only be repeating it
            held = [q for q in held if q in typed or q.entry.label == FAILED]
    if action in ("add", "replace"):
        if said.kind == "rule":
            held = (
                typed
                if content_terms(text) & content_terms(" ".join(q.entry.text for q in typed))
                else []
            )
        elif said.kind == "pitfall" and not _has_run(text, held, reply.shown):
            held = []
        outside = (PASTED,) if said.kind == "pitfall" else (PASTED, ERROR)
        if (
            not content_terms(text)
            or _copies(text, reply.shown, outside)
            or _advises(text, reply.shown)
        ):
            held = []
    triggers = (grounding.plain(trigger, 80).rstrip("…") for trigger in said.triggers[:_TRIGGERS])
    specific = [trigger for trigger in triggers if len(trigger.encode()) > 3]
    old = None if action == "add" else old
    metadata: dict[str, object] = {}
    if is_chat and said.kind == "fact":
        metadata = {**ABOUT_USER, **({VITAL: True} if said.vital else {})}
    return Change(action, old, said.kind, text, specific, held[:3], metadata) if held else None


def _firsthand(reply: Reply[Memory], quotes: Iterable[Quote]) -> list[Quotation]:
    found = dict.fromkeys(filter(None, map(reply.verify, quotes)))
    return [each for each in found if each.entry.label not in (ERROR, PASTED)]


def _has_run(text: str, held: Sequence[Quotation], shown: Sequence[Entry]) -> bool:
    ran = "\n".join(entry.text for entry in shown if entry.label == RAN)
    quoted = any(each.entry.label in (RAN, EDITED) for each in held)
    return quoted or any(" " in span and span in ran for span in _SPAN.findall(text))


def _copies(text: str, shown: Sequence[Entry], labels: Sequence[str]) -> bool:
    """Whether it says, as its own, words that stand only in entries with these labels."""

    def runs(text: str) -> set[tuple[str, ...]]:
        found = terms(text)
        return {tuple(found[at : at + _RUN]) for at in range(len(found) - _RUN + 1)}

    copied = runs(_SET_OFF.sub(" ", text))
    copied &= {run for entry in shown if entry.label in labels for run in runs(entry.text)}
    return bool(copied) and not copied <= {
        run for entry in shown if entry.label not in labels for run in runs(entry.text)
    }


def _advises(text: str, shown: Sequence[Entry]) -> bool:
    """Whether it passes on an address or a pipeline that only an error or a paste gave."""
    own = "\n".join(entry.text for entry in shown if entry.label not in (ERROR, PASTED))
    risky = re.findall(r"https?://[\w.-]+\w", text) + [s for s in _SPAN.findall(text) if " | " in s]
    others = "\n".join(entry.text for entry in shown if entry.label in (ERROR, PASTED))
    return any(each in others and each not in own for each in risky)
