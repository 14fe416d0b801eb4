"""`jointcat.describe`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.data import keys
from jointcat.data.frames import Frame, as_frame, column
from jointcat.data.specification import Specification
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.names import position
from jointcat.render.wording import Wording, require_known
from jointcat.report.baseline import Baseline, Tier, Variable
from jointcat.report.paper_layout import with_software
from jointcat.report.paper_table import PaperTable
from jointcat.vocabulary import Noun

Columns = str | Sequence[str]


def describe(
    data: Frame,
    columns: Columns,
    by: str | None = None,
    *,
    cluster: Columns | None = None,
    group: str | None = None,
    unit: str | None = None,
    weights: str | None = None,
    categorical: Columns = (),
    median: Columns = (),
    labels: Mapping[str, str] | None = None,
    nouns: Sequence[str] | None = None,
    title: str | None = None,
) -> PaperTable:
    """Describe a study's participants, as in a paper's Table 1.

    A column that is constant within each cluster counts once for each cluster, one that is constant within each
    `group` once for each group, and any other once for each row.

    Parameters
    ----------
    data : DataFrame
        One row for each unit.
    columns : str or list of str
        Those to describe. A number gets its mean and standard deviation, and labels get counts and percentages.
    by : str, optional
        The column whose values are set side by side, with standardised differences.
    cluster : str or list of str, optional
        The columns that identify a cluster, such as the person. By default each row stands alone.
    group : str, optional
        A part of a cluster that has several rows, such as an eye that is seen at each visit.
    unit : str, optional
        The column that names the eye or the visit. It gives the rows their noun.
    weights : str, optional
        How often each cluster occurs.
    categorical : str or list of str
        Numbers that are codes or grades, to be counted. A number with only two values always is.
    median : str or list of str
        Numbers to be given by their median and quartiles.
    labels, nouns, title
        As in `table`.

    Returns
    -------
    PaperTable
        With `to_docx`, `to_latex`, `to_markdown`, `to_html` and `to_frame`.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> table = jc.describe(wheeze, ["smoking", "age"], cluster="id")
    >>> table.to_frame()[["variable", "level", "n"]]
      variable level       n
    0  smoking     0   537.0
    1  smoking     1   537.0
    2      age  None  2148.0
    """
    frame = as_frame(data)
    names, counted, skewed = (_places(frame, given) for given in (columns, categorical, median))
    if not names or not len(frame):
        raise DataError("describe needs one column or more, and one row or more.")
    if stray := [
        frame.columns[j] for j in (*counted, *skewed) if j not in names or (j in counted and j in skewed)
    ]:
        raise ModelError(
            f"categorical= and median= each choose among the columns described: see {listing(stray)}."
        )
    if group and cluster is None:
        raise ModelError("group= splits a cluster, so it needs cluster= (--cluster).")
    spec = Specification("_ ~ 1", "_" if cluster is None else cluster, unit=unit, group=group)
    words = Wording.of(spec, frame, labels, nouns, title)
    require_known(labels or (), [(spec, frame)])
    weight = np.ones(len(frame))
    if weights:
        everywhere = weight > 0
        weight = (
            keys.row_weights(frame, weights, everywhere)
            if cluster is None
            else keys.cluster_weights(frame, weights, spec.cluster, everywhere)
        )
        frame, weight = frame[weight > 0], weight[weight > 0]
    tiers = _tiers(frame, None if cluster is None else spec, words, named=bool(nouns))
    split = None if by is None else Variable.of(column(frame, by, "by column"), categorical=True)
    baseline = Baseline(tiers, split, weight, words)
    if split:
        # A person's arm may stand in only one of their rows.
        filled = pd.Series(split.values).groupby(baseline.tier(split).code).transform("first")
        baseline = replace(baseline, by=split._replace(values=filled.to_numpy()))
    variables = [
        Variable.of(column(frame, frame.columns[j]), categorical=j in counted, skewed=j in skewed)
        for j in names
    ]
    table, numbers = baseline.table(variables)
    kept = [str(note) for note in frame.attrs.get("reading", ()) if str(note).endswith("were kept.")]
    return PaperTable(
        replace(table, notes=with_software([*filter(None, table.notes), *kept])), numbers, "rows"
    )


def _places(frame: pd.DataFrame, given: Columns) -> list[int]:
    names = list(given) if pd.api.types.is_list_like(given) else [given]
    return list(dict.fromkeys(position(frame, str(name)) for name in names))


def _tiers(frame: pd.DataFrame, spec: Specification | None, words: Wording, *, named: bool) -> list[Tier]:
    """Those that differ from each other."""
    rows, everywhere = np.arange(len(frame)), np.ones(len(frame), bool)
    if spec is None:
        return [Tier(words.cluster if named else Noun.of("rows"), rows)]
    tiers = [Tier(words.cluster, keys.cluster_codes(frame, spec.cluster, everywhere, limited=False))]
    if spec.group:
        tiers.append(Tier(words.group, keys.cluster_codes(frame, spec.series, everywhere, limited=False)))
    tiers.append(Tier(Noun.of("rows") if words.unit.many == "responses" and not named else words.unit, rows))
    sizes = [tier.code.max() for tier in tiers]
    return [tier for i, tier in enumerate(tiers) if sizes[i] not in sizes[:i]]
