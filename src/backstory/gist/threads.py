"""What a session leaves open. A false thread is worse than a missed one."""

import re

from msgspec import Struct

from backstory.core.bullets import AWAITING, FAILED, Bullet
from backstory.core.sessions import Call
from backstory.core.strings import one_line
from backstory.gist.decisions import Quote
from backstory.text.commands import checks
from backstory.text.cues import Cue, cues_of
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import overlap, substance

_POSTPONED, _PENDING = 4, 3
_REDIRECTION = re.compile(r" +(?:2>&1|\| *(?:head|tail|grep|tee)\b).*")
_NOT_A_THREAD: set[Cue] = {"offer", "narration", "relayed", "refers", "hedge"}


class Threads(Struct):
    """Candidates, by how long they live."""

    postponed: list[Quote] = []  # until someone reports the work as done
    pending: list[Quote] = []  # until the next edit or request
    question: Quote | None = None  # until the person speaks
    failed: dict[str, Bullet] = {}  # by kind of check, until one passes or the code changes

    def hear(self, said: list[Sentence], message: Quote, *, request: bool) -> None:
        self.question = None
        if request:
            self.pending = []
        for s in said:
            if "postponed" in s.cues and _is_statement(s) and substance(s.text) > 4:
                self._postpone(Quote(message.label, s.text, message.turn))

    def read(self, said: list[Sentence], turn: int, *, worked: bool) -> None:
        """Take an answer of the agent's."""
        self.question = _choice(said, turn)
        for s in said if worked else ():
            if "change" in s.cues and "postponed" not in s.cues:
                self._close(s.text)
        agendas = {lead for lead in {s.lead for s in said if s.marker} if "agenda" in cues_of(lead)}
        for s in said:
            listed = bool(s.marker) and s.lead in agendas
            if not (listed or "postponed" in s.cues or "pending" in s.cues) or not _is_statement(s):
                continue
            text = s.with_lead if listed else s.text
            known = any(s.text[:30].rstrip(".") in q.text for q in self.pending + self.postponed)
            if known or len(text) > LONGEST or substance(s.text) < 4:
                continue
            if "postponed" in s.cues or (listed and "postponed" in s.under):
                self._postpone(Quote("Agent", text, turn))
            elif listed or ("pending" in s.cues and not s.marker):
                self.pending = [*self.pending, Quote("Agent", text, turn)][:_PENDING]

    def call(self, call: Call, command: str, turn: int, *, edits: bool) -> None:
        if edits:
            self.pending, self.failed = [], {}
        for artefact in call.artefacts:
            if artefact.kind in ("commit", "push", "pr"):
                self.failed = {}
                self._close(artefact.note[:200])
        if call.action != "run" or call.outcome == "rejected":
            return
        self.pending = [quote for quote in self.pending if "errand" not in cues_of(quote.text)]
        if call.outcome == "failed" or self.failed:
            kinds = {kind for _, kind in checks(command)}
            if not kinds:
                return
            # A chain of checks does not tell which of them failed, so any later one speaks for it.
            self.failed = {
                old: line for old, line in self.failed.items() if set(old.split()).isdisjoint(kinds)
            }
            ran = (
                "command not found" not in call.error[:100] and "git " not in command[:400]
            )  # or git failed
            if call.outcome == "failed" and ran:
                self.failed[" ".join(sorted(kinds))] = _failure(command, call.error, turn)

    def bullets(self, unfinished: Quote | None, *, chat: bool) -> tuple[Bullet, ...]:
        # In a chat, "next steps" are advice, and the last word needs no answer.
        quotes = [*self.postponed, *([] if chat else [*self.pending, self.question, unfinished])]
        found = [*(quote.bullet() for quote in quotes if quote), *self.failed.values()]
        return tuple(sorted(found, key=lambda bullet: bullet.turn or 0))[-6:]

    def _close(self, done: str) -> None:
        self.postponed = [q for q in self.postponed if overlap(q.text, done) < 0.45]

    def _postpone(self, quote: Quote) -> None:
        others = [old for old in self.postponed if overlap(old.text, quote.text) < 0.6]
        self.postponed = [*others, quote][-_POSTPONED:]


def _is_statement(s: Sentence) -> bool:
    aside = s.cues & _NOT_A_THREAD or "offer" in s.under
    return s.whole and len(s.text) <= LONGEST and not (s.question or aside)


def _choice(said: list[Sentence], turn: int) -> Quote | None:
    """The choice that an answer ends by asking for, with what it recommends."""
    asked = next((s for s in said[-3:] if s.question and "asks" in s.cues), None)
    if asked is None:
        return None
    text = asked.text
    if substance(text) < 5:  # "Which do you prefer?" says nothing alone
        advice = [s.text for s in said if "proposal" in s.cues and s.quotable and not s.question]
        text = f"{one_line(advice[-1], 260)} … {text}" if advice else ""
    return Quote(AWAITING, text, turn) if 0 < len(text) < LONGEST else None


def _failure(command: str, error: str, turn: int) -> Bullet:
    command = one_line(_REDIRECTION.sub("", one_line(command, 400)), 100)
    detail = one_line(error.strip().partition("\n")[0], 140)
    return Bullet.citing(f"{FAILED}: `{command}`" + (f" ({detail})" if detail else ""), turn)
