import random
import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.privacy.redact import also_redacting, redact, redact_within

# Assembled here, so that no scanner takes this file for a leak.
RANDOM = "".join(
    a + b + c for a, b, c in zip("qZwXeCrVtBnM", "739182645037", "LkJhGfDsApOi", strict=True)
)
WORD = "hunter" + "22"
BEGIN, END = (f"-----{mark} RSA PRIVATE " + "KEY-----" for mark in ("BEGIN", "END"))

KEYS = [
    *(start + RANDOM for start in ("sk-" + "ant-api03-", "sk_" + "live_", "gh" + "p_", "hf" + "_")),
    *(start + RANDOM for start in ("github" + "_pat_", "glp" + "at-", "xo" + "xb-", "AI" + "za")),
    *(start + RANDOM * 2 for start in ("pplx" + "-", "sb_" + "secret_", "1/" + "/0", "r8" + "_")),
    "AK" + "IA" + RANDOM[:16].upper(),
    f"ey{'J'}{RANDOM}.{RANDOM}.{RANDOM}",
]
AROUND_PASSWORDS = [
    "redis://:{}@cache:6379/0",
    "postgres://app:{}@db.internal/shop",
    "smtp://ana@example.com:{}@mail.example.com",
    "DB_PASSWORD={} make run",
    "export DB_PASS='{}'",
    '{{"password": "{}", "user": "ana"}}',
    '{{\\"password\\": \\"{}\\"}}',
    "db:\n  password: {}\n  port: 5432",
    "Server=db;Password={};Database=shop",
    "login --password {} --verbose",
    "curl -s -u ana:{} https://example.com",
    "mysql -u root -p{} shop",
    'password: str = "{}"',
    "DB_PASSWORD_PROD={}",
    "- name: DB_PASSWORD\n  value: {}",
    "<server><password>{}</password></server>",
    "CREATE USER app WITH PASSWORD '{}';",
    "ALTER USER app IDENTIFIED BY '{}';",
    "machine example.com login ana password {}",
    "openssl enc -d -pass pass:{} -in dump",
    "az login -u ana -p {}",
    'get(url, auth=("ana", "{}"))',
]
AROUND_TOKENS = [
    "Authorization: Basic {}",
    "curl -H 'authorization: Bearer {}' https://example.com",
    '{{"Authorization": "Token {}"}}',
    "X-Api-Key: {}",
    "STRIPE_KEY={}",
    'apiKey := "{}"',
    "AWS_SECRET_ACCESS_KEY={}",
    "client_secret = {}",
    "https://example.com/feed?access_token={}&page=2",
    "https://{}@example.com/shop.git",
    "https://hooks.slack.com/services/{}",
    "deploy --token={} now",
    "the API key is {}.",
    "the token for staging is {}",
    '{{"name": "API_TOKEN", "value": "{}"}}',
    "API_KEY_2={}",
    "client-key-data: {}",
    "gh secret set DEPLOY --body {}",
    "İstanbul 🎉 token: {}",
]
HARMLESS = [
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, session 22c7a3b6-7bc7-4c2b-bce8-09288a109efd",
    "password = request.form['password']",
    "connect(user=user, password=password)",
    "def login(password: str, token: Token | None = None):",
    'token = os.environ["GITHUB_TOKEN"]',
    "token := lexer.NextToken()",
    "api_key=settings.api_key",
    "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
    "API_KEY=<your key> API_KEY=your-api-key-here PASSWORD=$PASSWORD",
    "Authorization: Bearer $TOKEN",
    "max_tokens: 100000000, cache_key: 9fceb02d0ae598e9, CACHE_KEY=9fceb02d0ae598e9",
    "postgres://user:password@localhost:5432/db http://localhost:4873/@scope/name",
    "git@example.com:acme/shop.git ssh://git@example.com/shop",
    "--- PASS: TestRetry2 (0.01s)",
    "The password is stored in the keychain. 1Password: 2 vaults",
    "git checkout sk-fix-the-rounding-of-invoices",
    f"A key opens with {BEGIN} and closes with {END}.",
    "api(token=token).get_credits(name) or `get_token()`, token: `get_token()`",
    "def sign(private_key: Ed25519PrivateKey, token: AccessTokenT):\n    password: bool\n",
    'ACCESS_TOKEN = "X-Xet-Access-Token"',
    "authorization = base64.decodebytes(header)",
    "Give the --username and --password options. ssh://687fb701029421ae5549d998@example.com",
    "https://example.com/cache?key=9fceb02d0ae598e95dc970b74767f19372d61af8",
    "ssh-add <private key file>",
    "Wrap it in `<private>` to hide it.",
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_a_key_of_a_known_format_goes_wherever_it_stands(key):
    assert redact(f"Use {key}, or\\n{key}") == "Use [redacted], or\\n[redacted]"


@pytest.mark.parametrize("secret", [WORD, "sword" + "fish", "p@" + "ss!w0rd", RANDOM])
@pytest.mark.parametrize("around", AROUND_PASSWORDS)
def test_a_password_goes_and_its_surroundings_stay(around, secret):
    assert redact(around.format(secret)) == around.format("[redacted]")


@pytest.mark.parametrize("secret", [RANDOM, RANDOM.encode().hex()[:32]])
@pytest.mark.parametrize("around", AROUND_TOKENS)
def test_a_token_goes_and_its_surroundings_stay(around, secret):
    assert redact(around.format(secret)) == around.format("[redacted]")


def test_a_password_in_a_sentence_goes():
    assert redact(f"The password is {WORD}. Try it.") == "The password is [redacted]. Try it."


@pytest.mark.parametrize("around", ["ENV API_KEY {}", "Here is my token {}", "/maps?key={}&z=1"])
def test_a_plainly_random_value_goes_on_a_slighter_hint(around):
    text = f"https://example.com {around}"
    assert redact(text.format(RANDOM)) == text.format("[redacted]")


def test_hardly_a_random_secret_is_left_in_any_form_that_names_it():
    listed = (Path(__file__).parents[2] / "benchmarks/secret_forms.txt").read_text(encoding="utf-8")
    draw, alphabet = random.Random(0), string.ascii_letters + string.digits
    for forms, symbols, size in zip(
        listed.split("\n[keys]\n"), (string.punctuation, "+/"), (16, 32), strict=True
    ):
        for form in (line for line in forms.splitlines() if not line.startswith("# ")):
            form = form.replace("⏎", "\n").replace("⇥", "\t")
            secrets = ["".join(draw.choices(alphabet + symbols, k=size)) for _ in range(40)]
            left = [s for s in secrets if s[-7:-1] in redact(form.replace("§", s))]
            assert len(left) < 2, form


def test_each_column_of_passwords_goes():
    table = "user,old password,new password\n" + "ana,{0},{0}\n" * 30
    assert redact(table.format(WORD)) == table.format("[redacted]")


def test_cookies_go():
    assert redact(f"-H 'Cookie: sid={RANDOM}; theme=dark' -v") == "-H 'Cookie: [redacted]' -v"


@pytest.mark.parametrize("ending", [END, ""])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\n    "])
def test_a_private_key_goes_even_if_it_is_cut_short(newline, ending):
    block = newline.join([BEGIN, RANDOM, RANDOM, "Zm9v==", ending]).removesuffix(newline)
    assert redact(f"before {block}\n\nIs it valid?") == "before [redacted]\n\nIs it valid?"


def test_what_is_marked_private_goes():
    assert redact("a <private>b <private>c</private> d</private> e") == "a [redacted] e"
    assert (
        redact('a <private why="x">b\n\nc\n</private > d </private>') == "a [redacted] d </private>"
    )
    assert redact("a <private>b <private>c</private> d") == "a [redacted]"
    assert redact("a <PRIVATE>never closed") == "a [redacted]"


@pytest.mark.parametrize("text", HARMLESS)
def test_hashes_placeholders_and_code_are_left_alone(text):
    assert redact(text) == text


PIECES = [
    *KEYS[:3],
    *HARMLESS[:6],
    *(around.format(RANDOM) for around in AROUND_PASSWORDS + AROUND_TOKENS),
    *(BEGIN, END, "<private>", "</private>", "password=", '"', "\ud800"),
]


@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["", " ", "\n"]))
def test_redacting_twice_changes_nothing_more(pieces, joint):
    once = redact(joint.join(pieces))
    assert redact(once) == once


def test_a_field_goes_by_its_name_and_a_key_by_its_form():
    fields = {"db": {"password": [WORD, 12345678]}, KEYS[0]: 1, "max_token": 12345678}
    assert redact_within(fields | {"note": f"use token={RANDOM} here"}) == {
        "db": {"password": ["[redacted]", "[redacted]"]},
        "[redacted]": 1,
        "max_token": 12345678,
        "note": "use token=[redacted] here",
    }


@pytest.mark.parametrize("pattern", [r"[a-z]{7}", "red", r"\[\w+", r"(?=a)|acted"])
def test_a_users_pattern_never_eats_an_earlier_mark(pattern):
    with also_redacting([pattern]):
        assert redact("A [redacted] B") == "A [redacted] B"


@pytest.mark.parametrize(
    "text",
    [
        "- It works. [g8wpw2e17k:t12] [g8wpw2e17k:t13]",
        "See g8wpw2e17k and then ow85xycsf4.",
        "- Reset the password [g7k2m0wq1d:t4]",
    ],
)
def test_an_id_is_neither_a_secret_nor_the_name_of_one(text):
    assert redact(text) == text
