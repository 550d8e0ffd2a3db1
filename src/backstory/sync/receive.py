"""Take another store's bundle into a bank: pair the projects, forget what it forgot, and merge."""

from collections.abc import Mapping, Sequence
from itertools import count as counter

from backstory.core.errors import InvalidInput
from backstory.core.events import Forget
from backstory.core.records import REFRESHED_TYPES
from backstory.core.results import Merged
from backstory.core.sessions import Tombstone
from backstory.core.strings import counts
from backstory.distill.operations import refresh_derived
from backstory.forget.plan import ForgetPlan, plan_forgetting
from backstory.home.bank import Bank
from backstory.local.aliases import Aliases
from backstory.local.layout import FORMAT
from backstory.store import Store, upgrade
from backstory.sync.bundle import MANIFEST, Bundle
from backstory.sync.incoming import IncomingBundle
from backstory.sync.merge import Merger
from backstory.sync.pairing import pair, translated
from backstory.sync.versions import Base


class Receiver:
    def __init__(self, bank: Bank, bundle: Bundle, paired: Mapping[str, str] | None) -> None:
        """`paired` are those `names` that are settled; None if the two stores have never met."""
        self._bank, self._bundle = bank, bundle
        held = bank.read(lambda store: store.search.projects())
        if paired is None:  # on a copy, so that a refusal changes nothing and no lock is held
            self._pair(bank.projects.table.aliases(), held, {})
            bank.read(self._check_first_meeting, drain=False)
        with bank.projects.table.changing_aliases() as aliases:
            self._pair(aliases, held, paired or {})
        self._excluded = set(filter(bank.policy.excludes_project, self.names.values()))
        self._new: list[Tombstone] = []
        self._plan = ForgetPlan()

    def _pair(self, aliases: Aliases, held: Sequence[str], paired: Mapping[str, str]) -> None:
        self.names = pair(self._bundle.projects(), aliases, held, paired)  # theirs -> ours
        self._tombstones = {t.id: translated(t, self.names) or t for t in self._bundle.tombstones()}

    def forget(self) -> bool:
        """Apply their tombstones, and say whether any was new. This comes before `merge`."""
        known = self._bank.read(lambda store: set(store.tombstones()))
        self._new = [tombstone for id, tombstone in self._tombstones.items() if id not in known]
        if self._new:
            self._plan = self._bank.read(lambda store: plan_forgetting(store, self._new))
            self._bank.submit(Forget(tombstones=self._plan.to_keep()))
        return bool(self._new)

    def merge(self, files: Sequence[str], bases: dict[str, Base] | None) -> Merged:
        """Of the bundle's sessions and records, only those in `files`."""
        bank, status_changes, done = self._bank, set(self._bundle.status_changes()), counter(1)

        def on_step() -> None:
            if on_progress := bank.caller.on_progress:
                on_progress("Merging", next(done), len(files))

        def merge(store: Store) -> Merged:
            incoming = IncomingBundle(store, self._bundle, files, self.names)
            unseen = [t for id, t in store.tombstones().items() if id not in self._tombstones]
            incoming.forget(unseen, self._new)
            return Merger(bank.writer(store), incoming, bases, self._excluded).run(
                status_changes, on_step
            )

        merged = bank.read(merge)
        if MANIFEST in self._bundle.names and self._bundle.manifest().format < FORMAT:
            bank.read(self._upgrade)
        distilled = {
            id: old for id, (old, _) in self._plan.records.items() if old.type in REFRESHED_TYPES
        }
        refresh_derived(bank, sorted({record.project for record in distilled.values()}))
        merged.tombstones, merged.forgotten = len(self._new), len(self._plan.ids - distilled.keys())
        return merged

    def _upgrade(self, store: Store) -> None:
        with self._bank.writer(store).batch():
            for step in upgrade.MERGE_STEPS:
                step(store)

    def _check_first_meeting(self, store: Store) -> None:
        """Starting afresh on one machine, long ago, must not wipe the history of a newcomer."""
        wide = {id: t for id, t in self._tombstones.items() if t.kind in ("project", "bank")}
        if not wide.keys() - store.tombstones().keys():
            return
        plan = plan_forgetting(store, list(wide.values()))
        held, ids = plan.records | plan.sessions, plan.gone - self._tombstones.keys()
        sessions = len(ids & plan.sessions.keys())
        lost = counts({"session": sessions, "record": len(ids) - sessions}, " and ")
        if doomed := [held[id][0].project for id in ids]:
            raise InvalidInput(
                f"{self._bundle.where} has forgotten a whole project or bank, and would take "
                f"{lost} here that it never held, of "
                f"{', '.join(sorted(set(doomed)))}. Nothing was changed. Keep the two apart with "
                "--bank, or first run `backstory forget --project NAME` here too."
            )
