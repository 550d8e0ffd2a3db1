"""Turn text into unit vectors."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from backstory.llm.embeddings import ModelFiles

_MAX_TOKENS = 256
_MAX_CHARS = 4000
_THREADS = 4


class Encoder:
    def __init__(self, files: ModelFiles) -> None:
        """Returns while its parts still load: both let other threads run, and so import."""
        self.key, self._first_token = files.key, files.first_token
        pool = ThreadPoolExecutor(2)
        self._tokenizer = pool.submit(lambda: Tokenizer.from_file(files.tokenizer).compile())
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._network = pool.submit(
            onnxruntime.InferenceSession, files.network, options, providers=["CPUExecutionProvider"]
        )
        pool.shutdown(wait=False)

    def encode(self, text: str) -> NDArray[np.float32]:
        import numpy as np

        tokenizer, network = self._tokenizer.result(), self._network.result()
        ids = list(tokenizer.encode(text[:_MAX_CHARS], padding=None, truncation=None).ids)
        tokens = np.array([ids[:-1][: _MAX_TOKENS - 1] + ids[-1:]], dtype=np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        wanted = {given.name: inputs[given.name] for given in network.get_inputs()}
        output = network.run(None, wanted)[0][0]
        if output.ndim == 2:  # a row for each token
            output = output[0] if self._first_token else output.mean(axis=0)
        return np.asarray(output / max(np.linalg.norm(output), 1e-9), dtype=np.float32)

    def encode_all(self, texts: Sequence[str]) -> NDArray[np.float32]:
        import numpy as np

        # One text a run: a quantized model scales a batch as a whole, so a text's vector would
        # depend on its company. On a CPU that is no slower, as nothing is padded.
        with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self.encode, texts)))
