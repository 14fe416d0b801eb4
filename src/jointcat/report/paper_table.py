"""The result of `table` and of `describe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import pandas as pd

from jointcat.render import destination, to_docx, to_html, to_latex, to_markdown, to_text
from jointcat.render.document import Document, Table
from jointcat.render.result import Result, Summary


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Result):
    """A table laid out for a paper. `jointcat.table` and `jointcat.describe` make it.

    It prints as text and shows as a table in a notebook. A file is replaced only if jointcat wrote it and nobody
    has edited it since.

    Examples
    --------
    >>> import jointcat as jc
    >>> fit = jc.gee("wheeze ~ age + smoking", jc.datasets.load("wheeze"), cluster="id")
    >>> jc.table(fit).to_frame()[["covariate", "comparison", "estimate"]].round(2)
              covariate      comparison  estimate
    0               age        per year      0.89
    1  maternal smoking  Yes against No      1.31
    """

    _table: Table
    _frame: pd.DataFrame
    _key: str = "effects"
    """What `to_dict` calls the frame."""

    def to_docx(self, path: str | PathLike[str]) -> None:
        """Write the table as a Word document.

        Parameters
        ----------
        path : str or path
            The file, whose name ends in ``.docx``.
        """
        destination.write(destination.checked(path, destination.WORD), to_docx.write(self._table))

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """Write the table for a LaTeX document that loads booktabs, and longtable if it is over a page.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to, whose name ends in ``.tex``.

        Returns
        -------
        str
            The table's source.
        """
        return _saved(to_latex.write(self._table), path, destination.LATEX)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        """Write the table in Markdown.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to, whose name ends in ``.md``.

        Returns
        -------
        str
            A pipe table, between its title and its footnotes.
        """
        return _saved(to_markdown.write(self._table), path, destination.MARKDOWN)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Write the table as a page that stands alone.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to, whose name ends in ``.html`` or ``.htm``.

        Returns
        -------
        str
            The page.
        """
        return _saved(to_html.page(self._table.caption, [self._table]), path, destination.HTML)

    def to_frame(self) -> pd.DataFrame:
        """Give the table's numbers with every digit.

        Returns
        -------
        DataFrame
            For fits, one row for each `model`, `covariate` and `comparison`, with the `measure`, its `estimate`,
            `lower`, `upper` and `p_value`. For subgroups, their `table`. For `describe`, one row for each
            `variable`, `level` and `group`.
        """
        return self._frame.copy()

    def summary(self) -> Summary:
        """Write the table as plain text.

        Returns
        -------
        Summary
        """
        return Summary(to_text.write([self._table]))

    def _repr_html_(self) -> str:
        return to_html.write([self._table])

    def _describe(self) -> Document:
        table = self._table
        return Document(table.caption, [table], (), {self._key: self.to_frame(), "notes": table.notes})


def _saved(text: str, path: str | PathLike[str] | None, suffixes: Sequence[str]) -> str:
    if path is not None:
        destination.write(destination.checked(path, suffixes), text)
    return text
