from datetime import UTC, datetime

from backstory import Memory


async def talk(session, day, *texts):
    at = datetime(2026, 3, day, 12, tzinfo=UTC).isoformat()
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": text, "timestamp": at}
        for n, text in enumerate(texts)
    ]
    return (await Memory().retain_conversation(messages, session_id=session)).id
