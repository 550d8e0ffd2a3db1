"""Values that are secrets because of the name that they are given to."""

import re
import string
from collections.abc import Iterator

from backstory.privacy.secrets.values import Span, is_code, is_placeholder, is_words

_SIGN = (
    r"\\?[\"'`]?(?:\]|\*\*|: str(?:ing)?(?= =)| for (?:the )?[\w.@-]{1,40}(?=:| is )"
    r"|,?\s{1,40}\\?\"?value\\?\"?(?=[:=]))?"  # a name in one field and its value in the next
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
_VARIANT = (
    r"(?:_?\d{1,2}|[_-](?:prod(?:uction)?|staging|dev|test|live|old|new|r[ow]|data|b(?:ase)?64))?"
)
ASSIGNMENTS = {
    word: re.compile(rf"(?P<word>{word}{rest}){_VARIANT}(?={_SIGN})")
    for word, rest in _NAME_ENDINGS.items()
}
_ASSIGNED = re.compile(_SIGN + _VALUE)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SECRET_KEY_NAME = re.compile(
    r"(?i:(?:api|access|secret|private|signing|encryption|master|license|account|auth|app|client"
    r"|subscription)[_. -]?\Z)|(?<!CACHE)(?<!PUBLIC)(?<!PRIMARY)(?<!IDEMPOTENCY)(?<=[A-Z])_\Z"
)
_UNQUOTED_END = re.compile(r"[&;,]\w+=")
_JUMBLE = re.compile(r" (?=\S{0,40}\d)(?=\S{0,40}[a-z])(?=\S{0,40}[A-Z])[\w+/-]{20}", re.ASCII)


def assigned(text: str, lower: str, word: str) -> Iterator[Span]:
    """Values given to a name that ends in the word: in code, settings, flags or a sentence."""
    done = 0
    for found in ASSIGNMENTS[word].finditer(lower):
        if found.start() < done:
            continue
        sign = found["sign"]
        # With only a space between them, it takes a flag, or a value that is plainly random.
        needs_flag = sign == " " and not _JUMBLE.match(text, found.end())
        if needs_flag and "--" not in lower[max(0, found.start() - 30) : found.start()]:
            continue
        before = text[max(0, found.start() - 40) : found.start()]
        prefix = before[len(before.rstrip(_NAME_CHARACTERS)) :]
        name = prefix + text[found.start() : found.end()]
        if (needs_flag and not name.startswith("--")) or name[0].isdigit():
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
        if len(secret) < 4 or is_placeholder(secret):
            continue
        if value["quote"] in (None, "`") and is_code(secret):
            continue
        spaced = sign == " " and not name.startswith("--")
        if (
            _is_password(value, secret, name)
            if is_password and not spaced
            else _is_token(secret, name)
        ):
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
    return not is_words(secret) or (
        (name.isupper() or "secret" in name.lower()) and bool(re.search(r"\d", secret))
    )
