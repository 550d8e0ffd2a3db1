"""Have a model read each finished session once: for its gist, and for what the project knows."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address, digest, gist_id
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    RETIRES_SHARED,
    THREADS,
    UPDATES_SHARED,
    Record,
)
from backstory.core.results import Distilled
from backstory.core.sessions import Session, Turn
from backstory.core.statuses import StatusChange
from backstory.core.strings import one_line
from backstory.distill import by_model, observations
from backstory.distill.by_model import Change, Known, Lesson
from backstory.distill.evidence import number_of
from backstory.distill.schedule import Queue
from backstory.distill.statements import is_standing
from backstory.gist.write import Written, write_learned_gist, written_by_model
from backstory.home.bank import Bank
from backstory.llm.model import BadReply, Model, ModelUnavailable
from backstory.local import team
from backstory.local.layout import GLOBAL
from backstory.local.repository import read_checkout
from backstory.store import Current, Store
from backstory.text.exchanges import is_edit
from backstory.text.terms import content_terms, terms

_OFFERED = 60  # observations and threads, of which the call takes as many as fit
_THREADS_FROM = 40  # the latest gists
# In bytes. A session that is shorter is trivial, unless it edited, failed or laid down a rule.
_TRIVIAL, _TRIVIAL_CHAT = 80, 16
_GREETING, _GREETED = 24, 400  # the prompts of a mere greeting, and the session that they make


def learn(
    bank: Bank, store: Store, queue: Queue, sessions: Sequence[Session], result: Distilled
) -> set[str]:
    """Oldest first, so that later sessions replace what earlier ones said. Returns the projects."""
    down: set[str] = set()
    projects = set()
    for done, session in enumerate(sorted(sessions, key=lambda each: each.updated_at), 1):
        model = bank.model(session.origin.client)
        if model and model.name not in down:
            try:
                _learn(bank, store, queue, session, model, result)
                projects.add(session.project)
            except ModelUnavailable as error:
                result.why = str(error)
                if isinstance(error, BadReply):
                    queue.note_bad_reply(session)
                else:
                    down.add(model.name)
                    queue.note_failure(session)
        if report := bank.caller.on_progress:
            report("Learning", done, len(sessions))
    return projects


def _learn(
    bank: Bank, store: Store, queue: Queue, session: Session, model: Model, result: Distilled
) -> None:
    id, writer = gist_id(session.id), bank.writer(store)
    with writer.batch():  # to see what other processes have written since the last call
        gist, forgotten = store.record(id), len(store.tombstones())
    if gist is None or gist.learned >= session.turns:
        return
    turns = [t for t in Current(store).turns(id, gist.learned) if t.number <= session.turns]
    is_chat = _is_chat(session, turns)
    if _is_trivial(turns, is_chat=is_chat):
        queue.pass_over(session)
        return
    earlier = written_by_model(gist)
    shared = _shared(bank, session)
    known = _known(store, gist, session, turns, earlier, list(shared.values()))
    found = by_model.ask(model, turns, known, _about(gist, session), is_chat=is_chat)
    with writer.batch() as touched:
        # Its paraphrases would slip past the tombstones of what was forgotten meanwhile.
        if len(store.tombstones()) != forgotten or (latest := store.session(id)) is None:
            return
        if (store.record(id) or gist).learned != gist.learned:  # another machine was quicker
            return
        for change in found.changes:
            if change.old and change.old.id in shared:
                if change.action == "confirm":
                    continue
                change = _against_shared(bank, session, change, change.old)
            for new, old in _apply(store, change, gist, session, turns, model.name):
                result.observations += writer.keep(new, old)
        for thread, turn in found.closed.items():
            by = str(Address(id, turn))
            writer.change_status(StatusChange(change="closed", id=thread, at=time.now(), by=by))
        written = _joined(earlier, found)
        write_learned_gist(store, writer.templates, latest, written, session.turns)
        touched.add(gist.project)
    result.closed_threads += len(found.closed)
    result.rewritten_gists += 1


def _is_chat(session: Session, turns: Sequence[Turn]) -> bool:
    """An assistant may call tools, but only a coding agent edits files and runs commands."""
    calls = (turn.call for turn in turns if turn.call)
    codes = any(call.action in ("run", "edit") for call in calls)
    return session.origin.is_app and not codes


def _is_trivial(turns: Sequence[Turn], *, is_chat: bool) -> bool:
    typed = [turn.text for turn in turns if turn.role == "user" or turn.speaker]
    prompts = sum(len(text.encode()) for text in typed)
    if is_chat:
        return prompts < _TRIVIAL_CHAT
    answers = sum(len(turn.text.encode()) for turn in turns if turn.role == "assistant")
    calls = [turn.call for turn in turns if turn.call]
    worked = any(call.outcome != "ok" or any(map(is_edit, call.artefacts)) for call in calls)
    is_small = prompts + answers < (_GREETED if prompts < _GREETING else _TRIVIAL)
    return is_small and not worked and not any(map(is_standing, typed))


def _about(gist: Record, session: Session) -> str:
    artefacts = "; ".join(bullet.text for bullet in gist.bullets(ARTEFACTS))[:700]
    so_far = f' It goes on from "{gist.title}".' if gist.learned else ""
    return f"{session.updated_at:%A %Y-%m-%d}.{so_far} {artefacts}".strip()


def _shared(bank: Bank, session: Session) -> dict[str, Record]:
    """The team's files, as observations that are not learned again, and that may prove wrong."""
    checkout = read_checkout(session.origin.folder or "")
    folder = checkout.folder if checkout.fingerprint and not bank.caller.is_remote else ""
    return {
        each.version: Record(
            id=each.version,
            type="observation",
            kind="rule" if each.kind == "rule" else "fact",
            title="",
            project=session.project,
            occurred_at=session.started_at,
            written_by="team",
            triggers=tuple(each.triggers),
            body=one_line(bank.policy.redact(each.text), observations.STATEMENT_CHARS),
        )
        for each in team.shared_for(bank.layout.home, session.project, folder)
    }


def _against_shared(bank: Bank, session: Session, change: Change, old: Record) -> Change:
    """Only the person changes the repository. Until then they alone are spared the old words."""
    home, project = bank.layout.home, session.project
    team.set_declined(home, project, [*team.declined(home, project), old.id])
    if change.action == "replace":
        return dataclasses.replace(
            change, action="add", old=None, metadata={UPDATES_SHARED: old.id}
        )
    text = f"What {old.id.partition('@')[0]} says no longer holds."
    return Change("add", None, "fact", text, [], change.quotations, {RETIRES_SHARED: old.id})


def _known(
    store: Store,
    gist: Record,
    session: Session,
    turns: Sequence[Turn],
    earlier: Written | None,
    shared: Sequence[Record],
) -> Known:
    view, statuses = Current(store), store.statuses()
    words = set(terms(" ".join(f"{t.text[:4000]} {t.call.error if t.call else ''}" for t in turns)))
    where = Filter(projects=(gist.project, GLOBAL), types=("observation",))
    # Those that rules made of this very session give way to what the model makes of it.
    known = [
        each
        for each in view.records(where, EVERY)
        if each.kind != "command"
        and (
            each.written_by != "rules"
            or each.id in statuses.rules
            or not all(source.startswith(gist.id) for source in each.sources)
        )
    ]
    own = {each.statement for each in known}
    known += [each for each in shared if each.statement not in own]
    scores = _relevance([" ".join([each.statement, *each.triggers]) for each in known], words)
    for place, each in enumerate(known):  # a rule is often said again in other words
        scores[place] += 0.3 * (each.kind == "rule") + 0.02 * min(each.sessions or 1, 5)
    where = Filter(projects=(gist.project,), types=("gist",), until=session.updated_at)
    threads = [
        (other.branch == gist.branch, bullet)
        for other in view.records(where, _THREADS_FROM)
        for bullet in other.bullets(THREADS)
        # One that a person has reopened is theirs to close.
        if other.id != gist.id and str(bullet.address) not in statuses.threads
    ]
    likeness = _relevance([bullet.words for _, bullet in threads], words)
    likeness = [score + 0.2 * here for score, (here, _) in zip(likeness, threads, strict=True)]
    current = statuses.current(gist) or gist
    held = {bullet.id for bullet in current.bullets(DECISIONS) + current.bullets(THREADS)}
    return Known(
        [known[place] for place in _best(scores)],
        [threads[place][1] for place in _best(likeness)],
        [b for b in (earlier.decisions + earlier.threads if earlier else ()) if b.id in held],
        frozenset(store.files.briefed(session.id) if store.files else ()),
    )


def _relevance(texts: Sequence[str], words: set[str]) -> list[float]:
    """The share of each text's terms that are among the words, rare terms counting most."""
    found = [content_terms(text) for text in texts]
    spread = Counter(term for each in found for term in each)

    def weight(some: set[str]) -> float:
        return math.fsum(math.log(1 + len(texts) / spread[term]) for term in some)

    return [weight(each & words) / (weight(each) or 1) for each in found]


def _best(scores: Sequence[float]) -> list[int]:
    return sorted(range(len(scores)), key=lambda place: -scores[place])[:_OFFERED]


def _joined(earlier: Written | None, found: Lesson) -> Written:
    """Earlier lines stay word for word, so that what was closed or superseded stays so."""
    new = found.gist
    if earlier is None:
        return new

    def lines(old: Sequence[Bullet], added: Sequence[Bullet]) -> tuple[Bullet, ...]:
        kept = [bullet for bullet in old if bullet.id not in found.outdated]
        return tuple({bullet.words: bullet for bullet in (*added, *kept)}.values())

    return replace(
        new,
        title=new.title or earlier.title,
        decisions=lines(earlier.decisions, new.decisions),
        threads=lines(earlier.threads, new.threads),
        highlights=(new.highlights[:1] + earlier.highlights + new.highlights[1:])[:2],
    )


def _apply(
    store: Store, change: Change, gist: Record, session: Session, turns: Sequence[Turn], by: str
) -> Iterator[tuple[Record, Record | None]]:
    """Each record to write, with the one that it follows."""
    times = {turn.number: turn.at or session.updated_at for turn in turns}
    numbers = [number_of(each.entry) for each in change.quotations]
    at: datetime = max(times[number] for number in numbers)
    lines = [
        observations.evidence(times[number], by_model.cited(each, str(Address(gist.id, number))))
        for number, each in sorted(zip(numbers, change.quotations, strict=True), key=lambda p: p[0])
    ]
    old = change.old and store.record(change.old.id)
    if change.old and (old is None or old.superseded_by):  # changed while the model was reading
        return
    if old and (change.action == "confirm" or change.text == old.statement):
        new = observations.confirmed(old, at, lines)
        yield replace(new, written_by=by if old.written_by == "rules" else old.written_by), old
        return
    # What a person accepted, declined or edited is theirs, and the past changes nothing newer.
    if old and (old.id in store.statuses().rules or old.is_edited or at < old.latest_at):
        return
    if old and change.action == "retire":
        yield replace(old, superseded_by=str(lines[-1].cites[-1])), old
        return
    new = observations.observation(
        "o" + digest(gist.project, str(lines[0]), change.text, length=9),
        old.project if old else gist.project,
        change.kind,
        change.text,
        lines,
        times=[at],
        written_by=by,
        triggers=change.triggers,
        files=_files(change, turns, session.origin.folder),
    )
    new = replace(new, metadata=change.metadata)
    if old:
        superseded, new = observations.replacing(old, new)
        yield superseded, old
    yield new, None


def _files(change: Change, turns: Sequence[Turn], folder: str | None) -> list[str]:
    """Those that it names among the files that the session touched. A rule outlives any file."""
    root = (folder or "").replace("\\", "/").rstrip("/") + "/"
    touched = {
        path.replace("\\", "/").removeprefix(root)
        for turn in turns
        if turn.call and turn.call.outcome == "ok"
        for path in [made.name for made in turn.call.artefacts if is_edit(made)]
        or [turn.text] * (turn.call.name.lower() in ("read", "read_file"))
    }
    inside = (path for path in touched if path and path[0] not in "/~" and ":" not in path)
    named = [path for path in inside if path.rpartition("/")[2] in change.text]
    return [] if change.kind == "rule" else sorted(named)[:6]
