"""The tables, as the steps that made them. A released step never changes: add another.

The schema `backstory` holds the tables. The schema `backstory_bank` holds a view of each that shows
and takes only the rows of the bank that the transaction has entered. A store's SQL names the views,
so no query can reach another bank by leaving out a condition.
"""

from typing import Any

import psycopg

from backstory.core.errors import StoreError

_MIGRATING = 0x6261636B73746F72  # an advisory lock
_PGVECTOR = (0, 7)  # for halfvec
SCHEMA_CHANGED = "BS001"  # the SQLSTATE that `backstory.enter` raises


def _banked(name: str, columns: str, key: str) -> str:
    """A table and its view. Text sorts by its bytes, as in SQLite, whatever the locale."""
    types = {column.split()[0]: column.split()[1] for column in columns.split(",")}
    # The planner's statistics hold samples of a column, which forgetting could not reach.
    unsampled = "".join(
        f"ALTER TABLE backstory.{name} ALTER {column} SET STATISTICS 0;"
        for column, type in types.items()
        if type in ("TEXT", "text[]", "bytea") and column not in ("id", "kind", "model", "type")
    )
    columns = columns.replace(" TEXT", ' text COLLATE "C"')
    return f"""
    CREATE TABLE backstory.{name} (
        bank integer NOT NULL DEFAULT backstory.bank() CHECK (bank > 0),
        {columns}, PRIMARY KEY (bank, {key})
    );
    {unsampled}
    CREATE VIEW backstory_bank.{name} AS
        SELECT {", ".join(types)} FROM backstory.{name} WHERE bank = backstory.bank();
    """


_SERIAL = "serial bigint GENERATED ALWAYS AS IDENTITY"

_BANKS = (
    f"""
    CREATE SCHEMA IF NOT EXISTS backstory_bank;
    CREATE TABLE backstory.banks (
        number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        name text COLLATE "C" NOT NULL UNIQUE,
        indexed integer NOT NULL  -- the version of the terms in its index
    );

    CREATE FUNCTION backstory.bank() RETURNS integer LANGUAGE sql STABLE
        AS $$ SELECT current_setting('backstory.bank')::integer $$;

    -- Its settings end with the transaction, so a connection carries nothing from bank to bank.
    CREATE FUNCTION backstory.enter(bank text, expected integer) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF (SELECT max(version) FROM backstory.migrations) != expected THEN
            RAISE 'the schema has changed' USING ERRCODE = '{SCHEMA_CHANGED}';
        END IF;
        PERFORM
            set_config('backstory.bank', coalesce(
                (SELECT number FROM backstory.banks WHERE name = bank), 0)::text, true),
            set_config('search_path', 'backstory_bank, ' || (SELECT extnamespace::regnamespace
                FROM pg_extension WHERE extname = 'vector'), true),
            -- Every query has an index that begins with the bank, and is too short to compile.
            set_config('enable_seqscan', 'off', true),
            set_config('jit', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true);
    END $$;
    """
    # What is remembered
    + _banked("events", f"name TEXT, json bytea NOT NULL, failure TEXT, {_SERIAL}", "name")
    + _banked("aliases", f"project TEXT, json bytea NOT NULL, {_SERIAL}", "project")
    + _banked("sessions", "id TEXT, json bytea NOT NULL", "id")
    + _banked("turns", "session TEXT, number integer, json bytea NOT NULL", "session, number")
    + _banked("logs", f"kind TEXT, digest bytea, json bytea NOT NULL, {_SERIAL}", "kind, digest")
    + _banked(
        "records",
        """id TEXT, type TEXT, project TEXT, branch TEXT, started float8, latest float8,
        digest TEXT, json bytea NOT NULL""",
        "id",
    )
    # What can be made again
    + _banked("states", "kind TEXT, key TEXT, state bytea NOT NULL", "kind, key")
    + _banked(
        "sources",
        """number bigint, id TEXT, project TEXT, session_id TEXT, lineage TEXT, title TEXT,
        client TEXT, branch TEXT, metadata TEXT, superseded_by TEXT, supersedes TEXT,
        turns integer DEFAULT 0, size integer DEFAULT 0""",
        "number",
    )
    + _banked(
        "passages",
        """id bigint, type TEXT, at float8, turn integer, role TEXT, via TEXT, speaker TEXT,
        section TEXT, context TEXT, digest bigint, text TEXT""",
        "id",
    )
    + _banked("edits", "name TEXT, path TEXT, source bigint, turn integer", "name, path, source")
    + _banked("postings", 'id bigint, terms text[] COLLATE "C" NOT NULL', "id")
    + _banked("vectors", "model TEXT, digest bigint, vector halfvec NOT NULL", "model, digest")
    + """
    CREATE INDEX ON backstory.events (bank, serial) WHERE failure IS NULL;
    CREATE INDEX ON backstory.records (bank, project, type, latest);
    CREATE INDEX ON backstory.records (bank, digest) WHERE digest IS NOT NULL;
    CREATE UNIQUE INDEX ON backstory.sources (bank, id);
    CREATE INDEX ON backstory.sources (bank, superseded_by) WHERE superseded_by IS NOT NULL;
    CREATE INDEX ON backstory.passages (bank, digest) INCLUDE (id, at) WHERE digest IS NOT NULL;
    -- Each term begins with its bank's number, so a search reads no other bank's postings. A list
    -- of pending entries would be shared by all banks, and read by every search.
    CREATE INDEX ON backstory.postings USING gin (terms) WITH (fastupdate = off);
    """
)

_SERVING = """
    CREATE TABLE backstory.tokens (hash text PRIMARY KEY, json bytea NOT NULL);
    CREATE TABLE backstory.chores (
        bank integer PRIMARY KEY,
        changed timestamptz NOT NULL DEFAULT clock_timestamp(),
        due timestamptz DEFAULT now(),  -- when a worker should next see to it, if ever
        held_until timestamptz NOT NULL DEFAULT '-infinity'
    );
    CREATE INDEX ON backstory.chores (due) WHERE due IS NOT NULL;
    INSERT INTO backstory.chores (bank) SELECT number FROM backstory.banks;

    -- A moment ahead, as whoever queues an event is about to apply it.
    CREATE FUNCTION backstory.note_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO backstory.chores (bank, due) VALUES (NEW.bank, now() + interval '1 s')
        ON CONFLICT (bank) DO UPDATE
            SET changed = excluded.changed, due = least(chores.due, excluded.due);
        RETURN NULL;
    END $$;
    -- Deferred, so that a long batch holds the bank's chore only while it commits.
    CREATE CONSTRAINT TRIGGER note_change AFTER INSERT ON backstory.events
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION backstory.note_change();
    CREATE CONSTRAINT TRIGGER note_change AFTER INSERT ON backstory.sessions
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION backstory.note_change();
"""

# Of what a bank holds. Its next writer takes the steps of store/upgrade.py.
_FORMAT = "ALTER TABLE backstory.banks ADD format integer NOT NULL DEFAULT 1"

# What keeps a call's cost level as a bank grows. The bank's next writer fills it, by reindexing.
_GROWTH = (
    _banked("totals", "project TEXT, kind TEXT, count bigint NOT NULL", "project, kind")
    + _banked("uses", "id TEXT, at float8 NOT NULL, weight float8 NOT NULL", "id")
    # Every passage up to this serial has the model's vector.
    + _banked("embedded", "model TEXT, serial bigint NOT NULL", "model")
    + f"""
    ALTER TABLE backstory.records ADD writer integer;
    ALTER TABLE backstory.passages ADD {_SERIAL};
    ALTER TABLE backstory.vectors ADD bits varbit
        GENERATED ALWAYS AS (binary_quantize(vector)) STORED;
    ALTER TABLE backstory.vectors ALTER bits SET STATISTICS 0;
    CREATE OR REPLACE VIEW backstory_bank.records AS
        SELECT id, type, project, branch, started, latest, digest, json, writer
        FROM backstory.records WHERE bank = backstory.bank();
    CREATE OR REPLACE VIEW backstory_bank.passages AS
        SELECT id, type, at, turn, role, via, speaker, section, context, digest, text, serial
        FROM backstory.passages WHERE bank = backstory.bank();
    CREATE OR REPLACE VIEW backstory_bank.vectors AS
        SELECT model, digest, vector, bits FROM backstory.vectors WHERE bank = backstory.bank();
    CREATE INDEX ON backstory.records (bank, type, latest);
    CREATE INDEX ON backstory.records (bank, type, writer, latest);
    CREATE INDEX ON backstory.records (bank, project, type, writer, latest);
    CREATE INDEX ON backstory.sources (bank, project) INCLUDE (number);
    CREATE INDEX ON backstory.sources (bank, project) INCLUDE (number, size) WHERE size != 1;
    CREATE INDEX ON backstory.passages (bank, serial) WHERE digest IS NOT NULL;
    CREATE INDEX ON backstory.passages (bank, type);
    CREATE INDEX ON backstory.vectors (bank, model) INCLUDE (digest, bits);
    UPDATE backstory.logs SET kind = 'used'
        WHERE kind = 'marks' AND position('{{"change":"used"'::bytea IN json) = 1;
    UPDATE backstory.banks SET indexed = 0;
    """
)

MIGRATIONS = [
    _BANKS,
    _SERVING,
    _FORMAT,
    _GROWTH,
]
VERSION = len(MIGRATIONS)


def migrate(connection: psycopg.Connection[Any], location: str) -> None:
    """Take the steps that are due, all or none. Of processes that start together, one does."""
    if _version(connection, location) == VERSION:
        return
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATING])
        found = _version(connection, location)
        _require_pgvector(connection, location)
        if not found:
            connection.execute(
                "CREATE SCHEMA IF NOT EXISTS backstory; CREATE TABLE backstory.migrations"
                " (version integer PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())"
            )
        for version, step in enumerate(MIGRATIONS[found:], found + 1):
            connection.execute(step)
            connection.execute("INSERT INTO backstory.migrations VALUES (%s)", [version])


def _version(connection: psycopg.Connection[Any], location: str) -> int:
    listed = "SELECT FROM pg_tables WHERE schemaname = 'backstory' AND tablename = 'migrations'"
    if not connection.execute(listed).rowcount:
        return 0
    [(found,)] = connection.execute("SELECT max(version) FROM backstory.migrations")
    if found > VERSION:
        raise StoreError(
            f"The database at {location} has schema {found}, and this backstory reads schema "
            f"{VERSION}. It is untouched; upgrade backstory to use it."
        )
    return int(found)


def _require_pgvector(connection: psycopg.Connection[Any], location: str) -> None:
    """Install it if this role may, and let the steps name its types."""
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (
        psycopg.ProgrammingError,
        psycopg.NotSupportedError,
        psycopg.errors.UndefinedFile,
    ) as error:
        raise StoreError(
            f"The database at {location} lacks pgvector ({error.diag.message_primary}). Install "
            "pgvector on its server, and have a superuser run `CREATE EXTENSION vector` in it."
        ) from None
    [(version, _)] = connection.execute(
        "SELECT extversion, set_config('search_path', extnamespace::regnamespace::text, true)"
        " FROM pg_extension WHERE extname = 'vector'"
    )
    if tuple(map(int, version.split(".")[:2])) < _PGVECTOR:
        raise StoreError(
            f"The database at {location} has pgvector {version}, and backstory needs 0.7 or "
            "later. Upgrade it, and run `ALTER EXTENSION vector UPDATE`."
        )
