"""Install backstory into .venv beside this file, then set it up or test it.

python3 install.py [--yes ...]   runs `backstory setup` with those options
python3 install.py --test        runs the linters, the type checker and the tests
"""

import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
PIP_INSTALL = ("python", "-m", "pip", "install", "-q", "--disable-pip-version-check")
LINTERS = (
    ("ruff", "check"),
    ("ruff", "format", "--check"),
    ("mypy",),
    ("mypy", "--platform", "win32", "--cache-dir", ".mypy_cache/win32"),
    ("lint-imports",),
)


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([str(BIN / program), *arguments], cwd=ROOT):
        sys.exit(status)


def install(extras: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this is where an older one is turned away)
        sys.exit("backstory needs Python 3.11 or later. Run this file with a newer Python.")
    if not any(BIN.glob("pip*")):
        venv.create(BIN.parent, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing backstory into {BIN.parent} ...", file=sys.stderr)
    run(*PIP_INSTALL, "--prefer-binary", "-e", f".{extras}")
    # It is left out where it had no wheel, but may have one by now. `status` tells if it has not.
    program, *arguments = PIP_INSTALL
    subprocess.run([BIN / program, *arguments, "onnxruntime>=1.20,<2"], capture_output=True)


def main(arguments: list) -> None:
    if arguments == ["--test"]:
        install("[dev]")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda linter: run(*linter), LINTERS))
        run("pytest", "-n", "auto", "--dist", "worksteal")
    else:
        install("")
        print(f"The command is {BIN / 'backstory'}; put it on your PATH.\n", file=sys.stderr)
        run("backstory", "setup", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
