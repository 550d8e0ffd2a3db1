"""A pydantic-ai assistant that remembers each of its users, in a bank of their own.

python examples/pydantic_ai_agent.py openai-chat:MODEL USER "I am allergic to peanuts."
"""

import asyncio
import sys

from pydantic_ai import Agent

from backstory import Memory


async def reply(model, user, message):
    async with Memory() as memory:
        bank = memory.bank(f"user-{user}")
        agent = Agent(model, instructions=await bank.context(message), tools=bank.tools())
        result = await agent.run(message)
        await bank.retain_conversation(result.all_messages(), session_id=result.run_id)
        await bank.distill()  # with `llm` set, this updates the user's profile
    return result.output


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(asyncio.run(reply(*sys.argv[1:])))
