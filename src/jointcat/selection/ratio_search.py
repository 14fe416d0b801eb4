"""The equalities between dependence ratios that selection may impose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.joint import Model
from jointcat.model.structures.markov import pair_levels, pair_tags
from jointcat.model.terms import Parameter

Equalities = frozenset[str]
MOST_FITTED = 10
"""How many of the open equalities a step fits: those with the smallest Wald statistics."""


@dataclass(frozen=True)
class RatioSearch:
    """A model is a set of equalities, added to the fit's own constraints."""

    fit: LikelihoodRecord
    candidates: dict[str, tuple[int, int] | None]
    """Each equality, with the positions of its two ratios unless the user stated it."""
    release: bool
    """Whether an equality that was imposed may be lifted again."""

    @classmethod
    def of(cls, fit: LikelihoodRecord, ratios: bool | str | Sequence[str], release: bool) -> Self:
        """`ratios` is True for any two of one order, "symmetric" for mirror images, or a list of constraints."""
        model = fit.model
        if ratios is True or ratios == "symmetric":
            pairs = _same_order(model) if ratios is True else _mirrored(model)
            if not pairs:
                raise ModelError(
                    f"The association {fit.model.association.code} has no two {'' if ratios is True else 'mirrored '}"
                    "dependence ratios to make equal. Fit M, M2 or saturated without covariates on tau, or list "
                    "constraints in ratios=."
                )
            return cls(fit, {f"{model.names[i]} = {model.names[j]}": (i, j) for i, j in pairs}, release)
        stated = [ratios] if isinstance(ratios, str) else ratios
        if not isinstance(stated, list | tuple) or not stated or not all("=" in str(text) for text in stated):
            raise ModelError(f"ratios= takes True, 'symmetric' or a list of constraints, not {ratios!r}.")
        for text in stated:
            Space.of(model, [*fit.constraints, text])
        return cls(fit, dict.fromkeys(stated), release)

    def fitted(self, equalities: Equalities) -> LikelihoodRecord:
        """The fit of a model."""
        fit, association = self.fit, self.fit.model.association
        constraints = [*fit.constraints, *(text for text in self.candidates if text in equalities)]
        # A constraint can change which optimum of a mixture is best, so those get all their starts.
        warm = len(association.parts) == 1 and "tau" in fit.model.terms and not fit.status.at_boundary
        return fit.of(fit.study, association, constraints, fit.covariance, fit.theta if warm else None)

    def moves(self, equalities: Equalities, fit: LikelihoodRecord) -> Iterator[tuple[str, Equalities]]:
        """The models one step from `fit`, which has these equalities."""
        basis, to_user = Space.of(fit.model, fit.constraints).basis, fit.model.to_user
        # Ratios that are equal already share a row of the basis, and so make the same move.
        group = np.unique((to_user @ basis).round(9), axis=0, return_inverse=True)[1]
        wald: dict[frozenset[int], tuple[float, str]] = {}
        for text, pair in self.candidates.items():
            if text in equalities:
                if self.release:
                    yield f"free {text}", equalities - {text}
            elif pair is None:
                if self._binds(fit, text):
                    yield text, equalities | {text}
            elif len(key := frozenset(group[list(pair)].tolist())) == 2 and key not in wald:
                gap = to_user[pair[0]] - to_user[pair[1]]
                wald[key] = (
                    (gap @ fit.theta) ** 2 / (gap @ fit.estimate.inverse_information @ gap + tol.ROUNDING),
                    text,
                )
        for _, text in sorted(wald.values())[:MOST_FITTED]:
            yield text, equalities | {text}

    @staticmethod
    def _binds(fit: LikelihoodRecord, text: str) -> bool:
        """Whether a constraint neither follows from the fit's own nor contradicts them."""
        try:
            return Space.of(fit.model, [*fit.constraints, text]).size < fit.n_params
        except ModelError:
            return False


def _ratios(model: Model) -> dict[int, Parameter]:
    return {i: p for i, p in enumerate(model.parameters) if p.slot.startswith("tau") and p.tag is not None}


def _same_order(model: Model) -> list[tuple[int, int]]:
    def order(parameter: Parameter) -> int:
        if model.association.parts[-1].code.startswith("saturated") and len(model.shape.positions) > 2:
            return str(parameter.tag).count(",") + 1
        return 3 if parameter.slot == "tau123" else 2

    return [(i, j) for (i, a), (j, b) in combinations(_ratios(model).items(), 2) if order(a) == order(b)]


def _mirrored(model: Model) -> list[tuple[int, int]]:
    """tau[a,b] with tau[b,a], at the same step where the chain is not stationary."""
    places, tags = {}, pair_tags(model.shape)
    for i, parameter in _ratios(model).items():
        tag = str(parameter.tag)
        step, _, pair = tag.partition(",") if tag.startswith("step=") else ("", "", tag)
        if pair in tags:
            places[step, *pair_levels(pair, model.shape)] = i
    return [(i, j) for (step, a, b), i in places.items() if i < (j := places.get((step, b, a), -1))]
