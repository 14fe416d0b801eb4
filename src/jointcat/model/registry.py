"""The known structures: their codes, and their candidates for `analyze`."""

import re

from jointcat.errors import ModelError
from jointcat.model.shape import Shape
from jointcat.model.structure import Association, Structure
from jointcat.model.structures.dropout import Dropout, Mechanism, as_dropout
from jointcat.model.structures.gaussian import Gaussian
from jointcat.model.structures.independent import Independent
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary
from jointcat.model.structures.odds_ratio import OddsRatio
from jointcat.model.structures.propensity import Propensity
from jointcat.model.structures.saturated import Saturated

AssociationLike = str | Structure | Association

_KINDS: list[type[Structure]] = [
    Independent, Gaussian, OddsRatio, Markov, Necessary, Latent, Propensity, Saturated
]  # fmt: skip


def register(kind: type[Structure]) -> type[Structure]:
    """Make a structure of your own known by its code, and a candidate of `analyze`.

    An instance can be given to `fit`, `bayes`, `simulate` and ``analyze(associations=)`` without this.

    Parameters
    ----------
    kind : type
        A subclass of `Structure`.

    Returns
    -------
    type
        The same class, so that this function can decorate it.
    """
    if not (isinstance(kind, type) and issubclass(kind, Structure)):
        raise ModelError(f"register takes a subclass of jointcat.Structure, not {kind!r}.")
    _KINDS[:] = [*(known for known in _KINDS if known.__qualname__ != kind.__qualname__), kind]
    return kind


def candidates(shape: Shape) -> dict[Association, tuple[Association, ...]]:
    """Every association that suits data of this shape, after the cheaper ones that it builds on."""
    offered = {
        resolve(association).adapted(shape): tuple(resolve(code).adapted(shape) for code in builds_on)
        for kind in _KINDS
        for association, builds_on, _ in kind.candidates(shape)
    }
    suited: dict[Association, tuple[Association, ...]] = {}
    while ready := {
        a: parts for a, parts in offered.items() if a not in suited and set(parts) <= suited.keys()
    }:
        suited |= ready
    return suited


def contained(shape: Shape) -> dict[Association, list[Association]]:
    """For each of the `candidates`, the others that it contains or builds on, structure by structure."""
    suited = candidates(shape)
    below = {
        own: {part for inner in parts for part in inner.parts} | {*own.parts} for own, parts in suited.items()
    }
    for kind in _KINDS:
        for association, _, codes in kind.candidates(shape):
            cases = {part for code in codes for part in resolve(code).adapted(shape).parts}
            below.get(resolve(association).adapted(shape), set()).update(cases)
    for own, parts in suited.items():  # each comes after what it builds on
        below[own].update(*(below[inner] for inner in parts))
    return {own: [a for a in suited if a != own and set(a.parts) <= below[own]] for own in suited}


def resolve(association: AssociationLike, dropout: Mechanism | Dropout | None = None) -> Association:
    """The association that a code, a structure or a sum of structures stands for, with any dropout model."""
    if not isinstance(association, str | Structure | Association):
        raise ModelError(f"association must be a code or a structure, not {association!r}. {_CHOICES}")
    resolved = Association() + (_parse(association) if isinstance(association, str) else association)
    leaving = as_dropout(dropout)
    return resolved + leaving if leaving else resolved


_CHOICES = (
    "Choose one such as I, N, L, L3, B, D, M, M2, NL, LM, saturated, L-odds, M-odds, LM-odds, odds-ratio, "
    "gaussian, gaussian-nested or gaussian-slope; help(jointcat.fit) lists them all."
)


def _parse(code: str) -> Association:
    """Read from the left, taking the longest spelling each time."""
    spellings = {pattern: make for kind in _KINDS for pattern, make in kind.spellings().items()}
    rest, parts = code.strip().lower(), list[Structure]()
    while rest or not parts:
        matches = [(found, make) for pattern, make in spellings.items() if (found := re.match(pattern, rest))]
        if not matches:
            raise ModelError(f"Unknown association '{code}'. {_CHOICES}")
        found, make = max(matches, key=lambda match: match[0].end())
        parts.append(make(*found.groups()))
        rest = rest[found.end() :].lstrip(" +")
    return Association(tuple(parts))
