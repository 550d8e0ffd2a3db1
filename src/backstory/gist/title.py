"""How a session began, and a short name for it."""

import re

from msgspec import Struct

from backstory.core.turns import Origin, Turn
from backstory.gist.lines import Line
from backstory.gist.sentences import Sentence, shorten
from backstory.gist.topics import topic, vocabulary

_OPENING, _PLAN_OPENING, _TITLE = 300, 160, 72
_HEADING = re.compile(r"^#{1,2} +(?:(?:implementation )?plan(?::| -) )?(.+)", re.I | re.M)
_POLITENESS = re.compile(
    r"(?:(?:(?:can|could|would|will) (?:you|we)|do you think you could|please|let'?s|let us|hey|hi|"
    r"hello|so|right now|currently|now|and|"
    r"just|maybe|q|question|i(?:'d| would) like(?: you)? to|i think|i noticed|"
    r"i've noticed|(?:i|we) (?:want|need)(?: you)? to|we should|help me)\b[ ,:]*)+",
    re.IGNORECASE,
)
_ASK = re.compile(
    r"\b(?:let'?s|(?:can|could) (?:you|we)|please|i(?:'d like| want) to|we should) ", re.I
)
# A title that was cut, that points at something unseen, or that tells a story.
_VAGUE = re.compile(r"…$|\b(?:this|these|that|it|here|there|i|i'm|i've|we|me)\b", re.IGNORECASE)
_COMMAND = re.compile(r"^/[\w:-]+ (?:- )?(?=\S+ \S+ \S)")  # where its arguments say enough
_URL = re.compile(r"https?://\S+")
_FOLDERS = re.compile(r"(?<!\S)@?[/~](?:[^\s/]*/)+(?=\S)")
_CLAUSE = re.compile(r"(?<!\.)[,;:] | [-—–] | \(| (?:because|so that|but|which) ")
_COMMIT_TYPE = re.compile(r"^[a-z]+(?:\([^)]*\))?!?: ")
_SMALL_TALK = vocabulary(
    """ok okay k yes yeah yep no nope sure continue go on ahead proceed resume please thanks thank
    you hi hey hello there good morning afternoon evening bye great cool nice do it that let s
    how are doing test testing ping exit quit clear"""
)
_GENERIC = topic(
    """plan context summary overview look take check review branch changes code comments feedback
    address help understand tell got getting error issue right currently run start continue work
    yeah okay again think implement following"""
)


def is_small_talk(text: str) -> bool:
    """Whether a message is no more than a greeting or a nudge."""
    return len(text) < 60 and _SMALL_TALK.issuperset(re.findall(r"\w+", text.lower()))


def plan_heading(plan: str) -> str:
    heading = _HEADING.search(plan[:2000])
    return (
        shorten(heading[1], _PLAN_OPENING) if heading and _is_particular(heading[1][:200]) else ""
    )


class Subject(Struct):
    """The first of each thing that can name a session."""

    opening: Line | None = None
    plan: str = ""
    request: str = ""  # the first that names something in particular
    late: bool = False  # whether that came after the opening, and so may be a side matter
    vague: str = ""  # the first words of any kind, as a last resort

    def hear(self, turn: Turn, said: list[Sentence]) -> None:
        if self.opening and turn.number <= 3 and turn.text.startswith(self.opening.text[1:-1]):
            self.opening, self.request, self.vague = None, "", ""  # sent too soon, and typed again
        if not self.request and turn.via != "plan":
            named = [s.text for s in said[:4] if _is_particular(_core(s.text))]
            # What is asked for says more than the story that leads up to it.
            asks = [text[ask.end() :] for text in named if (ask := _ASK.search(text))]
            cores = [c for c in map(_core, asks) if _is_particular(c) and not _VAGUE.search(c)]
            self.request = next(iter(cores), _core(named[0]) if named else "")
            self.late = bool(self.vague)
        if self.opening is None:
            self.opening = Line(f'"{_opening(turn)}"', turn.number)
        if not self.vague and not is_small_talk(turn.text):
            self.vague = _core(turn.text) or _tidy(turn.text)

    def read_plan(self, text: str) -> None:
        self.plan = self.plan or plan_heading(text)

    def title(self, origin: Origin, commits: list[str], summary: str) -> str:
        asked = topic(f"{self.opening.text if self.opening else ''} {self.request}")
        commits = [subject for subject in commits if not subject.startswith("Merge ")] or [""]
        commit = _COMMIT_TYPE.sub("", max(commits, key=lambda subject: len(topic(subject) & asked)))
        branch = re.sub(r"[-_]", " ", (origin.branch or "").rpartition("/")[2]).lstrip(
            "0123456789 "
        )
        # A branch or a commit may hold other work, so it beats the request only if they agree.
        names = [
            self.plan,
            origin.title,
            "" if self.late or _VAGUE.search(self.request) else self.request,
            commit if topic(commit) & asked else "",
            branch if len(topic(branch) & asked) > 1 else "",
            "" if self.late else self.request,
            commit,
            branch if " " in branch else "",
            self.request,
            self.vague if topic(self.vague) else _core(summary),
            self.vague,
        ]
        return _tidy(next(filter(None, names), "")) or "Untitled session"


def _opening(turn: Turn) -> str:
    if turn.via == "plan" and (heading := _HEADING.search(turn.text[:2000])):
        return shorten(turn.text[: heading.end()], _PLAN_OPENING)
    return shorten(turn.text, _OPENING)


def _core(request: str) -> str:
    request = _FOLDERS.sub("", _URL.sub("", _COMMAND.sub("", request[:400]))).strip()
    if polite := _POLITENESS.match(request):
        request = request[polite.end() :].rstrip("?") or request
    if len(request) > _TITLE and (
        ends := [clause.start() for clause in _CLAUSE.finditer(request, 30, _TITLE + 4)]
    ):
        request = request[: ends[-1]]
    return _tidy(request.removesuffix(" please"))


def _is_particular(request: str) -> bool:
    return not request.startswith("/") and len(topic(request) - _GENERIC) > 1


def _tidy(title: str) -> str:
    title = shorten(title.replace("`", "").replace("**", ""), _TITLE).rstrip(" .,:;!")
    first = title.partition(" ")[0].rstrip(":,")
    # Names from the code keep their case.
    return title[0].upper() + title[1:] if first.isalpha() and first.islower() else title
