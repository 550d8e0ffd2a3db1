"""Which tests run on PostgreSQL as well as on a folder."""

from fnmatch import fnmatch
from inspect import isfunction, unwrap
from pathlib import Path

_TESTS = Path(__file__).parent
_MODULES = (
    *("test_memory", "home/*", "forget/*", "curate/test_supersede", "distill/test_observations"),
    *("retain/test_conversations", "retain/test_imports", "retain/test_notes"),
    *("recall/test_embeddings", "recall/test_time"),
)
_FURTHER = ("gist/test_write", "curate/*", "distill/*", "recall/*", "reflect/*", "brief/test_rem*")
# The helpers and fixtures that run a hook, or reach into the store's files.
_FOLDER_ONLY = {"hook", "spawn_hook", "home", "store", "FolderStore"}
_KNOW_BOTH = ("configure", "traces")


def is_shared(definition):
    """Every test of these modules is, unless it or a helper that it calls needs the folder."""
    module = definition.path.relative_to(_TESTS).with_suffix("").as_posix()
    further = _FURTHER if definition.config.getoption("all_on_postgres") else ()
    return (
        any(fnmatch(module, pattern) for pattern in (*_MODULES, *further))
        and not definition.get_closest_marker("folder_only")
        and _FOLDER_ONLY.isdisjoint(_reached(definition.function, set(_KNOW_BOTH)))
    )


def _reached(function, seen):
    for name in _names(function.__code__) - seen:
        seen.add(name)
        helper = unwrap(function.__globals__.get(name))  # a fixture wraps its function
        if isfunction(helper) and _TESTS in Path(helper.__code__.co_filename).parents:
            _reached(helper, seen)
    return seen


def _names(code):
    inner = (_names(each) for each in code.co_consts if isinstance(each, type(code)))
    return {*code.co_names, *code.co_varnames[: code.co_argcount]}.union(*inner)
