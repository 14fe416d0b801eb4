"""What a reader must know about how the data entered a model."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from jointcat.arrays import Array
from jointcat.data.carry import carry_hint
from jointcat.data.cleaning import spellings
from jointcat.data.design import Design
from jointcat.data.expressions import Use
from jointcat.data.frames import as_typed, column
from jointcat.data.imputed import require_one_data_set
from jointcat.data.levels import Labels, natural_order
from jointcat.data.rows import response_columns
from jointcat.data.specification import Specification
from jointcat.data.survey import lone_strata
from jointcat.errors import Notice, listing
from jointcat.io.dtypes import is_text
from jointcat.io.names import position
from jointcat.io.spelling import NOT_AVAILABLE, fold, number

_LIKE_MISSING = (*NOT_AVAILABLE, "nan", ".", "missing", "?", "#value!", "#ref!", "#div/0!")


def data_notices(
    spec: Specification,
    frame: pd.DataFrame,
    declared: Labels,
    counts: Array,
    designs: Mapping[str, Design],
    incomplete: pd.DataFrame,
) -> tuple[Notice, ...]:
    """`counts` go with the `declared` levels; `incomplete` holds the covariates of the rows that lack one."""
    covariates = [name for design in designs.values() for name in design.variables]
    used = [
        *response_columns(frame, spec),
        *spec.keys,
        *covariates,
        *filter(None, [spec.weights, spec.offset, spec.trials, spec.crossed]),
        *filter(None, vars(spec.survey).values() if spec.survey else []),
    ]
    notices = reading_notices(frame, used)
    if len(empty := declared.subset(counts == 0)):
        text = f"The level {listing(empty.values)} of '{spec.response}' never occurs; its probability is 0."
        if spec.margins == "adjacent":
            text += " It keeps its place on the scale. If there is no such level, give levels= (--levels)."
        notices.append(Notice("empty-level", text))
    for name, design in designs.items():
        # Nobody leaves after the last unit, so a model of leaving always loses that one's own rate.
        if design.dropped and not name.startswith("dropout"):
            text = (
                f"Aliased columns were dropped from the model for {name}: {listing(design.dropped)}. They are "
                "collinear with other columns, or belong to an empty cell, so they have no coefficient."
            )
            notices.append(Notice("aliased", text))
        notices += factor_notices(frame, design)
    factors = [name for design in designs.values() for name in design.categories]
    for name in dict.fromkeys(
        [*response_columns(frame, spec), *factors, *([spec.unit] if spec.unit else [])]
    ):
        if groups := spellings(as_typed(frame, name)):
            sets = "; ".join(listing(group) for group in groups[:6]) + ("; ..." if len(groups) > 6 else "")
            text = f"In '{name}', spellings that differ only by case or spaces count as one label: {sets}."
            notices.append(Notice("merged-labels", text))
    if spec.survey and (lone := lone_strata(frame, spec.survey, spec.cluster)):
        which = f"The stratum {listing(lone)}" if len(lone) == 1 else f"Each of the strata {listing(lone)}"
        text = (
            f"{which} of '{spec.survey.strata}' has one PSU, which is centred on the grand mean. That tends to "
            "overstate the errors. If rows were removed to make a subgroup, keep them with their responses missing."
        )
        notices.append(Notice("lone-psu", text))
    if len(incomplete):
        lacks = ", ".join(f"'{name}' in {n}" for name, n in incomplete.isna().sum().items() if n)
        rows = (
            "1 row with a response was"
            if len(incomplete) == 1
            else f"{len(incomplete)} rows with a response were"
        )
        hint = carry_hint(frame, spec.cluster, incomplete)
        weighted = " These count rows, and not their weights." if spec.weights else ""
        notices.append(
            Notice("left-out", f"{rows} left out for a missing covariate: {lacks}.{weighted}{hint}")
        )
    return tuple(dict.fromkeys(notices))


def reading_notices(frame: pd.DataFrame, used: Iterable[str]) -> list[Notice]:
    """What reading the file skipped or changed, but for sentences on the columns that are not `used`.

    Every analysis asks for these, so this is where a file of several imputations is refused.
    """
    require_one_data_set(frame)
    if not (sentences := frame.attrs.get("reading")):
        return []
    places = {position(frame, name) for name in used}
    others = tuple(f"In '{name}'," for j, name in enumerate(frame.columns) if j not in places)
    return [Notice("reading", text) for text in map(str, sentences) if not text.startswith(others)]


def unclustered(spec: Specification) -> tuple[Notice, ...]:
    """A notice for clusters of one response, unless a survey's PSUs join them."""
    text = (
        f"The errors take every response to be independent, as each has a cluster of {listing(spec.cluster)} to "
        "itself. If some belong together, name the column that joins them with cluster= (--cluster)."
    )
    return () if spec.survey and spec.survey.psu else (Notice("unclustered", text),)


def skipped_units(spec: Specification, frame: pd.DataFrame, units: Labels) -> tuple[Notice, ...]:
    """A notice on units without any response that lie between the `units` with one."""
    every = natural_order(column(frame, str(spec.unit)))
    places = every.codes(pd.Series(units.values), strict=False)
    skipped = [every.values[k] for k in sorted(set(range(places.min(), places.max())) - set(places.tolist()))]
    text = (
        f"No response can be used at {spec.unit} = {listing(skipped)}, so the units on either side count as "
        "neighbours, and their association is that of one step."
    )
    return (Notice("empty-unit", text),) if skipped and units.ordered and every.ordered else ()


def factor_notices(frame: pd.DataFrame, design: Design) -> Iterator[Notice]:
    """Factors of one level, numbers stored as text, and levels that may mean missing."""
    for name, labels in design.categories.items():
        if len(labels) == 1:
            yield Notice("aliased", f"The factor '{name}' was dropped: its only level is {listing(labels)}.")
        bare = Use.BARE in design.kinds[name][0]
        if bare and all(number(label) is not None for label in labels) and is_text(as_typed(frame, name)):
            yield Notice(
                "text-numbers", f"The numbers in '{name}' are stored as text, so it enters as a factor."
            )
        if odd := [label for label in labels if fold(label) in _LIKE_MISSING]:
            text = f"In '{name}', {listing(odd)} counts as a level. If it means missing, use missing= (--missing)."
            yield Notice("odd-label", text)
