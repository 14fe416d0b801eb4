"""The sections that need no model: what was read, the responses, and their agreement."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jointcat.data.cluster_means import ROW
from jointcat.data.frames import column
from jointcat.data.levels import natural_order
from jointcat.data.sample import shared_units
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import capital, counted, in_words, p_phrase, series
from jointcat.report import methods
from jointcat.report.subject import Subject
from jointcat.tables.square.matched import matched
from jointcat.tables.square.square import square

_MOST_UNITS, _MOST_COLUMNS, _MOST_SQUARE = 30, 8, 12


def data(subject: Subject) -> Iterator[Element]:
    """What was read and left out, and the responses at each level."""
    sample, words, study = subject.sample, subject.words, subject.fit.study
    spec, attrs = study.spec, study.given.attrs
    sizes = " to ".join(f"{size:,}" for size in dict.fromkeys(sample.sizes))
    each = f"; {sizes} per {words.cluster.one}" if subject.clustered else ""
    order = ", " if spec.margins == "nominal" else " < "
    roles = {
        "the response": spec.response,
        words.cluster.many: ", ".join(spec.cluster),
        words.group.many: spec.group,
        (words.rater or words.unit).many: spec.unit,
        "times": spec.time,
        "totals": spec.trials,
        "frequencies": spec.weights,
    }
    if stacked := attrs.get("stacked"):
        made = ("cluster", "unit", "group", "time")
        roles = {role: name for role, name in roles.items() if name not in made}
        roles = {role: series(stacked[name]) if name in stacked else name for role, name in roles.items()}
    facts = {
        "Source": subject.origin or str(attrs.get("credit", "")),
        "Reading": " ".join(map(str, attrs.get("reading", ()))),
        "Analysed": methods.numbers(sample, words) + each,
        "Left out": " ".join(methods.exclusions(sample, words)) or "Nothing",
        "Levels": f"{words.heading(spec.response)}: {order.join(map(words.level, study.declared.values))}",
        "Columns": "; ".join(f"{name} for {role}" for role, name in roles.items() if name and name != ROW),
    }
    yield Table("", (), [(key, fact) for key, fact in facts.items() if fact], (1,), "facts")
    yield _levels(subject)


def _levels(subject: Subject) -> Table:
    sample, words, study = subject.sample, subject.words, subject.fit.study
    levels, split = [words.level(level) for level in study.levels.values], study.spec.group
    if shared_units(study) > 1:
        split = study.spec.unit
    subsets, counted_as = [], capital(methods.counted_as(sample, words).many)
    if split and len(labels := natural_order(values := column(study.used, split))) <= _MOST_UNITS:
        # Groups may have labels of their own in each cluster, which are ids.
        named = split == study.spec.unit or len(labels) <= 2 * subject.fit.model.shape.groups
        if named and min(len(labels) + 1, len(levels)) <= _MOST_COLUMNS:
            codes = labels.codes(values)
            subsets = [
                (capital(words.value(split, label)), codes == k) for k, label in enumerate(labels.values)
            ]
    cells = [[words.heading(str(split)) if subsets else counted_as, *levels, "Total"]]
    for name, own in [*subsets, ("All", np.ones(len(sample.y), bool))]:
        n, weight = (
            np.bincount(sample.y[own], each[own], len(levels)) for each in (sample.count, study.weights)
        )
        cells.append(
            [
                name,
                *(f"{k:,.0f} ({w:.1%})" for k, w in zip(n, weight / weight.sum(), strict=True)),
                f"{n.sum():,.0f}",
            ]
        )
    if len(levels) > max(len(cells) - 1, 3):
        cells = [list(turned) for turned in zip(*cells, strict=True)]
        cells[0][0] = words.heading(study.spec.response)
    caption = f"{counted_as} by {words.response}" + (f" and {words.label(str(split))}" if subsets else "")
    caption += ": numbers as sampled, with percentages weighted to the population" if study.sampling else ""
    return Table(caption, cells[0], cells[1:])


def has_agreement(subject: Subject) -> bool:
    """Whether the same few units rate each cluster. The coefficients know nothing of surveys, groups or times."""
    study = subject.fit.study
    count, plain = shared_units(study), not (study.sampling or study.spec.group or study.spec.time)
    unordered = bool(study.units and not study.units.ordered)
    return (
        plain
        and len(study.levels) <= _MOST_SQUARE
        and (count == 2 or (2 < count <= _MOST_UNITS and unordered))
    )


def agreement(subject: Subject) -> Iterator[Element]:
    """Kappa; and for pairs, their table and the test that both units have the same distribution."""
    study, words = subject.fit.study, subject.words
    arguments: dict[str, Any] = {
        name: getattr(study.spec, name) for name in ("cluster", "unit", "weights", "levels")
    }
    sides = (words.rater or words.unit).many
    about = (
        "Kappa is 1 for perfect agreement, and 0 for no more than chance would give. This section takes no account "
        "of covariates."
    )
    if shared_units(study) > 2:
        row = matched(study.used, study.spec.response, **arguments).agreement().loc["fleiss_kappa"]
        lead = f"Two {words.siblings} agree {row['observed']:.1%} of the time."
        yield Text(f"Fleiss' kappa is {in_words(*row[['estimate', 'lower', 'upper']])}.", lead=lead)
        yield Text(about, "note")
        return
    result = square(study.used, study.spec.response, **arguments)
    if study.spec.margins == "nominal":
        result = result._unordered()
    unit, kappas, tests = str(study.spec.unit), result.agreement(), result.tests()
    first, second = (words.setting(unit, label) for label in result.units)
    sizes = f"Cohen's kappa is {in_words(*kappas.loc['kappa', ['estimate', 'lower', 'upper']])}"
    if "kappa_quadratic" in kappas.index:
        weighted = in_words(*kappas.loc["kappa_quadratic", ["estimate", "lower", "upper"]])
        sizes += f", and {weighted} with quadratic weights, which give credit for near misses"
    pairs = counted(result.n_clusters, "complete pair")
    yield Text(
        f"{sizes}.",
        lead=f"The two {sides} agree in {kappas.loc['kappa', 'observed']:.1%} of {pairs}.",
    )
    test, row = (
        ("Exact McNemar", "mcnemar_exact")
        if "mcnemar" in tests.index
        else ("Stuart-Maxwell", "stuart_maxwell")
    )
    if not np.isnan(p := tests.loc[row, "p_value"]):
        verb = "differs" if p < 0.05 else "does not clearly differ"
        yield Text(
            f"{test} test, {p_phrase(p, 3)}.",
            lead=f"{capital(words.response)} {verb} between the two {sides}.",
        )
    counts = [[words.level(level), *(f"{n:,}" for n in row)] for level, row in result.table.iterrows()]
    caption = f"{capital(words.cluster.many)} by {words.response}: {first} in rows, {second} in columns"
    yield Table(caption, ["Level", *map(words.level, result.levels)], counts, style="square", notes=[about])
