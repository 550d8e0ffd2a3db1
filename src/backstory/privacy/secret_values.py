"""Where a value ends, and whether it may be a secret or is a placeholder, a word or code.

A password may hold any character, so none ends it or clears it. It takes the whole value reading
as something else.
"""

import re
from typing import NamedTuple

Span = tuple[int, int]

# Chinese, Japanese, Korean and Thai run on into a value with no space.
BREAKS = r"\s\u0e00-\u0e7f\u2e80-\ud7ff\uff00-\uffef“”„«»"
_AFTER_QUOTE = (
    rf"(?:(?!(?P=quote))[,;.:!?)\]}}>/`\"'*|\\]){{0,6}}(?:[{BREAKS}]|\Z)|\\n|\)\.[a-z]{{2}}|/?><"
    r"|[)\]}]{0,4}[,;]\\?[\"'{(]{0,2}[A-Za-z_][a-z_][\w-]{0,40}\\?[\"':=]"
)
_QUOTED = re.compile(
    r"(?:[bfru@N]|\$)?(?P<quote>\\?[\"'`]|\*\*)(?!(?P=quote)[,;)]?(?:\s|\Z)|[,;)]*\s)"
    r"(?P<value>(?:[^\s\"'`\\*]{1,4000}+|[\"'`\\*]){1,16}?|(?:(?!(?P=quote)).){1,200}+(?<! ))"
    rf"(?P=quote)(?={_AFTER_QUOTE})"
)
_JUDGED = 300  # characters of a value; the rest of a longer one goes with them
_START = re.compile(rf"[^{BREAKS}]{{1,{_JUDGED}}}")
_REST = re.compile(rf"[^{BREAKS}\"',]*")
_NEXT_FIELD = re.compile(
    r"(?:[;&,]|\\n)(?:[A-Z]?[a-z]{3,}+|[A-Z]{3,}+)(?:[ _-]?[A-Za-z]{2,20}+){0,3}="
    r"|</[A-Za-z:]{2,30}>|\\?\",\\?\"[a-z]{2}|(?<=[^\W_]{16})&\w+="
)
_OPENERS = {")": "(", "]": "[", "}": "{"}

_NAME = r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|[_. -])++\d?"
_PLACEHOLDER = re.compile(
    rf"\W*|\$(?:{_NAME}|\d|env:\w+)|%{_NAME}%|%(?:\(\w+\))?[svq](?:\\n)?|[#$]?\{{+{_NAME}\}}*"
    rf"|<{_NAME}>?|<[a-z]+(?:[_-][a-z\d]+)+>|\[{_NAME}\]|\$\{{(?:\{{.*|{_NAME}(?:[:}}].*)?)|\$\({_NAME}\)?|\{{\{{\W*"
    r"|(?:~|\.{0,2}|\$[A-Z_]+)(?:/\.?[a-z][a-z_.-]+\d?)+/?|https?://.*"
    r"|.*(?:\.\.\.|…|\*\*\*|\$\{[A-Z_]{3}|(?i:xxxxx|redacted|your[_ -]|placeholder)).*"
    r"|(?i:(?:xxx|example|dummy|fake)[a-z_ -]*|change.?me"
    r"|true|false|null|none|nil|undefined|str|string|bytes|required|optional|test|value"
    r"|bool(?:ean)?|text|options?|flags?|arguments?|requires|(?:(?:var)?char|string)\(\d+\)?"
    r"|(?:(?:my|the|test|new|old|db|user|api)[_ -]?)?(?:pass(?:word|wd)?|pwd?|secret|token|key))"
)
_PIECE = r"[A-Z]?[a-z]{2,}+|[A-Z]{2,}(?![a-z])|(?<![^\W_])[A-Za-z](?![^\W_])|\d{1,4}+(?!\d)"
_WORDS = re.compile(rf"(?:{_PIECE}|[_./:-])++")
_CALL = re.compile(
    rf"(?![A-Z][a-z]+[(\[]\d)[*&!(\[{{]{{0,2}}(?=[A-Za-z_])(?:{_PIECE}|[_.:]|\?\.|->)++[(\[<{{]"
    rf"(?:{_PIECE}|[_.,:;=/'\"()\[\]<>{{}}&*-])*+(?<![\d=/&*-])"
)
_MEMBER = re.compile(rf"[*&!$@]?(?:{_PIECE}|_)++(?:(?:\??\.|::|->)(?:[A-Za-z_]{{2,}}+))++!?")
_NAMES_ONE = re.compile(r"[\w.-]*(?:Token|Key|Secret|Credentials?)T?")  # a type, or a header
_TERM = re.compile(
    r"(?i:(?:.*[_-])?(?:sha|md|aes|rsa|[hre]s|ed|base|utf|argon|pbkdf|oauth|tls|wpa|ipv|u?int|float"
    r"|rfc|iso|cve|http|[xv])-?\d[\d.]*(?:i?d)?(?:[_/-].*)?|1password\S*|\d[\d.,+-]*-?[a-z]{1,10}"
    r"|[\w./@-]+\.(?:[jt]sx?|py|go|rs|rb|md|json|ya?ml|toml|txt|env|php|java|cs|sh|sql|html|pem)"
    r"(?:[:#]L?[\d:,-]+)?|[\w.+-]+@[a-z-]+(?:\.[a-z]{2,})+|[\w.-]+:\d{2,5})"
    r"|(?:[a-z+]{2,}://|\d?>/dev/|(?:~|\.{0,2})/\.?[a-z]{3,}/|\[\^.{1,8}\]\W).*"
    r"|(?:[a-z_.]{4,}\(r?['\"]|[a-z_]{4,}\)?\.[A-Za-z_]{4,}\(|[A-Za-z]{4,}\\?\|[A-Za-z]{4,}\b).*"
    r"|[A-Z]{2,10}-\d{1,5}|--?[a-z-]{2,}(?:=[a-z\d.-]*)?|[a-z_]{3,}=[a-z\d.]{0,8}"
)
_JOINED_WORDS = re.compile(r"[(\[*_.@#:]{0,2}[^\W\d_]+(?:[-_./:'’—–→]{1,2}[^\W\d_]+)*\W{0,3}")
_JUMBLED_CASE = re.compile(r"[a-z][A-Z]{1,3}[a-z]?[A-Z]|[A-Z]{2}[a-z][A-Z]|[a-z][A-Z][a-z]?\b")


class Value(NamedTuple):
    start: int
    end: int
    text: str
    quoted: bool


def read_value(text: str, start: int) -> Value:
    """What stands here: in quotes, or else up to a space, less what belongs to the text around."""
    if quoted := _QUOTED.match(text, start):
        return Value(*quoted.span("value"), quoted["value"], quoted=True)
    if not (run := _START.match(text, start)):
        return Value(start, start, "", quoted=False)
    value = run[0]
    if (field := _NEXT_FIELD.search(text, start, run.end() + 12)) and field.start() < run.end():
        value = text[start : field.start()]
    elif len(value) == _JUDGED:
        return Value(start, run.end(), value, quoted=False)
    elif not value[-1].isalnum():
        value = value[:-1] if value[-1] in ".,;:" else value
        line = text[max(0, start - 200) : start].rpartition("\n")[2]
        for _ in range(3):
            if value and _closes(value[-1], line):
                line = line.replace(_OPENERS.get(value[-1], value[-1]), "", 1)
                value = value[:-1]
    return Value(start, start + len(value), value, quoted=False)


def _closes(mark: str, line: str) -> bool:
    if mark in _OPENERS:
        return line.count(_OPENERS[mark]) > line.count(mark)
    return mark in "\"'`" and line.count(mark) % 2 == 1


def whole_span(text: str, value: Value) -> Span:
    if len(value.text) == _JUDGED and (rest := _REST.match(text, value.end)):
        return value.start, rest.end()
    return value.start, value.end


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.fullmatch(value[:_JUDGED]) is not None


def is_call(value: str) -> bool:
    """Such as `getpass()` or `form["password"]`, or the start of one that goes on after a space."""
    if not _CALL.fullmatch(value):
        return False
    return value[-1] in "()[]>{}'\"" or re.match(r"\W?[\w.]{4}", value) is not None


def is_member(value: str) -> bool:
    """Such as `settings.api_key`."""
    return _MEMBER.fullmatch(value) is not None


def is_words(value: str) -> bool:
    if _NAMES_ONE.fullmatch(value):
        return True
    return _WORDS.fullmatch(value) is not None and len(re.findall(r"\d+", value)) < 3


def looks_like_password(value: str) -> bool:
    """It would stand out in a sentence: it is no word, number, term, file or piece of code."""
    if len(value) < 6 or " " in value or not re.search("[A-Za-z]", value):
        return False
    if _JOINED_WORDS.fullmatch(value) and not _JUMBLED_CASE.search(value):
        return False
    if is_placeholder(value) or is_call(value) or _NAMES_ONE.fullmatch(value):
        return False
    if is_words(value) and (value.count("/") > 1 or not re.search(r"\d", value)):
        return False
    return not _TERM.fullmatch(value)


def looks_like_key(value: str) -> bool:
    """It is long and random."""
    if not re.fullmatch(r"[A-Za-z0-9_.:~+/|-]{16,}=*", value):
        return False
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", value)
    words = "".join(piece for piece in pieces if re.fullmatch(r"(?=.*[aeiou]).[a-z]{3,}", piece))
    in_words = len(words) / len(value)
    # Chance makes a few words too, but among short pieces of either case.
    is_jumbled = len(value) < 3.5 * len(pieces) and len(_JUMBLED_CASE.findall(value)) > 1
    if is_jumbled and in_words < 0.4 and "." not in value:
        return not is_placeholder(value)
    if is_words(value):
        return False
    if in_words > 0.2 and (re.search(r"[./].*/|/.*\.", value) or _TERM.fullmatch(value)):
        return False
    return len(pieces) > 4 and in_words < 0.7 and not is_placeholder(value)
