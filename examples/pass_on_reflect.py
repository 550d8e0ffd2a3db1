"""An agent that passes on reflect's answer as it stands. It needs no model of its own.

python examples/pass_on_reflect.py "why did we drop the Redis lock?"
"""

import asyncio
import sys

from backstory import Memory


async def answer(question):
    async with Memory() as memory:
        result = await memory.reflect(question)
    if not result.answered:
        return "I remember nothing about that."
    # Its citations were checked, and rewording it would lose that.
    sources = [f"- {hit.id}, {hit.occurred_at:%Y-%m-%d}: {hit.title}" for hit in result.sources]
    return "\n".join([result.answer, "", "Sources:", *sources])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(asyncio.run(answer(sys.argv[1])))
