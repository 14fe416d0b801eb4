"""`jointcat.table`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from jointcat.arguments import require_flag
from jointcat.data.sample import Sample
from jointcat.errors import ModelError
from jointcat.render.phrases import capital, counted, series
from jointcat.render.wording import Wording, require_known
from jointcat.report import methods
from jointcat.report.analysis import Analysis
from jointcat.report.comparisons import Points
from jointcat.report.crude import crude_column
from jointcat.report.effects import Effects
from jointcat.report.paper_layout import Column, method_sentences, paper_frame, paper_table, with_software
from jointcat.report.paper_table import PaperTable
from jointcat.report.trust import caveats, doubts
from jointcat.results.posterior.result import Posterior
from jointcat.results.regression import Regression
from jointcat.results.subgroups import Subgroups
from jointcat.results.within import WithinFit

Tabled = Regression | WithinFit | Posterior | Analysis


class _Words(NamedTuple):
    labels: Mapping[str, str] | None
    nouns: Sequence[str] | None
    title: str | None


def table(
    fits: Tabled | Mapping[str, Tabled] | Sequence[Tabled] | Subgroups,
    labels: Mapping[str, str] | None = None,
    *,
    nouns: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float | None = None,
    crude: bool = False,
) -> PaperTable:
    """Lay out the effects of one or several fits as a table for a paper.

    Each covariate has its odds ratio, risk ratio, risk difference or coefficient, with the interval and p. A factor
    has a row for its reference level, a curve is given at a few values, and an interaction as the effect in each
    subgroup. The numbers analysed and a footnote on the method follow.

    Parameters
    ----------
    fits : result, or dict or list of results
        Results of `fit`, `gee`, `mixed`, `transition`, `within`, `pool`, `bayes` or `analyze`. A dict's keys head the
        columns. An analysis gives its best fit, its own words, and a footnote on each check that failed. One result of
        `subgroups` gives the effect in each subgroup or at each visit, with the events and totals of each arm.
    labels : dict, optional
        Words for columns and their values: ``{"age": "Age (years)", "arm[1]": "Active"}``. They add to the labels
        that the data carry.
    nouns : tuple of str, optional
        The plurals for clusters and units, as in ``("people", "eyes")``, or for clusters, groups and units.
    title : str, optional
        The table's caption.
    alpha : float, optional
        One minus the level of the intervals; by default 0.05. Subgroups keep their own.
    crude : bool
        Put before each fit the effect of each covariate alone, by the same method and on the same responses.

    Returns
    -------
    PaperTable
        With `to_docx`, `to_latex`, `to_markdown` and `to_html`.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id", unit="age")
    >>> print(jc.table(fit, labels={"smoking": "Mother smokes"}))  # doctest: +ELLIPSIS
    Odds ratios for wheeze
    Covariate          Odds ratio (95% CI)      p
    Age, per year      0.89 (0.82 to 0.97)  0.010
    Mother smokes
      No                         Reference
      Yes              1.31 (0.92 to 1.86)  0.128
    Children analysed                  537
    Visits analysed                  2,148
    CI, confidence interval. ...
    """
    require_flag("crude", crude)
    given = _Words(labels, nouns, title)
    if isinstance(fits, Subgroups):
        if crude or alpha not in (None, fits._alpha):
            raise ModelError(
                "Subgroups are already estimated: give alpha= to subgroups(), and leave out crude=."
            )
        return _by_subgroup(fits, given)
    alpha = 0.05 if alpha is None else alpha
    named: Mapping[str, object] = {"": fits}
    if isinstance(fits, Mapping):
        named = fits
    elif isinstance(fits, list | tuple):
        named = {f"Model {i}": fit for i, fit in enumerate(fits, 1)}
    if not named:
        raise ModelError("table needs one fit or more.")
    points: Points = {}
    columns = [_column(str(name), fit, given, alpha, points) for name, fit in named.items()]
    studies = [column.sample.study for column in columns]
    require_known(labels or (), [(study.spec, study.heading) for study in studies])
    if not any(column.effects.covariates for column in columns):
        raise ModelError(
            f"'{studies[0].spec.formula}' has no covariate, so there is no effect to put in a table."
        )
    if crude:
        columns = [own for column in columns for own in _with_crude(column, alpha, points)]
    return PaperTable(
        paper_table(columns, title or columns[0].effects.words.title, alpha), paper_frame(columns, alpha)
    )


def _with_crude(column: Column, alpha: float, points: Points) -> list[Column]:
    crude, adjusted = (
        f"{column.name}, {kind}" if column.name else capital(kind) for kind in ("crude", "adjusted")
    )
    return [crude_column(column, crude, alpha, points), column._replace(name=adjusted)]


def _by_subgroup(result: Subgroups, given: _Words) -> PaperTable:
    fit, study = result._record, result._record.study
    words, sample = Wording.of(study.spec, study.heading, *given), Sample.of(study)
    require_known(given.labels or (), [(study.spec, study.heading)])
    faults = [
        f"Do not report the estimates by {words.name(own.name)}: {fault}."
        for own in result._splits
        if (fault := methods.fault(own.fit))
    ]
    # The layout says whom its own measure describes, which for a risk is not whom the coefficients do.
    whom = methods.whom(fit, words)
    method = [text for text in method_sentences(fit, words) if not whom or whom not in text]
    others = [words.name(name) for name in study.designs["margins"].variables]
    method.insert(1, f"Its covariates were {series(others)}." if len(others) > 1 else "")
    method += [
        *doubts(result.notices, words),
        *methods.exclusions(sample, words),
    ]
    layout = result._layout(words)
    notes = with_software([*faults, *layout.notes, " ".join(filter(None, method))])
    return PaperTable(replace(layout, notes=notes), result.table)


def _column(name: str, result: object, given: _Words, alpha: float, points: Points) -> Column:
    if isinstance(result, Analysis):
        subject = result._subject.reworded(*given)
        effects = Effects.of(subject.fit, subject.words, alpha, points=points)
        remarks = [
            *caveats(subject),
            *(notice for notice in subject.notices if notice.kind in ("gee", "gee-size")),
        ]
        return Column(name, effects, subject.sample, fault=methods.fault(subject.fit), caveats=remarks)
    if not isinstance(result, Posterior | Regression | WithinFit):
        raise ModelError(
            "table takes results of fit, gee, mixed, transition, within, pool, bayes or analyze, not "
            f"{type(result).__name__}."
        )
    fit = result._record
    words, sample = Wording.of(fit.study.spec, fit.study.heading, *given), Sample.of(fit.study)
    fault, remarks = methods.fault(fit), []
    if isinstance(result, Posterior):
        chains, length = result._sample.llf.shape
        remarks = [
            f"They come from {counted(chains, 'chain')} of {length:,} draws.",
            methods.priors(fit, words, result.priors),
        ]
        if sample.sizes[1] > 1:
            assumed = (
                "the model of the association is right"
                if methods.linked(fit)
                else (f"{words.siblings} are unrelated")
            )
            remarks.append(f"The intervals hold only if {assumed}.")
        if any(notice.kind == "prior-dependent" for notice in result.notices):
            remarks.append(
                "The data alone do not determine every parameter, so the result depends on the prior."
            )
        fault = fault or ("" if result.converged else "the chains did not converge")
    remarks += [] if fault else doubts(result.notices, words)
    effects = Effects.of(fit, words, alpha, points)
    return Column(name, effects, sample, fault, remarks)
