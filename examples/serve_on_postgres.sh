#!/bin/sh
# Run `backstory serve` on a PostgreSQL of its own, which is kept in FOLDER and stops with it.
#
#     sh examples/serve_on_postgres.sh FOLDER [options of `backstory serve`]
#
# The first run fetches PostgreSQL and pgvector from conda-forge into FOLDER, with micromamba.
set -eu
folder=${1:?Name a folder for the database}
shift
mkdir -p "$folder"
folder=$(cd "$folder" && pwd)

programs=$folder/programs/bin
if [ ! -x "$programs/initdb" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba, to fetch PostgreSQL. Install it, and run this again." >&2
        exit 1
    fi
    echo "Fetching PostgreSQL and pgvector ..." >&2
    micromamba create -y -q -p "$folder/programs" -c conda-forge postgresql pgvector
fi

data=$folder/data
mkdir -p "$data"
[ "$(id -u)" != 0 ] || chown nobody "$data"
as_owner() {  # PostgreSQL refuses to run as root
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi >/dev/null
}
[ -e "$data/PG_VERSION" ] ||
    as_owner "$programs/initdb" -D "$data" -U backstory --auth=trust --encoding=UTF8 --locale=C

# It opens no port. Its socket is in a folder that only its owner can enter, so needs no password.
as_owner "$programs/pg_ctl" start -D "$data" --log="$data/log" -o "-h '' -p 5432 -k '$data'"
trap 'as_owner "$programs/pg_ctl" stop -D "$data"' EXIT
trap exit HUP INT PIPE TERM

socket=$(printf %s "$data" | sed 's/%/%25/g; s/ /%20/g; s/&/%26/g')
export BACKSTORY_HOME="postgresql://backstory@:5432/postgres?host=$socket"
echo "For other commands: export BACKSTORY_HOME='$BACKSTORY_HOME'" >&2
backstory serve "$@"
