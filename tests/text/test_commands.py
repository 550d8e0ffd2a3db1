import pytest

from backstory.text.commands import checks, has_own_status, program, runs_again


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("pytest -q", [("pytest -q", "test")]),
        (".venv/bin/pytest -q", [(".venv/bin/pytest -q", "test")]),
        (r".venv\Scripts\mypy src", [(r".venv\Scripts\mypy src", "typecheck")]),
        (
            "CI=1 .venv/bin/python -m pytest 2>&1 | tail",
            [("CI=1 .venv/bin/python -m pytest", "test")],
        ),
        (
            "cd a && go vet ./...; ./gradlew build",
            [("go vet ./...", "lint"), ("./gradlew build", "build")],
        ),
        ("# it's slow\ngo test -run 'A | B;' \\\n ./x", [("go test -run 'A | B;' ./x", "test")]),
        ("(cd web && npm test)", [("npm test", "test")]),
        ("git commit -m 'Mend it; make test passes'", []),
        ("cat > run.sh <<EOF\npytest\nEOF", []),
        ("make deploy && npm ci", []),
        ("cat pytest.ini", []),
    ],
)
def test_the_checks_of_a_line(line, found):
    assert checks(line) == found


def test_a_lines_program_leaves_out_what_only_looks_around():
    assert program("cd x && go test ./... | tail; git status") == "go test"
    assert program("DIR=$(go env GOPATH)\nls -la $DIR") == ""


def test_a_command_is_known_again_with_other_options():
    assert runs_again("cd x && go test ./a", "go test -v ./...")
    assert not runs_again("cd x && go test ./a", "cd x && go build ./a")


def test_a_pipe_hides_the_status_unless_it_is_quoted():
    assert has_own_status("go test -run 'A|B'")
    assert not has_own_status("go test | tail")
