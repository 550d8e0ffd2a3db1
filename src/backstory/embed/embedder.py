"""Get the configured model if it can be had. Without it, recall goes by keywords alone."""

from __future__ import annotations

import os
import threading
import time
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from backstory.core.ids import digest
from backstory.core.text import one_line
from backstory.embed.files import DEFAULT_MODEL, ModelFiles, from_hub, in_folder
from backstory.lean.files import read_file, write_file
from backstory.lean.layout import local

if TYPE_CHECKING:
    from backstory.embed.encoder import Encoder

_RETRY_SECONDS = 6 * 3600  # offline, not every search should wait for the network to fail
_loading = threading.Lock()


class _Found(Struct, frozen=True):
    """The last attempt to get the model. It spares importing the hub's client, which is slow."""

    files: ModelFiles | None = None
    failure: str = ""
    at: float = 0


class Embedder:
    def __init__(self, home: str, setting: str | bool) -> None:
        setting = os.environ.get("BACKSTORY_EMBEDDINGS") or setting
        word = str(setting).lower()
        self.model: str | None = DEFAULT_MODEL if word in ("on", "true", "1") else str(setting)
        if word in ("off", "false", "0", "no"):
            self.model = None
        name = os.path.expanduser(self.model or "")
        self._folder = os.path.join(home, name) if os.path.isabs(name) or name[:1] == "." else None
        self._path = local(home, f"model-{digest(self.model or '')}.json")

    def fetch(self, *, retry: bool = False) -> None:
        """Download the model if it is not here. `retry` tries even after a recent failure."""
        if self.model is None or self.files():
            return
        if retry or time.time() - self._found().at > _RETRY_SECONDS:
            try:
                files = in_folder(self._folder) if self._folder else from_hub(self.model)
            except Exception as error:  # the hub's client has many ways to say "offline"
                self._fail(error)
            else:
                write_file(self._path, msgspec.json.encode(_Found(files)))

    def files(self) -> ModelFiles | None:
        """The model's files, if they are on this machine."""
        if self.model is None or (files := self._found().files) is None:
            return None
        if not (os.path.isfile(files.network) and os.path.isfile(files.tokenizer)):
            return None
        return in_folder(self._folder) if self._folder else files

    def encoder(self) -> Encoder | None:
        """Never downloads."""
        if (files := self.files()) is None:
            return None
        try:
            with _loading:
                return _load(files)
        except Exception as error:  # as has the runtime to say "not a model"
            self._fail(error)
            return None

    def why_not(self) -> str | None:
        """Why recall is keyword-only, if it is."""
        if self.model is None:
            return "embeddings are off"
        if self.files():
            return None
        if failure := self._found().failure:
            return f"{self.model} could not be had ({failure}); `backstory reindex` tries again"
        return f"{self.model} is not downloaded yet; the first search or import gets it"

    def _fail(self, error: Exception) -> None:
        failure = one_line(str(error) or type(error).__name__, 120)
        write_file(self._path, msgspec.json.encode(_Found(None, failure, time.time())))

    def _found(self) -> _Found:
        try:
            return msgspec.json.decode(read_file(self._path) or b"{}", type=_Found)
        except ValueError:
            return _Found()


@lru_cache(maxsize=2)
def _load(files: ModelFiles) -> Encoder:
    from backstory.embed.encoder import Encoder

    encoder = Encoder(files)
    encoder.encode("A model that loads may still not run.")
    return encoder
