#!/bin/sh
# Run this in a new container or cloud session, before the coding client starts.
# With MEMORY_REMOTE set to your own sync remote, the first brief has your memory as well as the team's.
set -e
backstory setup --yes --no-import --client "${1:-claude-code}"
if [ -n "$MEMORY_REMOTE" ]; then
    backstory sync --remote "$MEMORY_REMOTE" --auto
fi
