"""A session as a reflection reads it: each prompt, with what the agent did about it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from backstory.core.bullets import Bullet
from backstory.core.ids import Address
from backstory.core.records import Record
from backstory.core.sessions import Artefact, Call, Session, Turn
from backstory.core.time import local
from backstory.gist.artefacts import TRUNKS
from backstory.text import exchanges
from backstory.text.exchanges import TYPED, is_edit, typed_part
from backstory.text.sentences import Sentence, sentences

Manner = Literal["plan", "command", "correction", "paste", "question", "go-ahead", "instruction"]

_POLITE = re.compile(r"(?:\w+[,:]? ){0,2}?(?:can|could|would|will|shall) (you|we)\b", re.I)
_TELL_ME = re.compile(r"\b(?:explain|understand|tell me)\b", re.I)
_OBJECTS = re.compile(
    r"(?:\w+[,.!]* ){0,2}?(?:wait|hang on|hold on|stop)\b(?! (?:for|until|the|hook))"
    r"|.{0,80}?\b(?:why did you|i (?:said|meant|told you|asked)|you (?:forgot|missed|didn't|broke)"
    r"|(?:that|this|it)(?:'s| is) (?:not (?:it|right|correct|what)|no good|wrong)"
    r"|(?:is|are|it's) still (?:not|failing|broken|wrong))\b",
    re.I,
)


@dataclass(kw_only=True)
class Exchange(exchanges.Exchange):
    session: str

    @property
    def id(self) -> str:
        """That of the prompt."""
        return str(Address(self.session, self.prompt.number))

    @cached_property
    def said(self) -> list[Sentence]:
        text = self.prompt.text
        if self.prompt.via == "plan":
            return []
        return sentences(typed_part(text))[: None if len(text) <= TYPED else 4]

    @cached_property
    def calls(self) -> list[Call]:
        # Without our own, or reflecting would change what is reflected on.
        return [t.call for t in self.turns if t.call and t.call.action != "memory"]

    @cached_property
    def made(self) -> list[Artefact]:
        return [a for call in self.calls for a in call.artefacts if a.kind != "file" or is_edit(a)]

    @cached_property
    def questions(self) -> list[Sentence]:
        """A polite "Can you…?" is a request, and so is "Can we…?" if the agent went and did it."""
        acted = bool(self.made) or any(call.action == "run" for call in self.calls)

        def requests(text: str) -> bool:
            polite = _POLITE.match(text)
            return bool(polite and (acted or polite[1] == "you") and not _TELL_ME.search(text))

        return [s for s in self.said if s.question and not requests(s.text)]

    @cached_property
    def manner(self) -> Manner:
        via, text = self.prompt.via, self.prompt.text
        cues = self.said[0].cues if self.said else set()
        if via == "plan" or via == "command":
            return via
        objects = cues & {"dissent", "forbids"} and "momentary" not in cues
        if via == "rejection" or (self.follows and (objects or _OBJECTS.match(text))):
            return "correction"
        if len(text) > TYPED:
            return "paste"
        if self.questions:
            return "question"
        agrees = re.match(r"(?i)y(es|eah|ep|up)?\b|ok|sure|go\b|continue|(option )?\d\b", text)
        return "go-ahead" if (agrees or "assent" in cues) and len(text) < 40 else "instruction"


@dataclass(frozen=True)
class Episode:
    id: str
    session: Session | None  # None if only the gist is at hand
    gist: Record | None
    turns: tuple[Turn, ...]

    @property
    def project(self) -> str:
        holder = self.gist or self.session
        assert holder
        return holder.project

    @property
    def title(self) -> str:
        return self.gist.title if self.gist else f"Session {self.id}"

    @property
    def branch(self) -> str | None:
        """None for those that unrelated work shares."""
        branch = self.gist.branch if self.gist else None
        return None if branch in TRUNKS else branch

    @property
    def at(self) -> datetime:
        """When it started."""
        at = self.gist.occurred_at if self.gist else self.session and self.session.started_at
        assert at
        return local(at)

    def cite(self, turn: Turn | int | None) -> str:
        number = turn.number if isinstance(turn, Turn) else turn
        return str(Address(self.id, number or None))

    def bullets(self, section: str) -> list[Bullet]:
        """The gist's, but for those from before the period."""
        found = self.gist.bullets(section) if self.gist else []
        first = self.turns[0].number if self.turns else 0
        return [bullet for bullet in found if not bullet.turn or bullet.turn >= first]

    @cached_property
    def exchanges(self) -> list[Exchange]:
        found = exchanges.exchanges(self.turns)
        return [Exchange(x.prompt, x.follows, x.turns, session=self.id) for x in found]

    @cached_property
    def calls(self) -> list[tuple[Turn, Call]]:
        return [(t, t.call) for t in self.turns if t.call and t.call.action != "memory"]
