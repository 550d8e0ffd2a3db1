"""One run of distillation over a project. Cut short anywhere, it can be run again."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

import msgspec
from msgspec import Struct

from backstory.core import time
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import digest
from backstory.core.records import Record
from backstory.core.results import Distilled
from backstory.core.settings import AgenticReflect
from backstory.core.statuses import StatusChange
from backstory.distill import mental_models, schedule
from backstory.distill.closing import Thread, closings, threads_of
from backstory.distill.observations import observe
from backstory.distill.rewriting import may_rewrite, rewrite_gist
from backstory.distill.session_facts import VERSION, SessionFacts, extract_facts
from backstory.distill.summaries import summarize
from backstory.home.writer import Writer
from backstory.llm import BadReply, Model, ModelUnavailable
from backstory.recall.search import Finder
from backstory.store import Current

_NEW = timedelta(days=30)  # before the latest session; a long history would spend the cap for days

Change = tuple[Record, Record | None]  # a record, and the one that it was made to follow


class _Kept(Struct):
    session_facts: dict[
        str, tuple[str, SessionFacts]
    ] = {}  # with a digest of what each was made from
    rewritten: dict[str, int] = {}  # how many turns a gist had when the model was asked


class Run:
    def __init__(self, writer: Writer, project: str, result: Distilled) -> None:
        self._writer, self._store = writer, writer.store
        self._project, self._result = project, result
        self._forgotten = len(self._store.tombstones())
        self._saved, self._kept = self._store.state("gleanings", project), _Kept()
        with suppress(ValueError):  # missing, or from another version
            self._kept = msgspec.json.decode(self._saved or b"", type=_Kept)

    def all(self, finder: Callable[[], Finder], model: Model | None, loop: AgenticReflect) -> None:
        if model:
            self._rewrite_gists(model)
        gists = self._records("gist")
        changed = self._extract_facts(gists)
        self._close_threads(gists, changed)
        observations = self._observe()
        statuses, existing = self._store.statuses(), self._records("summary")
        current_gists = list(filter(None, map(statuses.current, gists)))
        summaries = _changes(summarize(self._project, current_gists, existing, model), existing)
        written = self._write(observations + summaries)
        self._result.observations += written["observation"]
        self._result.summaries += written["summary"]
        for record in self._records("mental_model"):
            if not record.superseded_by and mental_models.needs_refresh(record, finder(), model):
                new, why = mental_models.refreshed(record, finder(), model, loop)
                self._result.why = why or self._result.why
                if new != record:
                    self._result.mental_models += self._write([(new, record)])["mental_model"]
        schedule.note_run(self._store, self._project, finder().now)

    def _rewrite_gists(self, model: Model) -> None:
        gists = self._records("gist")
        for gist in gists:
            session, turns = self._store.session(gist.id), gist.seal.turns if gist.seal else 0
            if (
                session is None
                or self._kept.rewritten.get(gist.id) == turns
                or gist.written_by != "rules"
                or gist.latest_at < gists[0].latest_at - _NEW
                or self._store.statuses().has_changes(gist.id)  # its bullets' ids would change
                or not may_rewrite(gist)
            ):
                continue
            try:
                new = rewrite_gist(gist, [t for t in self._store.turns(gist.id) if t.stands], model)
            except BadReply:
                new = None
            except ModelUnavailable as error:
                self._result.why = str(error)
                return
            self._kept.rewritten[gist.id] = turns
            self._result.rewritten_gists += self._write([(new, gist)] if new else [])["gist"]

    def _extract_facts(self, gists: Sequence[Record]) -> set[str]:
        """Returns the sessions that were read anew."""
        view, statuses = Current(self._store), self._store.statuses()
        before, self._kept.session_facts, changed = self._kept.session_facts, {}, set()
        for gist in reversed(gists):
            if (current_gist := statuses.current(gist)) is None:
                continue
            hidden = sorted(id for id in statuses.replaced if id.startswith(gist.id))
            key = digest(str(VERSION), gist.body, str(gist.seal), *hidden)
            if gist.id not in before or before[gist.id][0] != key:
                before[gist.id] = key, extract_facts(current_gist, view.turns(gist.id))
                changed.add(gist.id)
            self._kept.session_facts[gist.id] = before[gist.id]
        return changed

    def _close_threads(self, gists: Sequence[Record], changed: set[str]) -> None:
        statuses, status_changes = self._store.statuses(), []
        waiting: list[Thread] = []
        for gist in reversed(gists) if changed else ():
            if gist.id not in self._kept.session_facts:
                continue
            unchecked = [t for t in waiting if gist.id in changed or t.gist.id in changed]
            done = closings(unchecked, self._kept.session_facts[gist.id][1]) if unchecked else {}
            status_changes += [
                StatusChange(change="closed", id=id, at=time.now(), by=by)
                for id, by in done.items()
            ]
            # One that a person has reopened is theirs to close.
            own = [t for t in threads_of(gist) if t.id not in statuses.threads]
            waiting = [thread for thread in waiting + own if thread.id not in done]
        if status_changes:
            with self._writer.batch():
                for change in status_changes:
                    self._writer.change_status(change)
        self._result.closed_threads += len(status_changes)

    def _observe(self) -> list[Change]:
        statuses = self._store.statuses()
        session_facts = [facts for _, facts in self._kept.session_facts.values()]
        # One that a person superseded took its evidence along, and keeps its words as history.
        existing = [
            old
            for old in self._records("observation")
            if not (old.superseded_by and any(id in statuses.replaced for id in old.sources))
        ]
        accepted = {id for id, change in statuses.rules.items() if change.change == "accepted"}
        changed = [
            new
            for new in observe(self._project, session_facts, existing)
            if not (new.superseded_by and new.id in accepted)  # only a person takes a rule back
        ]
        return _changes(changed, existing)

    def _records(self, type: str) -> list[Record]:
        return self._store.records(Filter(projects=(self._project,), types=(type,)), EVERY)

    def _write(self, changes: Sequence[Change]) -> Counter[str]:
        """The records and the state that led to them, in one batch. Counts them by type."""
        changes = [change for change in changes if change[0].id not in self._store.tombstones()]
        state = msgspec.json.encode(self._kept)
        if not changes and state == self._saved:
            return Counter()
        with self._writer.batch():
            written: Counter[str] = Counter(
                new.type for new, old in changes if self._writer.keep(new, old)
            )
            # Otherwise it may hold words that were forgotten while this ran.
            if len(self._store.tombstones()) == self._forgotten:
                self._store.put_state("gleanings", self._project, state)
                self._saved = state
        return written


def _changes(records: Sequence[Record], existing: Sequence[Record]) -> list[Change]:
    before = {record.id: record for record in existing}
    return [(record, before.get(record.id)) for record in records]
