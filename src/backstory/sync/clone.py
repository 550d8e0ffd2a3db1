"""One branch of a remote, through the user's own git and a bare clone.

The clone is only a cache. With no work tree, git has nothing to merge, and no line ending, link or
file name in the remote can touch this machine's files.
"""

import hashlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from backstory.core.errors import BackstoryError
from backstory.core.strings import one_line
from backstory.local.files import decode_output, make_folder, remove, write_file
from backstory.privacy.redact import redact
from backstory.store.folder.sync_state import SyncState
from backstory.sync.bundle import FILE_BYTES, Bundle, Damaged

UNATTENDED_SECONDS = 600
_THEIRS, _OURS = "refs/backstory/theirs", "refs/backstory/ours"
# Set where sync runs in a git hook, and about that repository. Those about credentials stay.
_FOREIGN = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH"),
)
_STARTER_FILES = ("readme", "license", "licence", ".gitignore", ".gitattributes")
_CONFIG = {
    "core.sharedRepository": "0600",
    "core.logAllRefUpdates": "false",
    "gc.autoDetach": "false",  # no process outlives its work
    "maintenance.autoDetach": "false",
}


class GitFailed(BackstoryError):
    """The message is git's own."""


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


class Clone:
    def __init__(self, folder: SyncState, url: str, branch: str, *, attended: bool) -> None:
        """Unless it is `attended`, git asks for no password, and is given only so long."""
        self._folder, self._url, self._branch = folder, url, f"refs/heads/{branch}"
        self._doubt = os.path.join(folder.clone, "in-doubt")
        self._is_spoilt = os.path.exists(self._doubt)
        self._seconds = None if attended else UNATTENDED_SECONDS
        self._environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
        if not attended:
            self._environment |= {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}

    def fetch(self) -> str | None:
        """The branch's last commit, if there is such a branch."""
        try:
            held = self._git("for-each-ref", "--format=%(objectname)").split()
        except GitFailed:  # there is none yet, or it is damaged
            self.close()
            make_folder(self._folder.clone)
            self._git("init", "--bare", "--template=", "--object-format=sha1", "--shared=0600")
            held = []
        listed = self._git("ls-remote", "--", self._url, self._branch).splitlines()
        tips = [line.split()[0] for line in listed if line.endswith(f"\t{self._branch}")]
        if not tips or tips[0] in held:
            return tips[0] if tips else None
        write_file(self._doubt, b"")
        # History holds what has been forgotten since, and merging does not need it.
        depth = [] if held else ["--depth=1"]
        self._git("fetch", "--no-tags", *depth, "--", self._url, f"+{self._branch}:{_THEIRS}")
        return self._git("rev-parse", _THEIRS).strip()

    def holds_code(self) -> bool:
        """Whether another branch has more than a hosting service puts in a new repository."""
        listed = self._git("ls-remote", "--heads", "--", self._url).splitlines()
        heads = [line.split()[1] for line in listed if "\trefs/heads/backstory/" not in line]
        if len(heads) != 1:
            return bool(heads)
        self.note_whether(is_clean=False)  # so that it is deleted, with what this fetches
        self._git("fetch", "--no-tags", "--depth=1", "--", self._url, heads[0])
        names = self._git("ls-tree", "--name-only", "-z", "FETCH_HEAD").lower().split("\0")[:-1]
        return not all(name.startswith(_STARTER_FILES) for name in names)

    def note_whether(self, *, is_clean: bool) -> None:
        """Whether it is sound, and holds nothing that is forgotten. The note outlasts a crash."""
        self._is_spoilt |= not is_clean
        if self._is_spoilt:
            write_file(self._doubt, b"")
        else:
            remove(self._doubt)

    def close(self) -> None:
        if os.path.exists(self._doubt):
            self._folder.drop_clone()
            self._is_spoilt = False

    def files(self, commit: str | None) -> dict[str, str]:
        """Each one's name, and its blob's id."""
        entries = self._git("ls-tree", "-r", "-z", commit).split("\0")[:-1] if commit else []
        parts = (entry.partition("\t") for entry in entries)
        return {name: about.split()[2] for about, _, name in parts if about.startswith("100")}

    @contextmanager
    def bundle(self, files: dict[str, str]) -> Iterator[Bundle]:
        with self._start("cat-file", "--batch") as git:

            def read(name: str) -> bytes:
                assert git.stdin
                assert git.stdout
                git.stdin.write(f"{files[name]}\n".encode())
                git.stdin.flush()
                size = git.stdout.readline().rpartition(b" ")[2].strip()
                if not size.isdigit():
                    self.note_whether(is_clean=False)
                    raise GitFailed(f"the clone has lost {name}")
                if int(size) > FILE_BYTES:
                    for left in range(int(size) + 1, 0, -(1 << 20)):
                        git.stdout.read(min(left, 1 << 20))
                    raise Damaged(f"{name} in the remote is over {FILE_BYTES // 10**6:,} MB.")
                return git.stdout.read(int(size) + 1)[:-1]

            yield Bundle("The remote", files, read)

    def commit(self, parent: str | None, changes: Iterable[tuple[str, bytes | None]]) -> None:
        """For `push` to send. A file whose content is None is removed."""

        def write(stream: IO[bytes]) -> None:
            author = f"backstory <backstory@localhost> {int(time.time())} +0000"
            stream.write(f"reset {_OURS}\ncommit {_OURS}\ncommitter {author}\n".encode())
            stream.write(b"data 5\nSync\n" + (f"from {parent}\n".encode() if parent else b""))
            for name, data in changes:
                path = '"{}"'.format("".join(f"\\{byte:03o}" for byte in name.encode())).encode()
                if data is None:
                    stream.write(b"D %b\n" % path)
                else:
                    stream.write(b"M 100644 inline %b\ndata %d\n%b\n" % (path, len(data), data))
            stream.write(b"done\n")

        self._git("fast-import", "--force", "--done", "--quiet", feed=write)

    def drop_history(self) -> None:
        """Make the commit that `push` will send the first of its branch."""
        identity = ("-c", "user.name=backstory", "-c", "user.email=backstory@localhost")
        first = self._git(*identity, "commit-tree", "--no-gpg-sign", "-mSync", f"{_OURS}^{{tree}}")
        self._git("update-ref", _OURS, first.strip())

    def push(self, *, replacing: str | None = None) -> None:
        """It fails if the branch has moved on, also when `replacing` what it was."""
        force = [f"--force-with-lease={self._branch}:{replacing}"] if replacing else []
        self._git("push", "--quiet", *force, "--", self._url, f"{_OURS}:{self._branch}")

    def _git(self, *arguments: str, feed: Callable[[IO[bytes]], None] | None = None) -> str:
        # Not a pipe, which an ssh that stays to share its connection would hold open.
        with tempfile.TemporaryFile() as said, self._start(*arguments, stderr=said) as git:
            try:
                if feed and git.stdin:
                    feed(git.stdin)
            except BrokenPipeError:  # git says why
                pass
            except BaseException:
                git.kill()  # or it writes a report of all that it was fed
                raise
            try:
                out = git.communicate(timeout=self._seconds)[0]
            except subprocess.TimeoutExpired:
                git.terminate()
                raise GitFailed(f"no answer in {self._seconds} seconds") from None
            if git.returncode:
                if arguments[0] not in ("ls-remote", "push"):  # the clone may be damaged
                    self.note_whether(is_clean=False)
                said.seek(0)
                raise GitFailed(one_line(redact(decode_output(said.read())), 400))
        return decode_output(out)

    def _start(self, *arguments: str, stderr: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
        config = [part for key, value in _CONFIG.items() for part in ("-c", f"{key}={value}")]
        try:
            return subprocess.Popen(
                ["git", f"--git-dir={self._folder.clone}", *config, *arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr or subprocess.DEVNULL,
            )
        except FileNotFoundError:
            raise BackstoryError("Sync needs git, and it is not on PATH. Install it.") from None
