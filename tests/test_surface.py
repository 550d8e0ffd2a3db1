"""Programs rely on what surface.txt lists. A line may be added there, and never changed."""

import dataclasses
import inspect
from pathlib import Path

import click

import backstory
from backstory import Memory, cli
from backstory.core.settings import Settings
from backstory.memory import OPERATIONS
from backstory.remote.protocol import PREFIX

PINNED = Path(__file__).with_name("surface.txt")


def of_function(name, function):
    yield f"{name}()"
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(given, 1):
        where = f"#{place} " if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({where}{parameter.replace(annotation=parameter.empty)})"


def of_package():
    for name in backstory.__all__:
        yield name
        if dataclasses.is_dataclass(kind := getattr(backstory, name)):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
            yield from (f"{name}.{n}" for n, it in vars(kind).items() if isinstance(it, property))
    yield from of_function("Memory", Memory.__init__)
    for name in (name for name in vars(Memory) if name[0] != "_"):
        yield from of_function(f"Memory.{name}", getattr(Memory, name))


def of_command(name, command):
    yield name
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            yield f"{name} {parameter.name.upper()}"
        else:
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for inner, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {inner}", subcommand)


def surface():
    yield from of_package()
    yield from of_command("backstory", cli.backstory)
    yield from (f"config.toml {name}" for name in Settings.__struct_fields__)
    for tool in Memory().tools():
        yield from of_function(tool.__name__, tool)
    routes = (*OPERATIONS, "export", "import", *(f"tools/{it.__name__}" for it in Memory().tools()))
    yield from (f"POST {PREFIX}/{name}" for name in routes)


def test_nothing_that_was_promised_is_gone():
    assert sorted(set(PINNED.read_text("utf-8").splitlines()) - set(surface())) == []


def test_nothing_is_promised_by_accident():
    assert sorted(set(surface()) - set(PINNED.read_text("utf-8").splitlines())) == []
