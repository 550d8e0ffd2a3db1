"""A session as a reflection reads it: each prompt, with what the agent did about it."""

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

Manner = Literal["plan", "command", "correction", "paste", "question", "short", "instruction"]

_SHORT = 3  # words


@dataclass(kw_only=True)
class Exchange(exchanges.Exchange):
    session: str
    after_stop: bool  # the person had interrupted the agent, or refused a call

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
        """If the agent changed something, "Can you…?" was a request."""
        return [] if self.made else [s for s in self.said if s.question]

    @cached_property
    def manner(self) -> Manner:
        via, said = self.prompt.via, self.said
        if via == "plan" or via == "command":
            return via
        objects = self.follows and said and said[0].cues & {"dissent", "forbids"}
        is_short = self.follows and sum(s.words for s in said) <= _SHORT
        if via == "rejection" or (objects and not is_short):  # a bare no turns down an offer
            return "correction"
        if len(self.prompt.text) > TYPED:
            return "paste"
        return "question" if self.questions else "short" if is_short else "instruction"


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

    @property
    def by_model(self) -> bool:
        """Whether a model wrote its gist, whose title and lines then stand alone."""
        return self.gist is not None and self.gist.written_by != "rules"

    def bullets(self, section: str) -> list[Bullet]:
        """The gist's, but for those from before the period."""
        found = self.gist.bullets(section) if self.gist else []
        first = self.turns[0].number if self.turns else 0
        return [bullet for bullet in found if not bullet.turn or bullet.turn >= first]

    @cached_property
    def exchanges(self) -> list[Exchange]:
        found = exchanges.exchanges(self.turns)
        stops = [False, *(exchange.stopped for exchange in found)]
        return [
            Exchange(x.prompt, x.follows, x.turns, session=self.id, after_stop=stopped)
            for x, stopped in zip(found, stops, strict=False)
        ]

    @cached_property
    def calls(self) -> list[tuple[Turn, Call]]:
        return [(t, t.call) for t in self.turns if t.call and t.call.action != "memory"]
