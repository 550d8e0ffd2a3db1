"""A worker: for each bank that has changed, left-over events, then vectors, then distillation."""

from threading import Event

from backstory.core.errors import BackstoryError
from backstory.home import Home
from backstory.server.failures import log
from backstory.store.serving import Chores

_IDLE_SECONDS = 1
_AFTER_FAILURE_SECONDS = 3


def work(home: Home, chores: Chores, stop: Event) -> None:
    """Until `stop` is set. Each step can be cut short and done again."""
    while not stop.is_set():
        name = None
        try:
            with chores.claim() as name:
                if name is not None:
                    bank = home.bank(name)
                    bank.normalize()
                    bank.embedder.fetch()
                    bank.embed()
                    bank.distill(only_due=True)
        except Exception as error:  # neither one bank nor a database's restart may end it
            unforeseen = not isinstance(error, BackstoryError)
            log.error("Worker%s: %s", f", in {name!r}" if name else "", error, exc_info=unforeseen)
            stop.wait(_AFTER_FAILURE_SECONDS)
        if name is None:
            stop.wait(_IDLE_SECONDS)
