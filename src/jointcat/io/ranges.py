"""Several columns named at once, by a pattern such as `tooth*` or a range such as `s1:s96`."""

import re
from fnmatch import fnmatchcase

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.names import position
from jointcat.io.spelling import fold

SEVERAL = re.compile(r"[:*?\[]")
"""What shows a range or a pattern."""


def positions(frame: pd.DataFrame, name: str) -> list[int]:
    """Where the columns are that `name` stands for. A column of that very name comes first."""
    try:
        return [position(frame, name)]
    except DataError:
        if not SEVERAL.search(str(name)):
            raise
    if name.count(":") == 1 and not re.search(r"[*?]", name):
        return _range(frame, *(position(frame, end.strip()) for end in name.split(":")))
    return _matching(frame, name)


def _parts(name: object) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The words of a name, and the numbers between them."""
    pieces = re.split("([0-9]+)", fold(name))
    return tuple(pieces[::2]), tuple(map(int, pieces[1::2]))


def _range(frame: pd.DataFrame, first: int, last: int) -> list[int]:
    """Ends that differ in one number count through it, since y1, x1, y2, x2 and y1, y10, y2 are both common."""
    parts = [_parts(name) for name in frame.columns]
    (words, low), (last_words, high) = parts[first], parts[last]
    found = list(range(first, last + 1))
    if words == last_words and sum(a != b for a, b in zip(low, high, strict=True)) == 1:
        found = [
            j
            for j, (own, numbers) in enumerate(parts)
            if own == words and all(a <= n <= b for a, n, b in zip(low, numbers, high, strict=True))
        ]
        found.sort(key=parts.__getitem__)
    if not found:
        start, end = frame.columns[[first, last]]
        raise DataError(
            f"The range '{start}:{end}' runs backwards. Write '{end}:{start}', or list its columns."
        )
    return found


def _matching(frame: pd.DataFrame, pattern: str) -> list[int]:
    """In the frame's order, or by number where the names differ in nothing else."""
    parts = {
        j: _parts(name) for j, name in enumerate(frame.columns) if fnmatchcase(fold(name), fold(pattern))
    }
    if not parts:
        raise DataError(
            f"No column is named '{pattern}', or matches it. The columns are {listing(frame, 40)}."
        )
    fewest = min(len(numbers) for _, numbers in parts.values())
    numbered = [j for j, (_, numbers) in parts.items() if len(numbers) > fewest]
    if numbered:
        # As when s* is meant for s1 to s96, and takes sex too.
        others = frame.columns[[j for j in parts if j not in numbered]]
        raise DataError(
            f"The pattern '{pattern}' matches {listing(others, 4)} as well as numbered columns such as "
            f"'{frame.columns[numbered[0]]}'. Narrow it, with [0-9] for a digit, or give a range as FIRST:LAST. "
            "List any other column beside it."
        )
    alike = len({words for words, _ in parts.values()}) == 1
    return sorted(parts, key=parts.__getitem__) if alike else list(parts)
