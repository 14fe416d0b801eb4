"""A progress bar on standard error, shown only at a terminal or in a notebook."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """The items, with a bar that advances as they come."""
    console = Console(stderr=True)
    hidden = not (console.file.isatty() or console.is_jupyter)
    yield from track(items, description, total, console=console, transient=True, disable=hidden)
