"""Templates: plain markdown in which each `## Heading` is a section."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backstory.core.errors import InvalidInput
from backstory.core.ids import slug
from backstory.core.records import Section, sections
from backstory.core.strings import one_line, printable
from backstory.local.files import NotText, decode
from backstory.reflect.reflection.evidence import KINDS
from backstory.text.terms import terms

DEFAULT = "reflection"
_OURS = Path(__file__).with_name("templates")
_FOR_GISTS = ("stop", "pre_compact")  # they share the user's folder
_NAME = re.compile(r"\w[\w. -]{0,99}")
_MARKER = re.compile(r"<!--\s*evidence:(.*?)-->", re.I | re.S)
_WORDS = re.compile(r"<!--\s*words:\s*(\d{1,6})\s*-->", re.I)
_COMMENT = re.compile(r"<!--.*?-->", re.S)


@dataclass(frozen=True, slots=True)
class Part:
    """One section to be written."""

    slug: str
    heading: str
    instruction: str  # for a model
    kinds: tuple[str, ...]  # of evidence; with none, sentences that share the heading's words


@dataclass(frozen=True, slots=True)
class Template:
    name: str
    title: str
    preface: str  # for a model, on all the sections
    parts: tuple[Part, ...]
    words: int | None = None  # if it is for pasting: its text stays under so many, and has no ids

    def styled(self, style: str) -> "Template":
        """With only the sections that the style asks for."""
        if style in ("full", "brief"):
            return self
        wanted = set(terms(slug(style)))
        named = [p for p in self.parts if p.slug == slug(style)]
        named = named or [p for p in self.parts if wanted and wanted <= set(terms(p.slug))]
        if not named:
            raise InvalidInput(
                f"{style!r} is no style. Use full, brief, or a word from one of the sections: "
                f"{', '.join(part.slug for part in self.parts)}."
            )
        return replace(self, parts=tuple(named))


def load_template(name: str | None, folders: Sequence[str]) -> Template:
    """The first `NAME.md` in the user's folders, or else ours."""
    name = DEFAULT if name is None else name.removesuffix(".md")
    places = [*map(Path, folders), _OURS]
    for place in places if _NAME.fullmatch(name) and name not in _FOR_GISTS else ():
        path = place / f"{name}.md"
        try:
            return _parse(name, path, printable(decode(path.read_bytes())))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except NotText as error:
            raise InvalidInput(f"Cannot read the template {path}: {error}.") from None
        except OSError as error:
            raise InvalidInput(
                f"Cannot read the template {path}: {error.strerror}. Mend it or remove it."
            ) from None
    known = {path.stem for place in places for path in place.glob("*.md")} - set(_FOR_GISTS)
    raise InvalidInput(
        f"There is no template named {name!r}. Use {', '.join(sorted(known))}, or write NAME.md in "
        f"{folders[0] if folders else 'the templates folder'} and give its NAME alone."
    )


def _parse(name: str, path: Path, text: str) -> Template:
    found = sections(_COMMENT.sub(lambda m: m[0] if _MARKER.match(m[0]) else "", text))
    top = found.pop("").text if "" in found else ""
    if not found:
        raise InvalidInput(
            f"The template {path} has no sections. Begin each with a line like `## Risks`."
        )
    first, _, rest = top.partition("\n")
    title, preface = (first[2:], rest) if first.startswith("# ") else (name.capitalize(), top)
    parts = tuple(_part(path, section) for section in found.values())
    words = _WORDS.search(text)
    return Template(
        name, one_line(title, 60), preface.strip(), parts, int(words[1]) if words else None
    )


def _part(path: Path, section: Section) -> Part:
    marked = re.findall(r"[\w-]+", " ".join(_MARKER.findall(section.text)).lower())
    if unknown := [kind for kind in marked if kind not in KINDS]:
        raise InvalidInput(
            f"The template {path} asks for the evidence {unknown[0]!r} under "
            f"{section.heading!r}. Use {', '.join(KINDS)}."
        )
    words = set(section.slug.split("-"))
    words |= {f"{word}s" for word in words}  # not stems, or "Opening" would call for "open"
    named = [name for name, kind in KINDS.items() if words & {name, *kind.aliases.split()}]
    instruction = " ".join(_MARKER.sub("", section.text).split())
    return Part(section.slug, section.heading, instruction, tuple(dict.fromkeys(marked or named)))
