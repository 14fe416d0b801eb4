"""Margins and an association joined: one coefficient vector to each cluster's probability."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import block_diag

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block, Blocks
from jointcat.data.design import Design
from jointcat.data.study import Study, Table
from jointcat.errors import ModelError, listing
from jointcat.model.kernel import TINY, Condition, Kernel, Values
from jointcat.model.margins import Margins
from jointcat.model.scales import SCALES
from jointcat.model.shape import Shape, shape_of
from jointcat.model.structure import Association
from jointcat.model.structures.independent import Product
from jointcat.model.structures.random_effects import DESIGN as RANDOM
from jointcat.model.terms import Functional, Parameter, Term, Vjp, require_few, term_for


class Model:
    """The coefficients `theta` are the margins' and then each term's."""

    def __init__(
        self, margins: Margins, association: Association, shape: Shape, designs: Mapping[str, Design]
    ) -> None:
        self.margins, self.association, self.shape, self.designs = margins, association, shape, designs
        kernel: Kernel | None = None
        for part in reversed(association.parts):
            kernel = part.kernel(shape, kernel)
        self.kernel = kernel or Product()
        self.terms: dict[str, Term] = {
            slot.name: term_for(slot, designs, slot.name in part.needs.by_unit)
            for part in association.parts
            for slot in part.slots(shape)
        }
        ends = accumulate((len(term.parameters) for term in self.terms.values()), initial=margins.size)
        self.spans = {name: slice(*span) for name, span in zip(self.terms, pairwise(ends), strict=True)}
        self.parameters = [Parameter(name) for name in margins.names]
        self.parameters += [p for term in self.terms.values() for p in term.parameters]
        self.names = [p.name for p in self.parameters]

    @classmethod
    def of(cls, study: Study, association: Association) -> "Model":
        """The model of a study, once it is known to suit the data."""
        shape = shape_of(study)
        if shape.largest < 2 and association.parts:
            raise ModelError(
                f"Every cluster of {listing(study.spec.cluster)} has one response, so there is no association "
                "to estimate. Check cluster=, or use association='I'."
            )
        model = cls(Margins.of(study), association.adapted(shape), shape, study.designs)
        require_few(model.size)
        if twice := [name for name in model.margins.names if model.names.count(name) > 1]:
            raise ModelError(
                f"The covariate {listing(twice)} has the name of a parameter. Rename the column."
            )
        return model

    def using(self, association: Association) -> "Model":
        """The same margins with another association, whose covariates are among this one's."""
        return Model(self.margins, association, self.shape, self.designs)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.parameters)

    @property
    def conditional(self) -> bool:
        """Whether the regression describes the susceptible and not the population."""
        return any(part.conditional for part in self.association.parts)

    @cached_property
    def to_user(self) -> Array:
        """The matrix from theta to the reported parameters, each still on its `Parameter.scale`."""
        matrix: Array = block_diag(self.margins.to_user, *(term.to_user for term in self.terms.values()))
        return matrix

    @cached_property
    def limits(self) -> Array:
        """(2, size) the lowest and the highest theta."""
        return np.array([SCALES[p.scale].to(np.array(p.limits, float)) for p in self.parameters]).T

    def natural(self, theta: Array) -> tuple[Array, Array]:
        """The reported parameters, and their derivative (size, size) by theta."""
        values, slope = self.to_user @ theta, np.ones(self.size)
        # An effect that a constraint or a symmetry makes 0 would otherwise print as 5e-17.
        values[np.abs(values) < tol.LAST_DIGITS * np.abs(self.to_user).sum(1)] = 0
        for i, parameter in enumerate(self.parameters):
            values[i] = SCALES[parameter.scale].back(values[i])
            slope[i] = SCALES[parameter.scale].slope(values[i])
        if self.margins.lacking:
            outward = (self.margins.to_user @ self.margins.lacking.outward).round(6)
            values[np.flatnonzero(outward)] = np.inf * outward[outward != 0]
        return values, slope[:, None] * self.to_user

    def theta(self, margins: Array, values: Values) -> Array:
        """Coefficients for these margins and constant values; those not given are neutral."""
        own = [
            term.start(
                np.broadcast_to(values.get(name, term.slot.neutral), len(term.slot.tags)).astype(float)
            )
            for name, term in self.terms.items()
        ]
        return np.concatenate([margins, *own])

    def sized(self, blocks: Blocks) -> Blocks:
        """The blocks, cut smaller where the kernel needs much memory for each unit."""
        cells = 32 * BLOCK_CELLS / self.kernel.width
        return tuple(piece for block in blocks for piece in block.split(cells))

    def at(self, theta: Array, block: Block, nudge: Array | None = None) -> "State":
        """The model at coefficients (size,), or (size, n) for a set per cluster. `nudge` moves the predictors."""
        theta = theta.reshape(self.size, -1)
        eta = self.margins.predictors(theta[: self.margins.size], block)
        if nudge is not None:
            eta += nudge
        mu, vjp = self.margins.probabilities(eta)
        padding = ~block.present if block.row[-1].min() < 0 else None
        if padding is not None:
            mu *= ~padding
            mu[0] += padding
        made = {name: term.values(theta[self.spans[name]], block) for name, term in self.terms.items()}
        values, vjps = {k: v[0] for k, v in made.items()}, {k: v[1] for k, v in made.items()}
        if self.kernel.on_predictor:
            values["predictor"] = eta
        return State(self, block, mu, values, eta, padding, vjp, vjps)

    def drawn_states(self, theta: Array, table: Table, rng: np.random.Generator) -> Iterator["State"]:
        """The model in each block of a table, at a draw of any random effects."""
        parts = self.association.parts
        shifts = parts[0]._drawn(theta[self.margins.size :], table, rng) if parts else None
        for block in self.sized(table.clusters.blocks):
            if shifts is None:
                yield self.at(theta, block)
            else:
                state = self.at(theta, block, self.margins.sign * shifts[:, block.row])
                yield replace(state, values=state.values | {RANDOM: shifts[:, block.row]})

    def population(
        self, theta: Array, block: Block, susceptible: bool = False, eta: Array | None = None
    ) -> Array:
        """(f, q, n) the margins of everyone, or of the susceptible. Reads only `population_designs`.

        Any predictors `eta` stand in for the regression's.
        """
        theta, parts = theta.reshape(self.size, -1), self.association.parts
        eta = self.margins.predictors(theta[: self.margins.size], block) if eta is None else eta
        if parts and (spread := parts[0]._spread(theta[self.margins.size :], block)):
            return self.margins.averaged(eta, *spread)
        mu = self.margins.probabilities(eta)[0]
        for part in self.association.parts:
            values = {
                name: self.terms[name].values(theta[self.spans[name]], block)[0]
                for name in part.population_slots
            }
            mu = part.population(mu, values, susceptible)
        return mu

    @property
    def population_designs(self) -> list[str]:
        """The designs that marginal probabilities depend on."""
        slots = [name for part in self.association.parts for name in part.population_slots]
        return [name for name in ("margins", RANDOM, *slots) if name in self.designs]


@dataclass(frozen=True)
class State:
    """The margins and the association's values in one block."""

    model: Model
    block: Block
    mu: Array
    values: Values
    _eta: Array
    _padding: Array | None
    _vjp: Callable[[Array], Array]
    _term_vjps: dict[str, Vjp]

    def scores(self) -> tuple[Array, Array]:
        """Each cluster's log-likelihood (n,) and its derivative by theta (size, n)."""
        logp, _, scores = self.derivatives()
        return logp, scores

    def derivatives(self) -> tuple[Array, Array, Array]:
        """The log-likelihoods, and their derivatives by the predictors (f - 1, q, n) and by theta."""
        density = self.model.kernel.density(
            self.mu, self.values, self.block.evidence(len(self.mu)), self.block
        )
        by_eta = self._by_eta(density.by_mu)
        if self.model.kernel.on_predictor:
            by_eta += density.by_values["predictor"] * self.block.present
        own = [vjp(density.by_values[name]) for name, vjp in self._term_vjps.items()]
        return density.logp, by_eta, np.concatenate([self.model.margins.scores(by_eta, self.block), *own])

    def coupling(self) -> tuple[Array, list[Array]] | None:
        """The kernel's `_coupling`, by the predictors."""
        found = self.model.kernel._coupling(
            self.mu, self.values, self.block.evidence(len(self.mu)), self.block
        )
        return None if found is None else (self._by_eta(found[0]), [self._by_eta(v) for v in found[1]])

    def underflows(self) -> bool:
        """Whether a response is so unlikely that a kernel's floor would stand in for its probability."""
        if self.mu.min() > TINY:
            return False
        lost = (self.mu * self.block.evidence(len(self.mu))).sum(0) <= TINY
        # Not being susceptible explains a cluster at the lowest level, whatever its margins.
        return bool((lost & (self.block.y > 0).any(0) if self.model.conditional else lost).any())

    def margin_scores(self, by_mu: Array) -> Array:
        """From a derivative by mu to each cluster's by the margins' coefficients."""
        return self.model.margins.scores(self._by_eta(by_mu), self.block)

    def _by_eta(self, by_mu: Array) -> Array:
        by_eta = self._vjp(by_mu)
        if self._padding is not None:
            by_eta[:, self._padding] = 0
        return by_eta

    def log_probability(self, seen: Array) -> Array:
        """(n,) the log-probability that each unit takes a level in `seen` (f, q, n)."""
        # A level that a unit's scale lacks is impossible, and no kernel need handle that.
        possible = (self.mu * seen).sum(0) > 0
        if self.model.conditional:
            possible |= seen[0]
        logp = self.model.kernel.log_probability(self.mu, self.values, seen | ~possible, self.block)
        return np.where(possible.all(0), logp, np.log(TINY) * len(possible) + logp)

    def conditions(self) -> list[Condition]:
        """Everything that must be at least 0 for the distribution to be valid, besides `Model.limits`."""
        conditions = self.model.kernel.conditions(self.mu, self.values, self.block)
        room, levels = self.model.margins.room(self._eta)
        if len(levels):
            conditions.append(Condition(room, lambda i: f"P(level {levels[i[0]]}) = 0"))
        conditions += [
            Condition(self.values[name], lambda _: "a ratio's function reaches 0")
            for name, term in self.model.terms.items()
            if isinstance(term, Functional)
        ]
        return conditions
