"""Where a session stopped: its last answer of substance, with the request that it answers."""

from collections.abc import Sequence

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.strings import one_line
from backstory.gist.decisions import PASSING, Quote
from backstory.text.exchanges import SincePrompt, firsthand, typed_part
from backstory.text.sentences import LONGEST, Sentence, sentences
from backstory.text.topics import length, overlap, substance

_REQUEST, _ANSWER, _SHORT = 240, 260, 140  # characters
_WORDS = 60
_REPEATED = 0.5  # an overlap
_ROUTINE = {"status", "narration", "offer"}
_SALIENT = 5  # uncommon words; "Committed and pushed." and "try again" have fewer


class Stop(Struct):
    request: Quote | None = None  # the last that asks for more than a routine step
    answered: bool = False
    prompt: Quote | None = None  # the very last, unless it is a mere "yes"
    asked: Quote | None = None  # the prompt that the answer is to
    answer: Quote | None = None  # the last of substance, until the code changes or a request comes
    question: str = ""  # that it ends with, until the person speaks
    remark: Quote | None = None  # the agent's latest words, until it answers

    def hear(self, said: list[Sentence], message: Quote) -> None:
        words = Quote(message.label, one_line(typed_part(message.text), _REQUEST), message.turn)
        self.remark = None
        self.question, self.prompt = "", words if substance(words.text) > 1 else None
        if any(substance(s.text) > (4 if "errand" in s.cues else 1) for s in said[:3]):
            self.request, self.answered, self.answer = words, False, None

    def read(self, said: list[Sentence], turn: int, done: list[str]) -> None:
        """Take an answer. One to an errand, such as a commit, tells nothing that lasts."""
        is_aside = self.prompt and self.prompt != self.request
        errand = "committed" in done and (is_aside or "report" not in done)
        self.answered, self.remark = True, None
        # A few words that end by announcing the next step were cut off.
        if errand or not said or ("narration" in said[-1].cues and len(said) < 4):
            return
        words = _opening(said)
        if substance(words) >= (_SALIENT if self.answer else 1):
            self.asked, self.answer = self.prompt, Quote("Agent", words, turn)
            asks = said[-1].question and len(said[-1].text) <= _SHORT
            self.question = said[-1].text if asks else ""

    def step(self, since: SincePrompt, above: Sequence[Bullet]) -> Bullet | None:
        """What was under way, if the session was cut off."""
        remark = self.remark
        if not remark or since.recalled or any(remark.turn in each.turns for each in above):
            return None
        words = " ".join(sentence.text for sentence in firsthand(sentences(remark.text), since))
        is_said = substance(words) > 1
        return (
            Bullet.quoting(remark.label, one_line(words, _ANSWER), remark.turn) if is_said else None
        )

    def bullet(self, since: SincePrompt, above: Sequence[Bullet], recap: str) -> Bullet | None:
        """Without what the lines `above` quote already."""
        quoted = {turn for bullet in above for turn in bullet.turns}
        if words := _opening(firsthand(sentences(recap), since)):
            return Bullet.quoting("The client's recap", words, None)
        if (request := self.request) and not self.answered and request.turn not in quoted:
            state = "unfinished" if since.edited else "unanswered"
            return Bullet.quoting(f"{request.label}, {state}", request.text, request.turn)
        if not (answer := self.answer):
            return None
        asked = self.asked if self.asked and self.asked.turn not in quoted else None
        if any(answer.turn == b.turn and overlap(answer.text, b.words) > _REPEATED for b in above):
            if asked and substance(asked.text) > 1 and not asked.text.endswith("…"):
                return Bullet.quoting(f"{asked.label}, answered", asked.text, asked.turn)
            return None
        is_new = self.question and not any(self.question in bullet.line for bullet in above)
        text = f"{answer.text} … {self.question}" if is_new else answer.text
        if not asked:
            return None if answer.turn in quoted else Bullet.quoting("Agent", text, answer.turn)
        label = f'Agent, to "{one_line(asked.text, _SHORT)}"'
        return Quote(label, text, answer.turn, asked=asked.turn).bullet()


def _opening(said: list[Sentence]) -> str:
    """Its first statements, with a mark for what is left out. Items come only with a lead-in."""
    words, adjoins, in_list = "", False, False
    for sentence in said:
        text = sentence.text
        in_list = bool(sentence.marker) or (in_list and sentence.follows)
        passing = sentence.cues & _ROUTINE or PASSING.search(text)
        leans = "refers" in sentence.cues and not adjoins and sentence is not said[0]
        trifle = not words and sentence.words < 3
        if passing or leans or trifle or sentence.question or not sentence.whole or in_list:
            adjoins = False
            continue
        if words and (len(words) + len(text) > _ANSWER or length(f"{words} {text}") > _WORDS):
            break
        mark = " " if adjoins and sentence.follows and not sentence.gap else " … "
        words = f"{words.removesuffix(' …')}{mark}{text}" if words else one_line(text, LONGEST)
        adjoins = True
    return words
