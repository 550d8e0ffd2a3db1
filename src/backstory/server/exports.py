"""The two routes that carry a whole bank, as an export."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from backstory.core.errors import UnreadableFile
from backstory.core.results import ImportResult
from backstory.core.strings import count, encodable
from backstory.home import Home
from backstory.privacy.policy import check_may_write
from backstory.remote.protocol import BYTES, EXPORT_HEADER, PREFIX, ExportFacts
from backstory.server.api import FAILURES, as_json, described
from backstory.server.auth import Auth
from backstory.server.errors import TooLarge
from backstory.server.limits import EXPORT_BYTES, chunks
from backstory.sync import bundle
from backstory.sync.export import export, restore
from backstory.sync.zipfiles import open_export, unpacked_sizes, write_export

_BINARY = {"type": "string", "format": "binary"}
_SWELLING = 10  # real banks shrink to about a fifth


def routes(auth: Auth) -> APIRouter:
    router = APIRouter(prefix=PREFIX, responses=FAILURES, tags=["memory"])

    @router.post(
        "/export",
        operation_id="export",
        summary="export",
        response_class=FileResponse,
        responses={200: {"content": {BYTES: {"schema": _BINARY}}}},
        openapi_extra=described(None),
    )
    async def download(request: Request) -> Response:
        """The whole bank, as a zip file."""
        home, scratch = await auth.admit(request), TemporaryDirectory()
        path = Path(scratch.name, "export.zip")
        try:
            async with auth.queues.turn(home.caller.bank, "export", writes=False):
                facts = await asyncio.to_thread(_export, home, path)
        except BaseException:
            scratch.cleanup()
            raise
        headers = {EXPORT_HEADER: json.dumps(msgspec.to_builtins(facts))}
        cleanup = BackgroundTask(scratch.cleanup)
        return FileResponse(path, headers=headers, media_type=BYTES, background=cleanup)

    @router.post(
        "/import",
        operation_id="import",
        summary="import",
        response_model=ImportResult,
        openapi_extra=described(_BINARY, BYTES),
    )
    async def upload(request: Request) -> Response:
        """Merge an export into the bank. Needs a token that may write."""
        home = await auth.admit(request)
        check_may_write(home.caller)
        with TemporaryDirectory() as scratch:
            with (path := Path(scratch, "export.zip")).open("wb") as file:
                async for chunk in chunks(request, EXPORT_BYTES):
                    file.write(chunk)
            async with auth.queues.turn(home.caller.bank, "import", writes=True):
                return as_json(await asyncio.to_thread(_import, home, path))

    return router


def _export(home: Home, path: Path) -> ExportFacts:
    made = export(home, whole := path.with_name("whole.zip"))
    _copy_the_bank_alone(whole, path)
    problem = f"{count(len(made.problems), 'file')} could not be read, and was left out."
    told = replace(made, path="", problems=[problem] if made.problems else [])
    return ExportFacts(home.bank().name, told)


def _import(home: Home, path: Path) -> ImportResult:
    result, alone = ImportResult(), path.with_name("alone.zip")
    try:
        sizes = unpacked_sizes(path)
        if sum(sizes) > _SWELLING * EXPORT_BYTES or max(sizes, default=0) > EXPORT_BYTES:
            raise TooLarge(EXPORT_BYTES)  # each of its files is read whole
        if _copy_the_bank_alone(path, alone):
            result.remarks.append("Its templates were left out: a server has its own.")
        restore(home.bank(), alone, result)
        if result.unreadable:
            raise UnreadableFile(*result.unreadable.values())
    except UnreadableFile as error:
        message = str(error).replace(str(path), "the export").replace(str(alone), "the export")
        raise UnreadableFile(encodable(message.replace("The export the", "The"))) from None
    result.remarks = [remark.replace(alone.name, "the export") for remark in result.remarks]
    return result


def _copy_the_bank_alone(source: Path, target: Path) -> bool:
    """Aliases name the server's folders and templates are its code, so they pass neither way.

    Says whether there were templates.
    """

    def files() -> Iterator[tuple[str, bytes]]:
        yield bundle.MANIFEST, bundle.encode(given.manifest())
        yield bundle.PROJECTS, bundle.encode({name: {} for name in given.projects()})
        for name in sorted(set(given.names) - {bundle.MANIFEST, bundle.PROJECTS, *templates}):
            yield name, given.read(name)

    with open_export(source) as given:
        templates = given.under(bundle.TEMPLATES)
        write_export(target, files())
    return bool(templates)
