"""What a page shows when a part of it is too long, or cannot be made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from jointcat.errors import JointcatError
from jointcat.render.document import Element, Table, Text

MOST_ROWS = 40


def attempted(what: str, make: Callable[[], Iterable[Element]]) -> Iterator[Element]:
    """The blocks that can be made, and the reason in place of the rest."""
    try:
        yield from make()
    except JointcatError as error:
        yield Text(str(error), "absent", f"{what} could not be made.")


def shortened(table: Table) -> Iterator[Element]:
    """A table of estimates, cut where it would run over pages."""
    yield replace(table, rows=table.rows[:MOST_ROWS], kinds=table.kinds[:MOST_ROWS])
    if len(table.rows) > MOST_ROWS:
        yield Text(f"The other {len(table.rows) - MOST_ROWS:,} rows are in the CSV tables.", "note")
