"""Lines and tables for the terminal. Text is shown as it is, never read as markup."""

import sys
from collections.abc import Collection, Iterable, Sequence

# Wide enough that no piped line is folded.
_PIPED_WIDTH = 100_000


def printable(text: str) -> str:
    """Escapes control characters, with which a name in a model could drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def line(text: str = "") -> None:
    print(printable(text))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, numeric: Collection[str] = ()
) -> None:
    """Prints aligned columns; those whose heading is in `numeric` are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold cyan")
    for heading in headings:
        grid.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    terminal = sys.stdout.isatty()
    console = Console(force_terminal=terminal, width=None if terminal else _PIPED_WIDTH)
    with console.capture() as capture:
        console.print(grid)
    for text in capture.get().splitlines():
        print(text.rstrip())


def shape_text(shape: Iterable[int | str | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def duration_text(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def count_text(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
