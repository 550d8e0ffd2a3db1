import pytest
from support import ask, run, write

from backstory.clients.transcript import read_transcript

SAID = [
    ("Chair", "We ship on Friday, with one condition: tests."),
    ("Clerk (Ops)", "Q&A is ready."),
    ("Chair", "Good."),
    ("Clerk (Ops)", "Noted."),
]
TIMES = "00:00:01.000 --> 00:00:02.000"
FILES = {
    "zoom.vtt": "WEBVTT\r\n" + "".join(f"\r\n1\r\n{TIMES}\r\n{n}: {w}\r\n" for n, w in SAID),
    "teams.vtt": "WEBVTT\n\nNOTE made by a program\n"
    + "".join(f"\nid/1\n{TIMES}\n<v {n}>{w.replace('&', '&amp;')}</v>\n" for n, w in SAID),
    "show.srt": f"1\n{TIMES}\nChair: We ship\non Friday,\n"
    f"\n2\n{TIMES}\nwith one condition: tests.\n"
    + "".join(f"\n3\n{TIMES}\n{n}: <i>{w}</i>\n" for n, w in SAID[1:]),
    "teams.txt": "".join(f"0:0:2.90 --> 0:0:4.480\n{n}\n{w}\n" for n, w in SAID),
    "minutes.txt": "".join(f"{n}: {w}\n" for n, w in SAID),
}


@pytest.mark.parametrize("name", FILES)
def test_a_meeting_is_a_session_of_its_speakers(tmp_path, name):
    path = write(tmp_path / "files" / name, FILES[name])
    [batch] = read_transcript(path)
    assert [(turn.speaker, turn.text) for turn in batch.turns] == SAID

    write(path.with_name("licence.txt"), "Title: A licence\nAuthor: Nobody\n")
    assert {"files": 1, "turns": 4}.items() <= ask("import", path.parent).items()
    assert ask("import", path)["turns"] == 0


def test_a_meeting_in_another_encoding_is_named_and_left_alone(tmp_path):
    path = write(tmp_path / "a.srt", f"1\n{TIMES}\nChair: Caf\xe9\n".encode("latin-1"))
    assert "UTF-8" in run("import", path, status=1).stderr
