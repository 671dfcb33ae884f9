"""Printing results as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

import lowbit
from lowbit._timing import describe_machine


def setting(peer_versions: Mapping[str, str]) -> str:
    versions = {"lowbit": lowbit.__version__, **peer_versions}
    return f"{describe_machine()}; " + ", ".join(f"{n} {v}" for n, v in versions.items())


def table(headings: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> str:
    """The first column is set to the left, and the others, which hold figures, to the right."""
    return "\n".join(map(_row, [headings, ["---", *["---:"] * (len(headings) - 1)], *rows]))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.{1 if seconds < 1e-4 else 0}f}"


def bold_if(falls_short: bool, text: str) -> str:
    return f"**{text}**" if falls_short else text


def ratio(value: float, least: float = 1) -> str:
    return bold_if(value < least, f"{value:.2f}x")


def print_setting(peer_versions: Mapping[str, str]) -> None:
    print(setting(peer_versions) + "\n")


def print_row(cells: Sequence[str]) -> None:
    print(_row(cells), flush=True)


def print_headings(headings: Sequence[str]) -> None:
    print(table(headings), flush=True)
