"""Find the secrets in a text.

Every pattern starts from a literal and looks a bounded way around it, or consumes what it looks
at, so the time is linear. Most text holds none of the literals and meets no pattern at all.
"""

import re
import string
from collections.abc import Callable, Iterator

Span = tuple[int, int]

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
    "eyJ": r"[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*[\w-]",  # a JSON Web Token
}
_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nt]))(?:"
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

_URL_PASSWORD = re.compile(
    r"://[^\s/:\"'<>\[]{0,200}:(?!\d{1,5}[/?#])([^\s\"'<>@]{1,2000}+(?:@[^\s/@\"',]{0,200}+(?=@))*)@"
)
_URL_TOKEN = re.compile(r"://([\w-]{20,300})@")
_URL_SECRET = re.compile(
    r"(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot"
    r"|[?&](?:sig|signature|x-amz-signature|x-goog-signature)=)([\w/%:+-]{16,})"
)
_AUTHORIZATION = re.compile(
    r"authorization\\?[\"']?\]?[ \t]{0,8}[:=,][ \t]{0,8}\\?[\"'`]?"
    r"(?:(?:basic|bearer|token|negotiate|ntlm|apikey|bot) ([\w.~+/=-]{6,})|([\w.~+/=-]{16,}))"
)
_BEARER = re.compile(r"bearer ([\w.~+/=-]{16,})")
_COOKIE = re.compile(
    r"cookie\\?[\"']?: ?\\?[\"']?([\w.-]{1,100}=[^\s;\"'`\\]+(?:; ?[\w.-]{1,100}=[^\s;\"'`\\]*)*)"
)
_COMMAND_PASSWORDS = {
    "curl ": re.compile(
        r"curl [^\n]{0,300}?(?<= )(?:-u ?|--user[ =])[\"']?[^\s:]{0,99}:([^\s\"']+)"
    ),
    "mysql": re.compile(r"mysql\w{0,5} [^\n|;&]{0,200}?(?<= )-p[\"']?([^\s\"'`]{4,})"),
    "sshpass": re.compile(r"sshpass -p ?[\"']?([^\s\"'`]+)"),
    "docker login": re.compile(r"docker login [^\n|;&]{0,200}?(?<= )-p [\"']?([^\s\"'`]+)"),
    "redis-cli": re.compile(r"redis-cli [^\n|;&]{0,200}?(?<= )-a [\"']?([^\s\"'`]+)"),
}

_SIGN = (
    r"\\?[\"'`]?(?:\]|\*\*|: str(?:ing)?(?= =))?"
    r"(?P<sign>[ \t]{0,20}(?::=|=>|=(?!=)|:(?!:)(?:\*\*)?)[ \t]{0,20}| is:? | )"
)
_VALUE = (
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4000}+)(?P=quote)"
    r"|[\"']?(?P<bare>[^\s\"'`\\]++))"
)
_NAME_ENDINGS = {
    "pass": "(?:word|wd|phrase)?",
    "pwd": "",
    "secret": "",
    "token": "",
    "key": "(?:_base)?",
    "credential": "s?",
    "auth": "",
}
_ASSIGNMENTS = {
    word: re.compile(rf"(?P<word>{word}{rest})(?={_SIGN})") for word, rest in _NAME_ENDINGS.items()
}
_ASSIGNED = re.compile(_SIGN + _VALUE)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SECRET_KEY_NAME = re.compile(
    r"(?i:(?:api|access|secret|private|signing|encryption|master|license|account|auth|app|client)"
    r"[_. -]?\Z)|(?<!CACHE)(?<!PUBLIC)(?<!PRIMARY)(?<!IDEMPOTENCY)(?<=[A-Z])_\Z"
)
_PLACEHOLDER = re.compile(
    r"[$<{%(\[~]|\.{0,2}/[a-z]|&\w|https?:"
    r"|.*(?:\.\.\.|…|xxxxx|\*\*\*|\$[{(]|redacted|your[_ -]|placeholder|change.?me)"
    r"|(?:xxx|example|dummy|fake)"
    r"|(?:true|false|null|none|nil|undefined|str|string|bytes|required|optional|test|value)\Z"
    r"|(?:(?:my|the|test|new|old|db|user|api)[_ -]?)?(?:pass(?:word|wd)?|pwd?|secret|token|key)\Z",
    re.I,
)
_CODE = re.compile(r"[*&!]?[A-Za-z_][\w.:]*[(\[<{]|[A-Za-z_]\w{0,30}(?:\.[A-Za-z_]+\d{0,2})+\Z")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|\d{1,4}+(?!\d)|[_./:-])++\Z")
_UNQUOTED_END = re.compile(r"[&;,]\w+=")


def find_secrets(text: str) -> list[Span]:
    """Where each secret stands, and whatever is marked `<private>`. Spans may overlap."""
    # One byte for each character, so that a position in it is a position in the text.
    narrow = text.encode("ascii", "replace")
    lower = narrow.lower().decode()
    spans: list[Span] = []
    if _LONG_RUN in (runs := narrow.translate(_RUNS)):
        spans += _keys(text, runs)
    for literal, find in _FINDERS:
        if literal in lower:
            spans += find(text, lower, literal)
    return spans


def _keys(text: str, runs: bytes) -> Iterator[Span]:
    end = 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = runs.find(b" ", start) % (len(runs) + 1)
        for key in _KEY.finditer(text, start, end):
            if (
                not (key[0].startswith("sk-") and _is_words(key[0]))
                and "xxxxxx" not in key[0].lower()
            ):
                yield key.span()


def _private(text: str, lower: str, opening: str) -> Iterator[Span]:
    depth = start = 0
    for tag in re.finditer("</?private>", lower):
        if tag[0] == opening:
            is_mention = (
                lower[tag.start() - 1 : tag.start()] == lower[tag.end() : tag.end() + 1] == "`"
            )
            if not is_mention:
                start, depth = start if depth else tag.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield start, tag.end()
    if depth:
        yield start, len(text)


def _key_blocks(text: str, lower: str, literal: str) -> Iterator[Span]:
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


def _urls(text: str, lower: str, literal: str) -> Iterator[Span]:
    if "@" in lower:
        for match in _URL_PASSWORD.finditer(lower):
            yield from _unless_placeholder(text, match.span(1))
        yield from _random(text, _URL_TOKEN.finditer(lower))
    yield from _random(text, _URL_SECRET.finditer(lower))


def _authorizations(text: str, lower: str, literal: str) -> Iterator[Span]:
    return _random(text, (_BEARER if literal == "bearer " else _AUTHORIZATION).finditer(lower))


def _arguments(text: str, lower: str, literal: str) -> Iterator[Span]:
    matches = _COMMAND_PASSWORDS[literal].finditer(text) if literal != "cookie" else None
    for match in matches or _COOKIE.finditer(lower):
        yield from _unless_placeholder(text, match.span(1))


def _assignments(text: str, lower: str, word: str) -> Iterator[Span]:
    """Values given to a name that ends in the word: in code, settings, flags or a sentence."""
    done = 0
    for found in _ASSIGNMENTS[word].finditer(lower):
        if found.start() < done:
            continue
        sign = found["sign"]
        if sign == " " and "--" not in lower[max(0, found.start() - 30) : found.start()]:
            continue
        before = text[max(0, found.start() - 40) : found.start()]
        prefix = before[len(before.rstrip(_NAME_CHARACTERS)) :]
        name = prefix + text[found.start() : found.end()]
        if (sign == " " and not name.startswith("--")) or name[0].isdigit():
            continue
        # Alone, "pass", "pwd" and "secret" are ordinary words; DB_PASS and jwt_secret are not.
        is_password = found["word"] in ("password", "passwd", "passphrase") or (
            word in ("pass", "pwd", "secret") and prefix[-1:] in ("_", "-") and name[0] != "-"
        )
        if word == "pass" and not is_password:
            continue
        if word == "key" and not (_SECRET_KEY_NAME.search(before)):
            continue
        if not (value := _ASSIGNED.match(text, found.end(), found.end() + 8000)):
            continue
        start, end = value.span("quoted" if value["quote"] else "bare")
        if not value["quote"]:
            if following := _UNQUOTED_END.search(text, start, end):
                end = following.start()
            end = start + len(text[start:end].rstrip(".,;:)]}"))
        done = end if end - start > 200 else 0  # a long value is not searched again
        secret = text[start:end]
        if len(secret) < 4 or _PLACEHOLDER.match(secret):
            continue
        if not value["quote"] and _CODE.match(secret):
            continue
        if _is_password(value, secret, name) if is_password else _is_token(secret, name):
            yield start, end


def _is_password(value: re.Match[str], secret: str, name: str) -> bool:
    """Anything may be a password, so only its setting tells it from a word or a variable."""
    sign, after = value["sign"], value.string[value.end() : value.end() + 1]
    if value["quote"]:
        return secret == secret.strip() and secret.count(" ") < (9 if "phrase" in name else 4)
    if re.search(r"[\d!@#$%^+]", secret):
        return True
    if re.search("pass|pwd|secret", secret, re.I) and not name.isupper():
        return False
    if sign in ("=", " "):
        return value["bare"][-1] not in ",)" and (sign == "=" or name.startswith("--"))
    return sign == ": " and secret == value["bare"] and after in ("", "\n", "\r")


def _is_token(secret: str, name: str) -> bool:
    """A token, unlike a count or a name, is long and does not read as words."""
    if len(secret) < 8 or secret.isdigit() or not secret.isascii() or re.search("[ ?]", secret):
        return False
    return not _is_words(secret) or (
        (name.isupper() or "secret" in name.lower()) and bool(re.search(r"\d", secret))
    )


def _is_words(text: str) -> bool:
    return _WORDS.match(text) is not None and len(re.findall(r"\d+", text)) < 3


def _random(text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    for match in matches:
        start, end = match.span(match.lastindex or 0)
        if not _is_words(text[start:end]) or re.search(r"\d", text[start:end]):
            yield from _unless_placeholder(text, (start, end))


def _unless_placeholder(text: str, span: Span) -> Iterator[Span]:
    if not _PLACEHOLDER.match(text[span[0] : span[1]]):
        yield span


_FINDERS: tuple[tuple[str, Callable[[str, str, str], Iterator[Span]]], ...] = (
    ("<private>", _private),
    ("private key", _key_blocks),
    ("://", _urls),
    ("authorization", _authorizations),
    ("bearer ", _authorizations),
    *((literal, _arguments) for literal in ("cookie", *_COMMAND_PASSWORDS)),
    *((word, _assignments) for word in _ASSIGNMENTS),
)
