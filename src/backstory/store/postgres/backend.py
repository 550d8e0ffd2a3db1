"""A home's banks in a database."""

from collections.abc import Callable

from backstory.store.postgres.database import connect
from backstory.store.postgres.serving import PostgresJobQueue, PostgresTokens
from backstory.store.postgres.store import PostgresAliases, PostgresStore


class PostgresBackend:
    takes_hooks = False  # a hook may not wait for a network
    shares_aliases = False  # its banks may be strangers'

    def __init__(self, url: str) -> None:
        self.database = connect(url)
        self.location = self.database.location

    def banks(self) -> list[str]:
        return self.database.banks()

    def failing_banks(self) -> list[str]:
        return self.database.failing_banks()

    def open(self, bank: str, *, durable: bool = True, rebuild: bool = False) -> PostgresStore:
        """Every transaction is durable, and none can damage the index."""
        return PostgresStore(self.database, bank)

    def aliases(self, bank: str) -> PostgresAliases:
        return PostgresAliases(self.database, bank)

    def failed_events(self, bank: str) -> str:
        return "the table backstory.events"

    def out_of_reach(self, bank: str, holds: Callable[[str], bool] | None) -> list[str]:
        return [
            "The database's files until it reuses the room, and its write-ahead log, replicas "
            "and backups."
        ]

    def sync_state(self, bank: str) -> None:
        """Machines share a database by connecting to it."""

    def tokens(self) -> PostgresTokens:
        return PostgresTokens(self.database)

    def job_queue(self, again: float) -> PostgresJobQueue:
        return PostgresJobQueue(self.database, again)
