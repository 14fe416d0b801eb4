"""The prior: independent factors, one for each free coefficient, whose product is cut to the valid region."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.errors import ModelError, listing
from jointcat.estimate.bayes import densities, distributions
from jointcat.estimate.likelihood.space import Space, parameter_index
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES
from jointcat.model.terms import Functional

COEFFICIENT_SD, ASSOCIATION_SD = 2.5, 1.0
_BY_LINK = {
    "logit": "uniform",
    "atanh": "uniform",
    "log": "standard logistic on the log scale",
    "identity": "standard logistic",
}


@dataclass(frozen=True)
class Prior:
    """A density of theta, and in words what each parameter was given."""

    factors: tuple[densities.Factor, ...]
    labels: Mapping[str, str]

    @classmethod
    def of(cls, model: Model, blocks: Blocks, space: Space, given: Mapping[str, Any] | None) -> "Prior":
        """The priors `given` by name, and the defaults for the rest."""
        if not isinstance(given, Mapping | None):
            raise ModelError("priors= is a dict by parameter name, such as {'tau': 'gamma(1, 1)'}.")
        named = {str(name): value for name, value in (given or {}).items()}
        alpha = named.pop("margins") if "margins" in named and "margins" not in model.names else None
        builder = _Builder(model, blocks, space)
        builder.add_named(named)
        builder.add_margins(alpha)
        builder.add_association()
        labels = {name: builder.labels.get(i, "set by a constraint") for i, name in enumerate(model.names)}
        return cls(tuple(builder.factors), labels)

    def at(self, theta: Array) -> tuple[float, Array]:
        """The log-density, up to a constant, and its gradient."""
        total, gradient = 0.0, np.zeros(len(theta))
        for factor in self.factors:
            value, slope = factor.at(factor.rows @ theta)
            total += value
            gradient += slope @ factor.rows
        return total, gradient

    def draw(self, space: Space, count: int, rng: np.random.Generator) -> Array:
        """(count, free) independent coefficients, valid or not."""
        rows = np.vstack([factor.rows for factor in self.factors])
        x = np.hstack([factor.draw(count, rng) for factor in self.factors])
        return np.linalg.solve(rows @ space.basis, (x - rows @ space.origin).T).T


@dataclass
class _Builder:
    """Hands out each free direction once, so that parameters made equal do not count their prior twice."""

    model: Model
    blocks: Blocks
    space: Space
    factors: list[densities.Factor] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)
    taken: list[Array] = field(default_factory=list)

    def _claim(self, indices: list[int], rows: Array, label: str) -> list[int]:
        """Those of the parameters whose row is not settled by the constraints and the priors so far."""
        claimed = []
        for i in indices:
            rest = rows[i] @ self.space.basis
            for direction in self.taken * 2:
                rest = rest - (rest @ direction) * direction
            if i not in self.labels and (size := np.linalg.norm(rest)) > tol.COLLINEAR * np.linalg.norm(
                rows[i]
            ):
                self.taken.append(rest / size)
                self.labels[i] = label
                claimed.append(i)
        return claimed

    def add_named(self, given: Mapping[str, Any]) -> None:
        """Priors by a parameter's name, and then by a group's, such as "tau" for every tau[a,b]."""
        model = self.model
        groups = {"coefficients": model.margins.varying}
        for i, parameter in enumerate(model.parameters):
            if parameter.tag is not None:
                groups.setdefault(parameter.slot, []).append(i)
        groups = {name: members for name, members in groups.items() if members and name not in model.names}
        for name in sorted(given, key=lambda name: name in groups):
            indices = groups.get(name) or [parameter_index(model.names, name)]
            frozen, label = distributions.scalar(name, given[name])
            parameter = model.parameters[indices[0]]
            ends = np.clip(frozen.support(), *parameter.limits)
            if not ends[0] < ends[1]:
                raise ModelError(
                    f"The prior {label} has no mass in the range of '{name}', from "
                    f"{parameter.limits[0]:g} to {parameter.limits[1]:g}."
                )
            if not (claimed := self._claim(indices, model.to_user, label)):
                raise ModelError(
                    f"The prior for '{name}' would have no effect: constraints or other priors settle it."
                )
            support = SCALES[parameter.scale].to(ends)
            self.factors.append(densities.Given(model.to_user[claimed], frozen, parameter.scale, support))

    def _add_slopes(self, slopes: list[int], sd: float) -> None:
        """Independent normals on the standardised columns; the marginal of that for any subset."""
        label = f"normal(0, {sd:g}) per standard deviation"
        if claimed := self._claim(slopes, self.model.to_user, label):
            rows = np.linalg.qr(self.model.to_user[claimed].T)[0].T
            self.factors.append(densities.Normal(rows, 0.0, sd))

    def add_margins(self, given: Any) -> None:
        """Dirichlet level probabilities: in each group of saturated margins, or else at the mean covariates."""
        margins, own = self.model.margins, np.eye(self.model.size)
        alpha = distributions.concentrations("dirichlet(1)" if given is None else given, len(margins.levels))
        label = f"level probabilities dirichlet({', '.join(f'{a:g}' for a in alpha)})"
        weights, everything = np.reshape(alpha, (-1, 1, 1)), list(range(margins.size))
        slopes = margins.varying
        intercepts = [i for i in everything if i not in slopes]
        if self._unsettled(everything) and (rows := self._patterns()) is not None:
            self._claim(everything, own, f"{label} in each group" if slopes else label)
            self.factors.append(densities.Dirichlet(rows, margins, weights, 0.0))
            return
        self._add_slopes(slopes, COEFFICIENT_SD)
        offset = margins.sign * _mean_offset(self.blocks)
        if intercepts and self._unsettled(intercepts):
            self._claim(intercepts, own, f"{label} at the mean covariates")
            self.factors.append(densities.Dirichlet(own[intercepts], margins, weights, offset))
        elif given is not None:
            raise ModelError(
                "A Dirichlet prior for 'margins' needs intercepts or thresholds, none of which has a "
                f"constraint or a prior of its own. The coefficients are {listing(margins.names)}."
            )
        elif rest := self._claim(intercepts, own, f"normal(0, {COEFFICIENT_SD:g}) at the mean covariates"):
            self.factors.append(densities.Normal(own[rest], -offset, COEFFICIENT_SD))

    def _unsettled(self, indices: list[int]) -> bool:
        """Whether these coefficients are all free, and without a prior."""
        trial = _Builder(self.model, self.blocks, self.space, [], dict(self.labels), list(self.taken))
        return trial._claim(indices, np.eye(self.model.size), "") == indices

    def _patterns(self) -> Array | None:
        """Rows that give the predictors at each distinct pattern of covariates, if those are all free."""
        margins = self.model.margins
        count = len(margins.design.kept)
        if margins.size != margins.cuts * count or self.blocks[0].offset is not None:
            return None
        x = np.hstack([block.designs["margins"][:, block.observed] for block in self.blocks])
        x = x[:, np.unique(x.round(9), axis=1, return_index=True)[1]]
        if x.shape[1] != count:
            return None
        rows = np.einsum("jg,ab->agjb", x, np.eye(margins.cuts)).reshape(margins.size, margins.size)
        return np.pad(rows, ((0, 0), (0, self.model.size - margins.size)))

    def add_association(self) -> None:
        """One weak prior for each link, on a constant or on an intercept at the mean covariates."""
        model, own = self.model, np.eye(self.model.size)
        for name, term in model.terms.items():
            link, indices = term.slot.link, range(model.size)[model.spans[name]]
            constants = [i for i in indices if model.parameters[i].tag is not None]
            intercepts = [i for i in indices if model.names[i].endswith(":Intercept")]
            others = [i for i in indices if i not in constants + intercepts]
            if isinstance(term, Functional):
                starts = term.given(np.zeros(len(indices)))
                for i in others:
                    start = starts[i - indices[0]]
                    self._add_text(i, f"t(3, {start:g}, {COEFFICIENT_SD * max(1, abs(start)):g})")
            else:
                self._add_slopes(others, COEFFICIENT_SD if link == "identity" else ASSOCIATION_SD)
            if link == "identity":
                for i in constants:
                    self._add_text(i, f"normal(0, {COEFFICIENT_SD:g})")
            linked = self._claim(intercepts, own, f"{_BY_LINK[link]} at the mean covariates")
            plain = self._claim(constants, own, _BY_LINK[link])
            if term.slot.linked:
                linked, plain = linked + plain, []
            if linked:
                self.factors.append(densities.Logistic(own[linked], 0.5 if link == "atanh" else 1.0))
            if plain and link == "log":
                self.factors.append(densities.LogLogistic(own[plain]))
            elif plain:
                self.factors.append(densities.Uniform(own[plain], term.slot.limits))

    def _add_text(self, i: int, prior: str) -> None:
        if self._claim([i], self.model.to_user, prior):
            frozen = distributions.scalar(self.model.names[i], prior)[0]
            self.factors.append(
                densities.Given(self.model.to_user[[i]], frozen, "identity", np.array(frozen.support()))
            )


def _mean_offset(blocks: Blocks) -> float:
    total = sum(0 if b.offset is None else (b.offset * b.observed).sum(0) @ b.weight for b in blocks)
    return float(total / sum(block.observed.sum(0) @ block.weight for block in blocks))
