from contextlib import ExitStack
from datetime import UTC, datetime
from threading import Thread

import httpx2
import pytest
from support import PATIENCE, Session, observe

from backstory.curate.mental_models import create_mental_model
from backstory.curate.observations import rules
from backstory.curate.supersede import supersede
from backstory.demo import SESSIONS
from backstory.distill.operations import distill
from backstory.home import Home
from backstory.local.repository import read_checkout
from backstory.recall.operations import recall
from backstory.reflect.operations import reflect_session
from backstory.retain.operations import import_, retain, retain_conversation
from backstory.web.local import LocalServer


@pytest.fixture
def back_end(home, request):
    in_database = getattr(request, "param", None) == "postgres"
    return Home(request.getfixturevalue("database") if in_database else None)


@pytest.fixture
def bank(back_end):
    return back_end.for_caller(bank="default")


@pytest.fixture
def example(back_end, bank):
    """The id of the gist about the double charge, among the bundled sessions."""
    import_(back_end, SESSIONS, project="billing")
    [gist] = [hit for hit in recall(bank).hits if "billed twice" in hit.title]
    return gist.id


@pytest.fixture
def rule(bank):
    for day, said in enumerate(["No, never amend commits.", "Never amend commits."], 1):
        converse(bank, f"rule-{day}", day, "Tidy the branch", "I amended the last commit.", said)
    distill(bank)
    [proposed] = rules(bank)
    return proposed.id


def converse(bank, session_id, day, *said):
    at = datetime(2026, 3, day, 12, tzinfo=UTC).isoformat()
    messages = [
        {"role": ("user", "assistant")[place % 2], "content": text, "timestamp": at}
        for place, text in enumerate(said)
    ]
    return retain_conversation(bank, messages, session_id=session_id, project="billing").id


@pytest.fixture
def hostile(bank, tmp_path):
    """Markup in everything that is remembered. Gives the pages that show some of it."""
    markup = '"><img src=/canary onerror=alert(1)><script>alert(1)</script>'
    text = (
        f"We decided to use zebra {markup} instead of mules.\n\n"
        "[zebra](javascript:alert(1)) [zebra](/canary) ![zebra](/canary) <http://127.0.0.1/canary>"
        '\n\n<iframe src="/canary"></iframe><style>*{background:url(/canary)}</style>\n\n'
        f"| zebra |\n|:-:|\n| {markup} |\n\n```html\n{markup}\n```\n\n`{markup}` {{{{ 7*7 }}}}"
    )
    session = Session(tmp_path, branch=markup).turn(f"Fix zebra {markup}", text)
    session.call(markup, {"command": markup}, markup, failed=True)
    session.assistant(f"Follow-up: feed the zebra {markup}").imported("--project", markup)
    gist = recall(bank).hits[0].id
    note = retain(
        bank, f"{text}\n\n## {markup}\nzebra", project=markup, metadata={markup: markup}
    ).id
    old = retain(bank, f"Mules {markup}", project=markup).id
    supersede(bank, old, note, markup)
    model = create_mental_model(bank, markup, f"zebra {markup}", project=markup).id
    reflection = reflect_session(bank, project=markup, save=True).id
    observe(f"Feed the zebra {markup}", triggers=[markup])
    asked = httpx2.QueryParams(project=markup, q=f"zebra {markup}", done="closed", id=markup)
    ids = [gist, f"{gist}:t2", f"{gist}:t3", note, model, reflection]
    return [
        *["", "timeline", "timeline?type=note", "search?q=zebra", "threads", "brief"],
        *["mental-models", "reflections", "rules", f"search?{asked}", f"threads?{asked}"],
        *(f"{page}/{id}" for page in ("show", "peek") for id in ids),
        *(f"{page}/{id}" for page in ("supersede", "forget") for id in (gist, note)),
    ]


@pytest.fixture
def serve():
    """Start what `backstory ui` does, in a thread."""

    def start(bank):
        server = LocalServer(bank)
        (thread := Thread(target=server.run)).start()
        stack.callback(thread.join, PATIENCE)
        stack.callback(server.stop)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def url(bank, serve):
    return serve(bank).url


def visiting(url):
    """It sends what a browser on our own page would."""
    return httpx2.Client(base_url=url, headers={"Origin": url.rsplit("/", 2)[0]}, timeout=PATIENCE)


@pytest.fixture
def client(url):
    with visiting(url) as client:
        yield client


@pytest.fixture
def started_in(bank, serve):
    """A client of the page that was started in this folder."""
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(
            visiting(serve(bank.for_caller(checkout=read_checkout(str(folder)))).url)
        )
