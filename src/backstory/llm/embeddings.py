"""Get the configured embedding model if it can be had. Without it, recall goes by keywords."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from backstory.core.ids import digest
from backstory.core.strings import one_line
from backstory.local.files import read_file, stamp, write_file
from backstory.local.layout import local

if TYPE_CHECKING:
    from backstory.llm.encoder import Encoder
    from backstory.llm.encoder_process import EncoderProcess


DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_PINNED = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"

_RETRY_SECONDS = 6 * 3600  # offline, not every search should wait for the network to fail
_loading = threading.Lock()
_preloaded: dict[ModelFiles, Encoder] = {}


class ModelFiles(Struct, frozen=True):
    network: str
    tokenizer: str
    first_token: bool  # the model's vector is its first token's, not the mean of all
    key: str  # changes with the weights, so that the vectors of two models never mix


def in_folder(folder: str) -> ModelFiles:
    def find(name: str) -> str | None:
        return path if os.path.isfile(path := os.path.join(folder, name)) else None

    return _gather(folder, find, stamp)


def from_hub(name: str) -> ModelFiles:
    """`name` is `owner/model`, or `owner/model@revision`. The library shows the progress."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )
    from huggingface_hub.errors import HfHubHTTPError

    repository, _, given = name.partition("@")
    revision = given or _PINNED.get(repository)

    def find(file: str) -> str | None:
        if file == _POOLING and repository in _PINNED:
            return None
        if cached := try_to_load_from_cache(repository, file, revision=revision):
            return cached if isinstance(cached, str) else None  # or known not to exist
        try:
            # Offline this fails at once, where the download would keep trying for half a minute.
            get_hf_file_metadata(hf_hub_url(repository, file, revision=revision), token=False)
            return hf_hub_download(repository, file, revision=revision, token=False)
        except HfHubHTTPError as error:
            if error.response.status_code != 404:  # by status, since mirrors give no finer reason
                raise
            return None

    return _gather(name, find, lambda path: path.partition("snapshots")[2])


def _gather(
    name: str, find: Callable[[str], str | None], version: Callable[[str], str]
) -> ModelFiles:
    network = next(filter(None, map(find, _NETWORKS)), None)
    tokenizer = network and find("tokenizer.json")
    if not network or not tokenizer:
        raise FileNotFoundError("no tokenizer.json with a model.onnx or onnx/model.onnx was found")
    pooling = json.loads(((path := find(_POOLING)) and read_file(path)) or "{}")
    first_token = bool(pooling.get("pooling_mode_cls_token"))
    return ModelFiles(network, tokenizer, first_token, digest(name, version(network)))


def can_run() -> bool:
    """Whether the runtime is installed. It is slow to import."""
    return find_spec("onnxruntime") is not None


class _Found(Struct, frozen=True):
    """The last attempt to get the model. It spares importing the hub's client, which is slow."""

    files: ModelFiles | None = None
    failure: str = ""
    at: float = 0


class Embedder:
    runs_apart = False  # for a process that lives long and is mostly idle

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
        if self.model is None or self.files() or not can_run():
            return
        if retry or time.time() - self._found().at > _RETRY_SECONDS:
            try:
                files = in_folder(self._folder) if self._folder else from_hub(self.model)
            except Exception as error:  # the hub's client has many ways to say "offline"
                self._fail(error)
            else:
                write_file(self._path, msgspec.json.encode(_Found(files)))

    def files(self) -> ModelFiles | None:
        """The model's files, if they are on this machine and it can run them."""
        if self.model is None or (files := self._found().files) is None or not can_run():
            return None
        if not (os.path.isfile(files.network) and os.path.isfile(files.tokenizer)):
            return None
        return in_folder(self._folder) if self._folder else files

    def preload(self) -> None:
        """Begin to load the model beside other work. `encoder` meets any failure again."""
        with suppress(Exception):
            if files := self.files():
                from backstory.llm.encoder import Encoder

                _preloaded[files] = Encoder(files)

    def encoder(self) -> Encoder | EncoderProcess | None:
        """Never downloads."""
        if (files := self.files()) is None:
            return None
        try:
            with _loading:
                return _load(files, self.runs_apart)
        except Exception as error:  # as has the runtime to say "not a model"
            self._fail(error)
            return None

    def why_not(self) -> str | None:
        """Why recall is keyword-only, if it is."""
        if self.model is None:
            return "embeddings are off"
        if self.files():
            return None
        if not can_run():
            return (
                "onnxruntime, which runs the embedding model, is not installed. It is left out "
                "where it has no build, as for musl or a very new Python. Install backstory with "
                "Python 3.13 on glibc Linux, macOS 13 or later, or Windows; or, if there is a "
                f"build by now, run `{sys.executable} -m pip install onnxruntime`"
            )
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
def _load(files: ModelFiles, apart: bool) -> Encoder | EncoderProcess:
    encoder: Encoder | EncoderProcess
    if apart:
        from backstory.llm.encoder_process import EncoderProcess

        encoder = EncoderProcess(files)
    else:
        from backstory.llm.encoder import Encoder

        encoder = _preloaded.pop(files, None) or Encoder(files)
    encoder.encode("a")  # a model that loads may still not run
    return encoder
