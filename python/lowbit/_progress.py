"""Showing the progress of long work in a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._quantizer.report import Progress, no_progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows the current stage on standard error, if nothing is piped, and clears it afterwards."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bars:

        def show(stage: str, done: int, total: int | None) -> None:
            for task in bars.tasks:
                if task.description != stage:
                    bars.remove_task(task.id)
            bar = bars.task_ids[0] if bars.tasks else bars.add_task(stage, total=total)
            bars.update(bar, completed=done, total=total)

        yield show


def in_lines(stage: str, done: int, total: int | None) -> None:
    """A line on standard error for each quarter of the work, where a bar cannot be drawn."""
    if total and 4 * done // total != 4 * (done - 1) // total:
        print(f"lowbit: {stage}: {done / total:.0%}", file=sys.stderr)
