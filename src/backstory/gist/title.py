"""How a session began, and a short name for it."""

import re

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.sessions import Origin, Turn
from backstory.core.strings import one_line
from backstory.gist.artefacts import TRUNKS
from backstory.text.sentences import Sentence
from backstory.text.topics import topic, vocabulary

TITLE = 72  # characters
_PREAMBLE = re.compile(
    r"""(?:(?:
      (?:can|could|would|will)\ (?:you|we) | please | let'?s | hey | hi | ok | okay | yeah | so
    | right\ now | currently | now | help\ me | i\ think | we\ should
    | (?:i'd\ like|(?:i|we)\ (?:want|need))(?:\ you)?\ to
    | [^:]{0,30}\b(?:look\ at|check|feedback[^:]{0,50})(?=:\ )  # leads up to pasted text
    )\b[ ,:]*)+""",
    re.IGNORECASE | re.VERBOSE,
)
_VAGUE = re.compile(r"…$|\b(?:this|these|that|it|them|here|there|i|we|me|you)\b", re.IGNORECASE)
_COMMAND = re.compile(r"^/[\w:-]+ (?:- )?(?=\S+ \S+ \S)")  # where its arguments say enough
_URL = re.compile(r"https?://\S+")
_FOLDERS = re.compile(r"(?<!\S)(?:@?[/~](?:[^\s/]*/)+|(?:[\w.-]+/){2,}(?=[\w-]+\.\w))(?=\S)")
_CLAUSE = re.compile(
    r"(?<!\.)[,;] |\. (?=[A-Z])|: | [-—–] | \(|[、，。]| (?:and|because|but|which) "
)
# A request made of these alone could open any session.
_ROUTINE = topic(
    """plan context summary overview look take check review branch code comments feedback address
    help understand tell getting error right currently run start continue work again implement
    following push commit lint test build failing failures merge conflicts pull request"""
)

_OPENING, _PLAN_OPENING = 300, 160
_HEADING = re.compile(r"^#{1,2} +(?:(?:implementation )?plan(?::| -) )?(.+)", re.I | re.M)
_ASK = re.compile(
    r"\b(?:let'?s|(?:can|could) (?:you|we)|please|i(?:'d like| want) to|we should) ", re.I
)
_BARE_COMMAND = re.compile(r"/[\w:-]{1,50}(?: #?\d{1,9})?")
_SMALL_TALK = vocabulary(
    """ok okay k yes yeah yep no nope sure continue go on ahead proceed resume please thanks thank
    you hi hey hello there good morning afternoon evening bye great cool nice do it that let s and
    exit quit clear"""
)

_COMMIT_TYPE = re.compile(r"^[a-z]+(?:\([^)]*\))?!?: ")
_TICKET = re.compile(r"^([a-z]{2,6}) (\d{1,6})(?= )", re.IGNORECASE)
_UNTITLED = "Untitled session"


def core(sentence: str) -> str:
    """The sentence without its preamble, ending with a clause if it is too long."""
    text = _FOLDERS.sub("", _URL.sub("", _COMMAND.sub("", sentence[:400]))).replace("`", "")
    text = " ".join(text.split())
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :].rstrip("?") or text
    if len(text) > TITLE:
        ends = _CLAUSE.finditer(text, 30, TITLE + 4)
        whole = [head for end in ends if _is_balanced(head := text[: end.start()])]
        text = whole[-1] if whole else text
    return tidy(text)


def is_particular(text: str) -> bool:
    return not text.startswith("/") and len(topic(text) - _ROUTINE) > 1


def is_vague(title: str) -> bool:
    return bool(_VAGUE.search(title))


def tidy(title: str) -> str:
    title = one_line(title.replace("`", "").replace("**", ""), TITLE).rstrip(" .,:;!-")
    first = title.partition(" ")[0].rstrip(":,")
    # Names from the code keep their case.
    return title[0].upper() + title[1:] if first.isalpha() and first.islower() else title


def _is_balanced(text: str) -> bool:
    return text.count('"') % 2 == 0 and text.count("(") == text.count(")")


def plan_heading(plan: str) -> str:
    heading = _HEADING.search(plan[:2000])
    return (
        one_line(heading[1], _PLAN_OPENING) if heading and is_particular(heading[1][:200]) else ""
    )


class Subject(Struct):
    """The first of each thing that can name a session."""

    opening: Bullet | None = None
    bare: bool = False  # the opening is only a command or a greeting so far
    plan: str = ""
    request: str = ""  # the first that names something in particular
    late: bool = False  # whether that came after the opening, and so may be a side matter
    vague: str = ""  # the first words of any kind, as a last resort

    def hear(self, turn: Turn, said: list[Sentence]) -> None:
        text = turn.text.strip()
        if self.opening and turn.number <= 3 and text.startswith(self.opening.words):
            self.opening, self.request, self.vague = None, "", ""  # sent too soon, and typed again
        if not self.request and turn.via != "plan":
            self.request, self.late = _request(said), bool(self.vague)
        bare = _is_small_talk(text) or bool(_BARE_COMMAND.fullmatch(text))
        if self.opening is None:
            self.opening, self.bare = Bullet.quoting("", _opening(turn), turn.number), bare
        elif self.bare and not bare and turn.via != "answer" and topic(text[:_OPENING]):
            self.opening, self.bare = self.opening.then(_opening(turn), turn.number), False
        if not self.vague and not _is_small_talk(text):
            self.vague = core(text) or tidy(text)

    def read_plan(self, text: str) -> None:
        self.plan = self.plan or plan_heading(text)


def _request(said: list[Sentence]) -> str:
    named = {s.text: short for s in said[:4] if is_particular(short := core(s.text))}
    # What is asked for says more than the story that leads up to it.
    asks = [core(text[ask.end() :]) for text in named if (ask := _ASK.search(text))]
    clear = (ask for ask in asks if is_particular(ask) and not is_vague(ask))
    return next(clear, next(iter(named.values()), ""))


def _is_small_talk(text: str) -> bool:
    return len(text) < 60 and _SMALL_TALK.issuperset(re.findall(r"\w+", text.lower()))


def _opening(turn: Turn) -> str:
    if turn.via == "plan" and (heading := _HEADING.search(turn.text[:2000])):
        return one_line(turn.text[: heading.end()], _PLAN_OPENING)
    return one_line(turn.text, _OPENING)


def name(subject: Subject, origin: Origin, commits: list[str], quoted: list[str]) -> str:
    """`quoted` are the words of the gist's lines."""
    if given := subject.plan or origin.title:
        return tidy(given) or _UNTITLED
    asked = topic(f"{subject.opening.text if subject.opening else ''} {subject.request}")
    commits = [text for text in commits if not text.startswith("Merge ")] or [""]
    commit = _COMMIT_TYPE.sub("", max(commits, key=lambda text: len(topic(text) & asked)))
    request = "" if subject.late else subject.request
    # A commit may hold other work, so it beats a vague request only if they agree.
    names = [
        "" if is_vague(request) else request,
        commit if topic(commit) & asked else request,
        commit,
        _on_branch(subject.vague, _in_words(origin.branch or "")),
        subject.request,
        subject.vague if topic(subject.vague) else core(quoted[0] if quoted else ""),
        subject.vague,
    ]
    return tidy(next(filter(None, names), "")) or _UNTITLED


def _in_words(branch: str) -> str:
    words = re.sub(r"[-_]", " ", branch.rpartition("/")[2]).lstrip("0123456789 ")
    return "" if words in TRUNKS else _TICKET.sub(lambda m: f"{m[1].upper()}-{m[2]}", words)


def _on_branch(errand: str, branch: str) -> str:
    """A routine request says what was done, and its branch says to what."""
    if errand.startswith("/"):
        errand = errand[1:].rpartition(":")[2].replace("-", " ")
    both = f"{branch}: {errand[:1].lower()}{errand[1:]}"
    return both if branch and errand and len(both) <= TITLE else branch * (" " in branch)
