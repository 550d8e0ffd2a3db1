"""Chooses a short name for a session."""

import re

from backstory.core.sessions import Origin
from backstory.gist.artefacts import TRUNKS
from backstory.gist.phrasing import TITLE, core, is_particular, is_vague, tidy
from backstory.gist.subject import Subject
from backstory.text.cues import cues_of
from backstory.text.topics import substance, topic

_COMMIT_TYPE = re.compile(r"^[a-z]+(?:\([^)]*\))?!?: ")
_HOUSEKEEPING = re.compile(r"^(?:Merge |style\b)|fmt\b|\b(?:PR|review) feedback$")
_TICKET = re.compile(r"^([a-z]{2,6}) (\d{1,6})(?= )", re.IGNORECASE)
_UNTITLED = "Untitled session"
# A request made of these alone could open any session.
_ROUTINE = topic(
    """lint test unit build failing failures fails errors showing throws merge conflicts parent
    origin open pull request respond feedback way through quickly valid anything start working
    reviewing reviewer invoke together sort first get getting running run look take check branch
    make npm mise"""
)


def name(subject: Subject, origin: Origin, commits: list[str], quoted: list[str]) -> str:
    """`quoted` are the words of the gist's lines."""
    if given := subject.plan or origin.title:
        return tidy(given) or _UNTITLED
    asked = topic(f"{subject.opening.text if subject.opening else ''} {subject.request}")
    told = asked.union(*map(topic, quoted))
    commits = [text for text in commits if not _HOUSEKEEPING.search(text)] or [""]
    commit = _COMMIT_TYPE.sub("", max(commits, key=lambda text: len(topic(text) & asked)))
    branch = _in_words(origin.branch or "")
    request = "" if subject.late else subject.request
    routine = not request or substance(" ".join(topic(request) - _ROUTINE)) < 2
    # A branch or a commit may hold other work, so it beats the request only if they agree.
    names = [
        "" if routine or is_vague(request) else request,
        commit if topic(commit) & asked else "",
        "" if routine or not _agrees(branch, asked, told) else branch,
        "" if routine else _outcome(quoted, asked) or request,
        commit,
        _on_branch(request or subject.vague, branch),
        request or subject.request,
        subject.vague if is_particular(subject.vague) else _outcome(quoted, told),
        subject.vague if topic(subject.vague) else core(quoted[0] if quoted else ""),
        subject.vague,
    ]
    return tidy(next(filter(None, names), "")) or _UNTITLED


def _in_words(branch: str) -> str:
    words = re.sub(r"[-_]", " ", branch.rpartition("/")[2]).lstrip("0123456789 ")
    return "" if words in TRUNKS else _TICKET.sub(lambda m: f"{m[1].upper()}-{m[2]}", words)


def _agrees(branch: str, asked: frozenset[str], told: frozenset[str]) -> bool:
    return bool(topic(branch) & asked) and len(topic(branch) & told) > 1


def _outcome(quoted: list[str], asked: frozenset[str]) -> str:
    """The first report of work, or of a cause, that makes a whole title on the subject."""
    for text in quoted:
        if (
            cues_of(text[:40]) & {"change", "cause"}
            and (title := core(text))
            and not (is_vague(title) or ": " in title or " - " in title)
            and substance(title) > 2
            and len(topic(title) & asked) > 1
        ):
            return title
    return ""


def _on_branch(errand: str, branch: str) -> str:
    """A routine request says what was done, and its branch says to what."""
    if errand.startswith("/"):
        errand = errand[1:].rpartition(":")[2].replace("-", " ")
    both = f"{branch}: {errand[:1].lower()}{errand[1:]}"
    return both if branch and errand and len(both) <= TITLE else branch * (" " in branch)
