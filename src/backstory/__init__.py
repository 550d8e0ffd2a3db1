"""Long-term memory for AI agents.

The names are loaded on first use, because the hook imports this package after every turn.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from backstory.core.errors import (
        BackstoryError,
        Denied,
        InvalidInput,
        NotFound,
        StoreError,
        UnreadableFile,
    )
    from backstory.core.results import (
        Citation,
        Distilled,
        Expansion,
        Exported,
        Forgotten,
        ImportResult,
        Loss,
        MemoryHit,
        RecallResult,
        Reflection,
        ReflectResult,
        Retained,
        Spending,
        Status,
        Superseded,
    )
    from backstory.memory import Memory

__all__ = [
    "BackstoryError",
    "Citation",
    "Denied",
    "Distilled",
    "Expansion",
    "Exported",
    "Forgotten",
    "ImportResult",
    "InvalidInput",
    "Loss",
    "Memory",
    "MemoryHit",
    "NotFound",
    "RecallResult",
    "ReflectResult",
    "Reflection",
    "Retained",
    "Spending",
    "Status",
    "StoreError",
    "Superseded",
    "UnreadableFile",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            from importlib import import_module

            for home in ("core.errors", "core.results", "memory"):
                if hasattr(module := import_module(f"backstory.{home}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module 'backstory' has no attribute {name!r}")
