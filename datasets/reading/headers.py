"""Tells a table's header from a title above it, from a row of units below it, and from a case."""

import re
from itertools import zip_longest

MAX_TITLE_ROWS = 10
MOST_LABELS = 5
# Chat assistants put a table between two lines of these.
FENCE = "```"

_FIGURE = re.compile(r"[-+$€£]?[0-9][0-9.,]* ?[%€]?|true|false", re.IGNORECASE)
_WORD = re.compile(r"(?!(?i:n/?an?|none|null|unknown|tbd)$)[^\d\s]{1,12}")
_NUMBERED = re.compile(r"([^\W\d]+[-_ ]?)[0-9]+")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}")
_NAME = re.compile(r"[^\W\d][\w.]*(?:[ -]\w+)?")
_QUESTION_MARKS = ("?", "？", "؟")
_NO_UNIT = re.compile(r"[-–—]|text|string|units?:?|[(\[][^()\[\]]{1,20}[)\]]", re.IGNORECASE)
_UNIT = (
    r"[%‰$€£¥₹#]|°[cf]?|[kmcdhµμn]?(?:g|m|s|l|w|v|hz|wh|pa|j|n|mol|cal|bar)[²³23]?"
    r"|[kmgt]i?b|t|h|d|k|in|ft|lbs?|oz|mi|mmhg|ppm|[br]pm"
    r"|usd|eur|gbp|jpy|cny|chf|sek|inr|pcs|pts|mph|count|percent|number|int(?:eger)?|float"
    r"|bool(?:ean)?|(?:sec|min|second|minute|hour|hr|day|week|month|year|token|point|byte)s?"
)
_UNITS = re.compile(
    rf"(?:in )?(?:{_UNIT})(?:/(?:{_UNIT}))?|[(\[][^()\[\]]{{1,20}}[)\]]", re.IGNORECASE
)


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def header_index(rows: list[list[str]]) -> int | None:
    """Where the header is among the first rows: below any title, and None if all are empty."""
    used = [index for index, cells in enumerate(rows) if filled(cells)]
    for order, index in enumerate(used[: MAX_TITLE_ROWS + 1]):
        below = [rows[each] for each in used[order + 1 :]]
        set_apart = index + 1 < len(rows) and not filled(rows[index + 1])
        if not _is_title(rows[index], below, set_apart=set_apart, follows_title=order > 0):
            return index
    return used[0] if used else None


def _is_title(
    cells: list[str], below: list[list[str]], *, set_apart: bool, follows_title: bool
) -> bool:
    """A title is narrower than the table under it. A table's only header is not."""
    count = filled(cells)
    table = next((at for at, row in enumerate(below) if filled(row) > count), None)
    if table is None or table > MAX_TITLE_ROWS:
        return False
    body = below[table:]
    if 2 * sum(len(row) >= filled(body[0]) for row in body) <= len(body):
        return False
    first = cells[0].strip()
    if count > 1 and not table and _groups_columns(cells, body[0]):
        return True
    if count > 1:
        labelled = first.endswith(":") or first.startswith("#") or ": " in first
        return labelled or (set_apart and (follows_title or 2 * count <= filled(body[0])))
    if not first and len(cells) == 2 and not set_apart:
        return False  # one column beside an unnamed index, as pandas writes it
    is_phrase = len(first.split()) > 1 or first.startswith(FENCE)
    return len(cells) > 1 or set_apart or follows_title or is_phrase


def _groups_columns(cells: list[str], header: list[str]) -> bool:
    """Whether these are merged cells above a header, each of which spans several of its names."""
    places = [at for at, cell in enumerate(cells) if cell.strip()]
    has_gap = places[-1] - places[0] >= len(places)
    names = {name.strip() for name in header}
    are_names = len(names) == len(header) and all(name[:1].isalpha() for name in names)
    return has_gap and are_names and 2 * len(places) <= len(header)


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Each filled cell of the row, with the filled cells under it."""
    columns = zip_longest(row, *below, fillvalue="")
    stripped = ([cell.strip() for cell in column] for column in columns)
    return [(top, [cell for cell in rest if cell]) for top, *rest in stripped if top]


def _are_figures(cells: list[str]) -> bool:
    return 2 * sum(1 for cell in cells if _FIGURE.fullmatch(cell)) > len(cells)


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) >= 4 or cell.endswith((*_QUESTION_MARKS, "。"))


def is_units_row(row: list[str], below: list[list[str]]) -> bool:
    """Units above the columns of numbers, and nothing that could be a question beside them."""
    has_unit = False
    columns = _columns(row, below)
    # Several different words with numbers under each are units, known to us or not.
    words = {top for top, cells in columns if _are_figures(cells) and _WORD.fullmatch(top)}
    for top, cells in columns:
        if _are_figures(cells) and (_UNITS.fullmatch(top) or (top in words and len(words) > 1)):
            has_unit = True
            continue
        is_like_the_rest = top in cells or any(cell[0] == top[0] in "([" for cell in cells)
        if is_like_the_rest or not (_NO_UNIT.fullmatch(top) or _UNITS.fullmatch(top)):
            return False
    # Where no column has numbers, only a row of dashes is known not to be a case.
    return has_unit or (filled(row) > 0 and all(cell.strip() in ("", "-") for cell in row))


def is_like_a_case(row: list[str], below: list[list[str]]) -> bool:
    """Whether what stands where the header should be is of a kind with the rows under it."""
    columns = _columns(row, [each for each in below if each != row])
    if [top for top, _ in columns] == [str(number) for number in range(len(columns))]:
        return False  # pandas numbers its columns
    if any(_is_whole(top) for top, _ in columns) and any(_are_choices(*each) for each in columns):
        return True
    is_alike = is_named = False
    for top, cells in columns:
        questions = sum(1 for cell in cells if cell.endswith(_QUESTION_MARKS))
        if top.endswith(_QUESTION_MARKS) and (not below or 2 * questions >= len(cells) > 0):
            return True
        are_sentences = 2 * sum(map(_is_sentence, cells)) > len(cells)
        is_alike |= _goes_on_below(top, cells)
        if _NAME.fullmatch(top) and not _FIGURE.fullmatch(top):
            is_named |= are_sentences or (bool(cells) and all(c[0].isdigit() for c in cells))
        elif _FIGURE.fullmatch(top):
            is_alike |= _are_figures(cells) and not _YEAR.fullmatch(top)
        elif _is_sentence(top) and are_sentences:
            is_alike |= _is_whole(top) or any(other in under for other, under in columns)
    return is_alike and not is_named


def _is_whole(cell: str) -> bool:
    """A sentence that ends, or is too long for a heading."""
    ends = cell.endswith((".", "!", "。", *_QUESTION_MARKS))
    return (ends and _is_sentence(cell)) or len(cell.split()) >= 8


def _are_choices(top: str, cells: list[str]) -> bool:
    return len(cells) > 1 and all(len(each) == 1 and each.isupper() for each in (top, *cells))


def _goes_on_below(top: str, cells: list[str]) -> bool:
    """A label that recurs, q1 above q2, or sentences that begin alike."""
    if not cells or _FIGURE.fullmatch(top):
        return False
    if numbered := _NUMBERED.fullmatch(top):
        return all((each := _NUMBERED.fullmatch(c)) and each[1] == numbered[1] for c in cells)
    start, _, rest = top.partition(" ")
    if rest and (_is_sentence(top) or top.endswith(".") or start.endswith(":")):
        return all(cell.startswith(f"{start} ") for cell in cells)
    return len(top) > 1 and len(cells) > 1 and top in cells and len(set(cells)) <= MOST_LABELS
