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
    "cause", "choice", "reason", "change", "state", "measure", "limit", "verdict", "hedge",
    "narration", "begins", "status", "tests", "chore", "offer", "advice", "option", "stumble",
    "outdated", "relayed", "history", "refers", "points", "proposal", "assent", "dissent",
    "directive", "personal", "errand", "reversal", "postponed", "pending", "agenda", "settled",
    "asks", "fault", "plumbing", "docs", "example", "invites", "forbids", "momentary",
    "tidying", "unnamed", "lesson", "surface", "insight", "relays",
]  # fmt: skip

_DID = (
    "added|removed|replaced|renamed|moved|changed|switched|fixed|updated|refactored|extracted|"
    "implemented|introduced|created|deleted|dropped|split|merged|made|wrote|rewrote|converted|"
    "simplified|consolidated|unified|reverted|restored|disabled|enabled|migrated|upgraded|pinned|"
    "capped|bumped|raised|lowered|increased|reduced|extended|expanded|wired|wrapped|gave|corrected"
)
_DOING = (
    "going|checking|reading|looking|running|rerunning|adding|removing|updating|switching|making|"
    "fixing|tightening|tracing|inspecting|verifying|wiring|patching|moving|changing|doing|starting"
)
_FAULT = "problem|issue|bug|cause|culprit|reason|failure|error|leak|difference|catch|gap"

PHRASES: dict[Cue, str] = {
    # --- What makes a sentence worth keeping.
    # Names what went wrong.
    "cause": f"""root cause :|$|is|was|of, the {_FAULT} is|was,
        real|actual|underlying|core {_FAULT}, caused by, turns|turned out,
        found|see|that's|here's|understand the {_FAULT}, found it, now i see, that explains,
        didn't catch,
        found|discovered that, a race|deadlock|regression, key insight|finding,
        ^ problem|cause|bug|why $|:, ^ the problem|bug|issue $|:, that's why,
        that|this|which is why,
        fails|failed|failing|broke|breaks|broken|happens|happened|occurs|slow|flaky because,
        was|were never, wasn't|weren't being, stems|came from""",
    # A finding that is no fault, and so is never mended.
    "insight": "key insight|finding, turns|turned out",
    # Tells of something that misbehaves.
    "fault": """breaks, overwrites, overwritten, clobbers, clobbered, stale, hangs, leaks, crashes,
        incorrectly, wrongly, was|were getting|being, is|are|was|were ignored|lost|missing,
        doesn't|didn't|don't support|expose|handle|check|read|respect|account|fall|persist|set""",
    # Takes one way over another.
    "choice": """decided, decision, we|i chose|picked|kept|agreed, went|going with, settled on,
        opted, instead, rather than, intentional, intentionally, deliberate, deliberately,
        on purpose, by design, trade off, tradeoff, in favor|favour of, the fix|solution is|was,
        fixed by, the fix adds|uses|makes|changes|moves|removes, ^ fix|solution $|:,
        ^ the fix|solution $|:""",
    # Says why.
    "reason": """because, since, so that, so it|we|they|the|a|users|you|there's|no|_, due to,
        to prevent|avoid|ensure|keep|allow|match, otherwise, which means|meant|caused|causes,
        prevents, preventing, avoids, avoiding, ensures, causing, preserving""",
    # Reports work done.
    "change": f"""^|: {_DID}, i|i've|we|we've|also|and|been|successfully {_DID}, i|we have {_DID},
        ^ changes|fixes $|:, changes made, of changes|fixes, what was done, what changed""",
    # Tells how things now behave.
    "state": """now, no longer, anymore, by default, defaults to,
        ^|: uses|returns|rejects|skips|falls|requires|stores|keeps""",
    # Compares figures.
    "measure": "down|dropped|fell|rose|went|up from, faster, slower, speedup, slowness, bottleneck",
    # States a rule or a constraint.
    "limit": """never, always, only, must, cannot, can't, doesn't, don't, won't, isn't, wasn't,
        weren't, does|do|is|was not, requires, silently, don't|doesn't need, no need""",
    # Names something that a program's users meet.
    "surface": """flag, flags, command, subcommand, endpoint, setting, feature, env var,
        environment variable""",
    # Sums up.
    "verdict": """^ summary|conclusion|result|verdict|findings|approach|goal|context, short answer,
        bottom line""",
    # --- What makes it worth less, or nothing.
    # Guesses or supposes.
    "hedge": """might, could, would, may, maybe, perhaps, probably, possibly, likely, potentially,
        seems, suspect, wonder, wondering, guess, consider, hypothesis,
        ^ if|unless|suppose|either|or, what if, not sure, we'd, you'd, it'd, that'd, wouldn't""",
    # Tells what the agent is about to do.
    "narration": f"""let me, ^ let's, now let's|i, i'll, i will, i need|want|should, i'm {_DOING},
        i'm now|also {_DOING}, i understand|apologize, ^ here's|here,
        here's|here what|the|a|my|how|are, ^ looking|checking,
        ^ now|next|first update|add|fix|run|check, full|complete|clear picture, my bad|mistake,
        sorry, ^ need to, ^ now also, i've been, ^ continuing, quick question,
        issues|things to fix""",
    # Sets out to look into something.
    "begins": "me|i'll check|look|explore|investigate|read|search|run|start|find|see",
    # Reports a routine success.
    "status": """remains $,
        tests|test|checks|everything|all|lint|build|ci pass|passes|passed|passing|green,
        tests|checks still|now|are pass|passing, lint|build|everything|tree is clean,
        lint|all clean, 0|no lint|issues|failures, compiles|builds cleanly|successfully,
        ^ committed|pushed|staged, and pushed|committed, pr|commit|branch created|updated,
        looks good|correct|great, ahead of origin, commits created|on, the output shows,
        applied cleanly, working tree, ready for|to review|merge|commit, unstaged,
        remaining untracked, force pushed, commits :, plan complete, lgtm""",
    # Concerns tests.
    "tests": """tests, assertion, assertions, coverage, test case|cases|file|files|helper|helpers,
        a|the|new|unit|integration test $|:|for|that|to|in|now,
        test fix|fixes|setup|harness|utilities, ^ test :""",
    # Concerns documents.
    "docs": "documentation, docs, readme, subsection, section, documented, changelog",
    # Concerns how the code is joined up, which the diff tells better.
    "plumbing": """helper, helpers, constant, constants, parameter, parameters, signature, struct,
        declared, callers, call site|sites, accept|take|pass _, wrapper function|functions""",
    # Concerns tidiness or paperwork.
    "chore": """updated the plan, created a|the plan, lint, linter, linter's, nolint, formatting,
        gofmt, typo, whitespace, unused, alignment, indentation, trailing newline|space, dead code,
        casing, imports, the|_|missing import, the|a|local variable, comment, comments, docstring,
        replied, review|pr comments|threads, pr description|body|title""",
    # Asks for the checks to be made green.
    "tidying": """lint, linter, linting, formatting, typo, fix test|tests, fix the test|tests|build,
        tests|test|build|ci failing, tests|test|build|ci is|are failing,
        merge conflict|conflicts""",
    # Asks to be taught.
    "lesson": "you explain, ^ explain, what does, what is|are a|an, the difference between",
    # Offers more work.
    "offer": """want me, you like|want|prefer, shall|should i, let me know, i can|could, happy to,
        feel free, up to you, your call, say the word""",
    # Hands the work over.
    "invites": "you can now, ^ now you, ^ try, should work|now",
    # Illustrates.
    "example": "^ example|examples, ^ for example|instance",
    # Says what someone should do.
    "advice": """^|: use|add|create|update|remove|change|move|make|check|try|run|set|pass|keep,
        you can|should|need, we need|can, needs to, should""",
    # Lists alternatives or examples.
    "option": """option, options, alternative, alternatives, alternatively, approaches, pros, cons,
        suggestion, suggestions, example, examples, scenario, nit, nits, minor, strengths,
        verification, ^ before|usage $""",
    # Concerns a slip made on the way.
    "stumble": """i'm not setting|passing|calling, i forgot|missed|introduced,
        is|are|was|were failing, the|this test|tests|test's|lint|linter, test expectation|setup,
        my change|edit|fix|test, compile|compilation error|errors, i was editing|using|running""",
    # Describes what is about to be changed.
    "outdated": "right now, currently, at the moment, ^ before|old :, current state|behavior|code",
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
    # Something that a gist does not hold.
    "points": """above, below, as follows, the following, like this|so, that one, the former|latter,
        this specific|line|code, bug|issue|problem is in|on|at|here, options|alternatives :, : this,
        option|approach|item|point|step|task 1|2|3|4|5|6|7|8|9|b|c, option a""",
    # Whatever the person was looking at.
    "unnamed": """this|that is fine|ok|the, remove|change|do|fix|revert this|that, give it,
        address|fix|do|skip 1|2|3|4|5""",
    # --- The exchange between the person and the agent.
    # Recommends, so that a yes can accept it.
    "proposal": """i|i'd recommend|suggest|propose, i would recommend|suggest, my recommendation,
        ^ recommendation|proposal|proposed, i'd go|use|keep|add|lean, ^ i'll, we should, i think we,
        fix|solution would|should be, the fix|solution is,
        simplest|cleanest|best|right|pragmatic fix|approach|option|solution|choice, want me to,
        shall|should i, like me to""",
    # Says yes.
    "assent": """^ yes|yeah|yep|yup|yea|y|ok|okay|sure|agreed|approved|lgtm|perfect|great|proceed,
        ^ go ahead|for, ^ do it|that, ^ please do, ^ sounds|looks good|great|right, ^ makes sense,
        ^ let's do|try it|that|this""",
    # Says no.
    "dissent": """^ no|nope|nah|wrong, ^ stop using|doing, not correct|right|true,
        that's wrong|incorrect, you're|are wrong, ^ revert|undo, please revert|undo,
        revert|undo that|this|it, still fails|failing|broken|happening, didn't|doesn't work|help,
        not what i""",
    # Rules something out.
    "forbids": """^|: don't|dont|never, ^|: do not, ^ no|and|but|also|please don't|dont|never,
        please do not, we|you|it|this|that shouldn't|mustn't, we|you|it|this|that should not|never,
        must not|never, i|we don't want, i|we do not want, ^ stop using|doing, from now on""",
    # Holds for the present step alone.
    "momentary": """don't|not change|fix|do|edit|implement anything, let me know, tell|show|give me,
        don't worry|know|think|see|understand|remember|mind, never mind, no worries|problem|idea,
        let's check|see|look|discuss|pause|continue|start|review|respond|talk|summarize,
        ignore this|that, a|the plan, first $|then, no thanks, do next, did not say""",
    # Lays down how things are to be.
    "directive": """let's, we should|shouldn't|must|decided|agreed|want|need, we don't|do want|need,
        i want|prefer, i'd like|prefer|rather, i don't want|like,
        ^ don't|never|always|use|keep|make, should always|never|be|not, we'll""",
    # Tells of the speaker's life.
    "personal": """i|we prefer|like|love|hate|live|work|own|use,
        i|we started|joined|moved|bought|got|went, i|we just|recently|finally,
        i've|we've been|decided, i'm|we're planning|going|moving|training|studying,
        i'm|am allergic|vegetarian|vegan, i have|had a|an|two|three, my favorite|favourite|name,
        yesterday, last|next week|weekend|month|year""",
    # Asks for a routine step.
    "errand": """commit, committing, push, pr, rebase, merge, continue, proceed, retry,
        begin|start with|by, subagent, run|rerun the|it|tests|lint, take|have a look, look at|into,
        check, investigate, explore, review, ready to, a|new branch""",
    # Drops something.
    "reversal": """instead of, rather than, reverted, revert, undo, undid, abandoned, scrap,
        removed, dropped, replaced, deleted, drop, remove, switched|moved|changed from, no longer,
        rolled back, backed out, got rid, switched|moved away""",
    # --- Work that is left.
    # Put off to another day.
    "postponed": """follow up|ups, followup, followups, fast follow,
        separate|later|future|another pr|ticket, is|are|as out of scope,
        future work|enhancement|improvement|iteration, for a future, known limitation,
        it|this|that|them for later, deferred for now, deferred to|until a|later, ^|: deferred $|:,
        revisit this|it|that|later, come back to it|this|that, follow on, postponed, backlog,
        leave|left|leaving|park|skip|skipped it|that|this|those for""",
    # Not done yet.
    "pending": """not yet, yet $, haven't|hasn't yet|been|tested|run|verified|pushed|committed,
        still need|needs|fails|fail|failing|open|missing|broken|pending|outstanding|unresolved,
        you'll|you need|have to, you will|still need, i couldn't|didn't|haven't,
        i could|did|have not, i was unable, i wasn't able, blocked on|by, waiting|waits for|on,
        ahead of origin, remains|remain open|unfixed|unresolved|to,
        remaining issue|issues|work|task|tasks|item|items|gap|step, ^ todo|remaining,
        next step|steps, untested, unverified, was|were not run|tested|verified,
        before merge|merging, left to do, needs|need|requires further|more investigation|work,
        i can't|cannot delete|remove|clean|push|access|verify|reproduce,
        tests|test|build|ci are|is still failing|red, worth filing|reporting""",
    # A heading over such work.
    "agenda": """next step|steps, ^ remaining|outstanding|deferred|todo|todos|unresolved|blockers,
        follow up|ups, open question|questions|items|issues, what's left|remaining|next, left to do,
        not done|addressed|implemented|fixed|yet, still open|pending|to|todo, future work,
        known issues|limitations""",
    # Denies that any is left.
    "settled": """no|nothing|none|zero remaining|open|left|outstanding|further|follow|more|blocking,
        all addressed|resolved|fixed|done, ^ no|nothing, don't need, as expected,
        up question|questions""",
    # Asks the person to choose.
    "asks": """which approach|option|one|direction|do|would|way, do|would you prefer,
        your call|preference, how do|would you""",
}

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
    for key in short.keys() & chain(words, pairwise(words)):
        cues.update(short[key])
        if key in long:
            spaced = f" {' '.join(words)} "
            cues.update([cue for phrase, cue in long[key] if phrase in spaced])
    return cues
