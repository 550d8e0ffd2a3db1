"""What a model is shown of a session, with each entry labelled by whose words it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from backstory.core.sessions import Turn
from backstory.core.strings import one_line, shorten
from backstory.llm.grounding import Entry, fit
from backstory.text.commands import bare, program
from backstory.text.exchanges import Step, firsthand, is_edit, typed_and_pasted, walk
from backstory.text.failures import failures, workaround
from backstory.text.sentences import sentences

PERSON, PASTED, PLAN = "Person", "Pasted by the person", "Plan"
AGENT, REMARK = "Agent", "Agent, in mid-work"
FAILED, ERROR, RAN, EDITED = "Failed", "Its error", "Ran", "Edited"

_COMMAND_CHARS, _REMARK_CHARS, _LEAST_REMARK = 200, 600, 70
_FAILURES = 12
_CHAT_TYPED = 3000  # characters; in a chat, people write at length about themselves


def entries(turns: Sequence[Turn], room: int, *, is_chat: bool) -> list[Entry]:
    """In order, within `room` bytes. What was said comes first, then failures, then remarks."""
    said = _ranked([entry for step in walk(turns) for entry in _said(step, is_chat)])
    main, remarks = [e for e in said if e.label != REMARK], [e for e in said if e.label == REMARK]
    calls, explaining = _calls(turns)
    # A remark that follows a failure gives its cause. Of the others, the longer say more.
    remarks = [
        replace(
            e, text=shorten(e.text, _REMARK_CHARS), rank=-len(e.text) - 1e6 * (e.id in explaining)
        )
        for e in remarks
        if len(e.text.encode()) >= _LEAST_REMARK or e.id in explaining
    ]
    calls = fit(calls, room // 5)
    room -= _size(calls)
    main = fit(main, room - min(_size(remarks), room // 3), least=700)
    remarks = fit(remarks, room - _size(main), least=3 * _REMARK_CHARS)
    return sorted([*main, *calls, *remarks], key=number_of)


def number_of(entry: Entry) -> int:
    return int(entry.id[1:])


def is_persons(entry: Entry) -> bool:
    """Whether a person typed it. In a conversation of several, the label has a name too."""
    return entry.label.startswith(PERSON)


def _said(step: Step, is_chat: bool) -> Iterator[Entry]:
    """Without subagents' reports, or what the agent repeats from memory, a page or a tool."""
    turn, id = step.turn, f"t{step.turn.number}"
    text = turn.text.strip()
    if turn.via == "plan":
        yield Entry(id, PLAN, text)
    elif step.kind == "interruption":
        yield Entry(id, "Event", "The person interrupted.")
    elif step.by_person:
        label = f"{PERSON} ({one_line(turn.speaker, 24)})" if turn.speaker else PERSON
        typed, pasted = typed_and_pasted(text, *[_CHAT_TYPED] * is_chat)
        yield Entry(id, label + ", refusing a step" * (step.kind == "refusal"), typed)
        yield Entry(id, PASTED, pasted)
    elif step.kind in ("answer", "remark") and not step.since.echoing:
        said = sentences(text)
        own = firsthand(said, step.since)
        if step.since.fetched or len(own) < len(said):
            text = " ".join(sentence.text for sentence in own)
        yield Entry(id, AGENT if step.kind == "answer" or len(text) > 1200 else REMARK, text)


def _ranked(found: list[Entry]) -> list[Entry]:
    """The person's words stay longest, then the opening and the latest of the rest."""
    found = [entry for entry in found if entry.text]
    return [
        replace(entry, rank=(len(found) - place) * (place > 1) * (0.2 if is_persons(entry) else 1))
        for place, entry in enumerate(found)
    ]


def _calls(turns: Sequence[Turn]) -> tuple[list[Entry], set[str]]:
    """Each kind of failure with what was done next, the commits, and the remarks that explain."""
    found: dict[tuple[int, str], Entry] = {}
    explaining: set[str] = set()

    def add(turn: Turn, label: str, text: str, rank: int) -> None:
        if text:
            found.setdefault((turn.number, label), Entry(f"t{turn.number}", label, text, rank))

    distinct = {(program(f.turn.text), f.error[:60]): f for f in reversed(list(failures(turns)))}
    ordered = sorted(distinct.values(), key=lambda failure: workaround(failure) is None)
    for rank, failure in enumerate(ordered[:_FAILURES], 1):
        add(failure.turn, FAILED, _command(failure.turn), rank)
        add(failure.turn, ERROR, failure.error, rank)
        way = workaround(failure)
        done = [t for t in failure.after if t.call and t.call.outcome == "ok" and _is_work(t)]
        for turn in [t for t in failure.after if way and t.number == way.turn] + done[:2]:
            add(
                turn,
                RAN if turn.call and turn.call.action == "run" else EDITED,
                _command(turn),
                rank,
            )
        explaining.update([f"t{t.number}" for t in failure.after if t.role == "assistant"][:2])
    for turn in turns:
        made = [a for a in (turn.call.artefacts if turn.call else ()) if a.kind in ("commit", "pr")]
        add(turn, "Made", "; ".join(f"{a.kind} {a.name} {a.note}".strip() for a in made), 0)
    return list(found.values()), explaining


def _is_work(turn: Turn) -> bool:
    call = turn.call
    return call is not None and (call.action == "run" or any(map(is_edit, call.artefacts)))


def _command(turn: Turn) -> str:
    return one_line(bare(turn.text), _COMMAND_CHARS)


def _size(found: list[Entry]) -> int:
    return sum(entry.size for entry in found)
