"""The likelihood of one factor or of nested ones, with its gradient and information (Louis 1982)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jointcat.arrays import Array
from jointcat.estimate.mixed.problem import Problem
from jointcat.model.kernels.conditional import BY_INPUTS, VALUE
from jointcat.model.kernels.quadrature import Level, Posterior, Rule, hermite, integrate

ORDERS = (5, 7, 11, 15, 21, 31, 45, 65, 95, 141)
"""The nodes on an axis, as the rule is refined."""
_CELLS = 2**17
"""Rows times nodes that are worked on at once."""
_MOST_NODES, _MOST_CELLS = 30_000, 2e7
_ERROR = 2e-3
"""The most that the clusters' log-likelihoods may move in all, for up to 1,000 groups."""


@dataclass(frozen=True)
class Point:
    """The log-likelihood at some coefficients."""

    coefficients: Array
    llf: float
    gradient: Array
    information: Array
    scores: Array
    """(size, n) of the outermost exact factor's levels."""
    logs: Array
    """(n,) their terms of the log-likelihood."""
    penalty: float = 0.0
    """The part of `llf` that is a penalty."""


class Chunk(NamedTuple):
    """Whole clusters."""

    rows: slice
    levels: list[tuple[Array, Any, slice]]
    """For each exact factor: each row's group, the matrix that sums its members, and where those groups lie."""
    weight: Array


class Feature(NamedTuple):
    """How some coefficients move one input of each row: by `columns` (rows, k), times a node if there is one."""

    input: int
    places: Array
    columns: Array
    nodes: Array | None = None
    """(innermost groups, nodes)"""


class Nested:
    """The likelihood, under a rule that `refine` makes finer."""

    def __init__(self, problem: Problem, steps: Sequence[int] | None = None) -> None:
        self.problem, self.factors = problem, [problem.factors[i] for i in problem.exact]
        self.dimensions = [len(factor.to_user) for factor in self.factors]
        self.steps = list(steps or [int(sum(self.dimensions) == 1)] * len(self.factors))
        """Each level's place in `ORDERS`."""
        self.error = 0.0
        """How far a finer rule moved the log-likelihood."""
        opens = [np.diff(factor.codes, prepend=-1) != 0 for factor in self.factors]
        self.groups, self.firsts = (
            [np.cumsum(own) - 1 for own in opens],
            [np.flatnonzero(own) for own in opens],
        )
        self._modes = [np.zeros((d, len(own))) for d, own in zip(self.dimensions, self.firsts, strict=True)]
        self._chunks: dict[int, list[Chunk]] = {}

    def nodes(self, steps: Sequence[int]) -> int:
        """How many each row meets."""
        return prod(len(hermite(ORDERS[k], d)[1]) for k, d in zip(steps, self.dimensions, strict=True))

    def chunks(self, steps: Sequence[int]) -> list[Chunk]:
        """Runs of clusters whose arrays fit the cache."""
        count = len(self.problem.y)
        size = min(2 ** int(np.log2(max(_CELLS // self.nodes(steps), 1)) + 0.5), count)
        if size not in self._chunks:
            starts = self.firsts[0][np.unique(self.firsts[0] // size, return_index=True)[1]]
            self._chunks[size] = [self._chunk(slice(*ends)) for ends in pairwise([*starts, count])]
        return self._chunks[size]

    def _chunk(self, rows: slice) -> Chunk:
        levels: list[tuple[Array, Any, slice]] = []
        members = np.arange(rows.stop - rows.start)
        for groups in reversed(self.groups):
            first, last = groups[rows.start], groups[rows.stop - 1] + 1
            of_row = groups[rows] - first
            bounds = np.searchsorted(of_row[members], np.arange(last - first + 1))
            total = sparse.csr_array((np.ones(len(members)), np.arange(len(members)), bounds))
            levels.insert(0, (of_row, total, slice(first, last)))
            members = members[bounds[:-1]]
        return Chunk(rows, levels, self.problem.weight[rows][members])

    def posteriors(
        self,
        coefficients: Array,
        wanted: int,
        steps: Sequence[int] | None = None,
        shift: Array | None = None,
        rules: Sequence[Rule] | None = None,
    ) -> Iterator[tuple[Chunk, Posterior]]:
        """Chunk by chunk, with the rows moved by `shift`; under `rules` if given, which are then not adapted."""
        steps, loads = steps or self.steps, [f.columns @ f.root(coefficients) for f in self.factors]
        moved = np.zeros((*loads[0].shape[:2], 1)) if shift is None else shift[None, :, None]
        for i, chunk in enumerate(self.chunks(steps)):
            levels = [
                Level(of_row, total, own[:, chunk.rows], ORDERS[k], mode[:, span])
                for (of_row, total, span), own, k, mode in zip(
                    chunk.levels, loads, steps, self._modes, strict=True
                )
            ]
            respond = self.problem.respond(coefficients, chunk.rows)
            yield chunk, integrate(levels, respond, moved[:, chunk.rows], wanted, rules[i] if rules else None)

    def logs(self, coefficients: Array, steps: Sequence[int] | None = None) -> Array:
        """Each cluster's term of the log-likelihood, times its weight."""
        found = self.posteriors(coefficients, VALUE, steps)
        return np.concatenate([chunk.weight * posterior.logp[:, 0] for chunk, posterior in found])

    def at(self, coefficients: Array, slack: float = 0.0) -> Point:
        """The likelihood and its derivatives. `slack` is an error in it that would do no harm."""
        logs, scores, information = [], [], np.zeros((self.problem.size,) * 2)
        for chunk, posterior in self.posteriors(coefficients, BY_INPUTS):
            found = derivatives(chunk, posterior, self.features(chunk, posterior), self.problem.size)
            logs.append(chunk.weight * posterior.logp[:, 0])
            scores.append(found.scores)
            information += found.information
        each, own = np.concatenate(logs), np.concatenate(scores).T
        return Point(
            coefficients, each.sum(), own @ self.problem.weight[self.firsts[0]], information, own, each
        )

    def information(self, point: Point) -> Array:
        """The observed information at the last point."""
        return point.information

    def features(self, chunk: Chunk, posterior: Posterior) -> list[Feature]:
        """Those of the regression and of the exact factors."""
        places, levels = np.arange(self.problem.fixed), posterior.levels
        found = [Feature(a, places, own[chunk.rows]) for a, own in enumerate(self.problem.jacobian)]
        leaf = levels[-1]
        firsts, count = leaf.level.total.indptr[:-1], leaf.weight[0].size
        for factor, own in zip(self.factors, levels, strict=True):
            for j, nodes in enumerate(own.rule.nodes):
                nodes = nodes.reshape(len(nodes), -1)
                if own is not leaf:
                    nodes = nodes[own.level.of_row[firsts]].repeat(count // nodes.shape[1], 1)
                for a, columns in enumerate(factor.columns):
                    chosen = (factor.free[1] == j) & columns.any(0)[factor.free[0]]
                    if chosen.any():
                        moves = columns[chunk.rows, factor.free[0][chosen]]
                        found.append(Feature(a, factor.places[chosen], moves, nodes))
        return found

    def refine(self, point: Point) -> bool:
        """Give each level more nodes until its next rule changes little. False if none needed more."""
        # The estimates move by the error over the root of the number of groups, in standard errors.
        allowed = _ERROR * np.sqrt(max(self.problem.weight[self.firsts[-1]].sum() / 1000, 1))
        largest = np.diff(self.firsts[0], append=len(self.problem.y)).max()
        before, logs, self.error = self.steps, point.logs, 0.0
        for i in reversed(range(len(before))):
            while True:
                finer = [k + (j == i) for j, k in enumerate(self.steps)]
                found = self.logs(point.coefficients, finer)
                error = float(np.abs(found - logs).sum())
                if not error > allowed / len(before) or finer[i] + 1 == len(ORDERS):
                    break
                if self.nodes(finer) > min(_MOST_NODES, _MOST_CELLS / largest):
                    break
                self.steps, logs = finer, found
            self.error += error
        return self.steps != before


class Derivatives(NamedTuple):
    """Of one chunk."""

    scores: Array
    """(clusters, size)"""
    information: Array
    centred: Array
    """(clusters, size, nodes) the scores at the outermost level's nodes, less their means."""


def joint_weights(posterior: Posterior, weight: Array) -> list[Array]:
    """For each level, (groups, nodes) the posterior probability of each path of nodes, times the cluster's weight."""
    found, outer = [], weight[:, None]
    for own in posterior.levels:
        found.append((outer[..., None] * own.weight).reshape(len(outer), -1))
        if isinstance(own.inner, Posterior):
            outer = found[-1].repeat(np.diff(own.level.total.indptr), 0)
    return found


def derivatives(chunk: Chunk, posterior: Posterior, features: Sequence[Feature], size: int) -> Derivatives:
    """The information is the mean of that given the effects, less the variance of the scores at each level."""
    terms, levels, weights = posterior.terms, posterior.levels, joint_weights(posterior, chunk.weight)
    of_row, (groups, count) = levels[-1].level.of_row, weights[-1].shape
    scores, information = np.zeros((groups, size, count)), np.zeros((size, size))
    for feature in features:
        sums = _group_sums(levels[-1].level, feature.columns, terms.first[feature.input])
        scores[:, feature.places] += sums if feature.nodes is None else sums * feature.nodes[:, None]

    weighted: dict[tuple[int, int], Array] = {}
    for a, b in combinations_with_replacement(features, 2):
        if (key := (id(a.nodes), id(b.nodes))) not in weighted:
            nodes = [own for own in (a.nodes, b.nodes) if own is not None]
            weighted[key] = prod(nodes, start=weights[-1]).take(of_row, 0)
        mean = np.vecdot(weighted[key], terms.second[a.input][b.input])
        block = (a.columns.T * mean) @ b.columns
        information[a.places[:, None], b.places] -= block
        if a is not b:
            information[b.places[:, None], a.places] -= block.T

    for own, weight in zip(reversed(levels), reversed(weights), strict=True):
        if own is not levels[-1]:
            scores = own.level.total @ scores.reshape(len(scores), -1)
        scores = scores.reshape(len(weight), size, *own.weight.shape[1:])
        mean = np.vecdot(scores, own.weight[:, None])
        centred = (scores - mean[..., None]).reshape(len(weight), size, -1)
        information -= ((centred * weight[:, None]) @ centred.mT).sum(0)
        scores = mean
    return Derivatives(scores[..., 0], information, centred)


def _group_sums(level: Level, columns: Array, values: Array) -> Array:
    """(groups, k, nodes) the sums of each column (rows, k) times the values (rows, nodes)."""
    (rows, k), groups = columns.shape, level.total.shape[0]
    if k == 1:
        result: Array = (level.total @ (columns * values))[:, None]
        return result
    index = (level.of_row[:, None] * k + np.arange(k)).ravel()
    matrix = sparse.csc_array((columns.ravel(), index, k * np.arange(rows + 1)), (groups * k, rows))
    result = (matrix @ values).reshape(groups, k, -1)
    return result
