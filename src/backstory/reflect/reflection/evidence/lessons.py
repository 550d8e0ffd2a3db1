"""Evidence of what was found out, and of what somebody did not know."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from backstory.core.records import DECISIONS
from backstory.gist.lines import quoted_in
from backstory.gist.weights import weigh
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.evidence.commands import complaint
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    asked,
    code,
    distinct,
    is_statement,
    quote,
    reply,
)
from backstory.reflect.reflection.inputs import InputSet
from backstory.text.commands import bare
from backstory.text.cues import cues_of
from backstory.text.sentences import Sentence, sentences
from backstory.text.terms import terms
from backstory.text.topics import topic

_FOUND = {"cause", "insight", "fault", "measure"}
_NO_FINDING = {"hedge", "relayed", "refers", "stumble", "chore", "points", "change"}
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


def discoveries(inputs: InputSet) -> list[Finding]:
    found = []
    for episode in inputs.episodes:
        for text, id in episode.bullets(DECISIONS):
            cues = cues_of(quoted_in(text))
            if "cause" in cues or (cues & _FOUND and "change" not in cues):
                found.append(Finding(text, [id], 5 + ("cause" in cues)))
            elif inputs.single and cues & {"reason", "limit", "choice"} and "change" not in cues:
                found.append(Finding(text, [id], 1))
        for id, who, s in _said(episode) if inputs.single else ():
            salient = s.cues & _FOUND and not s.cues & _NO_FINDING and is_statement(s)
            if who == "Agent" and salient and (weight := weigh(s)) >= 3:
                found.append(Finding(f"Agent: {quote(s.text, 360)}", [id], weight))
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
        Finding(f"{who}: {quote(s.text, 300)}", [id], 3 * len(shared) + weigh(s) / 3)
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
    return int(finding.ids[0].partition(":t")[2] or 0)
