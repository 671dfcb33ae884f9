"""Lines and tables for the terminal. Text is shown as it is, never read as markup."""

import io
import json
import math
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from .._progress import progress_bar as progress_bar
from .._timing import describe_machine

# Wide enough that no piped line is folded.
_PIPED_WIDTH = 100_000
_MOST_WARNINGS = 5
_GAP = 2
# Control characters, line and paragraph separators, those that reorder the text around them, and
# code points that are not text, such as the surrogates that stand for a path's stray bytes.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u206f\ud800-\udfff\ufff9-\ufffb\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Escapes the characters with which a name in a model could drive or deceive the terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    """Like `printable`, for a text whose lines and tabs are meant."""
    return re.sub(r"[^\n\t]+", lambda match: printable(match[0]), text)


def line(text: str = "") -> None:
    print(printable(text))


def warn(messages: Sequence[str]) -> None:
    shown = list(messages[:_MOST_WARNINGS])
    if len(messages) > len(shown):
        shown.append(f"and {len(messages) - len(shown)} more")
    for message in shown:
        print("lowbit: warning:", printable(message), file=sys.stderr)


def as_json(value: object) -> None:
    print(json.dumps(_with_finite_numbers(value), indent=2, allow_nan=False))


def _with_finite_numbers(value: object) -> object:
    """JSON has no other numbers. Python's float() and JavaScript's Number() read these strings."""
    if isinstance(value, Mapping):
        return {key: _with_finite_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_finite_numbers(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    numeric: Collection[str] = (),
    optional: Sequence[str] = (),
) -> None:
    """Prints aligned columns; those whose heading is in `numeric` are set to the right. Those in
    `optional` are left out, in that order, while the terminal is too narrow."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    terminal = sys.stdout.isatty()
    # Given standard output, rich would exit with a status of its own if the pipe is closed.
    drawn = io.StringIO()
    console = Console(file=drawn, force_terminal=terminal, width=None if terminal else _PIPED_WIDTH)
    cells = [[Text(printable(cell)) for cell in row] for row in rows]
    widths = {
        index: max(len(heading), *(row[index].cell_len for row in cells), 0)
        for index, heading in enumerate(headings)
    }
    for heading in optional:
        if sum(widths.values()) + _GAP * (len(widths) - 1) > console.width:
            del widths[headings.index(heading)]
    grid = Table(box=None, pad_edge=False, header_style="bold cyan")
    for heading in (headings[index] for index in widths):
        grid.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    for row in cells:
        grid.add_row(*(row[index] for index in widths))
    console.print(grid)
    for text in drawn.getvalue().splitlines():
        print(text.rstrip())


def shape_text(shape: Iterable[int | str | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def duration_text(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def count_text(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def machine_text(threads: int) -> str:
    return f"{describe_machine()}, {count_text(threads, 'thread')}"


def size_text(size: int) -> str:
    if size < 1e6:
        return f"{size / 1e3:.0f} kB" if size >= 1e3 else f"{size} B"
    return f"{size / 1e6:.1f} MB" if size < 1e9 else f"{size / 1e9:.2f} GB"


def decibel_text(sqnr: float) -> str:
    return "exact" if sqnr == math.inf else f"{sqnr:.1f} dB"
