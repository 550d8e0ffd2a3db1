"""Remembered markdown as inert HTML: it runs nothing, loads nothing, and links only to memories."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape

from backstory.core.ids import CITATION, ID, Address
from backstory.core.strings import printable, shorten
from backstory.recall.query import matching_spans

_MARKDOWN_CHARS = 30_000  # a longer text is a paste or a log, and slow to parse
_EXCERPT_CHARS = 420
_LANGUAGE = re.compile(r"[a-z+#-]{1,12}")
_WORD = re.compile(r"[^\W\d_]{2,}")
_MENTION = re.compile(rf"\b({ID})\b")


class _Inert(RendererHTML):
    """markdown-it calls a method for the tokens of its name."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return "".join(_cited(tokens[idx].content, env))

    def code_inline(self, tokens: Sequence[Token], idx: int, options: Any, env: EnvType) -> str:
        return f"<code>{_marked(tokens[idx].content, env['query'])}</code>"

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        language = _LANGUAGE.fullmatch(tokens[idx].info.strip())
        code = _marked(tokens[idx].content, env["query"])
        return f'<pre data-language="{language[0] if language else ""}">{code}</pre>'

    code_block = fence

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        told = " ".join(filter(None, [tokens[idx].content, str(tokens[idx].attrs["src"])]))
        return f'<span class="address">[image: {escape(shorten(told, 200))}]</span>'

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: EnvType) -> str:
        env["address"] = str(tokens[idx].attrs["href"])
        return ""

    def link_close(self, tokens: Sequence[Token], idx: int, options: Any, env: EnvType) -> str:
        if env["address"].removeprefix("mailto:") == tokens[idx - 1].content:
            return ""
        return f' <span class="address">({escape(env["address"])})</span>'

    def strong_open(self, tokens: Sequence[Token], idx: int, options: Any, env: EnvType) -> str:
        """Underscores stay, as in `__init__.py`: here they are more often a name than emphasis."""
        token = tokens[idx]
        return token.markup if "_" in token.markup else self.renderToken(tokens, idx, options, env)

    strong_close = em_open = em_close = strong_open

    # A memory's headings are no part of the page's outline.
    def heading_open(self, *_: Any) -> str:
        return '<p class="heading">'

    def heading_close(self, *_: Any) -> str:
        return "</p>"

    # Without their alignment, which would be an inline style.
    def th_open(self, *_: Any) -> str:
        return "<th>"

    def td_open(self, *_: Any) -> str:
        return "<td>"


_parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}, renderer_cls=_Inert)
_parser.disable(["reference", "entity", "escape"])  # each would hide some of what was said


def _marked(text: str, query: str) -> Markup:
    html, at = Markup(), 0
    for start, end in matching_spans(query, text) if query else ():
        html += text[at:start] + Markup("<mark>{}</mark>").format(text[start:end])
        at = end
    return html + text[at:]


def _cited(text: str, env: EnvType) -> Iterator[Markup]:
    pieces = CITATION.split(text) if env["of"] is not None else [text]
    if len(pieces) > 1:  # so that a citation is never alone on its line
        pieces[0] = re.sub(" $", "\N{NO-BREAK SPACE}", pieces[0])
    for place, piece in enumerate(pieces):
        if place % 2 == 0:
            yield _marked(piece, env["query"])
        elif piece[0] == "t" and not env["of"]:
            yield escape(f"[{piece}]")
        else:
            cited = Address(env["of"], int(piece[1:])) if piece[0] == "t" else Address.parse(piece)
            id = str(cited)
            label = env["numbers"].get(id) or (f"t{cited.turn}" if cited.turn else "source")
            yield Markup('<a class="cite" href="{}" data-peek="{}" title="{}">{}</a>').format(
                env["links"].memory(id), env["links"].to(f"/peek/{id}"), id, label
            )


@pass_context
def markdown(
    context: Context,
    text: str,
    of: str | None = None,
    *,
    query: str = "",
    inline: bool = False,
    numbers: dict[str, int] | None = None,
) -> Markup:
    """`of` is the record whose text it is, or "" for an answer. A turn cites nothing."""
    text = printable(text)
    if len(text) <= _MARKDOWN_CHARS:
        env = {"links": context["links"], "of": of, "query": query, "numbers": numbers or {}}
        html = (_parser.renderInline if inline else _parser.render)(text, env)
        # Markdown drops some things, such as a row's extra cells. An agent would still read them.
        if set(_WORD.findall(text)) <= set(_WORD.findall(re.sub("</?mark>", "", html))):
            return Markup(html)
    return Markup("{}" if inline else "<pre>{}</pre>").format(_marked(text, query))


@pass_context
def with_ids(context: Context, text: str) -> Markup:
    """Plain text, to the letter, in which each id is a link."""
    link, pieces = Markup('<a href="{}">{}</a>'), _MENTION.split(printable(text))
    return Markup().join(
        link.format(context["links"].memory(piece), piece) if place % 2 else piece
        for place, piece in enumerate(pieces)
    )


def excerpt(text: str, query: str) -> str:
    """The lines from the first that has the most of the query's words."""
    lines = [line for line in text.split("\n") if not line.startswith(("# ", "## "))] or [text]
    found = [{line[a:b].lower() for a, b in matching_spans(query, line)} for line in lines]
    start = found.index(max(found, key=len)) if len(text) > _EXCERPT_CHARS else 0
    while start and lines[start].startswith("|") and lines[start - 1].startswith("|"):
        start -= 1  # a table needs its head
    fence = "```\n" * (sum(line.lstrip().startswith("```") for line in lines[:start]) % 2)
    rest = "\n".join(lines[start:]).strip()
    first = next((a for a, _ in matching_spans(query, rest[: _EXCERPT_CHARS * 4])), 0)
    return fence + shorten(rest, max(_EXCERPT_CHARS, first + _EXCERPT_CHARS // 3))


FILTERS: dict[str, Callable[..., Any]] = {
    "markdown": markdown,
    "with_ids": with_ids,
    "excerpt": excerpt,
    "uncited": lambda text: CITATION.sub("", text),
    "marked": lambda text, query: _marked(printable(text), query),
}
