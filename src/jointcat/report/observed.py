"""The sections that need no model: what was read, the margins and ratios, and the square table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import columns
from jointcat.data.study import Study
from jointcat.errors import LimitError, ModelError
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import counted, in_words, joined, p_phrase, p_value, with_interval
from jointcat.report.blocks import attempted
from jointcat.report.figures import plotted
from jointcat.results.check import Check
from jointcat.tables.inputs.profiles import profiles
from jointcat.tables.ratios.ratios import ratios
from jointcat.tables.square.square import square

_MOST_UNITS, _MOST_COLUMNS, _MOST_LISTED, _MOST_MAPPED, _MOST_SQUARE = 30, 8, 6, 60, 12
_KAPPAS = {
    "kappa": "Kappa",
    "kappa_linear": "with linear weights",
    "kappa_quadratic": "with quadratic weights",
}


def shared_units(study: Study) -> int:
    """The number of units, if clusters share them. Otherwise 0: their labels may be ids or dates of visits."""
    count = len(study.units or ())
    return count if count <= 2 * study.table.clusters.largest else 0


def cluster_sizes(study: Study) -> str:
    """Such as "2" or "1 to 4"."""
    sizes = np.concatenate([block.observed.sum(0) for block in study.blocks])
    return " to ".join(f"{size:,}" for size in dict.fromkeys([sizes.min(), sizes.max()]))


def reading(study: Study, name: str) -> Iterator[Element]:
    """What was read, and what was left out."""
    spec, frame = study.spec, study.frame
    given, used = (
        len(columns(rows, spec.cluster).dropna().drop_duplicates()) for rows in (frame, study.used)
    )
    left = [f"{counted(n, 'row')} with {why}" for why, n in study.left_out.items()]
    left += [f"{counted(given - used, 'cluster')} altogether"] * (given > used)
    units = "not named" if study.units is None else f"{spec.unit}: {counted(len(study.units), 'value')}"
    if study.units and 0 < shared_units(study) <= _MOST_COLUMNS:
        units = f"{spec.unit}: {joined(study.units.values)}"
    responses = counted(int(study.level_counts.sum()), "response")
    order = ", " if spec.margins == "nominal" else " < "
    facts = {
        "Source": name or frame.attrs.get("credit", ""),
        "Reading": " ".join(frame.attrs.get("reading", ())),
        "Given": f"{counted(len(frame), 'row')}, one for each unit, in {counted(given, 'cluster')}",
        "Left out": "; ".join(left) or "nothing",
        "Used": f"{counted(len(study.used), 'row')} in {counted(used, 'cluster')}",
        "Weights": spec.weights
        and f"'{spec.weights}' says how often each cluster occurs, which makes {responses}",
        "Response": f"{spec.response}: {order.join(map(joined, study.declared.values))}",
        "Clusters": ", ".join(spec.cluster),
        "Units": units,
    }
    yield Table("", (), [(key, fact) for key, fact in facts.items() if fact], (1,), "facts")


def observed(study: Study, check: Check | None) -> Iterator[Element]:
    """The margins and the dependence ratios."""
    yield _margins(study)
    yield Text(
        "A dependence ratio says how many times more often two units of a cluster take two levels together than "
        "they would if they were unrelated. These ratios take no account of covariates."
    )
    yield from attempted("The table of ratios", lambda: _ratios(study, check))


def _margins(study: Study) -> Table:
    levels, rows = [joined(level) for level in study.levels.values], list[tuple[str, Array]]()
    count = shared_units(study)
    if 1 < count <= _MOST_UNITS and min(count + 1, len(levels)) <= _MOST_COLUMNS:
        clusters = profiles(study)
        for unit, y in zip(clusters.units.values, clusters.y.T, strict=True):
            rows.append((joined(unit), np.bincount(y[y >= 0], clusters.weight[y >= 0], len(levels))))
    rows.append(("All units", study.level_counts))
    cells = [["", *levels, "Total"]]
    cells += [[unit, *(f"{k:,.0f} ({k / n.sum():.1%})" for k in n), f"{n.sum():,.0f}"] for unit, n in rows]
    if len(levels) > min(len(rows), _MOST_COLUMNS) and len(levels) > 6:
        cells = [list(column) for column in zip(*cells, strict=True)]
    return Table(f"Responses at each level of {study.spec.response}", cells[0], cells[1:])


def _arguments(study: Study) -> dict[str, Any]:
    return {name: getattr(study.spec, name) for name in ("cluster", "unit", "weights", "levels")}


def _ratios(study: Study, check: Check | None) -> Iterator[Element]:
    count, f = shared_units(study), len(study.levels)
    if study.table.clusters.largest < 2:
        raise ModelError("No cluster has two responses.")
    if count and count * (f - 1) <= _MOST_MAPPED:
        found = ratios(study.used, study.spec.response, **_arguments(study))
        if len(found) <= _MOST_LISTED:
            yield _listed("Observed dependence ratios", found)
        else:
            side = f if count == 2 else count * (f - 1)
            size = min(1.2 + 0.25 * side, 4.4)
            caption = "Observed dependence ratios. Above 1, the two occur together more often than by chance."
            yield from plotted(caption, lambda ax: found.plot_heatmap(ax=ax), 1.6 + size, size)
        yield from (Text(notice, "note") for notice in found.notices if notice not in study.notices)
    elif check is None:
        raise ModelError("Ratios pooled over units come from the checks, which could not be made.")
    else:
        alike = check.ratios[[a == b for a, b in check.ratios["levels"]]]
        caption = "Observed dependence ratios of equal levels" + ", pooled over units" * (count != 2)
        yield _listed(caption, alike.rename(columns={"observed": "ratio"}).head(_MOST_UNITS))
        if len(alike) > _MOST_UNITS:
            yield Text(f"The plot under Checks has the other {len(alike) - _MOST_UNITS:,}.", "note")


def _listed(caption: str, table: pd.DataFrame) -> Table:
    rows = [
        [joined(units), joined(levels), f"{n:,.0f}", *with_interval(*ratio, ratio=True)]
        for units, levels, n, *ratio in table[["units", "levels", "n", "ratio", "lower", "upper"]].to_numpy()
    ]
    return Table(caption, ["Units", "Levels", "Pairs", "Ratio", "95% CI"], rows, (1,))


def pairs(study: Study) -> Iterator[Element]:
    """The square table, its tests of symmetry and its agreement."""
    if len(study.units or ()) != 2:
        raise ModelError("It needs a unit column with two values, which tells the two sides of a pair apart.")
    if len(study.levels) > _MOST_SQUARE:
        raise LimitError(f"The report shows up to {_MOST_SQUARE} levels. Use jointcat square for more.")
    result = square(study.used, study.spec.response, **_arguments(study))
    if study.spec.margins == "nominal":
        result = result._unordered()
    (first, second), tests = map(joined, result.units), result.tests()
    kappas = result.agreement().filter(_KAPPAS, axis=0)
    sizes = [
        f"{_KAPPAS[name]} {in_words(*row)}" for name, row in kappas[["estimate", "lower", "upper"]].iterrows()
    ]
    agree = (
        f"The two sides agree in {kappas['observed'].iloc[0]:.1%} of {counted(result.n_clusters, 'pair')}."
    )
    yield Text(f"{'; '.join(sizes)}.", lead=agree)
    binary = "mcnemar" in tests.index
    test, row = ("Exact McNemar", "mcnemar_exact") if binary else ("Stuart-Maxwell", "stuart_maxwell")
    p = tests.loc[row, "p_value"]
    symmetry = f"; Bowker's test of symmetry, {p_phrase(tests.loc['bowker', 'p_value'])}" * (not binary)
    lead = f"The distributions at {first} and {second} " + (
        "differ." if p < 0.05 else "do not clearly differ."
    )
    yield Text(
        f"{test} test, {p_phrase(p)}{symmetry}. This section takes no account of covariates.", lead=lead
    )
    counts = [[joined(level), *(f"{n:,}" for n in row)] for level, row in result.table.iterrows()]
    yield Table(
        f"Pairs: {first} in rows, {second} in columns",
        ["", *map(joined, result.levels)],
        counts,
        (),
        "square",
    )
    if not binary:
        models = [
            [name.replace("_", " "), f"{g2:.2f}", f"{df:.0f}", p_value(p) if df else "", f"{aic:.1f}"]
            for name, g2, df, p, aic in result.models()[["g2", "df", "p_value", "aic"]].itertuples()
        ]
        yield Table("Models of the table; a small p means a poor fit", ["", "G²", "df", "p", "AIC"], models)
    yield from (
        Text(notice.replace("_", " "), "note") for notice in result.notices if notice not in study.notices
    )
