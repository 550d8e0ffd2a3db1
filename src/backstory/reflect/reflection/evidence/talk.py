"""Evidence from what was said: the opening, prompts, questions, the course, and what was learnt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from statistics import median

from backstory.core.ids import Address
from backstory.core.records import DECISIONS
from backstory.core.strings import count, one_line
from backstory.core.time import local
from backstory.reflect.reflection.evidence.findings import (
    Finding,
    asked,
    code,
    complaint,
    distinct,
    exchanges,
    quote,
    reply,
    runs,
)
from backstory.reflect.reflection.inputs import Episode, Exchange, InputSet, Manner
from backstory.text.commands import bare
from backstory.text.cues import cues_of
from backstory.text.exchanges import firsthand, is_edit, is_stop, walk
from backstory.text.sentences import Sentence, sentences
from backstory.text.terms import terms
from backstory.text.topics import overlap, topic

_ALIKE = 0.7  # the share of a failed command that the variant which worked keeps
_PAUSE = 30 * 60  # seconds without a turn that count as time away
_FAILED_THEN_WORKED = ("run", "failed", "run", "ok")
_OF_CAUSES = topic("wrong root cause reason diagnosis")
_PROSE = (".md", ".rst", ".txt")
_MANNERS: dict[Manner, str] = {
    "plan": "written plan",
    "command": "slash command",
    "correction": "correction",
    "paste": "long or pasted message",
    "question": "question",
    "short": "short message",
    "instruction": "instruction",
}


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
            asks = last and last.endswith(("?", "？")) and len(topic(last)) > 3
            if last and asks and following.manner in ("short", "correction"):
                text = f"Agent: {quote(last)} You: {asked(following, 100)}"
                yield Finding(text, [episode.cite(exchange.answer), following.id], 1)


def _question(exchange: Exchange) -> Finding:
    question = max(exchange.questions, key=lambda s: len(topic(s.text))).text
    if len(exchange.prompt.text) <= 180:  # what leads up to it may be what "this" means
        question = exchange.prompt.text
    text, weight = f"You: {quote(question)}", min(len(topic(question)), 6)
    if answer := reply(exchange):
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
    """A gist by rules has few lines, and prefers outcomes, so causes are sought in the turns."""
    found = []
    for episode in inputs.episodes:
        lines = episode.bullets(DECISIONS)
        if episode.by_model:
            found += [Finding(line.text, [str(line.source)], 3) for line in lines]
            continue
        causes = list(_causes(episode))
        told = [line for line in lines if inputs.single and "reason" in cues_of(line.words)]
        found += causes or [Finding(line.text, [str(line.source)], 1) for line in told[:2]]
    found = distinct(found)
    return sorted(found, key=_turn) if inputs.single else found


def _causes(episode: Episode) -> Iterator[Finding]:
    """A correction reverses a cause only if it speaks of it, or of nothing else."""
    corrections = [x for x in episode.exchanges if x.manner == "correction"]
    prompts = [x.prompt.number for x in episode.exchanges]
    for step in walk(episode.turns):
        if step.kind not in ("answer", "remark") or step.since.recalled:
            continue
        if step.kind == "remark" and step.since.edited:  # a slip of its own, being mended
            continue
        number, said = step.turn.number, firsthand(sentences(step.turn.text), step.since)
        following = next((n for n in prompts if n > number), None)
        for sentence, after in pairwise([*said, None]):
            if sentence is None or "cause" not in sentence.cues or sentence.question:
                continue
            cause = after if len(topic(sentence.text)) < 3 else sentence  # "Found the bug."
            if cause is None or not cause.quotable or cause.cues & {"hedge", "narration"}:
                continue
            if not any(
                overlap(x.prompt.text[:400], cause.text) > 0.5
                or (x.prompt.number == following and len(topic(x.prompt.text) - _OF_CAUSES) < 2)
                for x in corrections
                if x.prompt.number > number
            ):
                text = f"Agent: {quote(cause.text, 360)}"
                yield Finding(text, [episode.cite(number)], 2 + (step.kind == "answer"))
            break


def learning(inputs: InputSet) -> list[Finding]:
    found = [Finding(record.statement, [record.id], 6) for record in inputs.learned]
    for episode in inputs.episodes:
        for before, exchange in pairwise(episode.exchanges):
            refused = any(t.call and t.call.outcome == "rejected" for t in before.turns[-2:])
            if not (exchange.manner == "correction" or refused) or exchange.questions:
                continue
            if len(topic(exchange.prompt.text[:400])) > 2:
                text, ids = f"You had to say {asked(exchange)}", [exchange.id]
                if answer := _first_words(exchange):
                    text += f" Agent: {quote(answer.text, 220)}"
                    ids.append(episode.cite(exchange.turns[0]))
                found.append(Finding(text, ids, 4 + (exchange.manner == "correction")))
        found += _ways_round(episode)
    return distinct(found)


def _first_words(exchange: Exchange) -> Sentence | None:
    first = exchange.turns[0] if exchange.turns else None
    said = sentences(first.text)[:2] if first and first.role == "assistant" else []
    return next((s for s in said if s.quotable and "narration" not in s.cues), None)


def _ways_round(episode: Episode) -> Iterator[Finding]:
    """A command that failed, and the variant that worked straight after, with no edit between."""
    for (turn, call), (later, tried) in pairwise(episode.calls):
        if (call.action, call.outcome, tried.action, tried.outcome) != _FAILED_THEN_WORKED:
            continue
        forms = bare(turn.text), bare(later.text)
        if max(map(len, forms)) > 120 or not (error := complaint(call.error)):
            continue
        if _ALIKE < SequenceMatcher(None, *forms).ratio() < 1:
            text = f"{code(forms[0], 120)} failed with {quote(error, 80)}; "
            ids = [episode.cite(turn), episode.cite(later)]
            yield Finding(f"{text}next, {code(forms[1], 120)} worked", ids, 4.5)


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
