"""Everything that can be done to one bank. It is synchronous; `Memory` runs it off the loop."""

from backstory.bank.access import OnProgress
from backstory.bank.operations import Bank

__all__ = ["Bank", "OnProgress"]
