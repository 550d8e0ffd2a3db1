"""Our hooks in a client's settings, with the rule that allows our tools."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from backstory.clients import Client
from backstory.setup.commands import hook_words, our_hook_words
from backstory.setup.document import Keys
from backstory.setup.files import SettingsFile
from backstory.text.shell import shell_line

_ALLOW = ("permissions", "allow")
_VERSION = ("version",)


class HookEntries:
    def __init__(self, file: SettingsFile, client: Client) -> None:
        self.file, self._document = file, file.document
        self._client, self._wiring = client.name, client.hooks

    @property
    def commands(self) -> dict[str, list[str]]:
        return {str(keys[1]): words for keys, words in self._ours()}

    def take_stock(self) -> None:
        """Note what is there before we add anything, so that it stays when we leave."""
        self.file.found.allow_rule = self._rule() is not None
        self.file.found.version = self._document.has(_VERSION)

    def add(self, home: Path | None, events: Mapping[str, int]) -> None:
        document, wiring = self._document, self._wiring
        if wiring.version and not document.has(_VERSION):
            document.put(_VERSION, wiring.version)
            self.file.summary.append(f"add the version {wiring.version}")
        self._add_hooks(home, events)
        if wiring.allow_rule and not self._rule():
            document.expect(_ALLOW, list)
            document.append(_ALLOW, wiring.allow_rule)
            self.file.summary.append(f"add the permission {wiring.allow_rule}")

    def remove(self) -> None:
        document, found = self._document, self.file.found
        self._remove_hooks(keep=set())
        if (rule := self._rule()) and not found.allow_rule:
            document.remove(rule)
            self.file.summary.append(f"remove the permission {self._wiring.allow_rule}")
        # Any hooks that are left need the version, whoever added it.
        ours = self._wiring.version and document.has(_VERSION) and not found.version
        if ours and not any(self._all()):
            document.remove(_VERSION)

    def _all(self) -> Iterator[tuple[Keys, object]]:
        events = self._document.get(("hooks",))
        for event, entries in events.items() if isinstance(events, dict) else ():
            for position, entry in enumerate(entries if isinstance(entries, list) else ()):
                match entry:
                    case {"hooks": list(hooks)} if self._wiring.layout == "groups":
                        for index, hook in enumerate(hooks):
                            yield ("hooks", event, position, "hooks", index), hook
                    case _ if self._wiring.layout == "list":
                        yield ("hooks", event, position), entry

    def _ours(self) -> Iterator[tuple[Keys, list[str]]]:
        for keys, hook in self._all():
            if words := our_hook_words(hook, self._client):
                yield keys, words

    def _add_hooks(self, home: Path | None, events: Mapping[str, int]) -> None:
        document, wiring = self._document, self._wiring
        windows = sys.platform == "win32"
        fields = {"command": shell_line(hook_words(self._client, home), windows=windows)}
        if wiring.has_shell_field and windows and "'" in fields["command"]:
            fields["shell"] = "powershell"

        added, updated, keep = [], [], set()
        for event, seconds in events.items():
            document.expect(("hooks", event), list)
            keys = next((keys for keys, _ in self._ours() if keys[1] == event), None)
            # Codex ties approval to a hook's position, so ours goes last and then never moves.
            if keys is None:
                hook = {**fields, "timeout": seconds * wiring.units_per_second}
                keys = ("hooks", event, len(document.get(("hooks", event), [])))
                if wiring.layout == "groups":
                    document.put(keys, {"hooks": [{"type": "command", **hook}]})
                    keys = (*keys, "hooks", 0)
                else:
                    document.put(keys, hook)
                added.append(event)
            for field, value in fields.items():
                if document.get((*keys, field)) != value:
                    document.put((*keys, field), value)
                    updated.append(event)
            keep.add(keys)
        self._report("add", added)
        self._report("update", updated)
        self._remove_hooks(keep)

    def _remove_hooks(self, keep: set[Keys]) -> None:
        unwanted = [keys for keys, _ in self._ours() if keys not in keep]
        for keys in reversed(unwanted):  # from the end, so that the other positions hold
            shared = len(self._document.get(keys[:-1])) > 1
            self._document.remove(keys if shared else keys[:3])
        self._report("remove", [str(keys[1]) for keys in unwanted])

    def _report(self, verb: str, events: list[str]) -> None:
        if events:
            self.file.summary.append(f"{verb} hooks: {', '.join(dict.fromkeys(events))}")

    def _rule(self) -> Keys | None:
        rule, rules = self._wiring.allow_rule, self._document.get(_ALLOW)
        if rule and isinstance(rules, list) and rule in rules:
            return (*_ALLOW, rules.index(rule))
        return None
