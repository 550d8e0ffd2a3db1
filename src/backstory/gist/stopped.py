"""Where a session stopped: its last request, its last answer, and the step that was under way."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.strings import one_line
from backstory.gist.decisions import Quote
from backstory.text.exchanges import SincePrompt, firsthand, typed_part
from backstory.text.sentences import Sentence, sentences
from backstory.text.topics import length, substance

_REQUEST, _ANSWER, _QUESTION = 240, 340, 160  # characters
_WORDS = 60
_ROUTINE = {"status", "narration", "offer"}
_SUBSTANTIAL = 12  # words; "Committed and pushed." does not take an answer's place


class Stop(Struct):
    request: Quote | None = None  # the last that says something
    answered: bool = False
    answer: Quote | None = None  # the last substantial one since
    question: Quote | None = None  # that the last answer ends with, until the person speaks
    remark: Quote | None = None  # the agent's latest words, until it answers

    def hear(self, said: list[Sentence], message: Quote) -> None:
        self.question = self.remark = None
        if any(substance(s.text) > (4 if "errand" in s.cues else 1) for s in said[:3]):
            words = one_line(typed_part(message.text), _REQUEST)
            self.request = Quote(message.label, words, message.turn)
            self.answered, self.answer = False, None

    def read(self, said: list[Sentence], turn: int, *, final: bool) -> None:
        """Take the agent's own words."""
        if not final:
            words = _opening(said)
            self.remark = Quote("Agent, unfinished", words, turn) if substance(words) > 1 else None
            return
        self.answered, self.remark = True, None
        if said and said[-1].question:
            *said, asked = said
            self.question = Quote("Agent", one_line(asked.text, _QUESTION), turn)
        told = sum(s.words for s in said if s.cues.isdisjoint(_ROUTINE))
        if told >= (_SUBSTANTIAL if self.answer else 3):
            self.answer = Quote("Agent", _opening(said), turn)

    def bullets(self, since: SincePrompt, above: Sequence[Bullet], recap: str) -> Iterator[Bullet]:
        """Without the messages that the lines `above` quote already."""
        quoted = {turn for bullet in above for turn in bullet.turns}
        if (request := self.request) and request.turn not in quoted:
            state = "" if self.answered else ", unfinished" if since.edited else ", unanswered"
            yield Bullet.quoting(request.label + state, request.text, request.turn)
        if words := _opening(firsthand(sentences(recap), since)):
            yield Bullet.quoting("The client's recap", words, None)
            return
        answer, question = self.answer, self.question
        if answer and (answer.turn in quoted or not answer.text):
            answer = None
        if question and any(question.text[:60] in bullet.line for bullet in above):
            question = None
        if answer and question and answer.turn == question.turn:
            answer, question = replace(answer, text=f"{answer.text} … {question.text}"), None
        if question and substance(question.text) < 3:  # alone, it says nothing
            question = None
        remark = self.remark if self.remark and self.remark.turn not in quoted else None
        yield from (quote.bullet() for quote in (answer, question, remark) if quote)


def _opening(said: list[Sentence]) -> str:
    """Its first sentences, with a mark wherever something is left out between them."""
    words, adjoins = "", False
    for sentence in said:
        text = sentence.text
        # A lead-in may have brought its items along.
        if not sentence.whole or text.rstrip(".。") in words or (not words and sentence.words < 3):
            adjoins = False
            continue
        if words and (len(words) + len(text) > _ANSWER or length(f"{words} {text}") > _WORDS):
            break
        mark = " " if adjoins and sentence.follows and not sentence.gap else " … "
        words = f"{words.removesuffix(' …')}{mark}{text}" if words else one_line(text, _ANSWER)
        adjoins = True
    return words
