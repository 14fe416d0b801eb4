"""The grades of a numbered scale that nobody used."""

from fractions import Fraction
from math import gcd, lcm

from jointcat.data.levels import MAX_LEVELS, Labels
from jointcat.io.spelling import number, plain

_SHORT_SCALE = 11


def whole_scale(levels: Labels) -> Labels | None:
    """Levels that nobody declared, on the coarsest even scale through their numbers: 0, 1, 3, 4 has a grade 2.

    None where that would be long and mostly empty, as for 10, 21, 31: those are codes for the steps of a scale.
    """
    labels = levels.values
    if not levels.ordered or len(labels) < 3 or any(number(label) is None for label in labels):
        return levels
    named = {Fraction(str(number(label))): label for label in labels}
    denominator, low, high = lcm(*(value.denominator for value in named)), min(named), max(named)
    step = Fraction(gcd(*(int((value - low) * denominator) for value in named)), denominator)
    size = int((high - low) / step) + 1
    if size == len(labels):
        return levels
    if size > min(max(_SHORT_SCALE, 2 * len(labels)), MAX_LEVELS):
        return None
    grades = [low + step * k for k in range(size)]
    if [named[grade] for grade in grades if grade in named] != list(labels):
        return levels
    return Labels(tuple(named.get(grade, plain(float(grade))) for grade in grades), ordered=True)
