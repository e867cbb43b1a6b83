"""A look at a sheet's XML before it is loaded, for what the workbook library would hide.

The library allocates the whole rectangle between the first and the last cell, and copies a shared
text into each cell that has it. It gives no cell's format, and gives an error such as #N/A, or a
formula that was never calculated, as an empty cell.
"""

import html
import posixpath
import re
import zipfile
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from datasets.reading import number_formats
from evalsite.core.cases import config

_CHUNK = 1 << 20
_PLACE = rb"\s[^<>]*?\br=[\"']([A-Za-z]{1,7})([0-9]{1,10})[\"']"
_CELL = rb"<(?:\w+:)?c" + _PLACE
_FILLED = re.compile(_CELL + rb"[^<>]*(?<!/)>(?!</)")
_WHOLE = re.compile(rb"(" + _CELL + rb"[^<>]*(?<!/)>)((?:[^<]*+<(?!/(?:\w+:)?c>)){0,8}+[^<]*+)")
_UNUSUAL = re.compile(rb"t=[\"']e[\"']|<(?:\w+:)?f[ >]")
_FORMULA = re.compile(rb"<(?:\w+:)?f(?:\s[^<>]*)?>([^<]+)")
_VALUE = re.compile(rb"<(?:\w+:)?v(?:\s[^<>]*)?>([^<]+)")
_SHARED = re.compile(rb"\st\s*=\s*[\"']s[\"'][^<>]*>\s*<(?:\w+:)?v(?:\s[^<>]*)?>\s*([0-9]{1,10})")
_STYLED = re.compile(
    rb"<(?:\w+:)?c(?=[^<>]*?\ss=[\"']([0-9]{1,5})[\"'])" + _PLACE + rb"[^<>]*(?<!/)>(?!</)"
)


@dataclass
class SheetScan:
    rows: int = 0
    columns: int = 0
    # The text to show in place of nothing, by row and then column, both counted from 1.
    hidden: dict[int, dict[int, str]] = field(default_factory=dict)
    has_bare_formulas: bool = False
    # The bytes of shared texts, counted once for each cell that has them.
    shared_bytes: int = 0
    # Each cell's style if it has a number format, or else -1: by column and then row, from 1.
    styles: dict[int, "array[int]"] = field(default_factory=dict)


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


def _entry(package: zipfile.ZipFile, path: str) -> str | None:
    """The library finds its parts in any letter case."""
    return next((each for each in package.namelist() if each.lower() == path.lower()), None)


def formats_by_style(package: zipfile.ZipFile) -> dict[int, str]:
    if not (path := _entry(package, "xl/styles.xml")):
        return {}
    styles = _xml(package, path)
    codes = number_formats.BUILT_IN | {
        int(each.get("numFmtId", 0)): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(int(xf.get("numFmtId", 0)), "") for xf in styles.iterfind("{*}cellXfs/{*}xf"))
    return {
        style: code
        for style, code in enumerate(used)
        if code.lower() not in ("", "general", "@") and len(code) <= number_formats.LONGEST
    }


def shared_text_sizes(package: zipfile.ZipFile) -> Sequence[int]:
    """In bytes, by each text's number."""
    sizes = array("Q")

    def start(tag: str, attributes: object) -> None:
        if tag == "si" or tag.endswith(":si"):
            sizes.append(0)

    def text(content: str) -> None:
        if sizes:
            sizes[-1] += len(content.encode())

    if path := _entry(package, "xl/sharedStrings.xml"):
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = start, text
        parser.buffer_text = True
        with package.open(path) as stream:
            parser.ParseFile(stream)
    return sizes


def scan_sheet(
    stream: IO[bytes], text_sizes: Sequence[int], formats: Mapping[int, str]
) -> SheetScan:
    scan = SheetScan()
    for xml in _pieces(stream):
        if cells := _FILLED.findall(xml):
            letters, rows = zip(*cells, strict=True)
            scan.rows = max(scan.rows, *map(int, set(rows)))
            scan.columns = max(scan.columns, *map(_column_number, set(letters)))
        if _UNUSUAL.search(xml):
            _find_hidden(xml, scan)
        numbers = map(int, _SHARED.findall(xml) if text_sizes else ())
        scan.shared_bytes += sum(text_sizes[each] for each in numbers if each < len(text_sizes))
        if formats and scan.rows * scan.columns <= config.MAX_SHEET_CELLS:
            _find_styles(xml, scan, formats)
    return scan


def _find_styles(xml: bytes, scan: SheetScan, formats: Mapping[int, str]) -> None:
    for style, letters, number in _STYLED.findall(xml):
        if int(style) in formats:
            row, rows = int(number), scan.styles.setdefault(_column_number(letters), array("i"))
            rows.extend(repeat(-1, row + 1 - len(rows)))
            rows[row] = int(style)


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
