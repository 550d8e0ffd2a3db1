"""Values that are secrets because of where they stand: in a URL, a header or a command."""

import re
from collections.abc import Iterator

from backstory.privacy.secrets.values import Span, random_values, real_values

_URL_PASSWORD = re.compile(
    r"://[^\s/:\"'<>\[]{0,200}:(?!\d{1,5}[/?#,])([^\s\"'<>@]{1,2000}+(?:@[^\s/@\"',]{0,200}+(?=@))*)@"
)
_URL_TOKEN = re.compile(r"://(?<!ssh://)([\w-]{20,300})@")
_URL_KEY = re.compile(r"key=(?<=[?&]key=)((?=[\w-]{0,40}[A-Z])[\w-]{24,})")  # a hash is no key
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
_ARGUMENT = r"[\"']?([^\s\"'`]+)"
_OPTIONS = r"[^\n|;&]{0,200}?(?<= )"
_QUOTED = r"\\?[\"']([^\s\"'\\]{4,200})\\?[\"']"

# The literal that each needs, in lower case, and the pattern, whose last group is the secret.
_FORMS = {
    "curl ": r"curl [^\n]{0,300}?(?<= )(?:-u ?|--user[ =])[\"']?[^\s:]{0,99}:([^\s\"']+)",
    "mysql": rf"mysql\w{{0,5}} {_OPTIONS}-p[\"']?([^\s\"'`]{{4,}})",
    "sshpass": rf"sshpass -p ?{_ARGUMENT}",
    " login ": rf"(?:docker|podman|az|oc|cf|registry) login {_OPTIONS}-p {_ARGUMENT}",
    "machine ": r"machine \S{1,200}\s{1,20}login \S{1,200}\s{1,20}password (\S+)",
    "redis-cli": rf"redis-cli {_OPTIONS}-a {_ARGUMENT}",
    "secret set ": rf"secret set {_OPTIONS}(?:-b|--body)[ =]{_ARGUMENT}",
    " pass:": r" -pass(?:in|out)? pass:([^\s\"'`]+)",
    "pass ": rf"-(?:store|key)pass {_ARGUMENT}",
    "password '": r"(?i:password) '([^'\n]{4,200})'",
    "identified ": rf"(?i:identified (?:with \w{{1,40}} )?by) {_QUOTED}",
    "@tcp(": r":([^\s:\"'@]{4,200})@tcp\(",
    "auth=(": rf"auth=\([^\s,]{{1,100}}, ?{_QUOTED}\)",
    "password>": r"(?i:<\w{0,30}password>)([^\s<]{4,500})</",
}
SETTINGS = {literal: re.compile(pattern) for literal, pattern in _FORMS.items()}


def in_urls(text: str, lower: str, literal: str) -> Iterator[Span]:
    if "@" in lower:
        yield from real_values(text, _URL_PASSWORD.finditer(lower))
        yield from random_values(text, _URL_TOKEN.finditer(lower))
    yield from random_values(text, _URL_SECRET.finditer(lower))
    yield from random_values(text, _URL_KEY.finditer(text))


def in_headers(text: str, lower: str, literal: str) -> Iterator[Span]:
    if literal == "cookie":
        return real_values(text, _COOKIE.finditer(lower))
    return random_values(
        text, (_BEARER if literal == "bearer " else _AUTHORIZATION).finditer(lower)
    )


def in_settings(text: str, lower: str, literal: str) -> Iterator[Span]:
    return real_values(text, SETTINGS[literal].finditer(text))
