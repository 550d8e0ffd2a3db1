"""Cuts a sentence down to the size and shape of a title."""

import re

from backstory.core.strings import one_line
from backstory.text.topics import topic

TITLE = 72  # characters
_PREAMBLE = re.compile(
    r"""(?:(?:
      (?:can|could|would|will)\ (?:you|we) | do\ you\ think\ you\ could | please | let'?s | let\ us
    | hey | hi | hello | ok | okay | yeah | yep | so | right\ now | currently | now | and | just
    | maybe | instead(?!\ of) | q | question | help\ me | i\ think | i(?:'ve)?\ noticed
    | i(?:'d|\ would)\ like(?:\ you)?\ to | (?:(?:i|we)\ )?(?:want|need)(?:\ you)?\ to | we\ should
    | (?:i|we)\ have(?=\ an?\ ) | i(?:'ve|\ have)?(?=\ \w+ed\ (?!to\ )(?:the|an?)\ )
    | (?:i(?:'ve)?\ )?successfully
    # What only leads up to the point.
    | (?:take\ a\ |have\ a\ )?look\ at\ [^,.:]{1,40}?(?:\ and|,)(?=\ )
    | [^:]{0,30}\b(?:look\ at|check|feedback[^:]{0,50}|problem|issue|bug|cause|fix|solution)(?=:\ )
    | (?:low|medium|high)\ severity
    )\b[ ,:]*)+""",
    re.IGNORECASE | re.VERBOSE,
)
_VAGUE = re.compile(
    r"""…$  # cut short
    | \b(?:this|these|that|it|them|here|there|i|i'm|i've|we|me|you)\b  # points, or tells a story
    | ^(?:when|if|while|since|based\ on|by|in|be|either)\b  # never reaches its main clause""",
    re.IGNORECASE | re.VERBOSE,
)
_COMMAND = re.compile(r"^/[\w:-]+ (?:- )?(?=\S+ \S+ \S)")  # where its arguments say enough
_URL = re.compile(r"https?://\S+")
_FOLDERS = re.compile(r"(?<!\S)(?:@?[/~](?:[^\s/]*/)+|(?:[\w.-]+/){2,}(?=[\w-]+\.\w))(?=\S)")
_FOR_ME = re.compile(r" for me\b|(?<=^\w{4}) me(?= an? )|(?<=te) me(?= an? )| please$")
_CLAUSE = re.compile(r"(?<!\.)[,;] |\. (?=[A-Z])|: | [-—–] | \(| (?:because|so that|but|which) ")
_PHRASE = re.compile(r" (?:and|or|if|when|while|by|with|in|on|for|from|so|instead) ")
_GENERIC = topic(
    """plan context summary overview look take check review branch changes code comments feedback
    address help understand tell got getting error issue right currently run start continue work
    yeah okay again think implement following suggest propose something improvements best thoughts
    throw severity low medium high push commit bit"""
)


def core(sentence: str) -> str:
    """The sentence without its preamble, ending with a clause if it is too long."""
    text = _FOLDERS.sub("", _URL.sub("", _COMMAND.sub("", sentence[:400]))).replace("`", "")
    text = " ".join(text.split())
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :].rstrip("?") or text
    text = _FOR_ME.sub("", text)
    if len(text) > TITLE:
        ends = [*_CLAUSE.finditer(text, 30, TITLE + 4)] or [*_PHRASE.finditer(text, 36, TITLE + 4)]
        whole = [head for end in ends if _is_balanced(head := text[: end.start()])]
        text = whole[-1] if whole else text
    return tidy(text)


def is_particular(text: str) -> bool:
    return not text.startswith("/") and len(topic(text) - _GENERIC) > 1


def is_vague(title: str) -> bool:
    return bool(_VAGUE.search(title))


def tidy(title: str) -> str:
    title = one_line(title.replace("`", "").replace("**", ""), TITLE).rstrip(" .,:;!-")
    first = title.partition(" ")[0].rstrip(":,")
    # Names from the code keep their case.
    return title[0].upper() + title[1:] if first.isalpha() and first.islower() else title


def _is_balanced(text: str) -> bool:
    return text.count('"') % 2 == 0 and text.count("(") == text.count(")")
