"""Printing results as Markdown."""

from collections.abc import Mapping, Sequence

import lowbit
from lowbit._timing import describe_machine


def print_setting(peer_versions: Mapping[str, str]) -> None:
    versions = {"lowbit": lowbit.__version__, **peer_versions}
    print(f"{describe_machine()}; " + ", ".join(f"{n} {v}" for n, v in versions.items()) + "\n")


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_headings(headings: Sequence[str]) -> None:
    """The first column is set to the left, and the others, which hold figures, to the right."""
    print_row(headings)
    print_row(["---", *["---:"] * (len(headings) - 1)])
