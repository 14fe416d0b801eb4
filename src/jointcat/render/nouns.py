"""What a study calls its clusters, groups and units."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from jointcat.io.spelling import fold

_IRREGULAR = {
    "people": "person",
    "children": "child",
    "women": "woman",
    "men": "man",
    "teeth": "tooth",
    "feet": "foot",
    "mice": "mouse",
    "calves": "calf",
    "wives": "wife",
    "lenses": "lens",
    "movies": "movie",
    "vertebrae": "vertebra",
}
_ENDINGS = ((r"(?<=..)ies$", "y"), (r"(ss|x|(?<!a)ch|sh|(?<![ao])us)es$", r"\1"), (r"(?<!s)s$", ""))
RATERS = (
    "raters",
    "readers",
    "judges",
    "critics",
    "observers",
    "graders",
    "examiners",
    "assessors",
    "ologists",
)
"""How the plurals end of those who rate what they are shown."""
SHOWN = ("items", "questions", "bottles")
"""What every cluster answers or rates."""
OCCASIONS = ("visits", "waves", "periods")
_COMMON = (
    "people patients subjects participants respondents children women men mothers infants students families "
    "households couples pairs twins schools clinics hospitals centres centers sites villages communities herds "
    "litters animals slides images eyes ears hands knees hips teeth joints "
    "lesions"
)


class Noun(NamedTuple):
    """A noun in both numbers."""

    one: str
    many: str

    @classmethod
    def of(cls, plural: str) -> Self:
        """From a plural, or from both forms as in "appendix/appendices"."""
        one, slash, many = (part.strip() for part in plural.partition("/"))
        if slash:
            return cls(one, many)
        start, space, last = one.rpartition(" ")
        endings = (re.sub(ending, new, last) for ending, new in _ENDINGS if re.search(ending, last))
        return cls(start + space + _IRREGULAR.get(last, next(endings, last)), one)

    @property
    def a(self) -> str:
        """Such as "an eye"."""
        vowel = re.match(r"[aeio]|u(?!ni|s[eu]|r|te)|hour", self.one, re.IGNORECASE)
        return f"an {self.one}" if vowel else f"a {self.one}"

    def counted(self, n: float) -> str:
        """Such as "2,049 people"."""
        return f"{n:,.0f} {self.one if n == 1 else self.many}"


def noun_of(column: str | None, declared: Mapping[str, str]) -> Noun | None:
    """What a column's values stand for, if the data declare that, or its name is a noun such as `patient_id`."""
    if column is None:
        return None
    if plural := {fold(name): plural for name, plural in declared.items()}.get(fold(column)):
        return Noun.of(plural)
    name = re.sub(r"[_. ]?id$", "", fold(column))
    return next(
        (noun for noun in map(Noun.of, [*_COMMON.split(), *RATERS, *SHOWN, *OCCASIONS]) if noun.one == name),
        None,
    )
