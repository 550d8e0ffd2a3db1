"""Fill a section by rules alone, with counts and quotations that each lead back to a turn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from backstory.core.strings import one_line
from backstory.reflect.reflection.evidence import talk, work
from backstory.reflect.reflection.evidence.findings import Finding
from backstory.reflect.reflection.inputs import InputSet

_LINES = {"brief": 1, "full": 7}
_ALONE = 20  # lines of a section that is asked for by name
_LINE_CHARS, _PASTED_CHARS, _BRIEF_CHARS = 600, 200, 150


@dataclass(frozen=True, slots=True)
class Kind:
    find: Callable[[InputSet], Iterable[Finding]]
    sought: str  # completes "No evidence of"
    aliases: str = ""  # other words of a heading that call for it
    length: int = 1  # times the usual: some lists are of little use unless nearly complete


KINDS = {
    "intent": Kind(talk.opening, "an opening request", "goal"),
    "styles": Kind(talk.styles, "prompts", "prompt"),
    "questions": Kind(talk.questions, "questions"),
    "journey": Kind(talk.journey, "any steps", "timeline"),
    "discoveries": Kind(talk.discoveries, "a cause or a finding", "insights"),
    "friction": Kind(work.friction, "corrections, interruptions or failed commands"),
    "corrections": Kind(work.corrections, "corrections"),
    "interruptions": Kind(work.interruptions, "interruptions or rejections", "rejections"),
    "failures": Kind(work.failures, "failed commands", "failed errors"),
    "patterns": Kind(work.patterns, "repeated errors or rework", "recurring"),
    "rework": Kind(work.rework, "files edited over and over"),
    "tooling": Kind(work.tooling, "repeated commands, chores or missing tools", "automation"),
    "learning": Kind(talk.learning, "lessons, corrections or ways round an error", "lessons"),
    "done": Kind(work.done, "finished work", "shipped wins progress", length=5),
    "decided": Kind(work.decided, "decisions", "decisions", length=2),
    "open": Kind(work.left_open, "open threads", "next todo blockers blocked", length=2),
    "prs": Kind(work.prs, "pull requests being opened", "pr pull", length=5),
}


def findings(inputs: InputSet, kinds: Sequence[str], heading: str) -> list[Finding]:
    if not kinds:
        return talk.mentions(inputs, heading)
    found = (finding for kind in kinds for finding in KINDS[kind].find(inputs))
    return list({(finding.text, *finding.ids): finding for finding in found}.values())


def best(found: Sequence[Finding], most: int) -> list[Finding]:
    places = sorted(range(len(found)), key=lambda place: -found[place].weight)[:most]
    return [found[place] for place in sorted(places)]


def line(finding: Finding, *, brief: bool = False, chars: int = _LINE_CHARS) -> str:
    text = one_line(finding.text, _BRIEF_CHARS if brief else chars)
    if text.endswith("…"):
        text += "".join(mark for mark in '`"' if text.count(mark) % 2)
    return f"- {text} {' '.join(f'[{id}]' for id in finding.cited[: 1 if brief else None])}"


def ranked(inputs: InputSet, kinds: Sequence[str], heading: str) -> str:
    """All the lines, the best first and each of them short, for a text that is cut to length."""
    found = sorted(findings(inputs, kinds, heading), key=lambda finding: -finding.weight)
    return "\n".join(line(finding, chars=_PASTED_CHARS) for finding in found) or "None."


def section(inputs: InputSet, kinds: Sequence[str], heading: str, style: str) -> str:
    found, brief = findings(inputs, kinds, heading), style == "brief"
    if not found:
        sought = " or ".join(KINDS[kind].sought for kind in kinds)
        sought = sought or "this: no sentence has the heading's words"
        return "No evidence." if brief else f"No evidence of {sought}."
    most = _LINES.get(style, _ALONE) * max((KINDS[kind].length for kind in kinds), default=1)
    shown = best(found, most + (not brief and len(found) == most + 1))
    lines = [line(finding, brief=brief) for finding in shown]
    if not kinds:
        lines.insert(0, "Sentences with the heading's words:")
    if len(found) > len(shown) and not brief:
        lines.append(f"\n{len(found) - len(shown)} more not shown.")
    return "\n".join(lines)
