"""Turn text into unit vectors."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from backstory.llm.embeddings import ModelFiles

_MAX_TOKENS = 256
_MAX_CHARS = 4000
_THREADS = 4


class Encoder:
    def __init__(self, files: ModelFiles) -> None:
        self.key, self._first_token = files.key, files.first_token
        self._tokenizer = tokenizers.Tokenizer.from_file(files.tokenizer).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._network = onnxruntime.InferenceSession(
            files.network, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [given.name for given in self._network.get_inputs()]

    def encode(self, text: str) -> NDArray[np.float32]:
        ids = list(self._tokenizer.encode(text[:_MAX_CHARS], padding=None, truncation=None).ids)
        tokens = np.array([ids[:-1][: _MAX_TOKENS - 1] + ids[-1:]], dtype=np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        output = self._network.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        if output.ndim == 2:  # a row for each token
            output = output[0] if self._first_token else output.mean(axis=0)
        return np.asarray(output / max(np.linalg.norm(output), 1e-9), dtype=np.float32)

    def encode_all(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One text a run: a quantized model scales a batch as a whole, so a text's vector would
        # depend on its company. On a CPU that is no slower, as nothing is padded.
        with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self.encode, texts)))
