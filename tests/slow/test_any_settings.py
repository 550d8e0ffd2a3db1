"""Setup and uninstall leave a client's settings as they were, however they are laid out."""

import json
import tomllib

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from setup.test_uninstall import ALL, CLAUDE, CONFIG, GEMINI, OPENCODE, THEIRS, read, write

from backstory.setup.plan import plan_setup, plan_uninstall


def some(**members):
    return st.fixed_dictionaries({}, optional=members)


WORDS = st.text('aé🎉 /*"\\,]}#', max_size=6)
GROUPS = st.lists(st.just({"hooks": [THEIRS]}) | st.just({"hooks": []}), max_size=2)
SETTINGS = some(
    hooks=some(SessionStart=GROUPS, Stop=GROUPS, BeforeAgent=GROUPS, Other=GROUPS),
    permissions=some(allow=st.lists(WORDS | st.just("mcp__backstory"), max_size=2)),
    mcpServers=some(notes=some(command=WORDS)),
    theme=WORDS,
)
GAPS = st.sampled_from(["", "", " ", "\n", "\n\t", " \n\n  ", ' // a, "b} \n', "/* ], \n */"])
TOML_PARTS = [
    "\n",
    "# [mcp_servers.backstory] isn't here\n",
    '[mcp_servers.notes]\ncommand = "é]" # "\n',
    "  [ mcp_servers . 'a=b' ]\nargs = [\n  [1], # ]\n]\n",
    '[a]\ntext = """\n[mcp_servers.backstory]\n\\""" """"\n',
    "[b]\ntext = '''it's\n[''' \n",
    "[[c]]\nd = { e = '}' }\n",
]


def laid_out(value, gap, comma=""):
    """JSON with white space or a comment wherever one can go."""
    if isinstance(value, dict):
        members = (f'{gap()}"{key}":{laid_out(child, gap, comma)}' for key, child in value.items())
        return f"{gap()}{{{','.join(members)}{comma * bool(value)}{gap()}}}{gap()}"
    if isinstance(value, list):
        return f"{gap()}[{','.join(laid_out(child, gap) for child in value)}{gap()}]{gap()}"
    return gap() + json.dumps(value, ensure_ascii=False) + gap()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])  # each example cleans up
@given(st.data(), st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))
def test_setup_then_uninstall_restores_the_bytes(home, data, bom, newline):
    value = data.draw(SETTINGS)
    tidy = json.dumps(value, indent=data.draw(st.sampled_from([None, 0, 2, 4, "\t"])))
    toml = "".join(data.draw(st.lists(st.sampled_from(TOML_PARTS), unique=True)))
    texts = {
        CLAUDE: tidy,
        GEMINI: laid_out(value, lambda: data.draw(GAPS)),
        OPENCODE: laid_out({"mcp": value}, lambda: data.draw(GAPS), comma=","),
        CONFIG: toml.removesuffix(data.draw(st.sampled_from(["", "\n"]))),
    }
    texts = {path: bom + text.replace("\n", newline) for path, text in texts.items()}
    for path, text in texts.items():
        write(path, text)

    plan = plan_setup(ALL, home)
    plan.apply()
    assert plan.problems == []
    assert tomllib.loads(CONFIG.read_text("utf-8-sig"))["mcp_servers"]["backstory"]["args"]
    assert json.loads(CLAUDE.read_bytes())["hooks"]["SessionEnd"]
    plan_uninstall(home).apply()

    assert {path: read(path) for path in texts} == texts
