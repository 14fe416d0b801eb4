"""A mixed model's rows as flat arrays, and the coefficients that its likelihood is searched in.

Those are the margins' own, and then each factor's Cholesky root for uncorrelated columns of unit size. The
likelihood is smooth in them everywhere, so an sd of 0 or a correlation of 1 is an optimum like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.random_terms import nested_order
from jointcat.model.kernels.conditional import Respond, responses
from jointcat.model.links import LINKS
from jointcat.model.margins import Margins
from jointcat.model.structures.random_effects import RandomEffects

MAX_NESTED = 4
"""The most effects, over all the nested levels, that are integrated by quadrature."""


class Factor(NamedTuple):
    """A grouping factor."""

    codes: Array
    """(rows,) from 0, with none skipped."""
    columns: Array
    """(s, rows, d) how its effects shift the rows' inputs."""
    to_user: Array
    """(d, d) from those effects to the ones of the user's own columns."""
    free: tuple[Array, ...]
    """The rows and the columns of the root's free entries."""
    places: Array
    """Their places among the coefficients."""

    @property
    def levels(self) -> int:
        """How many there are."""
        return int(self.codes.max()) + 1

    def root(self, coefficients: Array) -> Array:
        """(d, d)"""
        root = np.zeros(self.to_user.shape)
        root[self.free] = coefficients[self.places]
        return root


@dataclass(frozen=True)
class Problem:
    """The rows, sorted by the levels of the `exact` factors."""

    margins: Margins
    y: Array
    count: Array | None
    cluster: Array
    """Each row's place among the study's distinct clusters."""
    weight: Array
    """Each row's cluster's."""
    offset: Array
    """(m, rows) the inputs at coefficients of 0."""
    jacobian: Array
    """(m, rows, p) their derivatives by the regression's coefficients."""
    design: Array
    """(columns, rows) the regression's standardised columns."""
    factors: list[Factor]
    exact: list[int]
    """The nested factors that quadrature integrates, from the outermost in."""

    @classmethod
    def of(
        cls,
        blocks: Blocks,
        margins: Margins,
        structure: RandomEffects,
        added: Callable[[Block], Array] | None = None,
    ) -> Self:
        """`added` gives the moves (k, f - 1, q, n) of further terms, whose coefficients follow the margins'."""
        present = [block.present.T for block in blocks]

        def flat(read: Callable[[Block], Array]) -> Array:
            parts = [
                read(block).swapaxes(-1, -2)[..., own] for block, own in zip(blocks, present, strict=True)
            ]
            return np.concatenate(parts, -1)

        sizes = np.concatenate([own.sum(1) for own in present])
        cluster, effects = np.repeat(np.arange(len(sizes)), sizes), structure.effects
        codes, exact = [cluster], [0]
        if len(structure.factors) > 1:
            codes = [flat(lambda b, i=i: b.columns[f"level {i}"]) for i in range(len(structure.factors))]  # type: ignore[misc]
            nested = nested_order(codes) if len(effects) <= MAX_NESTED else None
            exact = nested or [int(np.argmax([own.max() for own in codes]))]
        order = np.lexsort([codes[i] for i in reversed(exact)])

        def rows(read: Callable[[Block], Array]) -> Array:
            return flat(read).take(order, -1)

        y, x = rows(lambda b: b.y).astype(int), rows(lambda b: b.designs["margins"])
        shift = rows(lambda b: b.columns["offset"]) if "offset" in blocks[0].columns else np.zeros(len(y))
        moves = np.concatenate(
            [margins.loads.T[..., None] * x[margins.columns, None], [margins.slopes[:, None] * shift]]
        )
        if added:
            moves = np.concatenate([moves[:-1], rows(added), moves[-1:]])
        if margins.kind == "cumulative":
            start, end = (moves[:, cut.clip(0, margins.cuts - 1), np.arange(len(y))] for cut in (y - 1, y))
            moves = np.stack([start, end - start], 1)
        if margins.kind == "nominal":
            y = np.where(y == margins.reference, -1, y - (y > margins.reference))

        shifting, factors, first = margins.sign * rows(structure.shifting), [], len(moves) - 1
        for i, own in enumerate(codes):
            chosen = [e for e, effect in enumerate(effects) if effect.factor == i]
            block, predictor = np.array([(effects[e].block, effects[e].predictor) for e in chosen]).T
            loadings, tied = np.array([effects[e].loading for e in chosen]), block == block[:, None]
            squares = loadings @ loadings.T * tied * (predictor == predictor[:, None])
            to_user, free = np.linalg.inv(np.linalg.cholesky(squares).T), np.nonzero(np.tril(tied))
            columns = np.einsum("sen,ed->snd", shifting[:, chosen], to_user)
            factors.append(Factor(own[order], columns, to_user, free, first + np.arange(len(free[0]))))
            first += len(free[0])
        return cls(
            margins,
            y,
            rows(lambda b: b.count) if "count" in blocks[0].columns else None,
            cluster[order],
            np.concatenate([block.weight for block in blocks])[cluster[order]],
            moves[-1],
            np.ascontiguousarray(moves[:-1].transpose(1, 2, 0)),
            x,
            factors,
            exact,
        )

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return int(self.factors[-1].places[-1]) + 1

    @property
    def fixed(self) -> int:
        """How many of them are the regression's."""
        return int(self.jacobian.shape[-1])

    @cached_property
    def outer(self) -> list[Factor]:
        """The factors that are left to Laplace's method."""
        return [factor for i, factor in enumerate(self.factors) if i not in self.exact]

    def start(self, level_counts: Array) -> Array:
        """No effect of any covariate, and moderate spreads."""
        roots = [np.where(np.equal(*f.free), np.where(f.free[0] == 0, 0.8, 0.4), 0) for f in self.factors]
        return np.concatenate([self.margins.flat(level_counts), *roots])

    def valid(self, coefficients: Array) -> bool:
        """Whether the thresholds are in order at every row."""
        if self.margins.kind != "cumulative":
            return True
        count, cuts = self.margins.specific, self.margins.cuts
        gaps = np.diff(coefficients[: count * cuts].reshape(count, cuts)).T @ self.design[:count]
        return bool((gaps > 0).all())

    def attenuation(self, coefficients: Array) -> tuple[float, Array]:
        """About the population's predictors over these (Zeger, Liang and Albert 1988), and its gradient."""
        roots = coefficients * (np.arange(len(coefficients)) >= self.fixed)
        noise = LINKS[self.margins.link].variance * len(self.factors[0].columns)
        scale = float(1 + roots @ roots / noise) ** -0.5
        return scale, -(scale**3) * roots / noise

    def respond(self, coefficients: Array, rows: slice) -> Respond:
        """The log-probabilities of some rows."""
        inputs = self.offset[:, rows] + self.jacobian[:, rows] @ coefficients[: self.fixed]
        margins, count = self.margins, None if self.count is None else self.count[rows]
        return responses(margins.kind, margins.link, self.y[rows], margins.cuts, inputs, count)

    def reported(self, coefficients: Array, pairs: list[tuple[int, int]]) -> tuple[Array, Array]:
        """The model's theta, with standard deviations and these correlations; and its derivative (size, size)."""

        def root(values: Array) -> Array:
            result: Array = linalg.block_diag(*(f.to_user @ f.root(values) for f in self.factors))
            return result

        own, (i, j) = root(coefficients), np.array(pairs, int).reshape(-1, 2).T
        sd = np.linalg.norm(own, axis=1)
        # A correlation with an effect that does not vary means nothing, and is given as 0.
        inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)[:, None]
        unit, jacobian = own * inverse, np.eye(self.size)
        for place in range(self.fixed, self.size):
            move = root(np.eye(self.size)[place])
            by_sd = (unit * move).sum(1)
            turn = (move - unit * by_sd[:, None]) * inverse
            jacobian[self.fixed :, place] = np.r_[by_sd, (turn[i] * unit[j] + unit[i] * turn[j]).sum(1)]
        return np.r_[coefficients[: self.fixed], sd, (unit[i] * unit[j]).sum(1).clip(-1, 1)], jacobian
