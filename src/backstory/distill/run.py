"""One run of distillation over a project. Cut short anywhere, it can be run again."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import digest
from backstory.core.records import EVIDENCE, THREADS, Record
from backstory.core.results import Distilled
from backstory.core.settings import AgenticReflect
from backstory.core.statuses import StatusChange, Statuses
from backstory.distill import mental_models, schedule
from backstory.distill.by_rules import observe
from backstory.distill.closing import closings
from backstory.distill.session_facts import VERSION, SessionFacts, extract_facts
from backstory.distill.summaries import summarize
from backstory.home.writer import Writer
from backstory.llm.model import Model
from backstory.recall.search import Finder
from backstory.store import Current

_CLOSED_WITHIN = 50  # sessions, after which nothing but a model or a person closes a thread

Change = tuple[Record, Record | None]  # a record, and the one that it was made to follow


class _Kept(Struct):
    session_facts: dict[str, tuple[str, SessionFacts]] = {}  # with a digest of what each came from


class Run:
    def __init__(self, writer: Writer, project: str, result: Distilled) -> None:
        self._writer, self._store = writer, writer.store
        self._project, self._result = project, result
        self._forgotten = len(self._store.tombstones())
        self._saved, self._kept = self._store.state("gleanings", project), _Kept()
        with suppress(ValueError):  # missing, or from another version
            self._kept = msgspec.json.decode(self._saved or b"", type=_Kept)

    def all(self, finder: Callable[[], Finder], model: Model | None, loop: AgenticReflect) -> None:
        gists = self._records("gist")
        changed = self._extract_facts(gists)
        self._close_threads(gists, changed)
        observations, unfounded = self._observe()
        statuses, existing = self._store.statuses(), self._records("summary")
        current_gists = list(filter(None, map(statuses.current, gists)))
        summaries = _changes(summarize(self._project, current_gists, existing, model), existing)
        written = self._write(observations + summaries, unfounded)
        self._result.observations += written["observation"]
        self._result.summaries += written["summary"]
        for record in self._records("mental_model"):
            if not record.superseded_by and mental_models.needs_refresh(record, finder(), model):
                new, why = mental_models.refreshed(record, finder(), model, loop)
                self._result.why = why or self._result.why
                if new != record:
                    self._result.mental_models += self._write([(new, record)])["mental_model"]
        schedule.note_run(self._store, self._project, finder().now)

    def _extract_facts(self, gists: Sequence[Record]) -> set[str]:
        """Returns the sessions that were read anew."""
        view, statuses = Current(self._store), self._store.statuses()
        before, self._kept.session_facts, changed = self._kept.session_facts, {}, set()
        for gist in reversed(gists):
            if (current_gist := statuses.current(gist)) is None:
                continue
            hidden = sorted(id for id in statuses.replaced if id.startswith(gist.id))
            hidden += sorted(id for _, id in statuses.spans.get(gist.id, ()))
            key = digest(str(VERSION), gist.body, str(gist.seal), *hidden)
            if gist.id not in before or before[gist.id][0] != key:
                before[gist.id] = key, extract_facts(current_gist, list(view.turns(gist.id)))
                changed.add(gist.id)
            self._kept.session_facts[gist.id] = before[gist.id]
        return changed

    def _close_threads(self, gists: Sequence[Record], changed: set[str]) -> None:
        statuses, status_changes = self._store.statuses(), []
        waiting: deque[list[tuple[Record, Bullet]]] = deque(maxlen=_CLOSED_WITHIN)
        closed = set(statuses.threads)  # one that a person has reopened is theirs to close
        for gist in reversed(gists) if changed else ():
            if gist.id not in self._kept.session_facts:
                continue
            unchecked = [
                (earlier, thread)
                for earlier, thread in chain(*waiting)
                if not changed.isdisjoint((gist.id, earlier.id))
            ]
            for id, by in closings(unchecked, self._kept.session_facts[gist.id][1]).items():
                if id not in closed:
                    closed.add(id)
                    status_changes.append(
                        StatusChange(change="closed", id=id, at=time.now(), by=by)
                    )
            threads = gist.bullets(THREADS)
            waiting.append([(gist, each) for each in threads if str(each.address) not in closed])
        if status_changes:
            with self._writer.batch():
                for change in status_changes:
                    self._writer.change_status(change)
        self._result.closed_threads += len(status_changes)

    def _observe(self) -> tuple[list[Change], list[Record]]:
        """Also those whose evidence was rewound, unless a person has a say."""
        statuses = self._store.statuses()
        session_facts = [facts for _, facts in self._kept.session_facts.values()]
        # One that a person superseded took its evidence along, and keeps its words as history.
        existing = [
            old
            for old in self._records("observation")
            if not (old.superseded_by and any(map(statuses.superseded_in, old.sources)))
        ]
        found = observe(self._project, session_facts, existing)
        others = [old for old in existing if old.id not in found and not old.superseded_by]
        others = [old for old in others if old.seal and not old.is_edited]
        undone = {facts.cite(turn) for facts in session_facts for turn in facts.undone}
        unfounded = []
        for old in (old for old in others if old.sources):
            heirs = [statuses.replaced.get(id or "") for id in _outdated(statuses, old)]
            if heirs and all(heirs):  # it goes the way of the words that it rests on
                found[old.id] = replace(old, superseded_by=heirs[-1])
            elif undone.issuperset(old.sources):
                unfounded += [old] * (old.id not in statuses.rules)
            elif old.written_by == "rules":  # it is kept as history, and gives way to its evidence
                found[old.id] = replace(old, superseded_by=old.sources[-1])
        # Only a person takes a rule back.
        kept = [
            new for new in found.values() if not (new.superseded_by and new.id in statuses.accepted)
        ]
        return [(new, old) for new, old in _changes(kept, existing) if new != old], unfounded

    def _records(self, type: str) -> list[Record]:
        return self._store.records(Filter(projects=(self._project,), types=(type,)), EVERY)

    def _write(self, changes: Sequence[Change], unfounded: Sequence[Record] = ()) -> Counter[str]:
        """The records and the state that led to them, in one batch. Counts them by type."""
        changes = [change for change in changes if change[0].id not in self._store.tombstones()]
        state = msgspec.json.encode(self._kept)
        if not (changes or unfounded) and state == self._saved:
            return Counter()
        with self._writer.batch():
            if len(self._store.tombstones()) != self._forgotten:
                return Counter()  # they may hold words that were forgotten while this ran
            for old in unfounded:
                if self._store.record(old.id) == old:
                    self._store.discard(old.id)
            written: Counter[str] = Counter(
                new.type for new, old in changes if self._writer.keep(new, old)
            )
            self._store.put_state("gleanings", self._project, state)
            self._saved = state
        return written


def _outdated(statuses: Statuses, observation: Record) -> list[str | None]:
    lines = (f"- {bullet}" for bullet in observation.bullets(EVIDENCE))
    return [statuses.outdated(observation.id, observation.type, line) for line in lines]


def _changes(records: Sequence[Record], existing: Sequence[Record]) -> list[Change]:
    before = {record.id: record for record in existing}
    return [(record, before.get(record.id)) for record in records]
