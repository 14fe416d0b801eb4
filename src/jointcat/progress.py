"""A progress bar on standard error, shown only at a terminal or in a notebook."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """The items, with a bar that advances as they come."""
    with _bar() as bar:
        yield from bar.track(items, total, description=description)


@contextmanager
def busy(description: str) -> Iterator[None]:
    """A moving bar for one piece of work whose length is not known."""
    with _bar() as bar:
        bar.add_task(description, total=None)
        yield


@contextmanager
def _bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    shown = console.file.isatty() or console.is_jupyter
    # Bars in several threads would restore each other's streams in any order.
    bar = Progress(
        console=console, transient=True, disable=not shown, redirect_stdout=False, redirect_stderr=False
    )
    # Older versions of rich write an empty line on stopping, even when disabled.
    with bar if shown else nullcontext():
        yield bar
