"""Propose what to share, write it to the repository, and decline what others have shared."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from backstory.brief.operations import checkout_of
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import digest, slug
from backstory.core.records import ABOUT_USER, RETIRES_SHARED, UPDATES_SHARED, Record
from backstory.distill.statements import claim_of, contradicts
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.llm.grounding import without_ids
from backstory.local import team
from backstory.local.layout import GLOBAL
from backstory.local.team import Shared
from backstory.recall.expand import resolve
from backstory.store import Current, Store

_CHARS = 2000
_PROPOSED = 15
_USERS_FOLDER = re.compile(
    r"(?i)(?<![\w.-])(?:(?:[a-z]:)?[/\\]+(?:home|users)[/\\]+[\w.@-]+|/root\b)"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Sharing:
    """One of the person's memories, as it goes into the repository."""

    id: str
    action: str  # "add", "edit" or "remove"
    path: str  # from the top of the repository
    kind: str
    text: str
    was: str | None  # what the file says now


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposals:
    proposed: list[Sharing]
    shared: dict[str, str]  # what each of the team's files says, by its path
    declined: list[str]
    problems: list[str]


def proposals(home: Home, *, bank_id: str | None = None, project: str | None = None) -> Proposals:
    """The edits that sessions have shown to be due, and then what is best confirmed."""
    repository = _Repository(home, bank_id, project)

    def listing(store: Store) -> list[Sharing]:
        where = Filter(projects=(repository.project,), types=("note", "observation"))
        statuses = store.statuses()
        records = [
            record
            for record in Current(store).records(where, EVERY)
            if record.id not in statuses.declined and _is_worth_sharing(record)
        ]
        records.sort(
            key=lambda record: (record.id not in statuses.accepted, -(record.sessions or 1))
        )
        found = (repository.sharing(store, record) for record in records)
        new = [each for each in found if each and each.text != each.was]
        return sorted(new, key=lambda each: each.action == "add")[:_PROPOSED]

    declined = team.declined(home.path, repository.project)
    return Proposals(
        proposed=repository.bank.read(listing),
        shared={each.path: each.text for each in repository.shared},
        declined=[each.path for each in repository.shared if each.path in declined],
        problems=repository.problems,
    )


def share(
    home: Home, ids: Sequence[str], *, bank_id: str | None = None, project: str | None = None
) -> list[Sharing]:
    """Write these notes and observations to the working tree: all of them, or none.

    Returns those that changed a file.
    """
    repository = _Repository(home, bank_id, project)

    def chosen(store: Store) -> Iterator[tuple[Sharing, Record]]:
        for id in ids:
            record = Current(store).record(resolve(store, id).base)
            if record is None or record.type not in ("note", "observation"):
                raise InvalidInput(f"{id} is no current note or observation, so it is not shared.")
            if record.project not in (repository.project, GLOBAL):
                raise InvalidInput(f"{id} is of {record.project}. Share it in that repository.")
            if len(_words(record)) > _CHARS:
                raise InvalidInput(f"{id} is over {_CHARS:,} characters. Share a shorter note.")
            if sharing := repository.sharing(store, record):
                yield sharing, record

    found = repository.bank.read(lambda store: list(chosen(store)))
    if links := [each.path for each, _ in found if (repository.top / each.path).is_symlink()]:
        raise InvalidInput(f"{links[0]} is a link, so nothing was shared. Remove it.")
    return [sharing for sharing, record in found if repository.write(sharing, record)]


def decline_shared(
    home: Home,
    path: str,
    *,
    undo: bool = False,
    bank_id: str | None = None,
    project: str | None = None,
) -> str:
    """Never give this person that file of the team's, whatever it says. Returns its path."""
    repository = _Repository(home, bank_id, project)
    path = f"{team.FOLDER}/{Path(path.strip('[]')).name}"
    if path not in (each.path for each in repository.shared):
        raise NotFound(f"This checkout has no {path}. `backstory share` lists the team's files.")
    declined = team.declined(home.path, repository.project)
    others = [each for each in declined if each.partition("@")[0] != path]
    team.set_declined(home.path, repository.project, others if undo else [*others, path])
    return path


class _Repository:
    def __init__(self, home: Home, bank_id: str | None, project: str | None) -> None:
        place = home.locate(bank_id, project)
        checkout = checkout_of(home, place.project, bank_id=bank_id)
        if not (place.project and checkout.fingerprint):
            raise InvalidInput("Sharing writes to a git repository. Run this in one.")
        self.bank: Bank = place.bank
        self.project, self.top = place.project, Path(checkout.folder)
        if not team.may_hold_shared(str(self.top / team.FOLDER)):
            raise InvalidInput(f"{self.top / team.FOLDER} is a link, or a store. Move it away.")
        self.problems: list[str] = []
        self.shared = team.read_shared(checkout.folder, self.problems)
        self._folders = sorted({checkout.folder, checkout.main}, key=len, reverse=True)

    def sharing(self, store: Store, record: Record) -> Sharing | None:
        """None for the removal of a file that has gone, or that someone has changed since."""
        text, old = self._public(_words(record)), self._file_of(store, record)
        is_removal = RETIRES_SHARED in record.metadata
        if is_removal and old is None:
            return None
        name = f"{'-'.join(slug(text).split('-')[:7])[:50]}-{digest(text, length=4)}.md".lstrip("-")
        return Sharing(
            id=record.id,
            action="remove" if is_removal else "edit" if old else "add",
            path=old.path if old else f"{team.FOLDER}/{name}",
            kind=record.kind or "note",
            text=" ".join(text.split()),
            was=old.text if old else None,
        )

    def write(self, sharing: Sharing, record: Record) -> bool:
        """Whether that changed the file."""
        path = self.top / sharing.path
        if sharing.action == "remove":
            path.unlink(missing_ok=True)
            return True
        lines = ["---", f"kind: {sharing.kind}"]
        for key, values in (("triggers", record.triggers), ("files", record.files)):
            # One on each line, so that two people's additions merge.
            items = [f"  - {json.dumps(self._public(x), ensure_ascii=False)}" for x in values]
            lines += [f"{key}:", *items] if items else []
        path.parent.mkdir(exist_ok=True)
        content = "\n".join([*lines, "---", self._public(_words(record)), ""]).encode()
        if is_new := not path.is_file() or path.read_bytes() != content:
            path.write_bytes(content)
        return is_new

    def _file_of(self, store: Store, record: Record) -> Shared | None:
        """The file that says this, or what this has taken the place of."""
        by_text = {each.text: each for each in self.shared}
        for each in _with_predecessors(store, record):
            if found := by_text.get(" ".join(self._public(_words(each)).split())):
                return found
            versions = (each.metadata.get(key) for key in (UPDATES_SHARED, RETIRES_SHARED))
            named = next(filter(None, versions), None)
            if found := next((x for x in self.shared if x.version == named), None):
                return found
        if record.kind != "rule" or record.written_by != "rules":
            return None
        claim, rules = claim_of(record.statement), (x for x in self.shared if x.kind == "rule")
        return next((each for each in rules if contradicts(claim, claim_of(each.text))), None)

    def _public(self, text: str) -> str:
        """Without secrets, the ids of private memories, or a path that tells of this machine."""
        for folder in self._folders:
            text = re.sub(rf"{re.escape(folder)}(?:[/\\]|(?![\w.-]))", "./", text)
        own = re.escape(os.path.expanduser("~"))
        text = _USERS_FOLDER.sub("~", re.sub(rf"(?<![\w.-]){own}(?![\w-])", "~", text))
        return without_ids(self.bank.policy.redact(text))


def _words(record: Record) -> str:
    return record.statement if record.type == "observation" else record.body


def _is_worth_sharing(record: Record) -> bool:
    """The usual commands are found by each person's own sessions. An agent's note is unread."""
    is_personal = record.written_by == "agent" or ABOUT_USER.items() <= record.metadata.items()
    return record.kind != "command" and not is_personal and len(_words(record)) <= _CHARS


def _with_predecessors(store: Store, record: Record) -> Iterator[Record]:
    seen, waiting = {record.id}, [record]
    while waiting:
        yield (latest := waiting.pop())
        waiting += filter(None, (store.record(id) for id in latest.supersedes if id not in seen))
        seen.update(latest.supersedes)
