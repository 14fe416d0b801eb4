"""The principle of marginality (Nelder 1977): a model holds every term that its interactions contain."""

from collections.abc import Mapping, Set
from typing import TypeVar

Term = TypeVar("Term")


def contained(factors: Mapping[Term, frozenset[str]]) -> dict[Term, set[Term]]:
    """The terms that each term contains. The intercept, which has no factors, is not counted among them."""
    return {
        term: {lower for lower, part in factors.items() if part and part < own}
        for term, own in factors.items()
    }


def may_drop(gone: Set[Term], model: Set[Term], needs: Mapping[Term, Set[Term]]) -> bool:
    """Whether no term that stays in the model needs one of those that go."""
    return all(needs[term].isdisjoint(gone) for term in model - gone)
