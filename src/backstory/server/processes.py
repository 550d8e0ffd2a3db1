"""Run a replica, or a worker, until it is told to stop."""

import logging
import signal
import socket
import sys
from collections.abc import Callable
from threading import Event, Thread

from backstory.core.errors import BackstoryError, InvalidInput
from backstory.distill.operations import distill_due
from backstory.distill.schedule import CHAT_QUIET_SECONDS
from backstory.home import Home
from backstory.server.errors import log
from backstory.store.serving import JobQueue

_GRACE_SECONDS = 25  # for requests under way; a container is killed after 30

_AGAIN_SECONDS = CHAT_QUIET_SECONDS + 1
_IDLE_SECONDS = 1
_SWITCH_SECONDS = 0.0005  # that a request waits for a busy thread, after each step of its own
_AFTER_FAILURE_SECONDS = 3


def serve(
    home: Home, host: str, port: int, *, per_minute: int, worker: bool, tell: Callable[[str], None]
) -> None:
    _start_logging()
    import uvicorn

    try:
        from backstory.server.app import make_app
        from backstory.server.auth import Auth, is_loopback
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"The server needs the extra `server` ({error}). "
            "In backstory's repository, run `pip install '.[server]'`, or the same with pipx."
        ) from None

    tokens, jobs = home.backend.tokens(), home.backend.job_queue(_AGAIN_SECONDS)
    known = tokens.all()
    if not is_loopback(host) and all(token.revoked_at for token in known.values()):
        raise InvalidInput(
            f"Other machines can reach {host}, and there is no token to ask them for. "
            "Make one first: backstory token create NAME --write BANK"
        )
    is_open = not known
    app = make_app(Auth(home, tokens, per_minute=per_minute, open_until_tokens=is_open), jobs)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # the page's addresses hold what people search for
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        tell(f"Serving on http://{address}:{listener.getsockname()[1]}")
        if is_open:
            tell(
                "Anyone on this machine may use every bank, until `backstory token create` is run."
            )
        if worker:
            Thread(target=work, args=(home, jobs, Event()), daemon=True).start()
        sys.setswitchinterval(_SWITCH_SECONDS)
        uvicorn.Server(config).run([listener])


def run_worker(home: Home, tell: Callable[[str], None]) -> None:
    _start_logging()
    jobs, stop = home.backend.job_queue(_AGAIN_SECONDS), Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    tell(f"Working. Banks that wait: {jobs.waiting():,}.")
    work(home, jobs, stop)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidInput(
            f"Cannot listen on {host}:{port}: {cause}. Give another --host or --port."
        ) from None
    # asyncio leaves this to us on such a socket. Without it each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")


def work(home: Home, jobs: JobQueue, stop: Event) -> None:
    """Until `stop` is set. Each step can be cut short and done again."""
    while not stop.is_set():
        name = None
        try:
            with jobs.claim() as name:
                if name is not None:
                    bank = home.bank(name)
                    bank.normalize()
                    bank.embedder.fetch()
                    bank.embed()
                    distill_due(bank)
        except Exception as error:  # neither one bank nor a database's restart may end it
            unforeseen = not isinstance(error, BackstoryError)
            log.error("Worker%s: %s", f", in {name!r}" if name else "", error, exc_info=unforeseen)
            stop.wait(_AFTER_FAILURE_SECONDS)
        if name is None:
            stop.wait(_IDLE_SECONDS)
