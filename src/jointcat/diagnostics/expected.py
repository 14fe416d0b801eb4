"""The numbers that a fit expects a check to count: exact where that is quick, and otherwise from draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block, Blocks, repeated, responses
from jointcat.diagnostics.tallies import Layout, Tally
from jointcat.inference.record import Record
from jointcat.model.structures.dropout import DropoutKernel
from jointcat.predict.clusters import invalid_clusters
from jointcat.predict.ratios import restricted

EXACT_WORK = 4e6
"""Units evaluated, times the kernel's width: about half a second."""
DRAWN_WORK = 2e6
MAX_DRAWN = 50_000_000
MOST_COPIES = 400
MANY_RESPONSES = 250_000
"""Past so many in distinct clusters, a check draws fewer copies of each."""


def independent(fit: Record, layout: Layout, blocks: Blocks) -> tuple[Array, Array]:
    """The margins and the pair tables that the fitted margins give for the units with a response."""
    margins: Any = 0.0
    pairs: Any = 0.0
    for block in layout.pieces(blocks):
        p = np.where(block.observed, fit.model.population(fit.theta, block) * block.count, 0)
        margins += layout.margins(p, block)
        pairs += layout.pair_totals(p, block)
    return margins, pairs


@dataclass(frozen=True)
class Plan:
    """How the expected numbers of one study are found, for the data and for each replicate alike."""

    layout: Layout
    whole: Blocks | None
    """Under a dropout model, every cluster with all its units, if their covariates are known."""
    drawn: frozenset[str]
    """The fields of `Tally` that come from draws."""
    copies: float
    """How many times over the data are drawn for those."""
    work: float

    @classmethod
    def of(cls, fit: Record, layout: Layout) -> Self:
        """Weigh the cost of each exact sum."""
        study, kernel, blocks = fit.study, fit.model.kernel, fit.study.blocks
        whole = _whole(fit)
        n, q, f = sum(len(block.weight) for block in blocks), study.table.clusters.largest, layout.f
        width = 2 if kernel.composite else kernel.width
        nodes = kernel.nodes * np.sqrt(q) if kernel.nodes > 1 else 1
        reach = 2 + q / 3 if study.needs.chain else 2
        members = len(layout.pairs) if layout.grouping == "units" else q * (q - 1) / 2
        cost = {
            "margins": 0.0,
            "pairs": members * (n * (f - 1) ** 2 * reach * width * min(nodes, 4) + 3000 * len(blocks)),
            "runs": len(layout.runs) * (n * len(layout.triples) * 12 * width * nodes + 3000 * len(blocks)),
            "counts": n * q * q * width * nodes / 30,
        }
        drawn = {name for name, work in cost.items() if work > EXACT_WORK}
        if layout.grouping in ("lag", "kind") or (layout.grouping == "all" and study.units):
            drawn.add("pairs")
        if layout.runs == (None,) or (layout.runs and kernel.composite):
            drawn.add("runs")
        if kernel.composite or any((block.present & ~block.observed).any() for block in blocks):
            drawn.add("counts")
        if whole is not None and "dropout:previous" in fit.model.terms:
            drawn = set(cost)
        cells = sum(len(block.y) * block.weight.sum() for block in whole or blocks) * max(kernel.width, 2)
        # Ten copies widen the error of observed less fitted by 5%, and four by 12%.
        fewest = 10.0 if responses(blocks) < MANY_RESPONSES else 4.0
        # Heavy weights must not make the draws costly: past 100,000 units, fewer copies are precise enough.
        fewest *= min(1, max(n * q, 1e5) * max(kernel.width, 2) / cells)
        copies = float(np.clip(DRAWN_WORK / cells, fewest, MOST_COPIES)) if drawn else 0.0
        work = copies * cells + sum(work for name, work in cost.items() if name not in drawn)
        return cls(layout, whole, frozenset(drawn), copies, work)

    def expected(self, fit: Record, blocks: Blocks, rng: np.random.Generator) -> Tally:
        """What the fit expects of the clusters in `blocks`. Dropout that depends on responses is drawn afresh."""
        margins, apart = independent(fit, self.layout, blocks)
        found = {}
        if self.drawn:
            tallies = [
                Tally.of(self.layout, (block,))
                for block in draws(
                    fit, self.whole if "margins" in self.drawn else None, blocks, self.copies, rng
                )
            ]
            found = {name: np.sum([getattr(t, name) for t in tallies], axis=0) for name in self.drawn}
        return Tally(
            found.get("margins", margins),
            found["pairs"] if "pairs" in found else _pairs(fit, self.layout, blocks, apart),
            found["runs"] if "runs" in found else _runs(fit, self.layout, blocks),
            found["counts"] if "counts" in found else _counts(fit, self.layout, blocks),
        )


def _whole(fit: Record) -> Blocks | None:
    study = fit.study
    if not study.needs.dropout or study.units is None:
        return None
    frame, _ = study.completed(study.used)
    member = study.table.clusters.member
    if (
        len(frame) < (study.series.max() + 1) * len(study.units)
        or not study.rows(frame, list(study.designs))[2].all()
    ):
        return None
    table = study.arrange(frame)
    if invalid_clusters(fit, table).any():
        return None
    # The completed rows start with the study's own, so the cluster codes are the same.
    weight = np.ones(len(member))
    weight[study.table.cluster[: len(study.table.source)]] = study.weights
    blocks = table.clusters.blocks
    ends = np.cumsum([len(block.weight) for block in blocks])[:-1]
    parts = np.split(np.bincount(table.clusters.member, weight), ends)
    return tuple(replace(block, weight=part) for block, part in zip(blocks, parts, strict=True))


def draws(
    fit: Record, whole: Blocks | None, blocks: Blocks, copies: float, rng: np.random.Generator
) -> Iterator[Block]:
    """The clusters, `copies` times over, with fresh responses and the same total weight.

    Responses are missing where they are in `blocks`, or, given the `whole` clusters, where dropout is drawn.
    """
    model, kernel = fit.model, fit.model.kernel
    for source in whole or blocks:
        if whole is None and copies == 1 and _crowded(fit, source):
            yield _by_profile(fit, source, rng)
            continue
        times = np.ceil(source.weight * copies).astype(int)
        source = replace(source, weight=source.weight / times)
        # A block that is large by itself is drawn in rounds, which share the work that precedes a draw.
        rounds = int(np.gcd.reduce(times)) if source.y.size > BLOCK_CELLS / 8 else 1
        step = max(1, int(2**20 / max(4 * kernel.width, 8, model.shape.f**2 / 8) / len(source.y)))
        for block in repeated(source, times // rounds, step):
            state, lasting = model.at(fit.theta, block), replace(block, memory={})
            for _ in range(rounds):
                y = kernel.draw(state.mu, state.values, lasting, rng)
                if not (whole and isinstance(kernel, DropoutKernel)):
                    yield replace(block, y=np.where(block.observed, y, -1 * block.present).astype(np.int8))
                    continue
                seen = kernel.remaining(y, len(state.mu), state.values, block, rng) & block.present
                kept = np.vstack([seen[:1], seen[:-1]]) if fit.study.needs.first_missed else seen
                yield replace(block, y=np.where(seen, y, -1).astype(np.int8)).keeping(kept)


def _crowded(fit: Record, block: Block) -> bool:
    """Whether the clusters occur more often than they have profiles."""
    return bool(block.weight.mean() > fit.model.shape.f ** min(len(block.y), 30))


def too_large(fit: Record, whole: Blocks | None) -> bool:
    """Whether one copy of the data has more responses than `draws` can take."""
    sizes = (
        len(b.y)
        * (
            len(b.weight) * fit.model.shape.f ** len(b.y)
            if not whole and _crowded(fit, b)
            else b.weight.sum()
        )
        for b in whole or fit.study.blocks
    )
    return bool(sum(sizes) > MAX_DRAWN)


def _by_profile(fit: Record, block: Block, rng: np.random.Generator) -> Block:
    """Fresh counts of each profile, for clusters that occur more often than they have profiles."""
    f, (q, n) = fit.model.shape.f, block.y.shape
    profiles, every = (
        np.tile(np.indices([f] * q, np.int8).reshape(q, -1), n),
        block.take(np.arange(n).repeat(f**q)),
    )
    every = replace(every, y=np.where(every.observed, profiles, every.y))
    p = np.exp(fit.model.at(fit.theta, every).log_probability(every.evidence(f)))
    p = (p * (every.observed | (profiles == 0)).all(0)).reshape(n, -1)
    counts = rng.multinomial(block.weight.astype(np.int64), p / p.sum(1, keepdims=True)).ravel()
    return replace(every, weight=counts.astype(float)).take(np.flatnonzero(counts))


def _summed(fit: Record, blocks: Blocks, members: Sequence[int], cells: Array) -> Array:
    """The expected number of clusters at each of the cells (k, members), where -1 is any level."""
    answered = tuple(
        block.take(np.flatnonzero((block.observed & np.isin(block.unit, members)).sum(0) == len(members)))
        for block in blocks
    )
    total = np.zeros(len(cells))
    for block, cell in restricted(fit, answered, np.array([members]), cells):
        logp = fit.model.at(fit.theta, block).log_probability(block.evidence(fit.model.shape.f))
        total += np.bincount(cell, block.weight * np.exp(logp), len(cells))
    return total


def _pairs(fit: Record, layout: Layout, blocks: Blocks, apart: Array) -> Array:
    """The tables of independence, which have the right margins, with the cells above the lowest level mended."""
    f, tables = layout.f, apart.copy()
    cells = np.array(list(product(range(1, f), repeat=2)))
    for table, group in zip(tables, layout.pairs, strict=True):
        sets = [group] if group else combinations(range(layout.largest), 2)
        joint = np.sum([_summed(fit, blocks, members, cells) for members in sets], axis=0).reshape(f - 1, -1)
        excess = (joint if group else (joint + joint.T) / 2) - table[1:, 1:]
        sides = np.vstack([-np.ones(f - 1), np.eye(f - 1)])
        table += sides @ excess @ sides.T
    return tables.clip(0)


def _runs(fit: Record, layout: Layout, blocks: Blocks) -> Array:
    masks = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0]], bool)
    cells = np.where(masks[:, None], layout.triples, -1).reshape(-1, 3)
    totals = [_summed(fit, blocks, range(k, k + 3), cells) for k in layout.runs if k is not None]
    return np.reshape(totals, (len(totals), 4, len(layout.triples))).transpose(1, 0, 2)


def _counts(fit: Record, layout: Layout, blocks: Blocks) -> Array:
    total = np.zeros(max(layout.largest, len(layout.units or ())) + 1)
    for block in fit.model.sized(blocks):
        state = fit.model.at(fit.theta, block)
        own = fit.model.kernel.counts(state.mu, state.values, block, 1) @ block.weight
        total[: len(own)] += own
    return total.clip(0)
