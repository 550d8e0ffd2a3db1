"""Find the secrets in a text: values that a name, a sentence, a table or their place gives away.

Every pattern starts from a literal and looks a bounded way around it, or consumes what it looks
at, so the time is linear. Most text holds none of the literals and meets no pattern at all.
"""

import re
import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

from backstory.core.ids import ID, RECORD_ID
from backstory.privacy.secret_formats import find_keys
from backstory.privacy.secret_values import (
    BREAKS,
    Span,
    Value,
    is_call,
    is_member,
    is_placeholder,
    is_words,
    looks_like_key,
    looks_like_password,
    read_value,
    whole_span,
)

_compiled = cache(re.compile)  # when a text first needs it
_ADDRESS = re.compile(rf"(?<=\s)\[{ID}\]|\b{RECORD_ID}:t\d{{1,9}}\b")
_BRACKETED_ID, _TURN = re.compile(rf"\[{ID}\]"), re.compile(r":t\d")  # far quicker to look for


@lru_cache(maxsize=1)  # a reader may look at a prompt several times over
def find_secrets(text: str) -> Sequence[Span]:
    """Where each secret stands, and whatever is marked `<private>`. Spans may overlap."""
    # Our own ids are random letters, so they can look like a secret, or hold its name: "pw".
    if _BRACKETED_ID.search(text) or _TURN.search(text):
        text = _ADDRESS.sub(lambda id: "…" * len(id[0]), text)
    lower = text.replace("İ", "i").lower()  # the one letter whose lower case would move positions
    spans = list(find_keys(text, lower))
    if "<private" in lower:
        spans += _private(lower)
    narrow = lower.encode("ascii", "ignore").decode()  # quicker to look through
    literals = [literal for literal in _ASCII_LITERALS if literal in narrow]
    if not text.isascii() and _OTHER_LETTER.search(lower):
        literals += [literal for literal in _OTHER_LITERALS if literal in lower]
    for literal in literals:
        if literal in _PLACES:
            spans += _in_place(text, _compiled(_PLACES[literal]).finditer(text))
        if literal in _KEY_PLACES:
            spans += _in_key_place(text, _compiled(_KEY_PLACES[literal]).finditer(lower))
        if literal in _WORDS:
            words = _compiled(literal + _WORDS[literal]).finditer(lower)
            spans += _named(text, words, of_password=literal in _PASSWORD_WORDS)
    return spans


_PRIVATE = re.compile(r"<(/?)private(?: +\w{1,30}=[^<>\n]{0,100}| *)>")


def _private(lower: str) -> Iterator[Span]:
    """From a tag to the one that closes it, or else to the end."""
    depth = start = 0
    for tag in _PRIVATE.finditer(lower):
        if lower[tag.start() - 1 : tag.start()] == lower[tag.end() : tag.end() + 1] == "`":
            continue  # only a mention
        if not tag[1]:
            start, depth = start if depth else tag.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield start, tag.end()
    if depth:
        yield start, len(lower)


# Places: in a URL, a header, a command or a call.

_OPTIONS = r"[^\n|;&]{0,200}?(?<= )"
_USER = r"[\w.@\\$-]{1,99}"
_TWO_ARGUMENTS = r"\([^\s,()]{1,100}, ?(?:(?:[\w.]{1,99}|[\"'][\w.@-]{1,99}[\"']), ?)?(?=\\?[\"'])"
# The literal that each needs, in lower case, and its pattern. The password is its group, or else
# the value that follows it. After an empty group, that value has to look like a password.
_PLACES = {
    "://": r"://[^\s/:\"'<>\[]{0,200}+:(?!\d{1,5}(?:[/?#,][\w/?#=&.,:@-]*+(?![^\s\"'`)])|[\"'`)]\W))"
    r"((?:(?!://)\S){1,300})@(?=[\w\[$<{-])",
    "curl ": rf"curl [^\n]{{0,300}}?(?<= )(?:-[uU] ?|--(?:proxy-)?user[ =])[\"']?(?:{_USER})?:",
    "mysql": rf"mysql\w{{0,5}} {_OPTIONS}-p(?=\S{{4}})",
    "mariadb": rf"mariadb[\w-]{{0,6}} {_OPTIONS}-p(?=\S{{4}})",
    "sshpass": r"sshpass -p ?",
    "login": rf"(?:docker|podman|az|oc|cf|registry) login {_OPTIONS}-p |vault login ()"
    rf"|login{_TWO_ARGUMENTS}|[Ll]ogin(?::| is| with| as) {_USER}(?: ?/ ?|:)()",
    "cred": rf"[Cc]red(?:ential)?s?(?:{_TWO_ARGUMENTS}|(?: [\w-]{{1,20}}){{0,4}}:? `?{_USER}"
    r"`?(?: ?/ ?|:)())",
    "machine ": r"machine \S{1,200}\s{1,20}login \S{1,200}\s{1,20}password ",
    "redis-cli": rf"redis-cli {_OPTIONS}(?:-a|AUTH|auth) ",
    " -u ": rf" -[uU] {_USER} {_OPTIONS}-[pP] ?()",
    " --user": rf" --user(?:name)?[ =]{_USER} {_OPTIONS}-[pP] ()",
    "sqlcmd": rf"sqlcmd {_OPTIONS}-P ?",
    "sqlplus": rf"sqlplus (?:-\w )?{_USER}/(\S{{1,200}})@",
    "ldap": rf"ldap[a-z]{{3,6}} {_OPTIONS}-w ",
    "smbclient": rf"smbclient {_OPTIONS}-U ?[\"']?{_USER}%",
    "zip ": rf"zip {_OPTIONS}-P ",
    "7z": rf"7za? [aextl] {_OPTIONS}-p",
    "htpasswd": rf"htpasswd (?:-\w*n\w* |-\w+ (?:-\w+ )*\S{{1,200}} ){_USER} ()",
    "net user ": rf"net user {_USER} ()",
    "rabbitmqctl": rf"rabbitmqctl (?:add_user|change_password) {_USER} ",
    "securestring": r"To-SecureString (?:-String )?(?!-[A-Z][a-z])",
    "echo ": rf"echo (?:-[ne] )?(?:[\"']?{_USER}:(?=\S{{1,200}} ?\| ?(?:sudo )?chpasswd)"
    r"|(?=\S{1,200} ?\| ?(?:sudo -S|[^\n|]{0,200}--(?:password-stdin|with-token|stdin))))",
    "secret set ": rf"secret set {_OPTIONS}(?:-b|--body)[ =]",
    " pass:": r" -pass(?:in|out)? pass:",
    "pass ": r"(?:-store|-key|require)pass ",
    "password '": r"(?i:password) (?='[^\s,.)])",
    "identified ": r"(?i:identified (?:with \w{1,40} )?by) (?:(?=\\?[\"'])|())",
    "@tcp(": r":([^\s\"']{4,200})@tcp\(",
    "auth": rf"[Aa]uth(?: ?= ?)?{_TWO_ARGUMENTS}|masterauth ",
    "getconnection(": r"getConnection\((?:[^\s,]{1,200}, ?){2}(?=\\?\")",
    ":5432:": r":5432:[\w*-]{1,63}:[\w*-]{1,63}:",  # .pgpass
    "cookie": r"(?i:cookie)\\?[\"']?: ?\\?[\"']?"
    r"([\w.-]{1,100}=[^\s;\"'`\\]+(?:; ?[\w.-]{1,100}=[^\s;\"'`\\]*)*)",
}
# Patterns for the text in lower case, whose last group is a secret unless it reads as words.
_KEY_PLACES = {
    "://": r"://(?<!ssh://)([\w-]{20,300})@",
    "hooks.slack.com": r"hooks\.slack\.com/services/([\w/%:+-]{16,})",
    "/api/webhooks/": r"discord(?:app)?\.com/api/webhooks/([\w/%:+-]{16,})",
    "api.telegram.org": r"api\.telegram\.org/bot([\w/%:+-]{16,})",
    "sig=": r"[?&]sig=([\w/%:+-]{16,})",
    "signature=": r"[?&](?:x-amz-|x-goog-)?signature=([\w/%:+-]{16,})",
    "bearer ": r"bearer ([\w.~+/=|-]{16,})",
    "authorization": (
        r"authorization\\?[\"']?\]?[ \t]{0,8}[:=,][ \t]{0,8}\\?[\"'`]?"
        r"(?:(?:basic|bearer|token|negotiate|ntlm|apikey|bot) ([\w.~+/=|-]{6,})|([\w.~+/=-]{16,}))"
    ),
}


def _in_place(text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    for match in matches:
        if match.lastindex and match[match.lastindex]:
            if not is_placeholder(match[match.lastindex]):
                yield match.span(match.lastindex)
            continue
        value = read_value(text, match.end())
        if looks_like_password(value.text) if match.lastindex else not is_placeholder(value.text):
            yield whole_span(text, value)


def _in_key_place(text: str, matches: Iterator[re.Match[str]]) -> Iterator[Span]:
    for match in matches:
        start, end = match.span(match.lastindex or 0)
        value = text[start:end]
        is_name = is_member(value) or (is_words(value) and not re.search(r"\d", value))
        if not is_name and not is_placeholder(value):
            yield start, end


# Names: the literal start of each word, in lower case, and a pattern for the rest of it.

_PASSWORD_WORDS = {
    "pass": r"(?:w[oö]r[dt](?!less)(?:s|e[sr])?|wd|[ _-]?phrase|code|ord(?:et)?|(?<=de[ _-]pass)e"
    r"|(?<=vra.pass)e|(?<!bypass)(?<!compass))",
    "pw": r"d?",
    "pin": r"(?<![a-z]pin)(?:[ _-]?code)?(?=\W{1,4}(?:is |ist )?\d{4})",
    "psk": "",
    "mdp": "",
    "contrase": "[ñn]as?",
    "clave": "s?",
    "senha": "s?",
    "kennw": "[oö]rt(?:e?s|er)?",
    "wachtwoord": "(?:en)?",
    "hasl": "(?:o|a|em)",
    "parola": r"\w{0,6}",
    "sifre": r"\w{0,6}",
    **dict.fromkeys(("adgangskode", "jelsz", "kata sandi", "κωδικ", "סיסמ"), r"\w{0,6}"),
    **dict.fromkeys(("hasł", "şifre", "парол", "lösenord", "heslo", "salasana"), r"\w{0,6}"),
    **dict.fromkeys(("パスワード", "パスフレーズ", "暗証番号", "密码", "密碼", "口令"), ""),
    **dict.fromkeys(("비밀번호", "비번", "암호", "패스워드"), ""),
    **dict.fromkeys(("mật khẩu", "पासवर्ड", "รหัสผ่าน"), ""),
    **dict.fromkeys(("كلمة المرور", "كلمة السر", "رمز عبور"), ""),
}
_KEY_WORDS = {
    "token": r"(?:s|[ıia]\w{0,2}|u)?",
    "secret": "[os]?",
    "key": "s?",
    "credential": "s?",
    "_pat": "(?![a-z])",  # a personal access token
    "auth": r"(?=\W{0,2}[:=])",
    **dict.fromkeys(("schlüssel", "geheim", "clé", "clef", "jeton", "chave", "segredo"), "s?"),
    **dict.fromkeys(("chiave", "segreto", "sleutel", "klucz", "sekret", "anahtar"), r"\w{0,5}"),
    **dict.fromkeys(("ключ", "токен", "секрет", "nyckel", "nøgle", "nøkkel"), r"\w{0,3}"),
    **dict.fromkeys(("キー", "トークン", "シークレット", "鍵", "密钥", "秘钥", "密鑰", "金鑰"), ""),
    **dict.fromkeys(("令牌", "키", "토큰", "시크릿"), ""),
}
_WORDS = _PASSWORD_WORDS | _KEY_WORDS
_ASCII_LITERALS = [literal for literal in _PLACES | _KEY_PLACES | _WORDS if literal.isascii()]
_OTHER_LITERALS = [literal for literal in _WORDS if not literal.isascii()]
_OTHER_LETTER = re.compile(r"[\xe0-\u1fff\u3040-\ud7ff]")  # not just a dash or an arrow

# The shell's command, and the file of users.
_NO_PASSWORD = re.compile(r"pwd(?:\)| ?[;&|]+ )|(?<=\$)PWD|(?<=/etc/)passwd")
_IS_ID = re.compile(rf"(?=\w*\d[a-z]){RECORD_ID}")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_NAME_END = re.compile(r"(?:[_-]?[A-Za-z0-9]{1,20}+){0,4}")
_VARIANT = re.compile(
    r"(?:_?\d{1,2}|[_-](?:prod(?:uction)?|staging|dev|test|live|old|new|r[ow]|data|b(?:ase)?64))?"
)
_NO_SECRET = re.compile(
    r"(?:cache|public|pub|primary|foreign|idempotency|sort|partition|row|object|dedupe?|host|page"
    r"|group|unique)[_ -]?(?:key|token)|(?<=.)(?:id|hash|sha\d*|file|path|name|url|fingerprint)\Z"
)
_SECRET_KEY = re.compile(
    r"(?:api|access|secret|private|signing|encryption|master|license|account|auth|app|client"
    r"|subscription)[_. -]?key|secret|token|credential|auth"
)
_SIGN = re.compile(
    r"\\?[\"'`]?(?:\]|\*\*|:? &?(?i:str(?:ing)?)(?= =)| for (?:the )?[\w.@-]{1,40}(?=:)"
    r"|,?\s{1,40}\\?\"?value\\?\"?(?=[:=]))?"  # a name in one field and its value in the next
    r"(?P<sign>[ \t]{0,20}(?::=|=>|\?=|：|:\*\*(?= )|:-(?=\S{1,200}\})|[:=])[ \t]{0,20}"
    r"|>(?=\S{1,300}</)|</\w{1,20}>\s{0,40}<(?:string|value)>| )"
)


def _named(text: str, words: Iterator[re.Match[str]], of_password: bool) -> Iterator[Span]:
    """The values that each mention of a password or a key leads to."""
    done = table_done = heading_end = 0
    for word in words:
        start, end = word.span()
        if start < done or "a" <= text[end : end + 1] <= "z":
            continue
        before = text[max(0, start - 40) : start]
        prefix = before[len(before.rstrip(_NAME_CHARACTERS)) :]
        suffix = rest[0] if word[0].isascii() and (rest := _NAME_END.match(text, end)) else ""
        name, end = prefix + text[start:end] + suffix, end + len(suffix)
        if name[0].isdigit() or (suffix.isalpha() and suffix.isupper() and name.isupper()):
            continue  # 1Password, PASSED
        if not of_password and _NO_SECRET.search((before[-12:] + word[0] + suffix).lower(), 0):
            continue
        if _NO_PASSWORD.match(text, start) or _IS_ID.fullmatch(name):
            continue
        is_secret = looks_like_password if of_password else looks_like_key
        if word[0] == "secret" and text.startswith(" is ", end):
            is_secret = _looks_like_either
        # Alone, "pass" is an ordinary word; DB_PASS is not.
        is_plain = name.lower().lstrip("-") == "pass" or (word[0] == "pass" and bool(suffix))
        spans: list[Span] = []
        sign = _SIGN.match(text, end)
        if is_plain and sign and sign["sign"] == " ":
            is_login = re.search(r"(?i)(?:user(?:name)?|login):? \S+ (?:[/,] |and )?-*$", before)
            sign = sign if is_login or name.startswith("--") else None
        if sign:
            value = read_value(text, sign.end())
            is_password = not is_plain and _VARIANT.fullmatch(suffix.lower()) is not None
            if of_password or (
                word[0] == "secret" and prefix[-1:] in ("_", "-") and name[0] != "-"
            ):
                found = _is_password(text, name, sign["sign"], value, certain=is_password)
            else:
                found = _is_key(before[-14:] + word[0], name, sign["sign"], value)
            if found:
                spans.append(_assigned_span(text, sign["sign"], value))
        may_be_heading = not heading_end <= start < table_done
        if may_be_heading and (cells := list(_in_column(text, start, is_secret))):
            spans += cells
            heading_end, table_done = text.find("\n", start), cells[-1][1]
        if not spans and not is_plain:
            spans += _in_sentence(text, start - len(prefix), end, is_secret)
        if spans and spans[0][0] - end < 40 and not start < heading_end < spans[0][0]:
            done = spans[0][1]
        yield from spans


def _looks_like_either(value: str) -> bool:
    return looks_like_key(value) or (looks_like_password(value) and _is_mixed(value))


def _assigned_span(text: str, sign: str, value: Value) -> Span:
    """Where a setting ends its line, a last full stop or comma may be part of it."""
    start, end = whole_span(text, value)
    if not value.quoted and sign != " " and re.match(r"[.,;:](?:[\r\n]|\Z)", text[end : end + 2]):
        end += 1
    return start, end


def _is_password(text: str, name: str, sign: str, value: Value, *, certain: bool) -> bool:
    """Anything may be a password, so only its setting tells it from a word or a variable."""
    secret, after = value.text, text[value.end : value.end + 1]
    if sign == " " and not name.startswith("--"):
        if secret.startswith("pass:"):
            return False  # OpenSSL's way to say where it is
        return (certain or len(secret) > 7) and looks_like_password(secret) and _is_mixed(secret)
    if not certain:
        return looks_like_password(secret) and _is_mixed(secret)
    if len(secret) < 4 or is_placeholder(secret):
        return False
    if value.quoted and text[value.start - 1] != "`":
        return secret.count(" ") < (9 if "phrase" in name.lower() else 4)
    if is_call(secret):
        return False
    is_setting = name.isupper() and sign == "="
    if is_member(secret) and not (is_setting and not re.search("(?i)env|conf|sett", secret)):
        return not re.search("(?i)pass|pw|secret|env|conf|^[a-z$@*&]", secret)
    if re.search(r"[^\w.-]|\d", secret) or looks_like_password(secret):
        return True
    if re.search("(?i)pass|pwd|secret", secret) and not name.isupper():
        return False
    if sign in ("=", " "):
        return is_setting or after not in (",", ")")
    if sign.strip() == "=":  # in code it would be a variable, which is seldom a single word
        return secret.isalpha() and secret[1:].islower() and after in ("", "\n", "\r")
    return value.quoted or after in ("", "\n", "\r", "<")


def _is_mixed(value: str) -> bool:
    """Unlike `user_2` or `step-3`, which a program or its log might well say."""
    return not re.fullmatch(r"[a-z]+(?:[_./-][a-z]+)*[_./-]?\d|Test[A-Z]\w+|[a-z_./-]+", value)


def _is_key(lead: str, name: str, sign: str, value: Value) -> bool:
    """A key, unlike a count or a name, is long and does not read as words."""
    secret = value.text
    if lead[-4:] in ("?key", "&key") and re.fullmatch("[0-9a-f]{40}", secret):
        return False  # a hash
    if looks_like_key(secret):
        return True
    is_secret_name = _SECRET_KEY.search(lead.lower()[-16:]) or re.search("[A-Z]_KEY$", name)
    if not is_secret_name or (sign == " " and not name.startswith("--")):
        return False
    if len(secret) < 8 and not name.isupper():
        return False
    return looks_like_password(secret) and _is_mixed(secret) and lead[-1] != "s"


# Sentences. No grammar is read, so that they may be in any language.

_GAP = re.compile(
    rf"(?:(?!\n)[{BREAKS}])*+(?:(?<=[:：=|{{>]) ?\s{{1,40}}(?:```\w*\s)?|(?<=\bis)\s{{1,4}})?"
)
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?]\s+[A-Z]")
# What follows is not the secret: that has gone already, or the sentence turns to something else.
_OTHER_SUBJECT = re.compile(r"(?i)\[redacted\]|\A(?:commit|sha|\w+_(?:key|id)):?\Z|\A&&\Z")
_WORDS_AHEAD = 10
_MAY_STAND_OUT = re.compile(r"[^\n]{0,160}?(?:[\w+/-]{16}|[:=]\s*\n)", re.ASCII)
_IS = re.compile(
    r"(?:\b(?:is|was|to|now|ist|lautet|est|es|é|è|это)|'s|[:=は是为為는은])"
    r"[ :]{0,3}[\"'`“«「„]? ?\Z"
)
_RUN = re.compile(rf"[^{BREAKS}]{{1,300}}")
_LINK_BACK = re.compile(
    r"(?= (?:as|is|for|als|ist|comme|est|como|es|é|come|è"
    r"|jako|to|как|это|в качестве)(?: [\w'-]{1,20}){0,3}[ ']\Z"
    r"| ?(?:が|を|是|作为|[이가을를] )\w{0,6} ?\Z)[ がを是作이가을를]"
)
_ADJECTIVE = re.compile(
    r".*(?:ed|ing|ly|ble|ive|ant|ent|al|ous|less|ary|ory|ect|id|ure|en|own|ate|ere|ong|ic|ar)"
)


def _in_sentence(
    text: str, start: int, end: int, is_secret: Callable[[str], bool]
) -> Iterator[Span]:
    """What stands out as a secret in the next few words, or in "X is the password"."""
    for link in _LINK_BACK.finditer(text, max(0, start - 60), start):
        lead = text[max(0, link.start() - 200) : link.start()]
        if word := _RUN.match(lead[::-1]):
            value = read_value(text, link.start() - word.end())
            if is_secret(value.text) and _is_mixed(value.text):
                yield whole_span(text, value)
    if is_secret is looks_like_key and not _MAY_STAND_OUT.match(text, end):
        return
    position = end
    for count in range(_WORDS_AHEAD):
        gap = _GAP.match(text, position, position + 80)
        if not gap or not (run := _RUN.match(text, gap.end())):
            return
        if "。" in gap[0] or _SENTENCE_END.search(text, max(end, position - 3), run.start() + 1):
            return
        if _OTHER_SUBJECT.search(run[0]):
            return
        position = run.end()
        value = _value_in(text, run, glued=run.start() == end and text[end - 1].isascii())
        follows_is = _IS.search(text, max(end, run.start() - 12), run.start()) is not None
        if is_secret(value.text):
            is_hash = re.fullmatch("[0-9a-f-]+", value.text) is not None
            is_near = count < 2 or (count == 2 and text.startswith(" for ", end))
            if follows_is or is_near or (_is_mixed(value.text) and not is_hash):
                yield whole_span(text, value)
        elif follows_is and is_secret is looks_like_password and _is_plain(text, end, value):
            yield whole_span(text, value)


def _value_in(text: str, run: re.Match[str], *, glued: bool) -> Value:
    """A word of a sentence, or the string in a piece of code such as `("…")`."""
    opening = r"[\"'`\])]{0,3}[(,=]+" if glued else r"(?:[a-z_.]{3,}[=(]|[(\[])"
    lead = re.match(opening + r"(?=\\?[\"'])", run[0])
    if lead and (value := read_value(text, run.start() + lead.end())).quoted:
        return value
    if glued:
        return Value(run.start(), run.start(), "", quoted=False)
    return read_value(text, run.start())


def _is_plain(text: str, name_end: int, value: Value) -> bool:
    """A password of digits or of words, which only "the password is" sets apart."""
    secret, between = value.text, text[name_end : value.start]
    if len(between) > 12 or len(secret) < 4 or is_placeholder(secret):
        return False
    if secret.isdigit():
        return len(secret) > 4 or "to" not in between
    if between.strip(" :\"'`") not in ("is", "s", "was") and not value.quoted:
        return (
            re.fullmatch(r"(?:[A-Z][a-z]{2,}[\W_]?){2,}", secret) is not None and ":" not in between
        )
    if value.quoted:
        return text[value.start - 1] in "\"'" and not re.search("[:=]", between)
    ends = re.match(r"[.,]?(?:\s*\n|\s*\Z)|[.,] ", text[value.end : value.end + 9])
    if re.fullmatch(r"(?:[A-Z][a-z]{2,}[\W_]?){2,}|[a-z]+(?:[._-][a-z]+){2,}", secret):
        return True
    return bool(ends) and len(secret) > 5 and secret.isalnum() and not _ADJECTIVE.fullmatch(secret)


# Tables: CSV, markdown, or columns that are set apart by tabs or spaces.

_HEADING = re.compile(r"[ *`\"]*(?:[^\W\d][\w ./()#-]{0,40})?[ *`\"\r]*")
_HEADING_END = re.compile(r"[\w ./()#-]{1,40}+[*`\"]{0,2} ?[|│,;\t\r\n]|.{1,40}  ")
_ROWS_AHEAD = 12  # with no secret; any of them may be read as a heading too
_SEPARATORS = (r" +[|│] +|^[|│] +| +[|│]\s*$", r"\|", "\t", ",", ";", " {2,}")


def _in_column(text: str, at: int, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    """The cells below, if the word at this place is in a table's heading."""
    line_end = text.find("\n", at, at + 300)
    if line_end < 0 or not _HEADING_END.match(text, at):
        return
    lead = text[max(0, at - 300) : at].rpartition("\n")[2]
    lead = lead.rpartition(": ")[2]  # "Here they are: name,password"
    line = lead + text[at:line_end]
    for pattern in _SEPARATORS:
        separator = _compiled(pattern)
        headings = separator.split(line)
        if len(headings) > 1:
            break
    column = len(separator.split(lead)) - 1
    if len(headings) < 2 or not all(map(_HEADING.fullmatch, headings)):
        return
    if column >= len(headings) or len(headings[column].split()) > 4:
        return
    row_start, misses = line_end + 1, 0
    if line.startswith("|") and "--" not in text[row_start : row_start + 8]:
        return  # a row further down, since a heading has a rule below it
    for row in _compiled(r"[^\r\n]+").finditer(text, row_start):
        if (misses := misses + 1) > _ROWS_AHEAD or row.start() > row_start + 300:
            return
        cuts = [cut.span() for cut in separator.finditer(row[0])]
        if len(cuts) >= len(headings) and row[0].count('"') % 2 == 0:  # some may be in quotes
            outside = [cut for cut in cuts[:99] if row[0].count('"', 0, cut[0]) % 2 == 0]
            cuts = outside if len(outside) == len(headings) - 1 else cuts
        if re.fullmatch(r"[-|+:= ─┼├┤]+", row[0]):
            continue
        if len(cuts) < len(headings) - 1:
            return
        # A row with too many cells has the separator in its password.
        edges = [(0, 0), *cuts, (len(row[0]), 0)]
        cell = row[0][edges[column][1] : edges[column - len(headings)][0]]
        secret = cell.strip()
        if len(secret) > 2 and secret[0] == secret[-1] and secret[0] in "\"'`":
            secret = secret[1:-1]
        if is_secret(secret) or (is_secret is looks_like_password and _is_plain_cell(secret)):
            start = row.start() + edges[column][1] + cell.index(secret)
            misses = 0
            yield start, start + len(secret)
        elif not is_placeholder(secret) and not secret.isalpha():
            return
        row_start = row.end()


def _is_plain_cell(cell: str) -> bool:
    return len(cell) > 5 and " " not in cell and not (is_placeholder(cell) or is_call(cell))
