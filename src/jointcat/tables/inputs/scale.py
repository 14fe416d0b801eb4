"""The grades of a numbered scale that nobody used."""

from dataclasses import replace
from fractions import Fraction
from math import gcd, lcm

from jointcat.data.levels import MAX_LEVELS, Labels
from jointcat.errors import Notice, listing
from jointcat.io.spelling import number, plain
from jointcat.tables.inputs.profiles import Profiles

_SHORT_SCALE = 11


def with_unused_grades(clusters: Profiles) -> Profiles:
    """Levels that nobody declared, on their whole scale: 0, 1, 3, 4 has a grade 2.

    The scale is the coarsest even one through the numbers. Where it would be long and mostly empty, as for
    10, 21, 31, they are codes for the steps of a scale and stay as they are.
    """
    labels = clusters.declared.values
    if not clusters.declared.ordered or any(number(label) is None for label in labels):
        return clusters
    named = {Fraction(str(number(label))): label for label in labels}
    denominator, low, high = lcm(*(value.denominator for value in named)), min(named), max(named)
    step = Fraction(gcd(*(int((value - low) * denominator) for value in named)), denominator)
    size = int((high - low) / step) + 1
    if size == len(labels):
        return clusters
    if size > min(max(_SHORT_SCALE, 2 * len(labels)), MAX_LEVELS):
        text = f"The levels {listing(labels)} count as evenly spaced. If they are not, list the whole scale"
        notice = Notice("uneven-levels", f"{text} with levels= (--levels).")
        return replace(clusters, notices=(*clusters.notices, notice))
    grades = [low + step * k for k in range(size)]
    whole = Labels(tuple(named.get(grade, plain(float(grade))) for grade in grades), ordered=True)
    unused = listing(label for label in whole.values if label not in labels)
    text = (
        f"The level {unused} never occurs, but keeps its place on the scale. If the scale has no such level, "
        "list its levels with levels= (--levels)."
    )
    return replace(clusters, declared=whole, notices=(*clusters.notices, Notice("empty-level", text)))
