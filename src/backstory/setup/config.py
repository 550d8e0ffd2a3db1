"""Set one value in config.toml, keeping whatever else the user has there."""

import os

import tomlkit

from backstory.local.config import config_path
from backstory.local.files import decode, read_file, write_file


def set_setting(home: str, key: str, value: str) -> None:
    path = os.path.realpath(config_path(home))
    document = tomlkit.parse(decode(read_file(path) or b""))
    document[key] = value
    write_file(path, tomlkit.dumps(document).encode())
