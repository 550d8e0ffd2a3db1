"""Have a model rewrite a gist's title, decisions and open threads from its session."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import digest
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    THREADS,
    TITLE_CHARS,
    Record,
    Section,
    sections,
)
from backstory.core.sessions import Turn
from backstory.core.strings import one_line
from backstory.llm import Model, grounding
from backstory.llm.grounding import Entry, Line, VerifiedLine
from backstory.text.exchanges import firsthand, walk
from backstory.text.sentences import sentences

_DECISIONS, _THREADS, _HIGHLIGHTS = 8, 6, 2
_SYSTEM = f"""\
You write the gist of one session between a person ("You") and an AI agent, for whoever takes up \
the work.
The title names the subject in under ten words. Give up to {_DECISIONS} decisions and discoveries, \
the most important first: causes, choices with their reasons, and the person's corrections. Leave \
out routine edits, and what was reversed later. Give up to {_THREADS} open threads: only what was \
plainly left undone at the end. An offer is none, and a false thread is worse than a missed one.
Reply as JSON: {{"title": "…", "decisions": [LINE], "threads": [LINE]}}. {grounding.LINES}"""
_MOST_BYTES = 60_000  # even where more would fit, so that the daily cap covers many sessions


@dataclass(frozen=True)
class Gist:
    decisions: list[Line]
    title: str = ""
    threads: list[Line] = field(default_factory=list)


def may_rewrite(gist: Record) -> bool:
    """Whether it holds no words of a person's."""
    return gist.seal is not None and not gist.seal.kept_chars and not gist.is_edited


def rewrite_gist(gist: Record, turns: Sequence[Turn], model: Model) -> Record | None:
    """None if no line could be verified, or a person has edited it. Raises ModelUnavailable."""
    seal = gist.seal
    if seal is None or not may_rewrite(gist):
        return None
    if not (entries := _entries(list(_said(turns)))):
        return None
    reply = grounding.ask(model, _SYSTEM, entries, Gist, most=_MOST_BYTES)
    decisions = [_bullet(line) for line in reply.lines(reply.value.decisions)[:_DECISIONS]]
    threads = [_bullet(line) for line in reply.lines(reply.value.threads)[:_THREADS]]
    if not decisions and not threads:
        return None

    parts = sections(gist.body)
    # A failed check is known from tool calls, which the model was not shown.
    calls = {turn.number for turn in turns if turn.call}
    threads += [bullet for bullet in gist.bullets(THREADS) if bullet.turn in calls]
    written = {DECISIONS: _section("Decisions and discoveries", decisions)} if decisions else {}
    written[THREADS] = _section("Open threads", threads)
    title = grounding.plain(reply.value.title, TITLE_CHARS).lstrip("# ") or gist.title
    body = _body(parts, written).replace(f"# {gist.title}\n", f"# {title}\n", 1)
    return replace(
        gist,
        title=title,
        written_by=model.name,
        highlights=tuple(bullet.id for bullet in decisions[:_HIGHLIGHTS]) or gist.highlights,
        seal=replace(seal, hash=digest(title, body)),
        body=body,
    )


def _said(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Without subagents' reports, or what answers repeat from memory, a page or a tool."""
    for step in walk(turns):
        turn = step.turn
        if not step.by_person:
            if step.kind in ("call", "other") or step.since.echoing:
                continue
            said = sentences(turn.text)
            own = firsthand(said, step.since)
            if step.since.fetched or len(own) < len(said):
                turn = replace(turn, text=" ".join(sentence.text for sentence in own))
        if turn.text.strip():
            yield turn


def _entries(said: list[Turn]) -> list[Entry]:
    """Remarks in mid-work give way first. The opening and the latest turns stay longest."""
    entries = []
    for place, (turn, following) in enumerate(zip(said, [*said[1:], None], strict=False)):
        speaker = one_line(turn.speaker or ("You" if turn.role == "user" else "Agent"), 24)
        is_main = turn.role == "user" or turn.via or following is None or following.role == "user"
        rank = len(said) - place if place else 0
        entries.append(Entry(f"t{turn.number}", speaker, turn.text.strip(), rank, not is_main))
    return entries


def _bullet(line: VerifiedLine) -> Bullet:
    first = line.quotations[0]
    return Bullet.stating(line.text, first.entry.label, first.short, first.entry.id)


def _section(heading: str, bullets: list[Bullet]) -> Section:
    in_order = sorted(bullets, key=lambda bullet: bullet.turn or 0)
    return Section(heading, "\n".join(f"- {bullet}" for bullet in in_order))


def _body(parts: dict[str, Section], written: dict[str, Section]) -> str:
    """Each section in the place that the template gave it, or else in its usual one."""
    order = list(parts)
    for key, following in ((THREADS, ARTEFACTS), (DECISIONS, THREADS)):
        if key not in order:
            order.insert(order.index(following) if following in order else len(order), key)
    chosen = (written.get(key) or parts.get(key) for key in order)
    return "\n\n".join(
        f"## {part.heading}\n{part.text}" if part.heading else part.text
        for part in chosen
        if part and part.text
    )
