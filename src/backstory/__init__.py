"""Long-term memory for AI agents.

The public names are `Memory`, `SyncMemory`, the errors and the results. They are loaded on first
use, because the hook imports this package after every turn.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from backstory.core.errors import *  # noqa: F403
    from backstory.core.results import *  # noqa: F403
    from backstory.memory import Memory as Memory
    from backstory.memory import SyncMemory as SyncMemory
else:

    def __getattr__(name: str) -> object:
        if name in ("Memory", "SyncMemory"):
            from backstory import memory

            return getattr(memory, name)
        if name == "__all__" or name[:1].isupper():
            from backstory.core import errors, results

            public = {n: getattr(module, n) for module in (errors, results) for n in module.__all__}
            if name == "__all__":
                return sorted(["Memory", "SyncMemory", *public])
            if name in public:
                return public[name]
        raise AttributeError(f"module 'backstory' has no attribute {name!r}")
