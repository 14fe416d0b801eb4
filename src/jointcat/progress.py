"""A progress bar on standard error, shown only at a terminal or in a notebook."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


_DELAY = 1.0
"""Seconds. Quicker work shows no bar, so that a loop of fits does not flicker."""
_SHOWN = threading.Lock()
"""Held by the one piece of work that shows its bar; any work inside it shows none."""


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """The items, with a bar that advances as they come."""
    with busy(description, total) as advance:
        for item in items:
            yield item
            advance()


@contextmanager
def busy(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar for work of `total` steps, or a moving one where that is not known. Gives the function that steps it."""
    console = Console(stderr=True)
    if not ((console.file.isatty() or console.is_jupyter) and _SHOWN.acquire(blocking=False)):
        yield lambda: None
        return
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, timer = bar.add_task(description, total=total), threading.Timer(_DELAY, bar.start)
    timer.start()
    try:
        yield lambda: bar.advance(task)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
        _SHOWN.release()
