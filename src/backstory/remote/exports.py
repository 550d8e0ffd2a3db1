"""Import to a server, and export from one. Only exports travel: the server reads no transcript."""

import asyncio
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from backstory.core.errors import UnreadableFile
from backstory.core.results import Exported, ImportResult
from backstory.core.settings import load_settings
from backstory.home import Home
from backstory.local.aliases import ALIASES_FILE, read_aliases
from backstory.local.layout import DEFAULT_BANK, find_home
from backstory.remote.client import Client
from backstory.remote.protocol import BYTES, EXPORT_HEADER, ExportFacts
from backstory.retain.imports import import_files, split_exports
from backstory.sync.bundle import MANIFEST
from backstory.sync.export import export, target_of
from backstory.sync.zipfiles import open_export, write_export


async def download(client: Client, path: str | os.PathLike[str], bank: str | None) -> Exported:
    response = await client.post("export", bank, b"", repeatable=True)
    facts = client.decode(response.headers.get(EXPORT_HEADER, "").encode(), ExportFacts)

    def save() -> Path:
        with TemporaryDirectory() as scratch:
            (received := Path(scratch, "export.zip")).write_bytes(response.content)
            return _repack(received, target_of(path, facts.bank))

    return replace(facts.exported, path=str(await asyncio.to_thread(save)))


async def upload(
    client: Client, paths: Sequence[str | os.PathLike[str]], bank: str | None, project: str | None
) -> ImportResult:
    async def send(data: bytes) -> ImportResult:
        response = await client.post("import", bank, data, repeatable=True, media_type=BYTES)
        return client.decode(response.content, ImportResult)

    transcripts, exports = await asyncio.to_thread(split_exports, paths, project)
    result = ImportResult()
    if transcripts:
        read, data = await asyncio.to_thread(_as_export, transcripts, project)
        result = replace(read, sessions=0, turns=0, projects=[])
        _add(result, replace(await send(data), files=0, records=0))
    for path in exports:
        try:
            _add(result, await send(await asyncio.to_thread(_zipped, path)))
        except (UnreadableFile, OSError) as error:
            result.unreadable[str(path)] = str(error)
    return result


def _as_export(paths: Sequence[Path], project: str | None) -> tuple[ImportResult, bytes]:
    """By way of a store of their own, here, where their repositories are.

    What this machine keeps out of its own memory is not sent either.
    """
    own = Path(find_home())
    settings = load_settings(str(own), {})
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "home")).mkdir()
        (folder / ALIASES_FILE).write_text(json.dumps(read_aliases(str(own))), encoding="utf-8")
        for path in filter(Path.is_dir, (own / "pauses", own / "matched")):
            shutil.copytree(path, folder / path.name)
        home = Home(folder, run_git=False, exclude=settings.exclude, redact=settings.redact)
        read = import_files(home, paths, bank_id=DEFAULT_BANK, project=project)
        return read, Path(export(home, scratch, bank_id=DEFAULT_BANK).path).read_bytes()


def _zipped(path: Path) -> bytes:
    with TemporaryDirectory() as scratch:
        return (_repack(path, Path(scratch, "zip")) if path.is_dir() else path).read_bytes()


def _repack(source: Path, target: Path) -> Path:
    with open_export(source) as given:
        names = sorted(given.names, key=lambda name: (name != MANIFEST, name))
        write_export(target, ((name, given.read(name)) for name in names))
    return target


def _add(result: ImportResult, more: ImportResult) -> None:
    result.files += more.files
    result.sessions += more.sessions
    result.turns += more.turns
    result.records += more.records
    result.excluded_sessions += more.excluded_sessions
    result.subagent_sessions += more.subagent_sessions
    result.empty_sessions += more.empty_sessions
    result.paused_turns += more.paused_turns
    result.projects += [name for name in more.projects if name not in result.projects]
    result.remarks += more.remarks
