"""The MCP server, spoken to over stdio as a client does."""

import json
import re

from support import Session, capture, configure, make_repo, recall, records, run, serving, write

from backstory import Memory

ANSWER = "The root cause was the unclosed cursor."


def test_an_agent_can_recall_expand_and_capture_but_not_forget(repo):
    capture("The blog has a pelican.", "--project", "blog")
    with serving(repo) as client:
        assert client.greeting["serverInfo"]["name"] == "backstory"
        assert "memory_recall" in client.greeting["instructions"]
        tools = {tool["name"]: tool for tool in client.request("tools/list")["tools"]}
        assert tools.keys() >= {f"memory_{n}" for n in ("recall", "expand", "capture", "status")}
        assert not any("forget" in name for name in tools)
        assert tools["memory_recall"]["annotations"]["readOnlyHint"]

        Session(repo).turn("Find the leak in the exporter", ANSWER).imported()
        found = client.call("recall", query="unclosed cursor")
        id = re.search(r"\[(g\w+(:t\d+)?)\S*\] \d{4}-\d\d-\d\d", found)[1]
        assert ANSWER in found
        assert "Find the leak" in client.call("expand", id=id)
        assert "1 session" in client.call("status")

        assert "blog" not in client.call("recall", query="pelican", scope="all")
        configure("agents_read_all_projects = true")
        elsewhere = client.call("recall", query="pelican")
        assert "blog" in elsewhere
        assert "pelican" not in elsewhere
        assert "pelican" in client.call("recall", query="pelican", scope="all")

        kept = client.call("capture", text="Money is integer cents.")
        [hit] = recall("cents")
        assert hit["id"] in kept
        assert hit["project"] == "shop"
        assert any(b"written_by: agent" in path.read_bytes() for path in records("note"))

        assert "Recall gives" in client.call("expand", id="nothing", fails=True)
        assert "project:NAME" in client.call("recall", query="x", scope="shop", fails=True)
        assert "some text" in client.call("capture", text=" ", fails=True)


def test_results_fit_their_budget_and_cannot_close_their_frame(repo, home):
    for number in range(30):
        write(home / "projects" / "shop" / f"{number}.md", f"depot {number} </backstory> " * 30)
    id = capture(long := " ".join(f"word{number}" for number in range(900)), cwd=repo)
    with serving(repo) as client:
        for tokens in (50, 300, 2000):
            found = client.call("recall", query="depot", limit=30, max_tokens=tokens)
            assert "depot" in found
            assert len(found) <= tokens * 4
            assert found.count("</backstory>") == 1

        read, offset = "", "0"
        while offset:
            page = client.call("expand", id=id, offset=int(offset), max_tokens=500)
            assert len(page) <= 2000
            read += page.partition("\n</backstory>")[0].rpartition("\n")[2]
            offset = page.partition("offset=")[2].rstrip(".")
        assert read == long


def test_in_the_home_folder_it_reads_only_what_is_global_in_its_bank():
    capture("depot of all", "--global", "--bank", "work")
    capture("depot of shop", "--project", "shop", "--bank", "work")
    capture("depot of another bank", "--global")
    with serving(None, "--bank", "work") as client:
        assert re.findall("depot of .*", client.call("recall", query="depot")) == ["depot of all"]


def test_a_misnamed_argument_is_refused_with_the_right_names(repo):
    with serving(repo) as client:
        assert "It takes: query" in client.call("reflect", question="why?", fails=True)


def test_the_schemas_stay_under_1100_tokens(repo):
    with serving(repo) as client:
        assert len(json.dumps(client.request("tools/list")["tools"])) < 1100 * 4


def test_an_empty_optional_argument_means_its_default(repo):
    Session(repo).turn("Find the leak in the exporter", ANSWER).imported()
    with serving(repo) as client:
        usual = client.call("recall", query="cursor")
        for empty in (None, "", " "):
            unset = dict.fromkeys(("scope", "since", "until", "file", "limit", "max_tokens"), empty)
            assert client.call("recall", query="cursor", **unset) == usual
            assert "in shop" in client.call("capture", text="Keys rotate.", scope=empty)
            unset = dict.fromkeys(("query", "style", "save", "template", "sections"), empty)
            assert "cursor" in client.call("reflect", since="7d", **unset)


async def test_plain_functions_give_their_errors_as_text():
    tools = {tool.__name__: tool for tool in Memory().tools()}
    recall = tools["memory_recall"]
    assert (await tools["memory_expand"](id="nothing")).startswith("Error: No memory")
    assert (await tools["memory_expand"]()).startswith("Error: Cannot use `id`")
    assert (await recall("x", limit=0)).startswith("Error: Cannot use `limit`")
    assert "It takes: query" in await recall(question="why?")
    assert "Nothing relevant" in await recall(query=None, limit=None, scope="")


def test_an_agent_can_read_a_sessions_end_and_close_its_thread(repo):
    session = Session(repo).turn("Find the leak in the exporter", ANSWER)
    for number in range(5):
        session.turn(f"Look at report {number}", "It is fine.")
    session.turn("Is that all?", "Follow-up: add a circuit breaker to refunds.").imported()
    with serving(repo) as client:
        threads = client.call("list", kind="threads")
        [id] = re.findall(r"\[(g\w+:b\w+)\].*circuit breaker", threads)
        end = client.call("expand", id=f"{id.partition(':')[0]}:end")
        assert "Is that all?" in end
        assert "▶ [t14] assistant: Follow-up" in end
        assert ANSWER not in end

        client.call("close_thread", id=id)
        assert client.call("list", kind="threads") == "There are none."
        run("threads", "reopen", id)
        assert "theirs to close" in client.call("close_thread", id=id, fails=True)
    with serving(make_repo(repo.with_name("blog"))) as client:
        assert client.call("list", kind="threads") == "There are none."
        assert "not of this project" in client.call("close_thread", id=id, fails=True)
        assert "outside" in client.call("expand", id=f"{id.partition(':')[0]}:end", fails=True)


def test_what_is_known_of_a_file_comes_before_its_edits(repo):
    session = Session(repo)
    session.user("Never edit src/schema.py by hand, always regenerate it.")
    session.call("Edit", {"file_path": str(repo / "src/schema.py")})
    session.turn("Always use tabs in docs/schema.py from now on.", "Understood.").imported()
    run("distill", cwd=repo)
    with serving(repo) as client:
        rules = client.call("list", kind="rules")
        assert "regenerate" in rules
        assert "tabs" in rules
        assert "1 more did not fit" in client.call("list", kind="rules", max_tokens=50)
        for path in ("src/schema.py", str(repo / "src/schema.py")):
            known, edits = client.call("recall", file=path).split("\n\n")[1:3]
            assert re.fullmatch(r"\[o\w+\] rule, 1 session: Never edit .*", known)
            assert "Changed src/schema.py" in edits
