"""Run the encoder in a process that ends once it is not in use, and so gives its memory back."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from backstory.llm.embeddings import ModelFiles

_IDLE_SECONDS = 20


class EncoderProcess:
    def __init__(self, files: ModelFiles) -> None:
        self.key, self._files = files.key, files
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._idle = threading.Timer(_IDLE_SECONDS, self._end)

    def encode(self, text: str) -> NDArray[np.float32]:
        return np.asarray(self.encode_all([text])[0])

    def encode_all(self, texts: Sequence[str]) -> NDArray[np.float32]:
        with self._lock:
            self._idle.cancel()
            if self._process is None or self._process.poll() is not None:
                command = [sys.executable, "-P", "-m", __name__]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)
            assert self._process.stdin
            assert self._process.stdout
            pickle.dump((self._files, list(texts)), self._process.stdin)
            self._process.stdin.flush()
            vectors = np.asarray(pickle.load(self._process.stdout))
            self._idle = threading.Timer(_IDLE_SECONDS, self._end)
            self._idle.daemon = True
            self._idle.start()
        return vectors

    def _end(self) -> None:
        with self._lock:
            if process := self._process:
                self._process = None
                process.communicate()


def _serve() -> None:
    """Until its input is closed, as it is when the parent ends."""
    from backstory.llm.encoder import Encoder

    encoder = None
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            files, texts = pickle.load(sys.stdin.buffer)
            encoder = encoder or Encoder(files)
            pickle.dump(encoder.encode_all(texts), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()
