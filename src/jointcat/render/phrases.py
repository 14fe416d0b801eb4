"""Numbers, intervals and lists as text."""

import math
from collections.abc import Sequence

import pandas as pd


def number(value: float, digits: int = 4) -> str:
    """A number with fixed decimals, or significant digits where it is very large or small; NaN is blank."""
    if math.isnan(value):
        return ""
    return f"{value:.{digits}f}" if 1e-3 <= abs(value) < 1e6 or value == 0 else f"{value:.3g}"


def span(lower: float, upper: float, digits: int = 4) -> str:
    """Such as "0.1200 to 0.3400"; blank where there is no interval."""
    return "" if math.isnan(lower) else f"{number(lower, digits)} to {number(upper, digits)}"


def p_value(p: float, digits: int = 4) -> str:
    """A p-value with fixed decimals. Journals print 3."""
    if math.isnan(p):
        return ""
    return f"<{10**-digits:.{digits}f}" if p < 10**-digits else f"{p:.{digits}f}"


def p_phrase(p: float, digits: int = 4) -> str:
    """Such as "p = 0.0312"."""
    shown = p_value(p, digits)
    return f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"


def confidence(alpha: float) -> str:
    """Such as "95%"."""
    return f"{100 * (1 - alpha):g}%"


def with_interval(estimate: float, lower: float, upper: float, *, ratio: bool = False) -> tuple[str, str]:
    """An estimate and its interval, with decimals enough to tell the ends apart and a ratio from 0."""
    if not 0 < upper - lower < math.inf:
        return f"{estimate:.3g}", ""
    finest = min(upper - lower, 0.6 * lower) if ratio and lower > 0 else upper - lower
    usual = 0 if abs(estimate) >= 100 else 1 if abs(estimate) >= 10 else 2
    digits = max(usual, -math.floor(math.log10(finest / 5)))
    vast = max(abs(lower), abs(upper)) >= 1e6 or (ratio and lower < 1e-3) or digits > 12
    shown = [f"{value:.3g}" if vast else f"{value:z.{digits}f}" for value in (estimate, lower, upper)]
    return shown[0], f"{shown[1]} to {shown[2]}"


def bracketed(estimate: float, lower: float, upper: float, *, ratio: bool = False, level: str = "") -> str:
    """Such as "1.13 (1.02 to 1.24)", with a `level` such as "95% CI " inside the brackets."""
    value, interval = with_interval(estimate, lower, upper, ratio=ratio)
    return "not estimable" if math.isnan(estimate) else f"{value} ({level}{interval})" if interval else value


def in_words(estimate: float, lower: float, upper: float) -> str:
    """Such as "1.13 (95% CI 1.02 to 1.24)"."""
    value, interval = with_interval(estimate, lower, upper)
    return f"{value} (95% CI {interval})" if interval else f"{value} (no interval)"


def joined(labels: object) -> str:
    """A label, or a tuple of them, as text."""
    if isinstance(labels, tuple):
        return ", ".join(map(joined, labels))
    return str(labels).removesuffix(" 00:00:00") if isinstance(labels, pd.Timestamp) else str(labels)


def series(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(n: int, noun: str) -> str:
    """Such as "1 row" or "2,049 rows"."""
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def capital(text: str) -> str:
    """Text as it starts a sentence. Words such as "eGFR", and names such as "y" or "bmi_class", stay."""
    first = text.partition(" ")[0]
    is_word = first.islower() and "_" not in first and (len(first) > 1 or text.startswith("a "))
    return text[:1].upper() + text[1:] if is_word else text
