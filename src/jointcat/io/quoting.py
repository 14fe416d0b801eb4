"""The quoted cells of a text file, found before its separator is known."""

import re
from itertools import islice

_OPENS, _CLOSES = r'(?<![^,;\t| \r\n])"', r'"(?![^,;\t| \r\n])'
_DOUBLED = re.compile(rf'{_OPENS}(?:[^"]++|"")*+{_CLOSES}')
"""A cell whose own quotation marks are doubled, as RFC 4180 has it."""
_ESCAPED = re.compile(rf'{_OPENS}((?:[^"]++|(?<=\\)")*){_CLOSES}')
"""A cell from R's write.table, which puts a backslash before a quotation mark but leaves other backslashes single."""
_ROW = re.compile(rf'(?=[\s\S])(?:[^"\r\n]++|{_DOUBLED.pattern}|")*+(?:\r\n?|\n)?')


def with_doubled_quotes(text: str) -> str:
    """`text` in the standard's quoting, if only backslashes can account for all its quotation marks."""
    if '\\"' not in text or '"' not in _DOUBLED.sub("", text) or '"' in _ESCAPED.sub("", text):
        return text
    return _ESCAPED.sub(lambda cell: '"' + cell[1].replace('\\"', '""') + '"', text)


def trimmed(text: str) -> str:
    """`text` without the spaces that end its rows, which would each start a further cell."""
    return "\n".join(row[0].strip(" \r\n") for row in _ROW.finditer(text))


def outline(text: str, rows: int) -> list[str]:
    """The first rows with a stand-in for the words in quotes, whose tabs and line breaks separate nothing."""
    return [
        _DOUBLED.sub(lambda cell: cell[0] if cell[0][1:-1].isdigit() else '"x"', row[0])
        for row in islice(_ROW.finditer(text), rows)
    ]
