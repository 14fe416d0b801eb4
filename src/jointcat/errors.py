"""The errors, warnings and notices that users see."""

import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from sys import _getframe
from typing import Self


class JointcatError(Exception):
    """Base of every error that a user can cause."""


class DataError(JointcatError):
    """The data cannot be used as they stand."""


class ModelError(JointcatError):
    """The model or an option is wrong, or does not suit the data."""


class LimitError(JointcatError):
    """The request is over a stated size limit."""


class JointcatWarning(UserWarning):
    """Base of every warning."""


class DataWarning(JointcatWarning):
    """Part of the data or of the formula could not be used."""


class ConvergenceWarning(JointcatWarning):
    """The estimates are not a unique, finite optimum."""


class DistortedMarginsWarning(JointcatWarning):
    """The regression is biased, or may be: by its association, or by who was seen."""


class ReplicateWarning(JointcatWarning):
    """Some replicates of a bootstrap or a simulation failed."""


_WARNINGS: dict[str, type[JointcatWarning]] = {
    "aliased": DataWarning,
    "empty-level": DataWarning,
    "merged-labels": DataWarning,
    "odd-label": DataWarning,
    "empty-unit": DataWarning,
    "not-estimable": DataWarning,
    "not-converged": ConvergenceWarning,
    "not-identified": ConvergenceWarning,
    "separation": ConvergenceWarning,
    "unbounded": ConvergenceWarning,
    "working-indefinite": ConvergenceWarning,
    "few-clusters": DataWarning,
    "few-degrees": DataWarning,
    "unsettled": DistortedMarginsWarning,
    "distorted-margins": DistortedMarginsWarning,
}


class Notice(str):
    """A sentence about a result. It is a string, with a tag for programs to test.

    Parameters
    ----------
    kind : str
        A stable tag, such as "boundary" or "separation". It becomes the attribute `kind`.
    text : str
        The sentence, whose wording may change between versions.

    Examples
    --------
    >>> import jointcat as jc
    >>> notice = jc.Notice("boundary", "The optimum is on an edge.")
    >>> notice.kind, "edge" in notice
    ('boundary', True)
    """

    kind: str

    def __new__(cls, kind: str, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.kind = kind
        return notice

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.kind, str(self))


def warn(notices: Iterable[Notice]) -> None:
    """Raise, at the user's own line, a warning for each notice that should not wait for a summary."""
    package, depth = str(Path(__file__).parent), 1
    while _getframe(depth).f_code.co_filename.startswith(package):
        depth += 1
    for notice in notices:
        if notice.kind in _WARNINGS:
            warnings.warn(str(notice), _WARNINGS[notice.kind], stacklevel=depth + 1)


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values for a message, cut short when there are many."""
    shown = [f"'{v}'" if isinstance(v, str) else str(v) for v in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
