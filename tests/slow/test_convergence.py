"""Three stores work and sync at random, and must end the same, with nothing lost or brought back.

Each thing that is said has a word of its own, by which it is followed. To try more histories,
set SYNC_HISTORIES to their number.
"""

import os
import random
import subprocess
from itertools import count

import pytest
from machines import Machine
from support import git

STEPS = 40


class History:
    def __init__(self, seed, folder):
        self.random, self.remote, self.folder = random.Random(seed), folder / "remote.git", folder
        git(folder, "init", "--bare", self.remote)
        self.machines = [Machine(folder / name) for name in ("a", "b", "c")]
        self._numbers = count()
        self.said = {}  # a word -> the id of the record or session that it went into
        self.forgotten, self.forgotten_ids = set(), set()

    def step(self):
        weights = {
            self.sync: 8,
            self.note: 3,
            self.talk: 5,
            self.edit: 5,
            self.supersede: 2,
            self.forget: 1,
            self.forget_words: 1,
            self.derive: 2,
            self.restore: 1,
        }
        [act] = self.random.choices(list(weights), list(weights.values()))
        act(self.random.choice(self.machines))

    def word(self):
        return f"zq{next(self._numbers)}qz"

    def some(self, machine, *types):
        # In an order that ids, which derive from the clock, do not decide.
        records = machine.contents()["records"].values()
        held = {record.id for record in records if record.type in types}
        ids = [id for id in dict.fromkeys(self.said.values()) if id in held]
        return self.random.sample(ids, len(ids))

    def sync(self, machine):
        return machine.sync("--remote", self.remote)

    def note(self, machine):
        word, project = self.word(), self.random.choice(["shop", "blog"])
        self.said[word] = machine.capture(f"Remember {word}.", "--project", project)

    def talk(self, machine):
        """There are few sessions, so that one goes on in several stores."""
        asked, answered = self.word(), self.word()
        answer = f"The root cause was that the cache {answered} expired before the job ran."
        id = machine.talk(f"s{self.random.randrange(4)}", f"Why does job {asked} fail?", answer)
        self.said |= dict.fromkeys((asked, answered), id)

    def edit(self, machine):
        for id in self.some(machine, "note", "gist")[:1]:
            with machine.file(id).open("a", encoding="utf-8") as file:
                file.write(f"\nAdded by hand: {(word := self.word())}.\n")
            self.said[word] = id

    def supersede(self, machine):
        ids, records = self.some(machine, "note"), machine.contents()["records"]
        current = [id for id in ids if not records[id].superseded_by]
        if ids and records[ids[0]].superseded_by:
            machine.run("supersede", ids[0], "--undo")
        elif len(current) > 1:
            machine.run("supersede", current[0], "--by", current[1], "--reason", "It is newer.")

    def forget(self, machine):
        for id in self.some(machine, "note", "gist")[:1]:
            machine.run("forget", id, "--yes")
            self.forgotten_ids.add(id)

    def forget_words(self, machine):
        held = machine.contents()["turns"].items()
        turns = [(id, turn) for id, turns in sorted(held) for turn in turns if turn.text]
        for id, turn in self.random.sample(turns, min(len(turns), 1)):
            [word] = (word for word in self.said if word in turn.text)
            how = self.random.choice([[f"{id}:t{turn.number}"], ["--matching", word]])
            machine.run("forget", *how, "--yes")
            self.forgotten.add(word)

    def derive(self, machine):
        machine.run("distill", "--scope", "all")
        for id in self.some(machine, "gist")[:1]:
            machine.run("show", id)
            machine.run("reflect", "--project", "shop", "--save")

    def restore(self, machine):
        other = self.random.choice(self.machines)
        machine.run("import", other.ask("export", self.folder)["path"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNC_HISTORIES", 2))))
@pytest.mark.promise("Exports and syncs lose nothing")
def test_three_stores_converge_under_random_work_and_syncs(seed, tmp_path):
    history = History(seed, tmp_path)
    for _ in range(STEPS):
        history.step()
    a, b, c = history.machines
    for machine in (a, b, c, a, b, c):
        history.sync(machine)
    for machine in (a, b, c):
        assert not any(history.sync(machine)["sent"].values())

    held = a.contents()
    assert held == b.contents() == c.contents()
    turns = [turn.text for turns in held["turns"].values() for turn in turns]
    by_hand = "".join(record.body for record in held["records"].values())
    in_remote = subprocess.check_output(
        ["git", "-C", history.remote, "archive", "backstory/default"]
    )
    for word, id in history.said.items():
        if word in history.forgotten or id in history.forgotten_ids:
            assert a.traces(word) + b.traces(word) + c.traces(word) == [], word
            assert word.encode() not in in_remote
        else:
            copies = sum(word in text for text in turns)
            assert copies == 1 or (copies == 0 and f"{word}." in by_hand), word
