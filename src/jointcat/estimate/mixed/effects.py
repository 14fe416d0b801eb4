"""What the data say of each level's own effects, at given coefficients."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.mixed.crossed import Crossed
from jointcat.estimate.mixed.nested import Nested, joint_weights
from jointcat.model.kernels.conditional import BY_INPUTS, VALUE


def cumulants(likelihood: Nested, coefficients: Array) -> list[Array]:
    """For each factor, (4, levels, d) the first cumulants of the posterior of the effects on the user's columns."""
    problem = likelihood.problem
    roots = [factor.to_user @ factor.root(coefficients) for factor in problem.factors]
    found = [np.zeros((4, f.levels, len(f.to_user))) for f in problem.factors]
    mode = likelihood.search(coefficients) if isinstance(likelihood, Crossed) else None
    pulls = []
    for chunk, posterior in mode.posteriors if mode else likelihood.posteriors(coefficients, VALUE):
        weights = joint_weights(posterior, np.ones(len(chunk.weight)))
        for depth, (i, own, weight) in enumerate(zip(problem.exact, posterior.levels, weights, strict=True)):
            values = np.einsum("de,egk->gdk", roots[i], own.rule.nodes.reshape(-1, *weight.shape))
            mean = np.vecdot(values, weight[:, None])
            values -= mean[..., None]
            second, third, fourth = (np.vecdot(values**power, weight[:, None]) for power in (2, 3, 4))
            codes = problem.factors[i].codes[likelihood.firsts[depth][chunk.levels[depth][2]]]
            found[i][:, codes] = mean, second, third, fourth - 3 * second**2
            pulls.append(values * weight[:, None])
    if isinstance(likelihood, Crossed) and mode:
        inverse, inner, pull = likelihood.inverse(mode), problem.exact[0], np.concatenate(pulls)
        outer = [i for i in range(len(found)) if i != inner]
        for i, span in zip(outer, likelihood.spans, strict=True):
            index = np.arange(span.start, span.stop).reshape(found[i].shape[1:])
            found[i][0] = (mode.v + mode.step)[index] @ roots[i].T
            found[i][1] = np.einsum(
                "de,nef,df->nd", roots[i], inverse[index[..., None], index[:, None]], roots[i]
            )
        # An inner effect moves with the outer ones, which are uncertain too.
        codes = problem.factors[inner].codes[likelihood.firsts[0]]
        for groups, rows, covariance in likelihood.row_covariances(mode, inverse):
            slopes = pull[groups] @ mode.centred[rows].mT
            found[inner][1, codes[groups]] += np.vecdot(slopes @ covariance, slopes)
    return found


class Linearised:
    """The working linear mixed model, whose rows have the posterior means of their scores and information."""

    def __init__(self, likelihood: Nested, coefficients: Array) -> None:
        self.problem = problem = likelihood.problem
        m, first, second = len(problem.jacobian), [], []
        crossed = isinstance(likelihood, Crossed) and likelihood.search(coefficients)
        for chunk, posterior in (
            crossed.posteriors if crossed else likelihood.posteriors(coefficients, BY_INPUTS)
        ):
            weight = joint_weights(posterior, np.ones(len(chunk.weight)))[-1][
                posterior.levels[-1].level.of_row
            ]
            first.append([np.vecdot(weight, values) for values in posterior.terms.first[:m]])
            second.append(
                [[-np.vecdot(weight, values) for values in row[:m]] for row in posterior.terms.second[:m]]
            )
        self.score, self.information = np.concatenate(first, -1), np.concatenate(second, -1)
        """(m, rows) and (m, m, rows), by the rows' inputs."""
        self.loads = [factor.columns @ factor.root(coefficients) for factor in problem.factors]
        self.copies = [np.ones(factor.levels) for factor in problem.factors]
        """How many levels each one stands for."""
        for i in problem.exact:
            self.copies[i][problem.factors[i].codes] = problem.weight
        self.designs = []
        for factor, loads in zip(problem.factors, self.loads, strict=True):
            s, n, d = loads.shape
            index = np.broadcast_to(factor.codes[:, None] * d + np.arange(d), loads.shape)
            self.designs.append(sparse.csr_array((loads.ravel(), index.ravel(), d * np.arange(s * n + 1))))

    @cached_property
    def _precision(self) -> Any:
        s, design = len(self.loads[0]), sparse.hstack(self.designs, "csr")
        rows = [
            [sparse.diags_array(w * self.problem.weight) for w in row[:s]] for row in self.information[:s]
        ]
        prior = np.concatenate(
            [own.repeat(a.shape[-1]) for own, a in zip(self.copies, self.loads, strict=True)]
        )
        return (
            design.T @ sparse.block_array(rows, format="csr") @ design + sparse.diags_array(prior)
        ).tocsr()

    def solve(self, columns: Array) -> list[Array]:
        """The covariance of all the standard effects times `columns` (effects, k); by factor, as (levels, d, k)."""
        scale = sparse.diags_array(1 / self._precision.diagonal())
        solved = np.transpose(
            [cg(self._precision, own, rtol=tol.HALF_DIGITS, M=scale)[0] for own in columns.T]
        )
        parts = np.split(solved, np.cumsum([design.shape[1] for design in self.designs])[:-1])
        return [
            own.reshape(len(copies), -1, columns.shape[1])
            for own, copies in zip(parts, self.copies, strict=True)
        ]
