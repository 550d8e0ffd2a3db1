"""What a session leaves open. A false thread is worse than a missed one."""

import re

from msgspec import Struct

from backstory.core.bullets import AWAITING, FAILED, UNCOMMITTED, Bullet
from backstory.core.sessions import Call
from backstory.core.strings import one_line
from backstory.gist.decisions import Quote
from backstory.text.commands import checks
from backstory.text.cues import Cue, cues_of
from backstory.text.exchanges import TYPED
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import overlap, topic

_KEPT, _SHOWN = 8, 6
_OPTION = re.compile(r"Option (\w)\b[^.;]*(?:\.\S[^.;]*)*")
_ERRAND = re.compile(r"commit|push|ahead of|\brun\b|tested|verif", re.IGNORECASE)
_TO_COMMIT = re.compile(r"\b(?:to|I) commit\b")
_REDIRECTION = re.compile(r" +(?:2>&1|\| *(?:head|tail|grep|tee)\b).*")
_PUTTING_OFF = topic("worth documenting known limitation though follow future later deferred")
_NOT_A_THREAD: set[Cue] = {"offer", "narration", "settled", "relayed", "refers", "hedge"}


class Threads(Struct):
    """Candidates, by how long they live."""

    postponed: list[Quote] = []  # until someone reports the work as done
    pending: list[Quote] = []  # until the next edit or request
    question: Quote | None = None  # until the person speaks
    request: Quote | None = None  # until it is answered
    failed: dict[str, Bullet] = {}  # by kind of check, until one passes or the code changes

    def ask(self, said: list[Sentence], request: Quote, advice: Quote | None) -> None:
        """Take the person's message, and the proposal that it may put off."""
        self.question = self.request = None
        if any("errand" not in s.cues and len(topic(s.text)) > 1 for s in said[:3]):
            self.pending = []
            self.request = Quote(request.label, one_line(request.text, 240), request.turn, 5)
        for sentence in said if len(request.text) < TYPED else ():
            if "postponed" not in sentence.cues or sentence.question or "settled" in sentence.cues:
                continue
            if sentence.quotable and len(topic(sentence.text)) > 4:
                self._postpone(Quote(request.label, sentence.text, request.turn, 4))
            elif advice and len(advice.text) + len(sentence.text) < LONGEST:
                label = f'{request.label}, to "{advice.text}"'
                self._postpone(Quote(label, sentence.text, request.turn, 4))

    def answer(self, said: list[Sentence], turn: int, *, worked: bool) -> None:
        self.request, self.question = None, _choice(said, turn)
        if worked and self.postponed:
            for sentence in said:
                if sentence.cues & {"change", "state"} and "postponed" not in sentence.cues:
                    self._close(sentence.text)
        for sentence in said:
            cues, text = sentence.cues, sentence.text
            listed = (
                sentence.marker
                and "agenda" in sentence.under
                and "agenda" in cues_of(sentence.lead)
            )
            if not (listed or "postponed" in cues or "pending" in cues):
                continue
            if cues & _NOT_A_THREAD or sentence.under & {"option", "offer", "settled"}:
                continue
            if sentence.question or not sentence.whole or len(text) > LONGEST:
                continue
            if sentence.marker and self.question:  # one of the choices
                continue
            if "postponed" in cues and len(topic(text) - _PUTTING_OFF) > 2:
                self._postpone(Quote("Agent", text, turn, 4.5))
            elif listed:
                self._list(sentence, turn)
            elif "pending" in cues and not sentence.marker and 3 < sentence.words < 30:
                self.pending.append(Quote("Agent", text, turn, 3.5))
        if worked and said and said[-1].question and _TO_COMMIT.search(said[-1].text[:LONGEST]):
            self.pending.append(Quote(UNCOMMITTED, one_line(said[-1].text, 200), turn, 2))
        self.pending = list({quote.text: quote for quote in self.pending}.values())[:4]

    def call(self, call: Call, command: str, turn: int, *, edits: bool) -> None:
        if edits:
            self.pending, self.failed = [], {}
        for artefact in call.artefacts:
            if artefact.kind in ("commit", "push", "pr"):
                self.request, self.failed = None, {}
                self._close(artefact.note[:200])
        if call.action != "run" or call.outcome == "rejected":
            return
        self.pending = [quote for quote in self.pending if not _ERRAND.search(quote.text)]
        if call.outcome == "failed" or self.failed:
            kinds = {kind for _, kind in checks(command)}
            if not kinds:
                return
            # A chain of checks does not tell which of them failed, so any later one speaks for it.
            self.failed = {
                old: line for old, line in self.failed.items() if set(old.split()).isdisjoint(kinds)
            }
            if call.outcome == "failed" and "git " not in command[:400]:  # or git may be to blame
                self.failed[" ".join(sorted(kinds))] = _failure(command, call.error, turn)

    def bullets(self, unfinished: Quote | None, *, chat: bool) -> tuple[Bullet, ...]:
        # In a chat, "next steps" are advice, and the last word needs no answer.
        quotes = [*self.postponed, *([] if chat else [*self.pending, self.question, unfinished])]
        weighed = [(quote.weight, quote.bullet()) for quote in quotes if quote]
        weighed += [(5, failure) for failure in self.failed.values()]
        best = sorted(weighed, key=lambda pair: (-pair[0], -(pair[1].turn or 0)))[:_SHOWN]
        return tuple(sorted((bullet for _, bullet in best), key=lambda bullet: bullet.turn or 0))

    def _list(self, item: Sentence, turn: int) -> None:
        """Take an item under "Next steps" or the like, unless its lead-in has brought it along."""
        text = f"{one_line(item.lead.rstrip(':'), 60)}: {item.text}"
        known = any(item.text[:30].rstrip(".") in q.text for q in (*self.pending, *self.postponed))
        if known or len(text) > LONGEST or len(topic(item.text)) < 2:
            return
        if "postponed" in item.under:
            self._postpone(Quote("Agent", text, turn, 4))
        else:
            self.pending.append(Quote("Agent", text, turn, 3.5))

    def _close(self, done: str) -> None:
        self.postponed = [q for q in self.postponed if overlap(q.label + q.text, done) < 0.45]

    def _postpone(self, quote: Quote) -> None:
        others = [
            old
            for old in self.postponed
            if old.turn == quote.turn or overlap(old.text, quote.text) < 0.6
        ]
        self.postponed = [*others, quote][-_KEPT:]


def _choice(said: list[Sentence], turn: int) -> Quote | None:
    """The choice that an answer ends by asking for, with what it recommends or lists."""
    asked = next((s for s in said[-3:] if s.question and "asks" in s.cues), None)
    if asked is None:
        return None
    text = asked.text
    if len(topic(text)) < 5:  # "Which do you prefer?" says nothing alone
        advice = [s.text for s in said if "proposal" in s.cues and s.quotable and not s.question]
        options = {
            m[1]: m[0] for s in said if (m := _OPTION.match(s.lead) or _OPTION.match(s.text))
        }
        lists = [s.text for s in said if s.quotable and ": " in s.text and not s.marker]
        about = advice[-1] if advice else "; ".join(options.values()) or "".join(lists[-1:])
        if not about:
            return None
        text = f"{one_line(about, 260)} … {text}"
    return Quote(AWAITING, text, turn, 4) if len(text) < LONGEST else None


def _failure(command: str, error: str, turn: int) -> Bullet:
    command = one_line(_REDIRECTION.sub("", one_line(command, 400)), 100)
    detail = one_line(error.strip().partition("\n")[0], 140)
    return Bullet.citing(f"{FAILED}: `{command}`" + (f" ({detail})" if detail else ""), turn)
