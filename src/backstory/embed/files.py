"""Find a model's files: in a folder, in the Hugging Face cache, or by downloading them."""

import json
import os
from collections.abc import Callable

from msgspec import Struct

from backstory.core.ids import digest
from backstory.lean.files import read_file, stamp

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_PINNED = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"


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
