"""Where everything lives under the home folder."""

import os
import zlib

FORMAT = 2  # of a bank, and of its exports; store/upgrade.py brings an older one up to it
WIRING = 2  # of what setup writes into a client; raise it when that gains a hook
DEFAULT_BANK = "default"
GLOBAL = "global"  # the project of what holds in every project
HOME_FOLDER = "home-folder"  # the project of the sessions in the home or the root folder

# What cannot be rebuilt -> where format 1 had it, under `local`
KEPT_FILES = {
    "projects.json": "projects.json",
    "setup.json": "setup.json",
    "sync.json": os.path.join("sync", "remote.json"),
    "tokens": "tokens",
}

_UNSAFE = '%/\\:*?"<>|'
_DEVICES = {"con", "prn", "aux", "nul", "conin$", "conout$"}
_DEVICES |= {port + number for port in ("com", "lpt") for number in "0123456789¹²³"}


def find_home(given: str | None = None) -> str:
    """A database's URL names no folder, and must not make one: it may hold a password."""
    chosen = given or os.environ.get("BACKSTORY_HOME")
    if not chosen or "://" in chosen:
        chosen = "~/.backstory"
    return os.path.abspath(os.path.expanduser(chosen))


def local(home: str, name: str) -> str:
    """A file that belongs to this machine, and to no one bank."""
    return os.path.join(home, "local", name)


def whereabouts(home: str, session_id: str) -> str:
    """While a session is in a folder of `[banks]`, it holds the bank. It is empty for `exclude`."""
    return os.path.join(local(home, "whereabouts"), tag(session_id))


def kept(folder: str, name: str) -> str:
    """One of the KEPT_FILES of a home or a bank. It is in its old place until that is upgraded."""
    path, old = os.path.join(folder, name), local(folder, KEPT_FILES[name])
    return old if not os.path.exists(path) and os.path.exists(old) else path


def folder_name(name: str, *, fold_safe: bool = False) -> str:
    """Escape any name into one folder's name, valid on every platform.

    With `fold_safe`, names stay apart on a file system that ignores case and Unicode forms.
    """
    if name.isascii() and name.isalnum() and name.islower() and name not in _DEVICES:
        return name  # as every id is

    def escaped(position: int, char: str) -> str:
        plain = char.isprintable() and char not in _UNSAFE
        if position in (0, len(name) - 1) and char in ". ":
            plain = False
        if position == 0 and name.lower().partition(".")[0].rstrip() in _DEVICES:
            plain = False
        if fold_safe and (char.isupper() or not char.isascii()):
            plain = False
        return char if plain else "".join(f"%{b:02X}" for b in char.encode(errors="replace"))

    return "".join(escaped(*pair) for pair in enumerate(name))


def name_of_folder(folder: str) -> str:
    from urllib.parse import unquote  # slow to import

    return unquote(folder)


def tag(text: str) -> str:
    """A short stand-in for any text in a file's name."""
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


class Layout:
    """One bank's files. All that is under `local` stays on this machine and can be rebuilt."""

    def __init__(self, home: str, bank: str) -> None:
        self.home, self.bank = home, bank
        self.root = home
        if bank != DEFAULT_BANK:
            self.root = os.path.join(home, "banks", folder_name(bank, fold_safe=True))
        self.format = self._at("format")
        self.pending = self._at("inbox", "pending")
        self.processed = self._at("inbox", "processed")
        self.failed = self._at("inbox", "failed")
        self.projects = self._at("projects")
        self.templates = self._at("templates")
        self.tombstones = self._at("logs", "forgotten")
        self.status_changes = self._at("logs", "marks")
        self.index = self._at("index.db")
        self.spool = self._at("local", "spool")
        self.bookmarks = self._at("local", "bookmarks")
        self.drafts = self._at("local", "drafts")
        self.briefs = self._at("local", "briefs")
        self.given_logs = self._at("local", "given")
        self.open_sessions = self._at("local", "open")
        self.quiet_noticed = self._at("local", "quiet")
        self.session_facts = self._at("local", "gleanings")
        self.vectors = self._at("local", "vectors")
        self.slow_lock = self._at("local", "slow.lock")
        self.learning_lock = self._at("local", "learning.lock")
        self.lock = self._at("local", "write.lock")
        self.worker_lock = self._at("local", "worker.lock")
        self.unfinished = self._at("local", "unfinished")
        self.announced = self._at("local", "announced")

    def _at(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def project(self, project: str) -> str:
        return os.path.join(self.projects, folder_name(project))

    def record_folders(self, project: str) -> list[str]:
        """A `global` folder made by hand beside `projects` is read like the one inside it."""
        return [self.project(project), *([self._at(GLOBAL)] if project == GLOBAL else [])]

    def brief_cache(self, project: str) -> str:
        return os.path.join(self.briefs, f"{folder_name(project)}.json")

    def observations(self, project: str) -> str:
        return os.path.join(self.briefs, f"{folder_name(project)}.observations")

    def given_words(self, project: str, session_id: str) -> str:
        return os.path.join(self.briefs, f"{folder_name(project)}.{tag(session_id)}.last")

    def state(self, kind: str, key: str) -> str:
        if kind == "draft":
            return os.path.join(self.drafts, f"{folder_name(key)}.json")
        return os.path.join(self.session_facts, f"{folder_name(key)}.{kind}")

    def given(self, session_id: str) -> str:
        return os.path.join(self.given_logs, tag(session_id))

    def open_session(self, session_id: str) -> str:
        return os.path.join(self.open_sessions, f"{tag(session_id)}.json")

    def bookmark(self, transcript: str) -> str:
        name = f"{folder_name(os.path.basename(transcript)[-45:])[-90:]}-{tag(transcript)}.json"
        return os.path.join(self.bookmarks, name)
