"""The installer: wires the coding clients to backstory, and takes that back."""

from backstory.setup.config import set_setting
from backstory.setup.inspection import Wired, wired
from backstory.setup.installation import Installation
from backstory.setup.plan import Change, Plan, installed_clients, plan_setup, plan_uninstall

__all__ = [
    "Change",
    "Installation",
    "Plan",
    "Wired",
    "installed_clients",
    "plan_setup",
    "plan_uninstall",
    "set_setting",
    "wired",
]
