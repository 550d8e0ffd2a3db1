"""Name a language model in config.toml, keeping whatever else the user has there."""

import os

import tomlkit

from backstory.lean.config import config_path, decode
from backstory.lean.files import read_file, write_file


def name_model(home: str, model: str) -> None:
    path = os.path.realpath(config_path(home))
    document = tomlkit.parse(decode(read_file(path) or b""))
    document["llm"] = model
    write_file(path, tomlkit.dumps(document).encode())
