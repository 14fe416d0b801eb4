"""Random effects in a formula, in the syntax of lme4 (Bates, Mächler, Bolker and Walker 2015)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.cluster_means import as_columns
from jointcat.data.clusters import Rows, pack
from jointcat.data.design import split_formula
from jointcat.data.frames import columns
from jointcat.data.rows import encode
from jointcat.data.specification import Specification
from jointcat.data.study import Study
from jointcat.data.trials import row_trials
from jointcat.errors import LimitError, ModelError, listing

MAX_FACTORS = 3
_QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")
_NAME = r"`[^`]+`|[\w.]+"


class Bar(NamedTuple):
    """One term such as (week | id)."""

    terms: str
    factor: tuple[str, ...]
    """The columns whose combinations are the factor's levels."""
    correlated: bool


@lru_cache(maxsize=256)
def split_bars(terms: str) -> tuple[str, tuple[Bar, ...]]:
    """The fixed part of a right-hand side, and its random terms with each a/b written out as a and a:b."""
    masked = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), terms)
    depth = np.cumsum([(c in "([{") - (c in ")]}") for c in masked])
    fixed, bars, done = "", list[Bar](), 0
    for mark in re.finditer(r"\|\|?", masked):
        outside = np.flatnonzero(depth == 0)
        first, after = outside[outside < mark.start()].max(initial=-1) + 1, outside[outside > mark.start()]
        if re.search(r"[\w.]$", masked[:first]) or masked[first] == "{":
            continue  # Python's `or`, inside a function
        before = masked[done:first].strip()
        alone = (
            len(after) and before[-1:] in ("", "+") and masked[after[0] + 1 :].strip()[:1] in ("", "+", "-")
        )
        if (
            depth[mark.start()] != 1
            or first < done
            or not alone
            or not terms[first + 1 : mark.start()].strip()
        ):
            raise ModelError(
                f"Each random term stands alone in brackets, as in 'x + (1 | id)', not '{terms}'."
            )
        varying = terms[first + 1 : mark.start()].strip()
        bars += [Bar(varying, factor, mark[0] == "|") for factor in _factors(terms[mark.end() : after[0]])]
        fixed += terms[done:first].rstrip().removesuffix("+")
        done = after[0] + 1
    # a:b and b:a are one factor, which keeps its first spelling.
    spelling = {frozenset(bar.factor): bar.factor for bar in reversed(bars)}
    if len(spelling) > MAX_FACTORS:
        names = listing(":".join(factor) for factor in reversed(spelling.values()))
        raise LimitError(f"A mixed model takes {MAX_FACTORS} grouping factors at most, not {names}.")
    fixed = (fixed + terms[done:]).strip().removeprefix("+").strip() or "1"
    return fixed, tuple(bar._replace(factor=spelling[frozenset(bar.factor)]) for bar in bars)


def _factors(text: str) -> list[tuple[str, ...]]:
    if not re.fullmatch(rf"\s*({_NAME})(\s*[/:]\s*({_NAME}))*\s*", text):
        raise ModelError(
            f"After '|' come columns, as in (1 | id), (1 | school/class) or (1 | a:b), not '{text.strip()}'. "
            "Give each crossed factor a term of its own, and put a name with spaces in `backticks`."
        )
    parts = re.findall(rf"({_NAME})\s*([/:]?)", text)
    names = [name.strip("`") for name, _ in parts]
    return [tuple(dict.fromkeys(names[: i + 1])) for i, (_, joint) in enumerate(parts) if joint != ":"]


@dataclass(frozen=True)
class MixedSpecification(Specification):
    """One whose formula has random terms. `cluster` is one of their factors."""

    @property
    def terms(self) -> str:
        """The fixed part of the right-hand side."""
        return as_columns(split_bars(split_formula(self.formula)[1])[0])

    @property
    def keys(self) -> list[str]:
        """The columns of every factor."""
        return list(
            dict.fromkeys([*self.cluster, *(name for bar in bars_of(self.formula) for name in bar.factor)])
        )


def bars_of(formula: str) -> tuple[Bar, ...]:
    """The random terms of a formula, which must have some."""
    if not (bars := split_bars(split_formula(formula)[1])[1]):
        raise ModelError(
            f"The formula '{formula}' has no random effects. Add a term such as (1 | id), or use gee or fit."
        )
    return bars


def nested_order(codes: Sequence[Array]) -> list[int] | None:
    """The factors from the outermost in, if each one's levels lie within those of the one before."""
    order = sorted(range(len(codes)), key=lambda i: codes[i].max())
    within = (keys.varying_row(codes[order[i - 1]], codes[order[i]]) is None for i in range(1, len(order)))
    return order if all(within) else None


def level_codes(study: Study, factor: Sequence[str]) -> Array:
    """The factor's level at each used row."""
    used = np.zeros(len(study.frame), bool)
    used[study.table.source] = True
    return keys.cluster_codes(study.frame, factor, used, limited=False)[study.table.source]


def with_levels(study: Study, factors: Sequence[Sequence[str]]) -> Study:
    """The study with each factor's codes as its blocks' column `level 0`, `level 1`, ...

    Clusters that look alike may differ in those, so none are collapsed.
    """
    if "level 0" in study.blocks[0].columns:
        return study
    assert study.evidence
    spec, used, cluster = study.spec, study.used, study.table.cluster
    raw, offset = encode(spec, study.designs, columns(used, study.variables()))
    others = {f"level {i}": level_codes(study, factor) for i, factor in enumerate(factors)}
    if offset is not None:
        others["offset"] = offset
    if spec.trials:
        others["count"] = row_trials(used, spec.trials)
    rows = Rows(cluster, None, study.responses(used), study.frequencies[cluster], raw, others)
    table = replace(study.table, clusters=pack(rows, study.designs, collapse=False))
    return replace(study, evidence=replace(study.evidence, table=table))
