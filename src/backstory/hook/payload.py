"""Read the client's JSON from stdin, which it may never close."""

import _thread
import json
import os

WAIT_SECONDS = 2


def read_payload() -> dict[str, object]:
    # A thread, because Windows cannot wait on a pipe with a time limit.
    done = _thread.allocate_lock()
    done.acquire()
    result: list[object] = []

    def read() -> None:
        try:
            result.append(_first_value())
        except (OSError, ValueError, RecursionError):
            pass
        finally:
            done.release()

    _thread.start_new_thread(read, ())
    done.acquire(timeout=WAIT_SECONDS)
    if not result or not isinstance(result[0], dict):
        raise ValueError("stdin did not hold one whole JSON object, so nothing was captured")
    return result[0]


def _first_value() -> object:
    data = bytearray()
    while chunk := os.read(0, 1 << 20):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            try:
                # Always UTF-8, whatever the console's encoding.
                text = data.decode(errors="replace").lstrip("\ufeff \t\r\n")
                return json.JSONDecoder(strict=False).raw_decode(text)[0]
            except ValueError:
                continue
    return None
