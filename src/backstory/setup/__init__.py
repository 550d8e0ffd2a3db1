"""The installer: wires the coding clients to backstory, and takes that back."""

from backstory.setup.installation import Installation
from backstory.setup.plan import (
    Change,
    Plan,
    Wired,
    installed_clients,
    plan_setup,
    plan_uninstall,
    wired,
)
from backstory.setup.settings_files import set_setting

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
