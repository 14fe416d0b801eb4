"""Finished sentences, such as notices and a structure's `explain`, put into the study's words.

A sentence that quotes the name of a column, term or coefficient, and says "cluster", "unit" or "the same group",
needs no knowledge of the study. Anything else in quotes, and any argument such as `cluster=`, is left as it is.
"""

import re
from collections.abc import Callable

from jointcat.inference.record import Record
from jointcat.render.phrases import capital
from jointcat.render.term_names import coefficient_names, term_names
from jointcat.render.wording import Wording

_CODE = r"""\w+=(?:'[^']*'|"[^"]*")|--[\w-]+(?: "[^"]*")?|(?<!\w)'[^']*'(?!\w)|\w+\([^()]*\)|\[+'[^][]*\]"""
_NOT_A_NOUN = (
    r"\b(?:sampling units?|units? of time|unit more of|(?:cluster|unit)-\w+|(?:cluster|unit|group) ?=)"
)
_GROUP = "(?:(?<=same )|(?<=different )|(?<=between ))group"
_NOUN = rf"\b(?P<article>[Aa] )?(?P<noun>[Cc]luster|[Uu]nit|{_GROUP})(?P<s>s?)\b"


def rewording(words: Wording, fit: Record) -> Callable[[str], str]:
    """The function that rewords a sentence about this fit."""
    spec, margins, shape = words.spec, fit.model.margins, fit.model.shape
    names = {name: words.name(name) for name in (spec.response, *margins.design.variables)}
    names = coefficient_names(words, margins) | term_names(words) | names
    known = {f"'{name}'": text for name, text in names.items()}
    known |= {
        f"{start}evel {level}": f"{start}evel {words.level(level)}"
        for level in shape.levels
        for start in "Ll"
    }
    known |= {unit: unit for unit in shape.units or () if isinstance(unit, str) and re.search(_NOUN, unit)}
    if shape.longest == 2 and not (shape.ordered or spec.time):
        # A chain of two eyes has no before and after.
        known |= {"after": f"with the other {words.unit.one} at", "at the next": "at the other"}
    if spec.time and words.measure(spec.time):
        known |= {f"apart in {name}": f"{words.measure(spec.time)} apart" for name in ("time", spec.time)}
    literal = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w=])(?P<known>{literal})(?!\w)|{_CODE}|{_NOT_A_NOUN}|{_NOUN}")

    def replaced(match: re.Match[str]) -> str:
        if match["known"]:
            return known[match[0]]
        if not match["noun"]:
            return match[0]
        noun = getattr(words, match["noun"].lower())
        text: str = (noun.many if match["s"] else noun.one) if not match["article"] else noun.a
        return capital(text) if match[0][0].isupper() else text

    return lambda sentence: pattern.sub(replaced, sentence)
