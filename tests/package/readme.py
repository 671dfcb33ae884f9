"""Runs the code blocks of a Markdown page in order, in one shell, as a reader would paste them.

| Block    | What happens                                                                       |
| `sh`     | Each line runs. Only `make` does not: it is asked whether the checkout has the goal. |
| `python` | The shell's `python` runs it.                                                      |
| `cpp`    | It is saved under the name in its first line, for a later `sh` block to compile.   |

A comment that ends a line with "prints TEXT" promises TEXT as a line of the output.
"""

import re
import shlex
from pathlib import Path

from commands import ROOT, CheckError, require, run

BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PROMISE = re.compile(r"(?:#|//) prints (.+)$", re.MULTILINE)
# `eval` keeps the shell's state, and lets a failure anywhere in `a && b` count.
PRELUDE = f"""
set -o pipefail
step() {{ eval "$1" || {{ echo "This failed: $1"; exit 1; }}; }}
make() {{ command make --dry-run --directory {shlex.quote(str(ROOT))} "$@" >/dev/null; }}
"""


def commands_of(language: str, code: str, page: str) -> list[str]:
    if language == "sh":
        return code.replace("\\\n", "").splitlines()
    if language == "python":
        return [f"python -c {shlex.quote(code)}"]
    if language == "cpp" and (name := re.match(r"// (\w+\.cpp)\n", code)):
        compiled = re.search(rf"^c\+\+ .* {re.escape(name[1])}\b", page, re.MULTILINE)
        require(compiled, f"no command compiles {name[1]}")
        return [f"printf %s {shlex.quote(code)} >{name[1]}"]
    raise CheckError(f"cannot run this block:\n{code}")


def run_page(page: str, folder: Path) -> None:
    blocks = BLOCK.findall(page)
    require(blocks and 2 * len(blocks) == page.count("```"), "no block, or a stray fence")
    commands = [command for block in blocks for command in commands_of(*block, page)]
    script = folder / "page.sh"
    script.write_text(PRELUDE + "".join(f"step {shlex.quote(each)}\n" for each in commands))
    output = run("bash", script, cwd=folder)
    for promise in PROMISE.findall(page):
        require(promise in output.splitlines(), f'nothing printed "{promise}":\n{output}')
