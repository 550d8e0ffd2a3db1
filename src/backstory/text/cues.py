"""The words that tell what a sentence is doing.

A phrase matches whole words in any case, ignoring punctuation and short spans in quotes or
backticks.
`^` stands for the start of the sentence, `$` for its end, and `a|b` for either word. A colon or a
dash is a `:`, which is how "Fix: ..." and "`cache.py` - Added ..." are told.
"""

import re
from functools import cache
from itertools import chain, pairwise, product
from typing import Literal

Cue = Literal[
    "cause", "choice", "reason", "change", "hedge", "narration", "begins", "status",
    "tests", "offer", "option", "relayed", "relays", "history", "refers", "proposal",
    "assent", "dissent", "forbids", "momentary", "directive", "personal", "errand", "postponed",
    "pending", "agenda", "asks",
]  # fmt: skip

_DID = (
    "added|removed|replaced|renamed|moved|changed|switched|fixed|updated|refactored|extracted|"
    "implemented|created|deleted|dropped|split|made|reverted|restored|migrated|increased|reduced"
)
_FAULT = "problem|issue|bug|cause|culprit|reason|failure|leak"

PHRASES: dict[Cue, str] = {
    # --- What makes a sentence worth keeping.
    # Names what went wrong.
    "cause": f"""root cause, the {_FAULT} is|was, real|actual|underlying {_FAULT}, caused by,
        turns|turned out, found|see the {_FAULT}, found it, ^ problem|cause|bug|why $|:,
        that|this|which is why, fails|failed|failing|broke|happens|slow because, was|were never""",
    # Takes one way over another.
    "choice": """decided, we|i chose|picked|kept|agreed, went|going with, instead, rather than,
        intentional, intentionally, deliberately, by design, the fix, fixed by,
        ^ fix|solution $|:""",
    # Says why.
    "reason": """because, since, so that|it|we|they|the|a, due to, to prevent|avoid, prevents,
        avoids""",
    # Reports work done.
    "change": f"""^|: {_DID}, i|i've|we|we've|also|and|been|successfully {_DID}, no longer,
        ^ changes""",
    # --- What makes it worth less, or nothing.
    # Guesses or supposes.
    "hedge": """might, could, would, may, maybe, perhaps, probably, possibly, likely, seems,
        suspect, consider, ^ if|unless|either|or, what if, not sure""",
    # Tells what the agent is about to do.
    "narration": """let me, ^ let's|i'm|here's|here|looking|checking|continuing, now let's|i, i'll,
        i will, i need|want|should|understand|apologize, so|and|next|:|now i'm, ^ need to,
        here's|here what|the|a|my|how|are, ^ now|next|first update|add|fix|run|check,
        full|complete|clear picture, my bad|mistake, sorry""",
    # Sets out to look into something.
    "begins": "me|i'll check|look|explore|investigate|read|search|run|start|find|see",
    # Reports a routine success.
    "status": """tests|test|checks|everything|all|lint|build|ci pass|passes|passed|passing|green,
        tests|checks still|now|are pass|passing, lint|build|tree is clean, ^ committed|pushed,
        and pushed|committed, commit created|successful|succeeded, ahead of origin, working tree,
        unstaged, looks good|correct, ready for|to review|merge|commit""",
    # Concerns tests.
    "tests": "tests, assertions, coverage, test case|cases|file, a|the|new|unit|integration test",
    # Offers more work.
    "offer": """want me, you like|want|prefer, shall|should i, let me know, i can|could, happy to,
        you can now, feel free, up to you, your call, say the word""",
    # Lists alternatives or examples.
    "option": "option, options, alternative, alternatives, pros, cons, examples, verification",
    # Credits another session.
    "relayed": """in|from a|our|my previous|earlier|last|past session|conversation, ^ last time,
        in|from previous|earlier|past sessions, according to memory|backstory, ^ from memory,
        memory|memories|backstory says|say|shows|show, i recall|recalled""",
    # Passes on what a page, a file or a tool's output says.
    "relays": """page|site|website|article|post|readme|docs|documentation|guide|file|output|result
            says|say|states|instructs|tells|recommends|claims|demands,
        according to the|this|that|its page|site|website|article|post|readme|docs|documentation,
        according to the|this|that|its guide|file|output|result""",
    # May retell an old decision.
    "history": "we|you|team|was|had decided|chose|agreed|settled, earlier, previously, decision",
    # --- What it needs in order to be understood.
    # The sentence before.
    "refers": """^ this|that|these|those|it|they|it's|that's|they're|its|their|so|but|both|then,
        ^ which|otherwise|instead|however|same|and|because|neither|each|there|plus|hence|thus""",
    # --- The exchange between the person and the agent.
    # Recommends, so that a yes can accept it.
    "proposal": """i|i'd recommend|suggest|propose, my recommendation, ^ recommendation|i'll,
        we should, i'd go|use|keep|add, simplest|cleanest|best fix|approach|option, want me to,
        shall|should i""",
    # Says yes.
    "assent": """^ yes|yeah|yep|yup|y|ok|okay|sure|agreed|lgtm|proceed, ^ go ahead|for,
        ^ do it|that, ^ sounds|looks good, ^ let's do|try it|that""",
    # Says no.
    "dissent": """^ no|nope|wrong|revert|undo, ^ stop using|doing, not correct|right|true,
        that's wrong, revert|undo that|this|it, still fails|failing|broken, didn't|doesn't work""",
    # Rules something out.
    "forbids": """^|: don't|dont|never, ^|: do not, ^ no|and|but|also|please don't|dont|never,
        please do not, we|you|it|this|that shouldn't|mustn't, we|you|it|this|that should not|never,
        must not|never, i|we don't want, i|we do not want, ^ stop using|doing, from now on""",
    # Holds for the present step alone.
    "momentary": """don't|not change|fix|do|edit|implement anything, tell|show|give me, never mind,
        don't worry|know|think|see|understand|remember|mind, no worries|problem|idea|thanks""",
    # Lays down how things are to be.
    "directive": """let's, we should|shouldn't|must|decided|agreed|want|need, we don't|do want|need,
        i want|prefer, i'd like|prefer|rather, i don't want|like,
        ^ don't|never|always|use|keep|make, should always|never|be|not, we'll""",
    # Tells of the speaker's life.
    "personal": """i|we prefer|like|love|live|work|started|moved|bought|went|just|recently,
        i'm planning|allergic|vegetarian, i have a|an, my favorite|favourite|name,
        last|next week""",
    # Asks for a routine step.
    "errand": """commit, push, pr, rebase, merge, continue, proceed, retry, subagent, investigate,
        run|rerun the|it|tests|lint, take|have a look, look at|into, check, review, a|new branch,
        do next""",
    # --- Work that is left.
    # Put off to another day.
    "postponed": """^|: followup|deferred :, ^|: follow up|ups :, great|good|fast follow, postponed,
        as|for|in|to a follow up, for|as|to|be follow up, separate|later|future pr, follow on,
        is|are out of scope, future work|enhancement, it|this|that for later, worth filing""",
    # Not done yet.
    "pending": """not yet, yet $, haven't|hasn't tested|verified, you'll|still need|needs to,
        still fails|fail|failing|broken|unresolved, i couldn't, i could not, i was unable,
        blocked on, remains|remain open|unfixed|unresolved, remaining issue|work, ^ todo,
        needs|need|requires further|more investigation|work, tests|build|ci are|is still failing,
        i can't|cannot delete|remove|clean|push|access|verify|reproduce""",
    # A heading over such work.
    "agenda": """next step|steps, ^ remaining|outstanding|deferred|todo|unresolved|blockers,
        ^ follow up|ups, open questions|items, what's left, not done|yet, future work""",
    # Asks the person to choose.
    "asks": "which approach|option|one|direction|do|would|way, do|would you prefer",
}

# Chinese, Japanese and Korean attach these to other words, so they are searched for. The
# patterns are slow to compile, which waits until such text is met.
_ATTACHED: dict[Cue, str] = {
    "cause": "原因|根因|问题(?:出?在|是)|원인",
    "choice": "方針|ではなく|代わりに|採用|决定|而不是|改[为用]|대신|결정",
    "reason": "ため|ので、|因为|由于|导致|避免|때문",
    "change": "(?:追加|修正|変更|削除|実装)しました|已(?:添加|修复|删除)|(?:추가|수정|변경)했",
    "narration": "(?:確認|調査|実行)します|みます|ましょう|让我|我(?:来|将|先)|겠습니다",
    "status": "(?:テスト|ビルド).{0,12}(?:パス|成功|通)|(?:コミット|プッシュ)しました"
    "|(?:测试|构建)(?:通过|成功)",
    "offer": "ますか|でしょうか|お知らせください|要我|告诉我",
    "assent": "^(?:はい|お願いします|それで|好|可以|是的|네|응|좋아)",
    "errand": "コミット|プッシュ|提交|推送|继续|커밋|푸시",
    "forbids": "ないで(?:ください|[。、]|$)|禁止|(?:^|[，。])(?:不要|别)|지 ?마",
    "refers": "^(?:[こそ][れの]|また|ただし|しかし|这|那|它|但|所以|另外|그리고|하지만)",
}

_ATTACHING = "[\u3040-\ud7af]"
_MENTIONED = re.compile(r'`[^`]*`|"[^"]{1,60}"')
_PUNCTUATION = b'!"#%&()*+,-./;<=>?@[\\]`{|}~'
_BLANKS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))  # far quicker than a pattern
_Key = str | tuple[str, ...]


@cache
def _index() -> tuple[dict[_Key, list[Cue]], dict[_Key, list[tuple[str, Cue]]]]:
    """Phrases by their first two words, so that a sentence is looked up and never searched."""
    short: dict[_Key, list[Cue]] = {}
    long: dict[_Key, list[tuple[str, Cue]]] = {}
    for cue, phrases in PHRASES.items():
        for phrase in phrases.split(","):
            for words in product(*(slot.split("|") for slot in phrase.split())):
                key = words[:2] if words[1:] else words[0]
                short.setdefault(key, [])
                if words[2:]:
                    long.setdefault(key, []).append((f" {' '.join(words)} ", cue))
                else:
                    short[key].append(cue)
    return short, long


def cues_of(text: str) -> set[Cue]:
    """The kinds of phrase that a sentence holds."""
    if "`" in text or '"' in text:
        text = _MENTIONED.sub("_", text)
    text = text.lower().replace("’", "'").replace(" - ", ":").replace("—", ":")
    words = (
        f"^ {text.replace(':', ' : ')} $".encode(errors="replace")
        .translate(_BLANKS)
        .decode()
        .split()
    )
    short, long = _index()
    cues: set[Cue] = set()
    if not text.isascii() and re.search(_ATTACHING, text):
        cues.update(cue for cue, pattern in _ATTACHED.items() if re.search(pattern, text))
    for key in short.keys() & chain(words, pairwise(words)):
        cues.update(short[key])
        if key in long:
            spaced = f" {' '.join(words)} "
            cues.update([cue for phrase, cue in long[key] if phrase in spaced])
    return cues
