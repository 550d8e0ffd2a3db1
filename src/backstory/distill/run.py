"""One run of distillation over a project. Cut short anywhere, it can be run again."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

import msgspec
from msgspec import Struct

from backstory.core import time
from backstory.core.ids import digest
from backstory.core.records import Record
from backstory.core.results.curation import Distilled
from backstory.core.scope import EVERY, Filter
from backstory.core.settings import AgenticReflect
from backstory.core.standing import Mark
from backstory.distill import mental_models, schedule
from backstory.distill.closing import Thread, closings, threads_of
from backstory.distill.gleaning import VERSION, Gleaning, glean
from backstory.distill.observations import observe
from backstory.distill.rewriting import may_rewrite, rewrite_gist
from backstory.distill.summaries import summarize
from backstory.llm import BadReply, Model, ModelUnavailable
from backstory.normalize.normalizer import Normalizer
from backstory.recall import Finder
from backstory.store import current

_NEW = timedelta(days=30)  # before the latest session; a long history would spend the cap for days

Change = tuple[Record, Record | None]  # a record, and the one that it was made to follow


class _Kept(Struct):
    gleanings: dict[str, tuple[str, Gleaning]] = {}  # with a digest of what each was made from
    rewritten: dict[str, int] = {}  # how many turns a gist had when the model was asked


class Run:
    def __init__(self, normalizer: Normalizer, project: str, result: Distilled) -> None:
        self._normalizer, self._store = normalizer, normalizer.store
        self._project, self._result = project, result
        self._forgotten = len(self._store.tombstones())
        self._saved, self._kept = self._store.distilling(project, "gleanings"), _Kept()
        with suppress(ValueError):  # missing, or from another version
            self._kept = msgspec.json.decode(self._saved or b"", type=_Kept)

    def all(self, finder: Callable[[], Finder], model: Model | None, loop: AgenticReflect) -> None:
        if model:
            self._rewrite_gists(model)
        gists = self._records("gist")
        changed = self._glean(gists)
        self._close_threads(gists, changed)
        observations = self._observe()
        standing, existing = self._store.standing(), self._records("summary")
        current_gists = list(filter(None, map(standing.current, gists)))
        summaries = _changes(summarize(self._project, current_gists, existing, model), existing)
        written = self._write(observations + summaries)
        self._result.observations += written["observation"]
        self._result.summaries += written["summary"]
        for record in self._records("mental_model"):
            if not record.superseded_by and _needs_refresh(record, finder()):
                new = mental_models.refreshed(record, finder(), model, loop)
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
                or self._store.standing().is_marked(gist.id)  # its bullets' ids would change
                or not may_rewrite(gist)
            ):
                continue
            try:
                new = rewrite_gist(gist, list(self._store.turns(gist.id)), model)
            except BadReply:
                new = None
            except ModelUnavailable as error:
                self._result.why = str(error)
                return
            self._kept.rewritten[gist.id] = turns
            self._result.rewritten_gists += self._write([(new, gist)] if new else [])["gist"]

    def _glean(self, gists: Sequence[Record]) -> set[str]:
        """Returns the sessions that were read anew."""
        view, standing = current(self._store), self._store.standing()
        before, self._kept.gleanings, changed = self._kept.gleanings, {}, set()
        for gist in reversed(gists):
            if (standing_gist := standing.current(gist)) is None:
                continue
            hidden = sorted(id for id in standing.replaced if id.startswith(gist.id))
            key = digest(str(VERSION), gist.body, str(gist.seal), *hidden)
            if gist.id not in before or before[gist.id][0] != key:
                before[gist.id] = key, glean(standing_gist, view.turns(gist.id))
                changed.add(gist.id)
            self._kept.gleanings[gist.id] = before[gist.id]
        return changed

    def _close_threads(self, gists: Sequence[Record], changed: set[str]) -> None:
        standing, marks = self._store.standing(), []
        waiting: list[Thread] = []
        for gist in reversed(gists) if changed else ():
            if gist.id not in self._kept.gleanings:
                continue
            unchecked = [t for t in waiting if gist.id in changed or t.gist.id in changed]
            done = closings(unchecked, self._kept.gleanings[gist.id][1]) if unchecked else {}
            marks += [Mark(change="closed", id=id, at=time.now(), by=by) for id, by in done.items()]
            # One that a person has reopened is theirs to close.
            own = [t for t in threads_of(gist) if t.id not in standing.threads]
            waiting = [thread for thread in waiting + own if thread.id not in done]
        if marks:
            with self._normalizer.batch():
                for mark in marks:
                    self._normalizer.mark(mark)
        self._result.closed_threads += len(marks)

    def _observe(self) -> list[Change]:
        standing = self._store.standing()
        gleanings = [gleaning for _, gleaning in self._kept.gleanings.values()]
        # One that a person superseded took its evidence along, and keeps its words as history.
        existing = [
            old
            for old in self._records("observation")
            if not (old.superseded_by and any(id in standing.replaced for id in old.sources))
        ]
        accepted = {id for id, mark in standing.rules.items() if mark.change == "accepted"}
        changed = [
            new
            for new in observe(self._project, gleanings, existing)
            if not (new.superseded_by and new.id in accepted)  # only a person takes a rule back
        ]
        return _changes(changed, existing)

    def _records(self, type: str) -> list[Record]:
        return self._store.search.records(Filter(projects=(self._project,), types=(type,)), EVERY)

    def _write(self, changes: Sequence[Change]) -> Counter[str]:
        """The records and the state that led to them, in one batch. Counts them by type."""
        changes = [change for change in changes if change[0].id not in self._store.tombstones()]
        state = msgspec.json.encode(self._kept)
        if not changes and state == self._saved:
            return Counter()
        with self._normalizer.batch():
            written: Counter[str] = Counter(
                new.type for new, old in changes if self._normalizer.keep(new, old)
            )
            # Otherwise it may hold words that were forgotten while this ran.
            if len(self._store.tombstones()) == self._forgotten:
                self._store.put_distilling(self._project, "gleanings", state)
                self._saved = state
        return written


def _changes(records: Sequence[Record], existing: Sequence[Record]) -> list[Change]:
    before = {record.id: record for record in existing}
    return [(record, before.get(record.id)) for record in records]


def _needs_refresh(model: Record, finder: Finder) -> bool:
    """Forgetting a source takes out all that was generated."""
    emptied = not any(map(model.is_generated, model.body.split("\n")))
    return emptied or finder.outdated_by(model) is not None
