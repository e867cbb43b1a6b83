"""A look at a sheet's XML before it is loaded, for what the workbook library would hide.

The library allocates the whole rectangle between the first and the last cell, and gives an error
such as #N/A, or a formula that was never calculated, as an empty cell.
"""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from datasets import config

_CHUNK = 1 << 20
_CELL = rb"<(?:\w+:)?c\s[^<>]*?\br=[\"']([A-Za-z]{1,7})([0-9]{1,10})[\"']"
_FILLED = re.compile(_CELL + rb"[^<>]*(?<!/)>(?!</)")
_WHOLE = re.compile(rb"(" + _CELL + rb"[^<>]*(?<!/)>)((?:[^<]*+<(?!/(?:\w+:)?c>)){0,8}+[^<]*+)")
_UNUSUAL = re.compile(rb"t=[\"']e[\"']|<(?:\w+:)?f[ >]")
_FORMULA = re.compile(rb"<(?:\w+:)?f(?:\s[^<>]*)?>([^<]+)")
_VALUE = re.compile(rb"<(?:\w+:)?v(?:\s[^<>]*)?>([^<]+)")


@dataclass
class SheetScan:
    rows: int = 0
    columns: int = 0
    # The text to show in place of nothing, by row and then column, both counted from 1.
    hidden: dict[int, dict[int, str]] = field(default_factory=dict)
    has_bare_formulas: bool = False


def sheet_paths(package: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's entry in the package, by the sheet's name."""
    targets = {
        each.get("Id"): posixpath.normpath(posixpath.join("/xl", each.get("Target", "")))[1:]
        for each in _xml(package, "xl/_rels/workbook.xml.rels")
    }
    return {
        sheet.get("name", ""): targets[value]
        for sheet in _xml(package, "xl/workbook.xml").iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _xml(package: zipfile.ZipFile, path: str) -> ElementTree.Element:
    with package.open(path) as stream:
        return ElementTree.fromstring(stream.read(config.MAX_CASE_BYTES))


def scan_sheet(stream: IO[bytes]) -> SheetScan:
    scan = SheetScan()
    for xml in _pieces(stream):
        if cells := _FILLED.findall(xml):
            letters, numbers = zip(*cells, strict=True)
            scan.rows = max(scan.rows, *map(int, set(numbers)))
            scan.columns = max(scan.columns, *map(_column_number, set(letters)))
        if _UNUSUAL.search(xml):
            _find_hidden(xml, scan)
    return scan


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """The XML, cut between rows."""
    rest = b""
    while chunk := stream.read(_CHUNK):
        whole, end, rest = (rest + chunk).rpartition(b"row>")
        if len(rest) > config.MAX_ROW_CHARACTERS:
            raise ValueError("a row is too large")
        yield whole + end
    yield rest


def _find_hidden(xml: bytes, scan: SheetScan) -> None:
    for tag, letters, row, inside in _WHOLE.findall(xml):
        value, formula = _VALUE.search(inside), _FORMULA.search(inside)
        if value and re.search(rb"\bt=[\"']e[\"']", tag):
            text = value[1]
        elif formula and not value and not re.search(rb"\bt=[\"']str[\"']", tag):
            text, scan.has_bare_formulas = b"=" + formula[1], True
        else:
            continue
        cells = scan.hidden.setdefault(int(row), {})
        cells[_column_number(letters)] = html.unescape(text.decode())


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number
