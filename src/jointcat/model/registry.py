"""Codes to structures."""

import re
from collections.abc import Callable

from jointcat.errors import ModelError
from jointcat.model.structure import Association, Structure
from jointcat.model.structures.dropout import Dropout
from jointcat.model.structures.gaussian import Gaussian
from jointcat.model.structures.independent import Independent
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary
from jointcat.model.structures.odds_ratio import OddsRatio
from jointcat.model.structures.propensity import Propensity
from jointcat.model.structures.saturated import Saturated

# Patterns are tried in order, whatever the letter case; a group is passed to the maker.
CODES: dict[str, Callable[..., Structure]] = {
    "saturated-symmetric": lambda: Saturated(symmetric=True),
    "saturated": Saturated,
    "gaussian-pairwise": lambda: Gaussian(likelihood="pairwise"),
    "gaussian-(ar1|unstructured|exchangeable)": Gaussian,
    "gaussian": Gaussian,
    "odds[-_]ratio": OddsRatio,
    "independen(?:t|ce)|i": Independent,
    "n-marginal": lambda: Necessary(marginal=True),
    "n": Necessary,
    r"l(\d*)": lambda classes: Latent(int(classes or 2)),
    "b": lambda: Propensity(letter="B"),
    "d": Propensity,
    "m([12]?)": lambda order: Markov(int(order or 1)),
}
_CHOICES = (
    "I, N, N-marginal, L, L3, B, D, M, M2, NL, NB, ND, NM, NM2, LM, NLM, saturated, saturated-symmetric, "
    "gaussian, gaussian-ar1, gaussian-unstructured, gaussian-pairwise or odds-ratio"
)

AssociationLike = str | Structure | Association


def resolve(association: AssociationLike, dropout: str | Dropout | None = None) -> Association:
    """The association that a code, a structure or a sum of structures stands for, with any dropout model."""
    if not isinstance(association, str | Structure | Association):
        raise ModelError(
            f"association must be {_CHOICES}, or an object such as Latent(), not {association!r}."
        )
    resolved = Association() + (_parse(association) if isinstance(association, str) else association)
    if dropout is None:
        return resolved
    return resolved + (dropout if isinstance(dropout, Dropout) else Dropout(dropout))


def _parse(code: str) -> Association:
    rest = code.strip().lower()
    parts: list[Structure] = []
    while rest or not parts:
        for pattern, make in CODES.items():
            if found := re.match(rf"(?:{pattern})[\s+]*", rest):
                parts.append(make(*found.groups()))
                rest = rest[found.end() :]
                break
        else:
            raise ModelError(f"Unknown association '{code}'. Choose {_CHOICES}.")
    return Association(tuple(parts))
