"""What a session's successful tool calls made: branches, commits, pull requests and files."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from backstory.core.bullets import UNCOMMITTED, Bullet
from backstory.core.sessions import Artefact, Origin
from backstory.core.strings import one_line
from backstory.text.exchanges import is_edit

# Branches that unrelated work shares, and what a detached checkout calls its own.
TRUNKS = frozenset({"main", "master", "trunk", "develop", "dev", "HEAD"})

_KEPT_FILES, _KEPT = 60, 6
_SHOWN_FILES, _SHOWN_COMMITS, _SHOWN_LEFT = 24, 3, 5
_TEMPORARY = re.compile(r"^(?:/private)?/(?:tmp|var/folders|var/tmp|dev)/|/AppData/Local/Temp/")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")


class Commit(Struct, array_like=True):
    hash: str
    subject: str
    pushed: bool = False


class File(Struct, array_like=True):
    edits: int
    turn: int  # of the latest edit


class Work(Struct):
    """The latest artefacts of each kind."""

    branches: list[str] = []
    commits: list[Commit] = []
    committed: int = 0  # the turn of the latest commit
    earlier_commits: int = 0
    first_subject: str = ""
    prs: list[str] = []
    files: dict[str, File] = {}
    more_files: bool = False  # than are kept

    @property
    def subjects(self) -> list[str]:
        """Of the first commit and the latest ones."""
        return [self.first_subject, *(commit.subject for commit in self.commits)]

    def add(self, artefact: Artefact, turn: int) -> None:
        name = " ".join(artefact.name[-200:].split())
        match artefact.kind:
            case "file" if is_edit(artefact):
                self._edit(name.replace("\\", "/"), turn)
            case "commit":
                subject, self.committed = one_line(artefact.note, 80), turn
                self.first_subject = self.first_subject or subject
                # An amended commit comes again under its old subject.
                others = [c for c in self.commits if not subject or c.subject != subject]
                self.earlier_commits += len(others) >= _SHOWN_COMMITS
                self.commits = [*others, Commit(name[:7], subject)][-_SHOWN_COMMITS:]
            case "push":
                for commit in self.commits:
                    commit.pushed = True
                self.branches = _latest(self.branches, name)
            case "branch":
                self.branches = _latest(self.branches, name)
            case "pr":
                self.prs = _latest(self.prs, name)

    def _edit(self, path: str, turn: int) -> None:
        if path not in self.files and len(self.files) == _KEPT_FILES:
            del self.files[min(self.files, key=lambda p: (self.files[p].edits, self.files[p].turn))]
            self.more_files = True
        file = self.files.setdefault(path, File(0, turn))
        file.edits, file.turn = file.edits + 1, turn

    def bullets(self, origin: Origin) -> Iterator[Bullet]:
        if history := "; ".join(self._history(origin.branch)):
            yield Bullet(history[0].upper() + history[1:])
        files = {
            name: file for path, file in self.files.items() if (name := _name(path, origin.folder))
        }
        late = [n for n in files if 0 < self.committed < files[n].turn]
        if early := [name for name in files if name not in late]:
            yield Bullet(_listing(early, files) + ", and more" * self.more_files)
        if late:
            yield Bullet(f"Edited after the last commit: {_listing(late, files)}")

    def left(self, origin: Origin) -> Bullet | None:
        """The project's files that were edited after the session's last commit."""
        late = {
            name: file
            for path, file in self.files.items()
            if file.turn > self.committed
            and (name := _name(path, origin.folder))
            and not (origin.folder and _ABSOLUTE.match(name))
        }
        if not late:
            return None
        names = sorted(late, key=lambda name: -late[name].edits)
        rest = len(names) - _SHOWN_LEFT
        listed = ", ".join(sorted(names[:_SHOWN_LEFT])) + f" and {rest} more" * (rest > 0)
        by = "" if self.committed else " by this session"  # some people commit by hand
        return Bullet.citing(f"{UNCOMMITTED}{by}: {listed}", max(f.turn for f in late.values()))

    def _history(self, current: str | None) -> Iterator[str]:
        # A detached checkout calls its branch HEAD.
        names = [name for name in (current, *reversed(self.branches)) if name and name != "HEAD"]
        # Some clients report only the branch that a session started on.
        if self.branches and current in TRUNKS and current not in self.branches:
            names = [name for name in names if name != current]
        if branches := list(dict.fromkeys(names)):
            yield f"Branch {branches[0]}"
            if branches[1:]:
                yield f"also {', '.join(branches[1:])}"
        if self.earlier_commits:
            yield f"{self.earlier_commits} earlier commit{'s' * (self.earlier_commits > 1)}"
        for commit in self.commits:
            words = ["commit", commit.hash, commit.subject and f'"{commit.subject}"']
            yield " ".join(filter(None, words)) + ", pushed" * commit.pushed
        yield from (f"PR #{number}" for number in self.prs)


def _latest(names: list[str], name: str) -> list[str]:
    return [*(other for other in names if other != name), name][-_KEPT:] if name else names


def _name(path: str, folder: str | None) -> str | None:
    """A path as the project knows it, or None for a scratch file."""
    root = (folder or "").replace("\\", "/").rstrip("/") + "/"
    name = path.removeprefix(root) if folder else path
    return None if _TEMPORARY.search(name) else name.removeprefix("./")


def _listing(names: list[str], files: dict[str, File]) -> str:
    shown = sorted(names, key=lambda name: -files[name].edits)[:_SHOWN_FILES]
    rest = len(names) - len(shown)
    return ", ".join(_by_folder(sorted(shown))) + (f", {rest} others" if rest else "")


def _by_folder(paths: Iterable[str]) -> Iterator[str]:
    folders: dict[str, list[str]] = {}
    for path in paths:
        folder, slash, name = path.rpartition("/")
        folders.setdefault(folder + slash, []).append(name)
    for folder, names in folders.items():
        listed = ", ".join(names)
        yield f"{folder}{{{listed}}}" if folder and names[1:] else folder + listed
