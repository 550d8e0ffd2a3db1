"""The one walk over a session: what each turn is, and what had happened before it.

Only the next turn shows whether a message of the agent's was its final answer, so the walk holds
the latest one back. Its state is small, and can be saved between turns.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.sessions import Artefact, Turn
from backstory.text.commands import reads_web
from backstory.text.sentences import Sentence

TYPED = 700  # characters; a longer message is mostly pasted: a log, a review, another's words

Kind = Literal[
    # The person's.
    "prompt",
    "refusal",  # the reason given for refusing a tool call
    "reply",  # to a question that the agent put through a tool
    "interruption",
    # The agent's.
    "call",
    "plan",  # put up for approval
    "remark",  # said in the middle of the work
    "answer",  # said last before the next prompt, or the end
    "other",  # a subagent's report, or a forgotten turn
]

_FETCHING_TOOL = re.compile(r"fetch|brows|playwright|puppeteer|scrape|crawl|web_?search", re.I)
_CLIENTS_OWN = re.compile(r"(?:^|/)\.(?:claude/(?:plans|projects|todos)|gemini/tmp|git)/")

_FENCED = re.compile(
    r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE
)
# A line that ends with a colon hands over to other words, unless a list of the person's follows.
_HANDING_OVER = re.compile(r"[:：][ \t]*\n(?!\s*(?:[-*•・]|\d+[.)]) ?\S)")


class SincePrompt(Struct, frozen=True):
    """What has happened since the person's latest prompt."""

    edited: bool = False
    recalled: bool = False  # the agent looked into its memory
    echoing: bool = False  # and has called no other tool since
    fetched: bool = False  # it has read something from the web
    interrupted: bool = False  # and the person has said nothing since


class Step(Struct, frozen=True):
    kind: Kind
    turn: Turn
    since: SincePrompt  # before this turn, so a prompt's tells how the last exchange ended
    question: Turn | None = None  # what a reply is to

    @property
    def by_person(self) -> bool:
        return self.kind in ("prompt", "refusal", "reply", "interruption")


class Walk(Struct):
    since: SincePrompt = SincePrompt()
    held: Turn | None = None

    def take(self, turn: Turn) -> list[Step]:
        """The steps that the next turn settles."""
        kind = _kind(turn)
        question = self.held if kind == "reply" else None
        steps = []
        if turn.via == "forgotten":  # it may have been the prompt that followed an answer
            steps = self._release("answer")
        elif kind != "other":
            is_final = _is_persons(turn) and turn.via in (None, "command", "plan")
            steps = self._release("answer" if is_final else "remark")
        if kind == "remark":
            self.held = turn
            return steps
        steps.append(Step(kind, turn, self.since, question))
        self.since = _after(steps[-1])
        return steps

    def end(self) -> list[Step]:
        return self._release("answer")

    def _release(self, kind: Kind) -> list[Step]:
        held, self.held = self.held, None
        return [Step(kind, held, self.since)] if held else []


def walk(turns: Iterable[Turn]) -> Iterator[Step]:
    """A step for each turn. A subagent's report comes ahead of a message that is held back."""
    state = Walk()
    for turn in turns:
        yield from state.take(turn)
    yield from state.end()


@dataclass
class Exchange:
    """A prompt, or the reason for a refusal, with all that followed until the next."""

    prompt: Turn
    follows: bool  # the agent had already said or done something
    turns: list[Turn] = field(default_factory=list)

    @property
    def answer(self) -> Turn | None:
        last = self.turns[-1] if self.turns else None
        return last if last and last.role == "assistant" else None

    @property
    def stopped(self) -> bool:
        """Whether the person cut it short, so that the next prompt says why."""
        return any(map(is_stop, self.turns[-2:]))


def exchanges(turns: Iterable[Turn]) -> list[Exchange]:
    """A prompt that was sent too soon, and typed again, counts once."""
    found: list[Exchange] = []
    for step in sorted(walk(turns), key=lambda step: step.turn.number):
        turn = step.turn
        if step.kind in ("prompt", "refusal") and turn.role == "user":
            if found and _is_retyped(found[-1], turn):
                found.pop()
            follows = bool(found) and (found[-1].follows or bool(found[-1].turns))
            found.append(Exchange(turn, follows))
        elif found:
            found[-1].turns.append(turn)
    return found


def is_stop(turn: Turn) -> bool:
    return turn.via == "interruption" or bool(turn.call and turn.call.outcome == "rejected")


def is_edit(artefact: Artefact) -> bool:
    """Whether it is a changed file, other than one that the client keeps for itself."""
    return artefact.kind == "file" and not _CLIENTS_OWN.search(artefact.name.replace("\\", "/"))


def typed_part(message: str) -> str:
    """A long message is a typed line, and then something pasted."""
    return message if len(message) <= TYPED else message.partition("\n")[0]


def firsthand(said: list[Sentence], since: SincePrompt) -> list[Sentence]:
    """The agent's own words. After a fetch, or once it quotes, only reports of its edits count.

    A tool's output never reaches a gist, but the agent may repeat it, and whoever wrote a web page
    must not get to lay down what a project has decided.
    """
    own, relaying = [], since.fetched
    for sentence in said:
        quotes = "relays" in sentence.cues or "relays" in sentence.under
        relaying |= quotes
        if not relaying or (since.edited and not quotes and _reports_edit(sentence)):
            own.append(sentence)
    return own


def _is_persons(turn: Turn) -> bool:
    """Named speakers are people, whatever their role."""
    return turn.role == "user" or bool(turn.speaker and not turn.call)


def _kind(turn: Turn) -> Kind:
    if turn.call:
        return "call"
    if not _is_persons(turn):
        return "remark" if turn.via is None else "plan" if turn.via == "plan" else "other"
    if not turn.text.strip():
        return "interruption"
    return "reply" if turn.via == "answer" else "refusal" if turn.via == "rejection" else "prompt"


def _after(step: Step) -> SincePrompt:
    since, call = step.since, step.turn.call
    if step.kind == "prompt":
        return SincePrompt()
    if step.by_person:
        return replace(since, interrupted=step.kind == "interruption")
    if call is None:
        return since
    return replace(
        since,
        edited=since.edited or any(map(is_edit, call.artefacts)),
        recalled=since.recalled or call.reads_memory,
        echoing=call.reads_memory,
        fetched=since.fetched or _fetches(step.turn),
    )


def _fetches(turn: Turn) -> bool:
    call = turn.call
    if call is None or call.outcome == "rejected":
        return False
    if call.action == "run":
        return reads_web(turn.text)
    return call.action == "web" or (
        call.action == "other" and bool(_FETCHING_TOOL.search(call.name))
    )


def _is_retyped(last: Exchange, prompt: Turn) -> bool:
    worked = any(turn.call and turn.call.action != "memory" for turn in last.turns)
    return not (worked or last.answer) and prompt.text.startswith(last.prompt.text.strip())


def _reports_edit(sentence: Sentence) -> bool:
    return "change" in sentence.cues and not sentence.cues & {"directive", "history", "forbids"}


def typed_and_pasted(message: str, most: int = TYPED) -> tuple[str, str]:
    """Of a message that is longer than `most`, only the first line was surely typed."""
    blocks = [found[0] for found in _FENCED.finditer(message)]
    prose = _FENCED.sub("", message).strip()
    end = found.end() if (found := _HANDING_OVER.search(prose)) else len(prose)
    if end > most:
        line = len(prose.partition("\n")[0])
        end = line if line <= most else 0
    return prose[:end].strip(), "\n".join([prose[end:], *blocks]).strip()
