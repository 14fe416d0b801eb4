"""The nouns and names from which sentences about a fit are built."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from jointcat.errors import listing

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


class Noun(NamedTuple):
    """A noun in both numbers.

    Attributes
    ----------
    one, many : str
        The singular and the plural.
    """

    one: str
    many: str

    @classmethod
    def of(cls, plural: str) -> Self:
        """Make one from its plural.

        Parameters
        ----------
        plural : str
            Or both forms, as in "appendix/appendices".

        Returns
        -------
        Noun
        """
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
        """Write such as "2,049 people".

        Parameters
        ----------
        n : float
            The number.

        Returns
        -------
        str
        """
        return f"{n:,.0f} {self.one if n == 1 else self.many}"


@dataclass(frozen=True)
class Vocabulary:
    """A study's own words, which a `Structure` finds in its `Shape`. By default they are the plain ones.

    Attributes
    ----------
    cluster, group, unit : Noun
        What each is called.
    names : dict
        The names of columns, terms and coefficients.
    levels : dict
        The names of the response's levels, by their text.
    time : str
        The unit of measure of the times, such as "days".
    """

    cluster: Noun = field(default=Noun("cluster", "clusters"))
    group: Noun = field(default=Noun("group", "groups"))
    unit: Noun = field(default=Noun("unit", "units"))
    names: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, str] = field(default_factory=dict)
    time: str = ""

    def listing(self, names: Iterable[str], most: int = 12) -> str:
        """List columns, terms or coefficients. One that has no other name stands in quotes.

        Parameters
        ----------
        names : iterable of str
            As the formula or the fit has them.
        most : int
            More are cut short.

        Returns
        -------
        str
        """
        shown = [self.names.get(name) or listing([name]) for name in names]
        return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")

    def level(self, level: object) -> str:
        """Name a level of the response.

        Parameters
        ----------
        level : object
            As the data have it.

        Returns
        -------
        str
        """
        return self.levels.get(str(level), str(level))

    def apart(self, gap: float) -> str:
        """Write such as "7 days apart".

        Parameters
        ----------
        gap : float
            A difference of times.

        Returns
        -------
        str
        """
        return f"{gap:.3g} {self.time} apart" if self.time else f"{gap:.3g} apart in time"


PLAIN = Vocabulary()
