"""The base of every result: it describes itself once, and the writers give that its forms."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

from jointcat.arguments import require_alpha
from jointcat.render import to_html, to_json, to_text
from jointcat.render.document import Document


class Summary(str):
    """Text that shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


class Result(ABC):
    """A result that prints as its summary, shows as tables in a notebook, and converts to plain values."""

    @abstractmethod
    def _describe(self) -> Document: ...

    def _described(self, *alpha: float) -> Document:
        return self._describe(*alpha)

    def summary(self) -> Summary:
        """Write the result in tables and plain sentences.

        Returns
        -------
        Summary
            Text that ends with any notices.
        """
        return Summary(to_text.write(self._described().elements()))

    def to_dict(self) -> dict[str, Any]:
        """Collect the main attributes as plain values.

        Returns
        -------
        dict
            What the command prints under ``--json``, with the notices under ``"notices"``.
        """
        values: dict[str, Any] = to_json.plain(self._described())
        return values

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return to_html.write(self._described().elements())


class IntervalResult(Result):
    """A result whose summary has intervals at a level that the reader chooses."""

    @abstractmethod
    def _describe(self, alpha: float = 0.05) -> Document: ...

    def summary(self, alpha: float = 0.05) -> Summary:
        """Write the result in tables and plain sentences.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        Summary
            Text that ends with any notices.
        """
        require_alpha(alpha)
        return Summary(to_text.write(self._described(alpha).elements()))
