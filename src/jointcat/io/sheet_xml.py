"""What calamine does not tell of a sheet: formulas without a stored value, and OpenDocument's merged cells."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

Place = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def excel_uncalculated(archive: ZipFile, sheet: str) -> list[Place]:
    """The formulas that a program wrote and no spreadsheet has calculated."""
    book = fromstring(archive.read("xl/workbook.xml"))
    entry = next(s for s in book.iterfind("{*}sheets/{*}sheet") if s.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(r.attrib["Target"] for r in links if r.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"[<:]f[ >]", xml):
        return []
    formulas = fromstring(xml).findall(".//{*}c[@r][{*}f]")
    # XlsxWriter stores 0 for every formula, and asks for a calculation on opening.
    stale = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    if not (stale and all(cell.findtext("{*}v") == "0" for cell in formulas)):
        formulas = [cell for cell in formulas if not cell.findtext("{*}v") and cell.get("t") != "str"]
    return [_place(cell.attrib["r"]) for cell in formulas]


def open_document(archive: ZipFile, sheet: str) -> tuple[list[Place], list[tuple[Place, Place]]]:
    """The formulas without a value, and the first and last cell of each merged range."""
    tables = fromstring(archive.read("content.xml")).iter(f"{_TABLE}table")
    uncalculated, merged = [], []
    for (i, j), cell in _cells(next(table for table in tables if table.get(f"{_TABLE}name") == sheet)):
        if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and not len(cell):
            uncalculated.append((i, j))
        last = (i + _count(cell, "rows-spanned") - 1, j + _count(cell, "columns-spanned") - 1)
        if last != (i, j):
            merged.append(((i, j), last))
    return uncalculated, merged


def _cells(table: Element) -> Iterator[tuple[Place, Element]]:
    i = 0
    for row in table.iter(f"{_TABLE}table-row"):
        j = 0
        for cell in row:
            yield (i, j), cell
            j += _count(cell, "columns-repeated")
        i += _count(row, "rows-repeated")


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _place(reference: str) -> Place:
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference.removeprefix(letters)) - 1, column - 1
