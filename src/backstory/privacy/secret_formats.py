"""Keys that their own form gives away, wherever they stand."""

import re
from collections.abc import Iterator

from backstory.privacy.secret_values import Span, is_words

# Keys that their issuers made recognisable: the literal start, and the rest.
_KEY_FORMATS = {
    "sk-": r"[\w-]{20,}",
    "sk_": r"(?:live|test)_\w{16,}",
    "rk_": r"(?:live|test)_\w{16,}",
    "whsec_": r"[\w+/=]{24,}",
    "gh": r"[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"\w{22,}",
    "gl": r"(?:pat|rt|dt|ptt)-[\w-]{20,}(?:\.\w+)*",
    "xox": r"[a-z]-[\w-]{10,}",
    "xapp-": r"\d-[\w-]{10,}",
    "AKIA": r"[A-Z0-9]{16}\b",
    "ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{30,}",
    "ya29.": r"[\w.-]{30,}",
    "GOCSPX-": r"[\w-]{20,}",
    "npm_": r"[A-Za-z0-9]{30,}",
    "pypi-": r"AgE[\w-]{30,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "bst_": r"[0-9a-f]{48}",  # our own server's
    "gsk_": r"[A-Za-z0-9]{30,}",
    "xai-": r"[A-Za-z0-9]{30,}",
    "lin_api_": r"\w{30,}",
    "ntn_": r"[A-Za-z0-9]{30,}",
    "do": r"[opr]_v1_[a-f0-9]{40,}",
    "dapi": r"[a-f0-9]{32,}",
    "shp": r"(?:at|ss|ca|pa)_[a-f0-9]{32,}",
    "sbp_": r"[a-f0-9]{40,}",
    "hvs.": r"[\w-]{24,}",
    "tskey-": r"[\w-]{20,}",
    "dckr_pat_": r"[\w-]{20,}",
    "ATATT": r"[\w=-]{30,}",
    "SG.": r"[\w-]{16,64}\.[\w-]{16,}",
    "AGE-SECRET-KEY-": r"[A-Z0-9]{40,}",
    "sb_secret_": r"[\w-]{20,}",
    "pplx-": r"[A-Za-z0-9]{40,}",
    "r8_": r"[A-Za-z0-9]{30,}",
    "nvapi-": r"[\w-]{40,}",
    "tvly-": r"(?:[a-z]{3,4}-)?[A-Za-z0-9]{30,}",
    "PMAK-": r"[a-f0-9]{24}-[a-f0-9]{30,}",
    "glsa_": r"[A-Za-z0-9]{32}_[a-f0-9]{8}",
    "sntry": r"[su]_[\w+/=]{40,}",
    "dp.": r"(?:st|pt|ct|sa)\.(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}",
    "1//0": r"[\w-]{40,}",  # Google's refresh token
    "LS0tLS1CRUdJTiB": r"(?:SU0Eg|FQyBQ|QUklW|PUEVO)[A-Za-z0-9+/=]{40,}",  # a private key in base64
    "eyJ": r"[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*[\w-]",  # a JSON Web Token
}
_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nt])|(?<=[_-])(?=gh[pousr]_|github_pat_|AKIA))(?:"
    + "|".join(re.escape(start) + rest for start, rest in _KEY_FORMATS.items())
    + ")",
    re.ASCII,
)
# Every such key has a long run of these characters, which is far quicker to look for.
_RUNS = bytes(b"x"[0] if re.match(r"[\w.+/=-]", chr(c), re.ASCII) else 32 for c in range(256))
_LONG_RUN = b"x" * 20

_BREAK = r"(?:\s|\\+[nr]|[\"',+>#]){1,80}+"
_KEY_BLOCK = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_BODY = re.compile(
    rf"(?:(?:{_BREAK})?(?:[A-Za-z0-9+/=]{{16,}}+|(?:Proc-Type|DEK-Info|Version): [^\n\\]*+))++"
    r"(?:(?:\r?\n[ \t]*|(?:\\+[rn])+)[A-Za-z0-9+/=]++(?![ \w]))?"  # its last, shorter line
)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16}")
_PUTTY = re.compile(r"private-lines: \d+((?:(?:\s|\\+[nr]){1,8}+[a-z0-9+/=]++(?![-:]))++)")


def find_keys(text: str, lower: str) -> Iterator[Span]:
    yield from _issued_keys(text)
    if "private key" in lower:
        yield from _key_blocks(text)
    if "private-lines" in lower:
        yield from (match.span(1) for match in _PUTTY.finditer(lower))


def _issued_keys(text: str) -> Iterator[Span]:
    narrow = text.encode("ascii", "replace")  # one byte for each character, so positions hold
    runs, end = narrow.translate(_RUNS), 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = runs.find(b" ", start) % (len(runs) + 1)
        for key in _KEY.finditer(text, start, end):
            is_name = key[0].startswith("sk-") and is_words(key[0])
            if not is_name and "xxxxxx" not in key[0].lower():
                yield key.span()


def _key_blocks(text: str) -> Iterator[Span]:
    opened: re.Match[str] | None = None
    for mark in _KEY_BLOCK.finditer(text):
        if mark[1] == "BEGIN":
            opened = mark
            if body := _KEY_BODY.match(text, mark.end()):  # all there is of one that was cut short
                yield mark.start(), body.end()
        elif opened:
            if _KEY_LINE.search(text, opened.end(), mark.start()):
                yield opened.start(), mark.end()
            opened = None
