"""What a study calls its clusters, groups and units."""

import re
from collections.abc import Mapping

from jointcat.io.spelling import fold
from jointcat.vocabulary import Noun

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
