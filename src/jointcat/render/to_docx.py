"""Tables as Word documents."""

import re
from io import BytesIO
from typing import Any

from jointcat.render.document import Table

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_POINTS = 9
_CHARACTER, _PADDING = 0.62 * _POINTS, 12
"""The widths, in points, of a character and of a cell's margins."""
_MARGIN, _LONGEST_NAME = 64, 44


def write(table: Table) -> bytes:
    """The caption, a table with rules as journals set them, and the notes."""
    import docx
    from docx.shared import Pt

    document = docx.Document()
    about = document.core_properties
    about.title, about.author, about.comments = NOT_XML.sub(" ", table.caption)[:255], "", ""
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Arial", Pt(_POINTS)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    widths = _widths(table, document.sections[0])
    _write(document.add_paragraph(), table.caption, bold=True).keep_with_next = True
    grid = document.add_table(0, len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width)
    _head(grid, table)
    for i, (kind, row) in enumerate(table.marked_rows):
        for j, (cell, text) in enumerate(zip(_new_row(grid).cells, row, strict=True)):
            form = _write(
                cell.paragraphs[0], text, bold=kind == "heading" and j == 0, right=j not in (0, *table.words)
            )
            form.left_indent = Pt(10 if kind == "indented" and j == 0 else 0)
            form.keep_with_next = kind in ("heading", "total")
            first_total = kind == "total" and table.kinds[i - 1] != "total"
            _rule(cell, top=first_total, bottom=i == len(table.rows) - 1)
    for note in table.notes:
        _write(document.add_paragraph(), note)
    document.save(out := BytesIO())
    return out.getvalue()


def _widths(table: Table, section: Any) -> list[float]:
    """The columns' widths in points, on a page that is turned if they need it."""
    from docx.enum.section import WD_ORIENT
    from docx.shared import Pt

    lengths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    # A p-value cannot wrap, so it has room to spare, also in a wider font than Arial.
    widths = [min(max(length, 8), _LONGEST_NAME) * _CHARACTER + _PADDING for length in lengths]
    widths[0] += _PADDING
    section.left_margin = section.right_margin = Pt(_MARGIN)
    if sum(widths[1:]) + min(widths[0], 130) > section.page_width.pt - 2 * _MARGIN:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    room = section.page_width.pt - 2 * _MARGIN
    widths[0] = min(widths[0], max(130, room - sum(widths[1:])))
    return [width * room / sum(widths) for width in widths]


def _head(grid: Any, table: Table) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    if table.spans:
        cells, start = _new_row(grid, "w:tblHeader").cells, 0
        for text, count in table.spans:
            cell, start = cells[start].merge(cells[start + count - 1]), start + count
            _write(cell.paragraphs[0], text, bold=True).alignment = WD_ALIGN_PARAGRAPH.CENTER
            _rule(cell, top=True, bottom=False)
    for j, (cell, text) in enumerate(zip(_new_row(grid, "w:tblHeader").cells, table.header, strict=True)):
        _write(cell.paragraphs[0], text, bold=True, right=j not in (0, *table.words))
        _rule(cell, top=not table.spans, bottom=True)


def _new_row(grid: Any, *properties: str) -> Any:
    from docx.oxml import OxmlElement

    row = grid.add_row()
    # python-docx has no public way to a row's or a cell's XML, so pyproject.toml caps its version.
    row._tr.get_or_add_trPr().extend(OxmlElement(name) for name in ("w:cantSplit", *properties))
    return row


def _write(paragraph: Any, text: str, *, bold: bool = False, right: bool = False) -> Any:
    """Fill a paragraph, and give its format."""
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    paragraph.add_run(NOT_XML.sub(" ", text)).bold = bold
    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if right else WD_ALIGN_PARAGRAPH.LEFT
    return paragraph.paragraph_format


def _rule(cell: Any, *, top: bool, bottom: bool) -> None:
    """python-docx has no call for borders."""
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    sides = [side for side, wanted in (("top", top), ("bottom", bottom)) if wanted]
    if lines := "".join(f'<w:{side} w:val="single" w:sz="6" w:color="000000"/>' for side in sides):
        cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>"))
