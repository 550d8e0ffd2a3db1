"""Where a session stopped: its last request, its last answer, and the step that was under way."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.strings import one_line
from backstory.gist.decisions import Quote
from backstory.text.exchanges import SincePrompt, typed_part
from backstory.text.sentences import Sentence
from backstory.text.topics import topic

_REQUEST, _ANSWER, _QUESTION = 240, 380, 160  # characters
_SUBSTANTIAL = 12  # words; "Committed and pushed." does not take an answer's place


class Stop(Struct):
    request: Quote | None = None  # the last that says something
    answered: bool = False
    answer: Quote | None = None  # the last substantial one since
    question: str = ""  # that it ends with, until the person speaks
    remark: Quote | None = None  # the agent's latest words, until it answers

    def hear(self, said: list[Sentence], message: Quote) -> None:
        self.question, self.remark = "", None
        if any(len(topic(s.text)) > (4 if "errand" in s.cues else 1) for s in said[:3]):
            words = one_line(typed_part(message.text), _REQUEST)
            self.request = Quote(message.label, words, message.turn, 0)
            self.answered, self.answer = False, None

    def read(self, said: list[Sentence], turn: int, *, final: bool) -> None:
        """Take the agent's own words."""
        if not final:
            if words := _opening(said):
                self.remark = Quote("Agent, unfinished", words, turn, 0)
            return
        self.answered, self.remark = True, None
        if self.answer and sum(s.words for s in said) < _SUBSTANTIAL:
            return
        asks = bool(said) and said[-1].question
        self.question = one_line(said[-1].text, _QUESTION) if asks else ""
        self.answer = Quote("Agent", _opening(said[:-1] if asks else said), turn, 0)

    def bullets(self, since: SincePrompt, above: Sequence[Bullet]) -> Iterator[Bullet]:
        """Without what the lines `above` say already."""
        told = " ".join(bullet.line for bullet in above)
        if (request := self.request) and all(request.turn != b.turn for b in above):
            state = "" if self.answered else ", unfinished" if since.edited else ", unanswered"
            yield Bullet.quoting(request.label + state, request.text, request.turn)
        if answer := self.answer:
            parts = [*answer.text.split("\n"), self.question]
            if words := _joined(parts, told):
                yield Bullet.quoting(answer.label, words, answer.turn)
        if (remark := self.remark) and (words := _joined(remark.text.split("\n"), told)):
            yield Bullet.quoting(remark.label, words, remark.turn)


def _opening(said: list[Sentence]) -> str:
    """Its first sentences, one a line."""
    taken: list[str] = []
    for sentence in said:
        if not sentence.whole or any(sentence.text.rstrip(".") in text for text in taken):
            continue  # a lead-in may have brought its items along
        if taken and len(" ".join([*taken, sentence.text])) > _ANSWER:
            break
        taken.append(one_line(sentence.text, _ANSWER))
    return "\n".join(taken)


def _joined(parts: list[str], told: str) -> str:
    new = [part for part in parts if part and part[:60] not in told]
    ended = [part if part[-1] in ".!?…。！？" else f"{part};" for part in new[:-1]]
    return " ".join([*ended, *new[-1:]])
