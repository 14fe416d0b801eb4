"""A study's own words for its variables, their values, its clusters and its units."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from jointcat.data.cluster_means import ROW
from jointcat.data.design import formula_variables
from jointcat.data.specification import Specification
from jointcat.data.term_labels import labelled_terms
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.spelling import fold, number
from jointcat.render.nouns import OCCASIONS, RATERS, SHOWN, noun_of
from jointcat.render.phrases import capital, joined
from jointcat.vocabulary import Noun

_COUNTED = "years|months|weeks|days|hours|minutes|seconds|points|letters|units|dioptres|diopters|decades"
_SYMBOLS = r"%|°[CF]|mmHg|dB|k?Pa|Gy|D|[kmµμn]?g|[kcmµμn]?m[²³23]?|[dm]?[lL]|[\wµμ²]+/[\wµμ²/. ]+"
_MEASURED = re.compile(rf"(.+?)(?: *[(\[]|, )({_COUNTED}|{_SYMBOLS})[)\]]?")
_SIDED = ("eye", "ear", "hand", "foot", "knee", "hip", "side")
_PRESENT = ("1", "true", "yes", "y", "present")
_ABSENT = ("0", "false", "no", "n", "absent")


@dataclass(frozen=True)
class Wording:
    """Names for what a specification refers to. They read as in mid-sentence, but for a `heading`."""

    spec: Specification
    labels: Mapping[str, str]
    """By the `_key` of a column, of a term, or of a value written as "column[value]"."""
    cluster: Noun
    group: Noun
    unit: Noun
    rater: Noun | None
    """What all clusters share, where the units are ratings or answers: the raters, or the items."""
    title: str | None
    as_written: bool
    """Whether labels keep their capitals in mid-sentence."""
    given: Mapping[str, Any]
    """The user's `labels`, `nouns` and `title`."""

    @classmethod
    def of(
        cls,
        spec: Specification,
        frame: pd.DataFrame,
        labels: Mapping[str, str] | None = None,
        nouns: Sequence[str] | None = None,
        title: str | None = None,
    ) -> Self:
        """The words that were given, else those that the data carry, else plain ones."""
        _require_text(labels, nouns, title)
        own = {_key(name): text for name, text in _declared(frame, "labels").items()}
        given = {_key(name): text.strip() for name, text in (labels or {}).items()}
        cluster, group, unit = _nouns(spec, _declared(frame, "nouns"), nouns or ())
        # Stacking calls its columns "unit" and "group", which are no words of the study.
        stacked = {
            _key(name): capital(noun.one)
            for name, noun, plain in ((spec.unit, unit, "response"), (spec.group, group, "group"))
            if name in ("unit", "group") and noun.one != plain
        }
        as_written = any(text.partition(" ")[0].islower() for key, text in given.items() if "[" not in key)
        own = {
            key: text if "[" in key or not as_written else _lowered(text)
            for key, text in (stacked | own).items()
        }
        arguments = {"labels": labels and dict(labels), "nouns": nouns and tuple(nouns), "title": title}
        # Seven raters of 118 slides give 826 ratings, and are not 826 raters.
        # Nor do nine judges of eight bottles give 72 bottles.
        rating = any(noun.many.endswith(RATERS) for noun in (unit, cluster))
        rater = unit if (rating and unit.one not in ("response", "rating")) or unit.many in SHOWN else None
        rater = None if rater and cluster.many.endswith(RATERS) and unit.many in OCCASIONS else rater
        unit = Noun.of("ratings" if rating else "responses") if rater else unit
        return cls(spec, own | given, cluster, group, unit, rater, title, as_written, arguments)

    def has(self, name: str) -> bool:
        """Whether a column or a term has a label."""
        return _key(name) in self.labels

    def label(self, name: str) -> str:
        """A column's label with any unit of measure, such as "duration (years)"."""
        text = self.labels.get(_key(name))
        if text is not None and name in self._namesakes:
            text = text.replace(start := _split(text)[0], f"{start} ({name})", 1)
        return str(name) if text is None else text if self.as_written else _lowered(text)

    @cached_property
    def _namesakes(self) -> set[str]:
        """The covariates that only their columns' names tell apart."""
        columns = formula_variables(f"{self.spec.terms} + {self.spec.thresholds or 1}")
        names = [fold(_split(self.labels.get(_key(name), name))[0]) for name in columns]
        return {column for column, name in zip(columns, names, strict=True) if names.count(name) > 1}

    def heading(self, name: str) -> str:
        """The label as it starts a row or names an axis."""
        return capital(self.label(name))

    def name(self, name: str) -> str:
        """The label without its unit of measure."""
        return _split(self.label(name))[0]

    def measure(self, name: str) -> str:
        """The unit of measure that ends the label, such as "years"; empty if there is none."""
        return _split(self.label(name))[1]

    def value(self, name: str, value: Any) -> str:
        """A value by its label, or else as the data have it."""
        text = f"{value:.10g}" if isinstance(value, float) else joined(value)
        if (labelled := self.labels.get(_key(f"{name}[{text}]"))) is not None:
            return labelled
        if name == "unit" == self.spec.unit and self.has(text):
            # A stacked unit is named after its column, whose label may instead be that of the response.
            own = self.labels[_key(text)]
            rest = re.sub(rf"^{re.escape(self.response)}\W+(?=\w)", "", own, flags=re.IGNORECASE)
            return rest if list(self.labels.values()).count(own) == 1 else text
        return text

    def amount(self, name: str, value: Any) -> str:
        """A value with its unit of measure, such as "10 years"."""
        text, measure = self.value(name, value), self.measure(name)
        if not measure or number(text) is None:
            return text
        if measure == "%":
            return f"{text}%"
        return f"{text} {measure.removesuffix('s') if text == '1' and _is_counted(measure) else measure}"

    def step(self, name: str, size: float) -> str:
        """Such as "per year", "per 10 mmHg" or "per increase of 1"."""
        text, measure = f"{float(f'{size:.3g}'):,.10g}", self.measure(name).replace("%", "percentage points")
        if not measure:
            return f"per increase of {text}"
        if text != "1":
            return f"per {text} {measure}"
        return f"per {measure.removesuffix('s') if _is_counted(measure) else measure}"

    def setting(self, name: str, value: Any) -> str:
        """A covariate at a value, such as "age 9 years", "rater B" or "dose = 2"."""
        amount = self.amount(name, value)
        if " " in amount and f" {fold(self.name(name))} " in f" {fold(amount)} ":
            return amount
        if fold(amount) in ("left", "right") and fold(self.name(name)) in _SIDED:
            return f"{amount} {self.name(name)}"
        # "Rater B" reads as a name, and "sex Women" does not.
        apart = (
            len(self.name(name)) == 1
            or self.is_bare(name, amount)
            or (amount.istitle() and amount.isalpha() and len(amount) > 2)
        )
        return f"{self.name(name)}{' = ' if apart else ' '}{amount}"

    def is_bare(self, name: str, text: str) -> bool:
        """Whether a value says nothing without its column's name, as a number, a yes or a side does."""
        sided = fold(text) in ("left", "right") and fold(self.name(name)) in _SIDED
        return sided or number(text) is not None or fold(text) in _PRESENT + _ABSENT

    def subgroup(self, name: str, value: Any) -> str:
        """Such as "at age 9 years" or "with treatment B"."""
        return f"{'with' if number(self.value(name, value)) is None else 'at'} {self.setting(name, value)}"

    def is_flag(self, name: str, levels: Sequence[Any]) -> bool:
        """Whether two levels say no and yes, so that the column's name can stand for the second."""
        texts = [fold(self.value(name, level)) for level in levels]
        return len(texts) == 2 and texts[0] in _ABSENT and texts[1] in _PRESENT

    @property
    def response(self) -> str:
        """The response's name."""
        return self.name(self.spec.response)

    @property
    def siblings(self) -> str:
        """Such as "eyes from the same person"."""
        return f"{self.unit.many} from the same {self.cluster.one}"

    def level(self, level: Any) -> str:
        """A level of the response."""
        return self.value(self.spec.response, level)

    def event(self, levels: Sequence[Any], level: Any, *, or_above: bool = False) -> str:
        """Such as "wheeze" or "grade ≥ 2"."""
        if self.is_flag(self.spec.response, levels) and level == levels[1] and len(self.response) > 1:
            return self.response
        if not or_above or level == levels[-1]:
            return f"{self.response} = {self.level(level)}"
        if (way := self.direction(levels)) == 0:
            return f"{self.response} = {' or '.join(map(self.level, levels[list(levels).index(level) :]))}"
        return f"{self.response} {'≤' if way == -1 else '≥'} {self.level(level)}"

    def shift(self, levels: Sequence[Any], *, onward: bool = True) -> str:
        """A move along ordered levels, such as "a higher grade" or "a lower pain (towards None)"."""
        way = self.direction(levels)
        text = f"a {'higher' if onward != (way == -1) else 'lower'} {self.response}"
        return text if way else f"{text} (towards {self.level(levels[-1 if onward else 0])})"

    def direction(self, levels: Sequence[Any]) -> int | None:
        """1 if the levels read as rising numbers, -1 as falling ones, 0 as jumbled ones, and None as words."""
        values = [value for level in levels if (value := number(self.level(level))) is not None]
        if len(values) < len(levels):
            return None
        return (values == sorted(values)) - (values == sorted(values, reverse=True))


def require_known(labels: Iterable[str], sources: Iterable[tuple[Specification, pd.DataFrame]]) -> None:
    """Refuse a label that names nothing in any of the analyses, which would be lost in silence."""
    known: list[str] = []
    for spec, frame in sources:
        known += [*map(str, frame.columns), spec.response, *labelled_terms(spec.terms)]
        if spec.unit == "unit" and "unit" in frame.columns:
            known += map(str, frame["unit"].unique())
    keys = set(map(_key, known))
    if unknown := [name for name in labels if not {_key(name), _key(name.partition("[")[0])} & keys]:
        raise DataError(
            f"labels= (--label) names {listing(unknown)}, which is neither a column nor a term. Those are "
            f"{listing((name for name in dict.fromkeys(known) if name != '1'), 40)}."
        )


def _key(name: object) -> str:
    """As a formula finds a column: whatever its letter case, spaces and underscores."""
    return re.sub("[ _`]", "", fold(name))


def _split(label: str) -> tuple[str, str]:
    """The name, and any unit of measure."""
    match = _MEASURED.fullmatch(label)
    return (match[1], match[2]) if match else (label, "")


def _is_counted(measure: str) -> bool:
    return bool(re.fullmatch(_COUNTED, measure.removeprefix("percentage ")))


def _lowered(label: str) -> str:
    """A label in mid-sentence. Abbreviations such as "HbA1c", and names such as "Crohn's disease", stay."""
    first, *rest = re.split("[ -]", label)
    plain = len(first) > 1 and first[1:].islower() and first.rstrip(",:").isalpha()
    titled = bool(rest) and len(rest[0]) > 1 and rest[0].isalpha() and rest[0].istitle()
    return label[0].lower() + label[1:] if plain and not titled else label


def _declared(frame: pd.DataFrame, kind: str) -> dict[str, str]:
    """The usable entries of `attrs`, where other programs may keep anything."""
    found = frame.attrs.get(kind)
    entries = found.items() if isinstance(found, Mapping) else ()
    return {str(name): text.strip() for name, text in entries if isinstance(text, str) and text.strip()}


def _nouns(spec: Specification, declared: Mapping[str, str], given: Sequence[str]) -> tuple[Noun, Noun, Noun]:
    """Those of the clusters, the groups and the units."""
    cluster = noun_of(spec.cluster[0], declared) if len(spec.cluster) == 1 else None
    cluster = Noun.of("respondents") if spec.cluster == (ROW,) else cluster
    group, unit = noun_of(spec.group, declared), noun_of(spec.unit, declared) or noun_of(spec.time, declared)
    nouns = [Noun.of(plural) for plural in given]
    if len(nouns) == 3:
        cluster, group, unit = nouns
    elif nouns and nouns[1] == group:
        cluster = nouns[0]
    elif nouns:
        cluster, unit = nouns
    plain = Noun.of("responses")
    return cluster or Noun.of("clusters"), group or Noun.of("groups"), unit or plain


def _require_text(labels: Any, nouns: Any, title: Any) -> None:
    def is_text(value: Any) -> bool:
        return isinstance(value, str) and bool(value.strip(" /"))

    if labels is not None and not (
        isinstance(labels, Mapping) and all(map(is_text, [*labels, *labels.values()]))
    ):
        raise ModelError(f"labels takes text by column, such as {{'age': 'Age (years)'}}, not {labels!r}.")
    values = [
        (_key(name.partition("[")[0]), fold(text)) for name, text in (labels or {}).items() if "[" in name
    ]
    if twice := [text for name, text in dict.fromkeys(values) if values.count((name, text)) > 1]:
        raise ModelError(
            f"labels= (--label) gives {listing(twice)} to several values of one column. A label does not merge "
            "values: recode the column for that."
        )
    if nouns is not None and not (
        isinstance(nouns, list | tuple) and len(nouns) in (2, 3) and all(map(is_text, nouns))
    ):
        raise ModelError(
            "nouns (--nouns) takes the plurals for the clusters and their units, such as ('people', 'eyes'); or "
            f"with groups between them, ('people', 'eyes', 'visits'). It was {nouns!r}."
        )
    if title is not None and not is_text(title):
        raise ModelError(f"title must be text, not {title!r}.")
