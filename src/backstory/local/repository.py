"""Read a folder's repository, remote and branch straight from `.git`, without running git."""

import os

from backstory.local.files import decode_output, read_file

# Where clients put the worktrees that they make, and later delete.
_WORKTREE_FOLDERS = ("/.claude/worktrees/", "/.worktrees/")
_WRITING_SECONDS = 0.01
_STORED_AS = {"fingerprint": "birthmark"}


class Checkout:
    """A working folder as it is right now. What is not known is empty."""

    def __init__(
        self,
        folder: str = "",
        main: str = "",
        fingerprint: str = "",
        remote: str = "",
        branch: str = "",
    ) -> None:
        self.folder = folder  # the top of this worktree, or just the folder outside a repository
        self.main = main  # the top of the main worktree; empty in the home or root folder
        self.fingerprint = fingerprint  # survives a rename, and differs in a copy or a clone
        self.remote = remote
        self.branch = branch

    def stored(self) -> dict[str, str]:
        """As an event holds it."""
        return {_STORED_AS.get(name, name): value for name, value in vars(self).items()}

    @staticmethod
    def of_event(stored: dict[str, str]) -> "Checkout":
        names = {key: name for name, key in _STORED_AS.items()}
        return Checkout(**{names.get(key, key): value for key, value in stored.items()})


def read_checkout(folder: str) -> Checkout:
    if not os.path.isabs(folder):  # from another platform's transcript
        return _outside_git(folder)
    start = top = os.path.realpath(folder)
    user = os.path.realpath(os.path.expanduser("~"))
    # A repository of dotfiles in the home folder does not own everything below it.
    while top != user and top != os.path.dirname(top):
        if git := _git_folder(top):
            return _inside_git(top, git)
        top = os.path.dirname(top)
    return Checkout(start) if start == top else _outside_git(start)


def superproject(checkout: Checkout) -> Checkout | None:
    """The repository of which this is a submodule."""
    if not (checkout.fingerprint and os.path.isfile(os.path.join(checkout.folder, ".git"))):
        return None
    above = read_checkout(os.path.dirname(checkout.folder))
    modules = os.path.join(os.path.realpath(_git_folder(above.folder)), "modules", "")
    is_inside = os.path.realpath(_git_folder(checkout.folder)).startswith(modules)
    return above if above.fingerprint and is_inside else None


def working_checkout() -> Checkout:
    try:
        return read_checkout(os.getcwd())
    except FileNotFoundError:  # the working folder has been deleted
        return Checkout()


def local_ignore_file(checkout: Checkout) -> str:
    """The list of files that git passes over in this repository, which is never committed."""
    return os.path.join(_common_folder(_git_folder(checkout.folder)), "info", "exclude")


def repository_path(file: str) -> str:
    """A file's path from the top of its worktree, where it is given whole, with forward slashes."""
    if os.path.isabs(file):
        folder, name = os.path.split(file)
        if (checkout := read_checkout(folder)).fingerprint:
            file = os.path.relpath(os.path.join(os.path.realpath(folder), name), checkout.folder)
    return file.replace("\\", "/").removeprefix("./")


def canonical_remote(url: str) -> str:
    """The same text for each spelling of a remote, and never its credentials."""
    url = url.strip().strip('"').removeprefix("file://")
    if not url or os.path.isabs(url):
        return url and os.path.realpath(url).removesuffix(".git").rstrip("/\\")
    _, has_scheme, rest = url.partition("://")
    host, _, path = rest.partition("/") if has_scheme else url.partition(":")
    host = host.rpartition("@")[2].partition(":")[0].lower()
    path = path.partition("?")[0].strip("/").lower().removesuffix(".git")
    if host.count(".") > 1 and host.startswith(("ssh.", "altssh.", "www.")):
        host = host.partition(".")[2]
    if host == "dev.azure.com":
        path = path.removeprefix("v3/").replace("/_git/", "/")
    return f"{host}/{path}"


def is_copy(checkout: Checkout) -> bool:
    """Whether its `.git` may have been copied, with the times, since git made it."""
    try:
        status = os.stat(os.path.join(checkout.main, ".git", "description"))
    except OSError:
        return False
    return status.st_ctime - status.st_mtime > _WRITING_SECONDS


def _outside_git(folder: str) -> Checkout:
    slashed = folder.replace("\\", "/")
    ends = [slashed.find(marker) for marker in _WORKTREE_FOLDERS if marker in slashed]
    return Checkout(folder, folder[: min(ends, default=len(folder))])


def _git_folder(top: str) -> str:
    git = os.path.join(top, ".git")
    if os.path.isfile(git):  # a linked worktree or a submodule
        git = os.path.join(top, _text(git).removeprefix("gitdir:").strip())
    return git if os.path.isfile(os.path.join(git, "HEAD")) else ""


def _common_folder(git: str) -> str:
    """What all worktrees share."""
    return os.path.realpath(os.path.join(git, _text(os.path.join(git, "commondir"))))


def _inside_git(top: str, git: str) -> Checkout:
    common, main = _common_folder(git), top
    if common != os.path.realpath(git):
        hidden = os.path.basename(common).startswith(".")
        main = os.path.dirname(common) if hidden else common.removesuffix(".git")
    try:
        status = os.stat(os.path.join(common, "description"))  # written once, by init or clone
        fingerprint = f"{status.st_ino}-{status.st_mtime_ns}"
    except OSError:
        fingerprint = common
    _, _, branch = _text(os.path.join(git, "HEAD")).partition("refs/heads/")
    if branch == ".invalid":
        branch = _reftable_branch(os.path.join(git, "reftable"))
    url = _remote_url(_text(os.path.join(common, "config")))
    if url.startswith("."):
        url = os.path.join(main, url)
    return Checkout(top, main, fingerprint, canonical_remote(url), branch)


def _reftable_branch(folder: str) -> str:
    """Names are sorted, so HEAD is among a table's first. The last table that has it counts."""
    for name in reversed(_text(os.path.join(folder, "tables.list")).split()):
        try:
            with open(os.path.join(folder, name), "rb") as table:
                block = table.read(4096)
        except OSError:  # git is compacting them
            return ""
        # A record: no shared prefix, the name's length with the value's type, and the name.
        if b"\0\x21HEAD" in block:  # a commit, so it is detached
            return ""
        if record := block.partition(b"\0\x23HEAD")[2]:
            _, record = _varint(record)  # the update's number
            length, record = _varint(record)
            return decode_output(record[:length]).removeprefix("refs/heads/")
    return ""


def _varint(data: bytes) -> tuple[int, bytes]:
    value = -1
    for used, byte in enumerate(data, 1):
        value = (value + 1) << 7 | byte & 0x7F
        if byte < 0x80:
            return value, data[used:]
    return 0, b""


def _remote_url(config: str) -> str:
    """Only one remote counts, so that a fork is not taken for its upstream."""
    urls: dict[str, str] = {}
    section = ""
    for line in config.splitlines():
        key, _, value = line.strip().partition("=")
        if key.startswith("["):
            section = key
        elif section.startswith("[remote ") and key.strip().lower() == "url":
            urls.setdefault(section, value.strip())
    return urls.get('[remote "origin"]') or next(iter(urls.values()), "")


def _text(path: str) -> str:
    try:
        return decode_output(read_file(path) or b"").strip()
    except OSError:
        return ""
