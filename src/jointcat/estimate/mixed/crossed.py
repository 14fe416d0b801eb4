"""The likelihood of crossed factors: quadrature over one, given the others, and Laplace's method over those.

Laplace's method fails where a level has few rows, so that factor is the one integrated exactly. With v the other
factors' standard normal effects and h(v) the log of what is left to integrate, the log-likelihood is
h - log det(H) / 2 at the mode of h, where H is its curvature. The derivatives of h are posterior means and
covariances of the rows' scores (Louis 1982). The gradient follows the mode and the determinant too.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import LimitError
from jointcat.estimate.mixed.nested import Chunk, Feature, Nested, Point, derivatives
from jointcat.estimate.mixed.problem import Problem
from jointcat.model.kernels.conditional import THIRD, VALUE
from jointcat.model.kernels.quadrature import Posterior, Rule

MAX_OUTER = 5000
"""Effects under Laplace's method, whose curvature is a dense matrix."""
_PAIRS = 2**18
_AT_MODE = 1e-7


class Mode(NamedTuple):
    """The inner integrals at one value of the outer effects, and Newton's step from there."""

    v: Array
    root: Any
    """The sparse matrix from v to the effects."""
    posteriors: list[tuple[Chunk, Posterior]]
    logs: Array
    mean: Array
    """(rows,) the derivative by each row's shift, times its weight."""
    centred: Array
    """(rows + 1, nodes) the rows' scores less their means, and a row of 0 for padding."""
    curvature: Array
    """Of the inner integrals, by the effects."""
    cholesky: Array
    step: Array
    left: float
    """Twice what the step would gain."""


class Crossed(Nested):
    """The likelihood. Each evaluation begins at the mode that the last one foretells."""

    def __init__(self, problem: Problem, steps: Sequence[int] | None = None) -> None:
        super().__init__(problem, steps or [0])
        outer = problem.outer
        ends = list(accumulate((f.levels * len(f.to_user) for f in outer), initial=0))
        self.spans, self.count = [slice(*span) for span in pairwise(ends)], ends[-1]
        if self.count > MAX_OUTER:
            raise LimitError(
                f"Apart from the factor with the most levels, the model has {self.count:,} random effects, and "
                f"the limit is {MAX_OUTER:,}. Drop a slope or a factor, or use gee."
            )
        index = np.hstack([
            span.start + f.codes[:, None] * len(f.to_user) + np.arange(len(f.to_user))
            for f, span in zip(outer, self.spans, strict=True)
        ])  # fmt: skip
        values = np.hstack([f.columns[0] for f in outer])
        bounds = index.shape[1] * np.arange(len(index) + 1)
        self.design = sparse.csr_array((values.ravel(), index.ravel(), bounds), (len(index), self.count))
        self._index, self._values = (np.pad(own, ((0, 1), (0, 0))) for own in (index, values))
        self._last = np.zeros(problem.size), np.zeros(self.count), np.zeros((self.count, problem.size))
        """Coefficients, their mode, and its derivative by them."""
        self.mode: Mode | None = None
        self._batches = list(self._like_sizes())

    def _like_sizes(self) -> Iterator[tuple[Array, Array]]:
        """Inner groups (n,) of about one size, and their rows (n, q), padded with -1."""
        first, width = self.firsts[0], self._index.shape[1]
        size = np.diff(first, append=len(self.problem.y))
        order = np.argsort(-size, kind="stable")
        while len(order):
            q = size[order[0]]
            alike = (size[order] * width > 0.8 * q * width - 3).sum()
            own, order = np.split(order, [min(alike, max(_PAIRS // (q * width) ** 2, 1))])
            yield own, np.where(np.arange(q) < size[own, None], first[own, None] + np.arange(q), -1)

    def _pairs(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Each batch, its rows' columns (n, q, e), and the place of each pair of those in a matrix of the effects."""
        for groups, rows in self._batches:
            index = self._index[rows].reshape(len(rows), -1)
            yield groups, rows, self._values[rows], (index * self.count)[:, :, None] + index[:, None]

    def _root(self, coefficients: Array) -> Any:
        blocks = [f.root(coefficients)[None].repeat(f.levels, 0) for f in self.problem.outer]
        own = [sparse.bsr_array((b, np.arange(len(b)), np.arange(len(b) + 1))) for b in blocks]
        return sparse.block_diag(own, "csr") if own[1:] else own[0].tocsr()

    def _given(self, coefficients: Array, root: Any, v: Array, rules: Sequence[Rule] | None = None) -> Mode:
        found = list(self.posteriors(coefficients, THIRD, shift=self.design @ (root @ v), rules=rules))
        logs = np.concatenate([chunk.weight * own.logp[:, 0] for chunk, own in found])
        of_node = np.concatenate([own.weight[:, 0] for _, own in found])
        first, second = (
            np.concatenate(own)
            for own in zip(*((p.terms.first[0], p.terms.second[0][0]) for _, p in found), strict=True)
        )
        at_rows, weight = of_node[self.groups[0]], self.problem.weight
        mean, bend = np.vecdot(at_rows, first), np.r_[weight * np.vecdot(at_rows, second), 0]
        centred = np.vstack([first - mean[:, None], np.zeros(first.shape[1])])
        of_node *= weight[self.firsts[0], None]

        curvature = np.zeros((self.count, self.count))
        for groups, rows, values, places in self._pairs():
            own, diagonal = centred[rows], np.arange(rows.shape[1])
            between = (own * -of_node[groups, None]) @ own.mT
            between[:, diagonal, diagonal] -= bend[rows]
            cells = np.multiply(
                between[:, :, None, :, None] * values[..., None, None], values[:, None, None], order="C"
            )
            np.add.at(curvature.ravel(), places.ravel(), cells.ravel())
        matrix = root.T @ (root.T @ curvature).T
        matrix.flat[:: self.count + 1] += 1
        cholesky, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        slope = root.T @ (self.design.T @ (weight * mean)) - v
        step = linalg.lapack.dpotrs(cholesky, slope, lower=True)[0]
        left = np.nan if failed else float(slope @ step)
        return Mode(v, root, found, logs, weight * mean, centred, curvature, cholesky, step, left)

    def search(self, coefficients: Array, slack: float = 0.0) -> Mode:
        """The mode, by Newton's method."""
        before, v, moves = self._last
        root, length = self._root(coefficients), 1.0
        mode = self._given(coefficients, root, v + moves @ (coefficients - before))
        for _ in range(50):
            if not mode.left > max(slack, _AT_MODE) or length < tol.SETTLED:
                break
            trial = self._given(coefficients, root, mode.v + length * mode.step)
            higher = trial.logs.sum() - trial.v @ trial.v / 2 > mode.logs.sum() - mode.v @ mode.v / 2
            mode, length = (trial, 1.0) if higher or trial.left < mode.left / 4 else (mode, length / 3)
        return mode

    def logs(self, coefficients: Array, steps: Sequence[int] | None = None) -> Array:
        """Those of the inner integrals, at the last mode."""
        assert self.mode
        found = self.posteriors(coefficients, VALUE, steps, self.design @ (self.mode.root @ self.mode.v))
        return np.concatenate([chunk.weight * posterior.logp[:, 0] for chunk, posterior in found])

    def inverse(self, mode: Mode) -> Array:
        """The covariance of v."""
        lower = linalg.lapack.dpotri(mode.cholesky, lower=True)[0]
        both: Array = lower + lower.T
        both.flat[:: self.count + 1] /= 2
        return both

    def row_covariances(self, mode: Mode, inverse: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Each batch's groups and rows, and the covariance (n, q, q) of those rows' shifts."""
        covariance = mode.root @ (mode.root @ inverse).T
        for groups, rows, values, places in self._pairs():
            cells = covariance.take(places).reshape(*values.shape, *values.shape[1:])
            if values.shape[-1] == 1:
                yield groups, rows, cells[:, :, 0, :, 0] * values * values.mT
            else:
                yield (
                    groups,
                    rows,
                    np.einsum("nqe,nqer->nqr", values, np.einsum("nqerf,nrf->nqer", cells, values)),
                )

    def features(self, chunk: Chunk, posterior: Posterior) -> list[Feature]:
        """With the outer factors' roots, at the last mode."""
        assert self.mode
        found = super().features(chunk, posterior)
        for factor, span in zip(self.problem.outer, self.spans, strict=True):
            v = self.mode.v[span].reshape(factor.levels, -1)[factor.codes[chunk.rows]]
            moves = factor.columns[0, chunk.rows][:, factor.free[0]] * v[:, factor.free[1]]
            found.append(Feature(0, factor.places, moves))
        return found

    def _gradient(self, mode: Mode, inverse: Array) -> tuple[Array, float]:
        """The gradient, and what the step to the mode adds to the log-likelihood."""
        self.mode, problem = mode, self.problem
        spread, variance = np.empty_like(mode.centred), np.empty(len(mode.centred))
        for _, rows, covariance in self.row_covariances(mode, inverse):
            spread[rows], variance[rows] = covariance @ mode.centred[rows], np.einsum("nqq->nq", covariance)

        def by_inputs(chunk: Chunk, posterior: Posterior, moved: Array | None) -> list[Array]:
            """At each row and node, the derivatives of -log det(H) / 2; or of the likelihood, with the mode `moved`."""
            terms, level, weight = posterior.terms, posterior.level, posterior.weight[:, 0]
            centred, along, half = (
                mode.centred[chunk.rows],
                spread[chunk.rows],
                variance[chunk.rows, None] / 2,
            )
            values = half * terms.second[0][0] + along * centred / 2
            if moved is not None:
                values += moved[chunk.rows, None] * centred
                along = along + moved[chunk.rows, None]
            sums = level.total @ values
            sums += (moved is not None) - np.vecdot(sums, weight)[:, None]
            sums, weight = sums[level.of_row], (weight * chunk.weight[:, None])[level.of_row]
            return [
                weight * (sums * terms.first[a] + along * terms.second[0][a] + half * terms.third[a])
                for a in range(1 if moved is None else len(problem.jacobian))
            ]

        by_shift = np.concatenate([by_inputs(*pair, None)[0].sum(1) for pair in mode.posteriors])
        by_v = mode.root.T @ (self.design.T @ by_shift)
        adjoint = mode.step + inverse @ by_v
        moved, gradient = self.design @ (mode.root @ adjoint), np.zeros(problem.size)
        for chunk, posterior in mode.posteriors:
            by = by_inputs(chunk, posterior, moved)
            sums = [own.sum(1) for own in by]
            for a, places, columns, nodes in self.features(chunk, posterior):
                own = sums[a] if nodes is None else np.vecdot(by[a], nodes[posterior.level.of_row])
                gradient[places] += own @ columns
        by_effect, pulled = self.design.T @ mode.mean, (mode.root.T @ mode.curvature).T
        for factor, span in zip(problem.outer, self.spans, strict=True):
            shape = factor.levels, len(factor.to_user), -1
            direct = by_effect[span].reshape(shape[:2]).T @ adjoint[span].reshape(shape[:2])
            direct -= np.einsum("nim,njm->ij", pulled[span].reshape(shape), inverse[span].reshape(shape))
            gradient[factor.places] += direct[factor.free]
        return gradient, mode.left / 2 + by_v @ mode.step

    def at(self, coefficients: Array, slack: float = 0.0) -> Point:
        """The information takes the inner integrals' curvature to be constant, which is enough to search by."""
        mode, size = self.search(coefficients, slack), self.problem.size
        if not np.isfinite(mode.left):
            return Point(coefficients, np.nan, coefficients, np.eye(size), np.zeros((size, 0)), mode.logs)
        inverse = self.inverse(mode)
        gradient, gain = self._gradient(mode, inverse)
        llf = mode.logs.sum() - mode.v @ mode.v / 2 + gain - np.log(np.diag(mode.cholesky)).sum()

        information, by_row, scores = np.zeros((size, size)), np.zeros((len(mode.mean), size)), []
        for chunk, posterior in mode.posteriors:
            features, of_row = self.features(chunk, posterior), posterior.level.of_row
            found, own = derivatives(chunk, posterior, features, size), by_row[chunk.rows]
            information += found.information
            scores.append(found.scores)
            weight = (posterior.weight[:, 0] * chunk.weight[:, None])[of_row]
            own += np.einsum("npk,nk->np", found.centred[of_row], weight * mode.centred[chunk.rows])
            for a, places, columns, nodes in features:
                at = weight if nodes is None else weight * nodes[of_row]
                own[:, places] += columns * np.vecdot(at, posterior.terms.second[0][a])[:, None]
        mixed, by_effect = mode.root.T @ (self.design.T @ by_row), self.design.T @ mode.mean
        for factor, span in zip(self.problem.outer, self.spans, strict=True):
            d, (i, j) = len(factor.to_user), factor.free
            first = np.arange(span.start, span.stop, d)[:, None]
            mixed[first + j, factor.places] += by_effect[first + i]
            blocks = mode.curvature[(first + np.arange(d))[..., None], first[..., None] + np.arange(d)]
            information[factor.places[:, None], factor.places] += _determinant_curvature(
                blocks, factor.root(coefficients), factor.free
            )
        moves = inverse @ mixed
        self._last = coefficients, mode.v + mode.step, moves
        # Each inner level's score as the mode moves along, and then each outer effect's.
        moved = (mode.mean / self.problem.weight)[:, None] * (self.design @ (mode.root @ moves))
        each = np.vstack(
            [np.concatenate(scores) + np.add.reduceat(moved, self.firsts[0]), -mode.v[:, None] * moves]
        )
        return Point(coefficients, llf, gradient, information - mixed.T @ moves, each.T, mode.logs)

    def information(self, point: Point) -> Array:
        """By differences of the gradient, with the nodes held."""
        assert self.mode
        mode, moves, rises = self.mode, self._last[2], []
        rules = [posterior.rule for _, posterior in mode.posteriors]
        for step in tol.SHORT_STEP * np.eye(self.problem.size):
            moved = point.coefficients + step
            near = self._given(moved, self._root(moved), mode.v + moves @ step, rules)
            rises.append(self._gradient(near, self.inverse(near))[0] - point.gradient)
        self.mode = mode
        result: Array = -(np.array(rises) + np.array(rises).T) / (2 * tol.SHORT_STEP)
        return result


def _determinant_curvature(blocks: Array, root: Array, free: tuple[Array, ...]) -> Array:
    """The second derivatives of the sum of log det(I + L' G L) / 2 over blocks G (n, d, d), by L's free entries."""
    i, j = free
    inverse = np.linalg.inv(np.eye(len(root)) + root.T @ blocks @ root)
    pulled = blocks @ root @ inverse
    rest = blocks - pulled @ root.T @ blocks
    both = (
        rest[:, i[:, None], i] * inverse[:, j[:, None], j]
        - pulled[:, i[:, None], j] * pulled[:, i, j[:, None]]
    )
    result: Array = both.sum(0)
    return result
