"""Evidence from what was said: the opening, prompts, questions, the course, and what was learnt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from statistics import median

from backstory.core.ids import Address
from backstory.core.records import DECISIONS
from backstory.core.strings import count, one_line
from backstory.core.time import local
from backstory.reflect.reflection.episodes import Episode, Exchange, Manner
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    asked,
    code,
    complaint,
    distinct,
    exchanges,
    is_statement,
    quote,
    reply,
    runs,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.commands import bare
from backstory.text.cues import cues_of
from backstory.text.exchanges import is_edit, is_stop
from backstory.text.sentences import Sentence, sentences
from backstory.text.terms import terms
from backstory.text.topics import topic

_PAUSE = 30 * 60  # seconds without a turn that count as time away
_PROSE = (".md", ".rst", ".txt")
_MANNERS: dict[Manner, str] = {
    "plan": "written plan",
    "command": "slash command",
    "correction": "correction",
    "paste": "long or pasted message",
    "question": "question",
    "go-ahead": "short go-ahead",
    "instruction": "instruction",
}

_FOUND = {"cause", "insight", "fault", "measure"}
_ADMITS = re.compile(
    r"(?i)\b(?:you're (?:absolutely )?right|you are right|good catch|my (?:mistake|bad)|"
    r"i was wrong|i (?:missed|forgot|misread|misunderstood|overlooked|assumed|should have))\b"
)
_RULE = re.compile(
    r"(?i)\b(?:from now on|in future|remember (?:to|that)|on purpose|by convention|i prefer"
    r"|(?:we|you|please|should) (?:always|never))\b|^(?:always|never(?! mind))\b"
)
_WONDERS = re.compile(r"(?i)\b(?:help me understand|i don't understand|how does .{3,60} work)\b")
_MISUSE = re.compile(
    r"(?i)unknown (?:flag|option|command|json field)|unrecognized|invalid option|usage:"
    r"|no matches found|command not found|no (?:such )?task|missing script|no rule to make"
)


def opening(inputs: InputSet) -> Iterator[Finding]:
    for episode in inputs.episodes:
        if episode.gist and not inputs.single and (request := episode.gist.opening):
            text = f"{episode.at:%m-%d} {one_line(request.text, 220)}"
            yield Finding(text, [str(request.source)], len(episode.turns))
        elif episode.exchanges:
            first, *later = episode.exchanges
            yield Finding(f"Opened with {asked(first, 300)}", [first.id], 3)
            later = [e for e in later if len(topic(e.prompt.text[:400])) > 2]
            if later and len(topic(first.prompt.text[:400])) < 2:
                yield Finding(f"Then {asked(later[0], 300)}", [later.pop(0).id], 2)
            most = max(later, key=lambda e: len(e.calls), default=None)
            if most and len(most.calls) > max(len(first.calls), len(episode.calls) / 3, 9):
                share = f"{len(most.calls)} of {len(episode.calls)} tool calls"
                text = f"The most work ({share}) went to a later request: {asked(most)}"
                yield Finding(text, [most.id], 1)


def styles(inputs: InputSet) -> Iterator[Finding]:
    prompts = exchanges(inputs)
    groups: dict[Manner, list[Exchange]] = defaultdict(list)
    for exchange in prompts:
        groups[exchange.manner].append(exchange)
    for manner, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        typical = sorted(group, key=lambda e: len(e.prompt.text))[len(group) // 2]
        words = round(median(len(e.prompt.text.split()) for e in group))
        calls = sum(len(e.calls) for e in group)
        text = f"{count(len(group), _MANNERS[manner])} of {'about ' * (len(group) > 1)}"
        text += count(words, "word") + f", leading to {count(calls, 'tool call')}" * bool(calls)
        yield Finding(f"{text}: {asked(typical, 90)}", [typical.id], len(group))


def questions(inputs: InputSet) -> Iterator[Finding]:
    for episode in inputs.episodes:
        for exchange in episode.exchanges:
            if exchange.questions and exchange.prompt.via != "rejection":
                yield _question(exchange)
            for before, turn in pairwise(exchange.turns):
                if turn.via == "answer" and before.role == "assistant":
                    text = f"Agent: {quote(before.text)} You: {quote(turn.text, 120)}"
                    yield Finding(text, [episode.cite(before), episode.cite(turn)], 4)
        for exchange, following in pairwise(episode.exchanges):
            last = exchange.answer and exchange.answer.text.strip().rpartition("\n")[2]
            if last and last.endswith("?") and following.manner in ("go-ahead", "correction"):
                text = f"Agent: {quote(last)} You: {asked(following, 100)}"
                yield Finding(text, [episode.cite(exchange.answer), following.id], 1)


def _question(exchange: Exchange) -> Finding:
    question = max(exchange.questions, key=lambda s: len(topic(s.text))).text
    if len(exchange.prompt.text) <= 180:  # what leads up to it may be what "this" means
        question = exchange.prompt.text
    text, weight = f"You: {quote(question)}", min(len(topic(question)), 6)
    # After edits, the final answer reports on those, and seldom on the question.
    if not exchange.made and (answer := reply(exchange)):
        return Finding(
            f"{text} Agent: {quote(answer[0], 220)}", [exchange.id, answer[1]], weight + 2
        )
    return Finding(f"{text} → {_outcome(exchange)}", [exchange.id], weight)


def journey(inputs: InputSet) -> Iterator[Finding]:
    if not inputs.single:
        for day, group in groupby(inputs.episodes, lambda episode: episode.at.date()):
            longest = sorted(group, key=lambda episode: -len(episode.turns))
            titles = "; ".join(episode.title for episode in longest[:3])
            text = f"{day:%a %m-%d}, {count(len(longest), 'session')}: {titles}"
            yield Finding(text, [episode.id for episode in longest[:3]], len(longest))
        return
    [episode] = inputs.episodes
    if len(episode.exchanges) > 1 or episode.calls:
        ends = [episode.exchanges[0].id, episode.exchanges[-1].id] if episode.exchanges else []
        yield Finding(_extent(episode), ends or [episode.id], 1000)
    if inputs.opened:
        titles = "; ".join(quote(record.title, 70) for record in inputs.opened[:3])
        yield Finding(f"Looked up in memory: {titles}", [r.id for r in inputs.opened[:3]], 50)
    days = {local(e.prompt.at).date() for e in episode.exchanges if e.prompt.at}
    clock = "%m-%d %H:%M " if len(days) > 1 else "%H:%M "
    for exchange in episode.exchanges:
        at = local(exchange.prompt.at).strftime(clock) if exchange.prompt.at else ""
        weight = len(exchange.calls) + 15 * any(a.kind != "file" for a in exchange.made)
        weight += 30 * (exchange is episode.exchanges[0] or exchange is episode.exchanges[-1])
        yield Finding(f"{at}{asked(exchange, 100)} → {_outcome(exchange)}", [exchange.id], weight)
    yield from _ending(episode)


def _ending(episode: Episode) -> Iterator[Finding]:
    """Whether the code was tried as it was left."""
    edits = [
        turn
        for turn, call in episode.calls
        if any(is_edit(made) and not made.name.endswith(_PROSE) for made in call.artefacts)
    ]
    if not edits:
        return
    last = [(name, group[-1]) for name, group in runs([episode]).items() if _beyond_git(name)]
    last.sort(key=lambda pair: pair[1][1].number)
    tried = [(name, run) for name, run in last if run[1].number > edits[-1].number]
    results = [
        f"{', '.join(names)} {verb}"
        for outcome, verb in (("ok", "succeeded"), ("failed", "failed"))
        if (names := [code(name, 60) for name, run in tried[-3:] if run[2].outcome == outcome])
    ]
    text = f"After the last edit of code, {' and '.join(results) or 'no test or build ran'}"
    yield Finding(text, [episode.cite(edits[-1]), *(run[0] for _, run in tried[-3:])], 500)


def _beyond_git(name: str) -> bool:
    return not all(step.startswith(("git ", "gh ")) for step in name.split(" && "))


def _extent(episode: Episode) -> str:
    instants = [t.at for t in episode.turns if t.at and not (t.call and t.call.action == "memory")]
    gaps = [max((b - a).total_seconds(), 0) for a, b in pairwise(instants)]
    minutes = round(sum(gap for gap in gaps if gap < _PAUSE) / 60)
    text = f"{count(len(episode.exchanges), 'prompt')} and {count(len(episode.calls), 'tool call')}"
    text += f" in {count(minutes, 'active minute')}" * bool(minutes)
    sittings = 1 + sum(gap >= _PAUSE for gap in gaps)
    return text + f", over {sittings} sittings" * (sittings > 1)


def _outcome(exchange: Exchange) -> str:
    made = Counter(kind for kind, _ in {(a.kind, a.name) for a in exchange.made})
    prs = dict.fromkeys(f"PR #{a.name}" for a in exchange.made if a.kind == "pr")
    failed = sum(call.outcome == "failed" and call.action == "run" for call in exchange.calls)
    facts = {
        f"{count(made['file'], 'file')} edited": made["file"],
        count(failed, "failed command"): failed,
        count(made["commit"], "commit"): made["commit"],
        "pushed": made["push"],
        ", ".join(prs): made["pr"],
        "stopped by you": any(map(is_stop, exchange.turns)),
    }
    idle = "answered" if exchange.answer else "no final answer"
    idle += f" after {count(len(exchange.calls), 'tool call')}" * bool(exchange.calls)
    return ", ".join(text for text, holds in facts.items() if holds) or idle


def discoveries(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        for bullet in episode.bullets(DECISIONS):
            text, id, cues = bullet.text, str(bullet.source), cues_of(bullet.quoted)
            if "cause" in cues or (cues & _FOUND and "change" not in cues):
                found.append(Finding(text, [id], 5 + ("cause" in cues)))
            elif inputs.single and cues & {"reason", "limit", "choice"} and "change" not in cues:
                found.append(Finding(text, [id], 1))
    found = distinct(found)
    # The gist's reasons and constraints only stand in where no cause was found.
    found = [finding for finding in found if finding.weight > 1] or found[:2]
    return sorted(found, key=_turn) if inputs.single else found


def learning(inputs: InputSet) -> Iterator[Finding]:
    for episode in inputs.episodes:
        for exchange in episode.exchanges:
            for s in exchange.said:
                if _RULE.search(s.text) and not s.question and s.words > 3:
                    yield Finding(
                        f"A rule you had to state: {quote(s.text, 220)}", [exchange.id], 5
                    )
                    break
                if "lesson" in s.cues or _WONDERS.search(s.text):
                    text = f"You needed this explained: {asked(exchange, 140)}"
                    answer = reply(exchange)
                    yield Finding(text, [exchange.id, *(answer[1:] if answer else [])], 3)
                    break
            # Only its first words answer the person; a later "good catch" is for a reviewer.
            first = next((t for t in exchange.turns if t.role == "assistant" and not t.via), None)
            if first and (admitted := _admission(first.text)):
                text = f"You: {asked(exchange, 120)} The agent conceded: {quote(admitted, 220)}"
                weight = 3.5 + (exchange.manner == "correction")
                yield Finding(text, [exchange.id, episode.cite(first)], weight)
        yield from _misuses(episode)


def _admission(message: str) -> str | None:
    """What the agent owned up to, which follows the "You're right" rather than being it."""
    if not _ADMITS.search(message[:200]):
        return None
    said = [s for s in sentences(message)[:2] if is_statement(s) and not s.marker]
    told = (s.text for s in said if len(topic(s.text)) > 3)
    return next(told, None)


def _misuses(episode: Episode) -> Iterator[Finding]:
    """A command that was called wrongly, and the form that worked straight after."""
    commands = [(turn, call) for turn, call in episode.calls if call.action == "run"]
    for place, (turn, call) in enumerate(commands):
        if not _MISUSE.search(call.error):
            continue
        for later, tried in commands[place + 1 : place + 3]:
            alike = SequenceMatcher(None, bare(turn.text)[:150], bare(later.text)[:150]).ratio()
            if tried.outcome == "ok" and 0.7 < alike < 1:
                text = f"{code(turn.text)} failed with {quote(complaint(call.error), 80)}; "
                ids = [episode.cite(turn), episode.cite(later)]
                yield Finding(f"{text}next, {code(later.text, 120)} worked", ids, 4.5)
                break


def mentions(inputs: InputSet, heading: str) -> list[Finding]:
    """For a section that no kind of evidence fits: sentences that share its words."""
    wanted = {term for word in heading.split() if topic(word) for term in terms(word)}
    wanted = wanted or set(terms(heading))
    found = [
        Finding(f"{who}: {quote(s.text, 300)}", [id], len(shared))
        for episode in inputs.episodes
        for id, who, s in _said(episode, wanted)
        if (shared := wanted.intersection(terms(s.text))) and "narration" not in s.cues
    ]
    return distinct(found)


def _said(episode: Episode, wanted: set[str] | None = None) -> Iterator[tuple[str, str, Sentence]]:
    for turn in episode.turns:
        spoken = not turn.call and turn.via != "subagent"
        if spoken and (wanted is None or wanted.intersection(terms(turn.text))):
            who = turn.speaker or ("You" if turn.role == "user" else "Agent")
            yield from ((episode.cite(turn), who, sentence) for sentence in sentences(turn.text))


def _turn(finding: Finding) -> int:
    return Address.parse(finding.ids[0]).turn or 0
