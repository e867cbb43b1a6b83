"""Finds the numbers in a text, as models and locales write them."""

import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction

from msgspec import Struct

from evalsite.core.metrics.rules.number_words import numbers_in_words
from evalsite.core.metrics.rules.typography import (
    CURRENCY_CODE,
    GROUPS,
    THIN,
    is_minus,
    is_unspaced,
    plain,
    without_latex,
)

MAX_DIGITS = 4000
# The power of ten that each stands for.
SCALES = {
    "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "lakh": 5, "crore": 7,
    "hundred": 2, "millionen": 6, "mio": 6, "millones": 6, "milhões": 6, "milioni": 6,
    "milliard": 9, "milliarden": 9, "mrd": 9, "тыс": 3, "млн": 6, "млрд": 9,
    "k": 3, "m": 6, "b": 9, "bn": 9,
    "千": 3, "万": 4, "萬": 4, "만": 4, "百万": 6, "千万": 7, "亿": 8, "億": 8, "억": 8, "万亿": 12,
}  # fmt: skip
_CURRENCY = "$€£¥₹₩₽"
_SPACED = GROUPS.format(f"[ {THIN}'_]")
_DIGITS = rf"(?:{_SPACED}(?![\d/])(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
_EXPONENT = r"(?:[-+]?\d+(?:\.\d+)?|\([-+]?\d+\))"
# 2, 2e3, 2^3, 2 x 10^3, 2√3 or 2π.
_TERM = re.compile(
    rf"""(?=[\d.√π])
    (?:(?P<digits>{_DIGITS})
        (?:[eE](?P<e>[-+]?\d{{1,3}})(?!\d)
        |\ ?[×x*·⋅]\ ?10\^(?P<ten>{_EXPONENT})
        |\^(?P<power>{_EXPONENT}))?)?
    (?:\ ?√(?P<root>\d+(?:\.\d+)?|\(\d+\)))?
    (?P<pi>\ ?π)?""",
    re.VERBOSE,
)
_START = re.compile(r"\d|(?<![\w.])\.\d|√\(?\d|(?<![^\W\d])π(?![^\W\d])")
_DATE = re.compile(
    r"(?:(?P<year>\d{4})([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?P<last>\d{4})|\d\d?/\d\d?/\d\d)"
    r"(?!\d)(?:T[\d:.]+)?"
)
# A time or a ratio. Of these, only a full hour is a number.
_TIME = re.compile(r"(?P<hour>\d+):(?P<minute>\d+)(?::\d+)*")
_OVER = re.compile(r" ?/ ?(?P<minus>-)?(?=[\d√π])")
_PROPER_FRACTION = re.compile(rf"(?:[ {THIN}]| and )(\d{{1,3}})/(\d{{1,3}})(?![/\d]|\.\d)")
_SCALE_WORDS = "|".join(each for each in SCALES if each[1:] and not is_unspaced(each[0]))
_SCALE = re.compile(
    rf" ?(?P<word>(?ai:{_SCALE_WORDS}))s?\b|(?P<short>[kKMBm])\b"
    r"| ?(?P<sign>万亿|[百千]万|[万萬亿億만억]|千(?![克米瓦卡焦帕赫]))"
)
_PERCENT = re.compile(r" ?(?:%|(?i:per ?cent)\b)")
_MINUS_WORD = re.compile(
    r"(?i:\bnegative |(?:^|[=:] ?|\b(?:is|was|be|to|of|equals) )minus |负|負|マイナス|= ?- )"
    rf"[{_CURRENCY}]?\Z"
)
_CURRENCY_CODE = re.compile(rf"\b{CURRENCY_CODE}\Z")
_SIGN = re.compile(rf"-(?:(?:[A-Z]{{0,2}}[{_CURRENCY}]|{CURRENCY_CODE}) ?)?\Z")
# A unit's exponent, an index, a margin of error and the 4 of x/4 are part of something else.
_ATTACHED = re.compile(r"(?:\^\(?[-+]?|[^\W_]_[({]?|(?:±|\+/-) ?|[a-zA-Z]/)\Z")
_SENTENCE_END = re.compile(r"(?<=[.?])\s|\n\n")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")


class Number(Struct, frozen=True):
    text: str
    # None for what has no one value, such as 10:30, 1.2.3 or 1/0.
    value: Fraction | None
    is_percent: bool = False
    # A date, a footnote, a word or the 2 of CO2, which count only where there is no other number.
    is_aside: bool = False


def numbers_in(text: str, point: str, *, backwards: bool = False) -> Iterator[Number]:
    r"""`point` settles what `1,234` and `1.234` are. A `\boxed{}` number outranks the others.

    It reads a sentence at a time, since of a long reply only one end is wanted.
    """
    step = -1 if backwards else 1
    if boxed := [number for box in _boxes(text) for number in _numbers(box, point)]:
        # A model that boxes its answer twice has given one answer.
        numbers: Iterable[Number] = dict.fromkeys(boxed[::step])
    else:
        sentences = _SENTENCE_END.split(text)[::step]
        numbers = (each for part in sentences for each in list(_numbers(part, point))[::step])
    asides, has_other = [], False
    for number in numbers:
        if number.is_aside:
            asides.append(number)
        else:
            has_other = True
            yield number
    if not has_other:
        yield from asides or [Number(*n, is_aside=True) for n in numbers_in_words(text)][::step]


def _boxes(text: str) -> Iterator[str]:
    end = 0
    while box := _BOX.search(text, end):
        depth, end = 1, len(text)
        for brace in re.compile("[{}]").finditer(text, box.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                end = brace.start()
                break
        yield re.sub(r"^\s*-\s+", "-", text[box.end() : end])


def _numbers(text: str, point: str) -> Iterator[Number]:
    if text.isascii() and not re.search(r"\d|\\pi", text):
        return
    # Unlike a hyphen, which may start an item of a list, a true minus may stand apart.
    text = re.sub(r"(?<![\d)] )(?<![\d)])− ", "−", text)
    text = re.sub(r"，(?!\d{3}(?!\d))", ", ", text)  # Chinese puts no space after a comma
    text = re.sub(r"\\sqrt\[([2-9])]\{(\d{1,15})}", _root, text)
    text = without_latex(plain(re.sub(r"(?<![⁄₀-₉])[₀-₉]+|[①-⑳]", " ", text)))
    text = re.sub(r"<sub>\w*</sub>|</sup>", "", text.replace("<sup>", "^"))
    text = re.sub(r"(?<=\d)~(?=000)", THIN, text)  # LaTeX's space; before other digits, a range
    text = re.sub(r"(?<!\d)(\d{1,9})\.(\d{0,9})\\(?:overline|bar)\{(\d{1,9})}", _recurring, text)
    text = re.sub(r"\*\*|`|__", "", re.sub(r"(?<=\d)\*\*(?=\d)", "^", text))
    text = re.sub(r"(?<![\d)] )(?<![\w)])-\(([\d./]+)\)(?!\^)", r"-\1", text)
    text = re.sub(r"(?<![\w)])\((-?[\d.]+)\)(?=/)|(?<=/)\((-?[\d.]+)\)", r"\1\2", text)
    text = re.sub(r"(?<=[(\[])(-?\d+),(?=-?\d{1,2}[)\]])", r"\1, ", text)  # a pair: (3,5)
    text = re.sub(r"(?<![\d.,])\d+(?:[.,]\d+){2,}", _list_spaced, text)
    position = 0
    while found := _START.search(text, position):
        start = found.start()
        number, position = _date_or_time(text, start) or _quantity(text, start, point)
        if not _ATTACHED.search(text[max(start - 4, 0) : start]):
            yield number


def _root(found: re.Match[str]) -> str:
    return format(int(found[2]) ** (1 / int(found[1])), ".15g")


def _recurring(found: re.Match[str]) -> str:
    whole, once, repeated = found.groups()
    rest = Fraction(int(repeated), 10 ** len(once) * (10 ** len(repeated) - 1))
    return str(Fraction(f"{whole}.{once}0") + rest)


def _list_spaced(found: re.Match[str]) -> str:
    """1,2,3 is three numbers."""
    return found[0] if _decimal(found[0], ".") is not None else found[0].replace(",", ", ")


def _date_or_time(text: str, start: int) -> tuple[Number, int] | None:
    if found := _DATE.match(text, start):
        whole = found["year"] or found["last"]
    elif found := _TIME.match(text, start):
        whole = found["hour"] if found["minute"] == "00" and len(found["hour"]) < 3 else None
    else:
        return None
    return Number(found[0], Fraction(whole) if whole else None, is_aside=True), found.end()


def _quantity(text: str, start: int, point: str) -> tuple[Number, int]:
    before = text[max(start - 20, 0) : start]
    value, end = _ratio(text, start, point)
    value, end = _scaled(value, text, end, point, is_money=before.endswith(tuple(_CURRENCY)))
    if before.endswith(")/"):  # the denominator of an expression is not its value
        value = None
    sign = _SIGN.search(before)
    is_negative = sign and is_minus(text, start - len(sign[0]))
    if value is not None and (is_negative or _MINUS_WORD.search(before)):
        value = -value
    is_footnote = before.endswith("[") and text.startswith("]", end) and end - start < 3
    is_aside = is_footnote or (_ends_in_name(before) and not _CURRENCY_CODE.search(before))
    return Number(text[start:end], value, bool(_PERCENT.match(text, end)), is_aside), end


def _ends_in_name(before: str) -> bool:
    letter = before.removesuffix("-")[-1:]
    return letter.lower() != letter.upper() and not is_unspaced(letter)


def _ratio(text: str, start: int, point: str) -> tuple[Fraction | None, int]:
    """A term, a fraction, or a whole number and a fraction."""
    value, end = _term(text, start, point)
    if over := _OVER.match(text, end):
        divisor, end = _term(text, over.end(), point)
        if value is None or not divisor:
            return None, end
        return value / (-divisor if over["minus"] else divisor), end
    part = _PROPER_FRACTION.match(text, end)
    if part and value is not None and value.denominator == 1 and int(part[1]) < int(part[2]):
        return value + Fraction(int(part[1]), int(part[2])), part.end()
    return value, end


def _term(text: str, start: int, point: str) -> tuple[Fraction | None, int]:
    term = _TERM.match(text, start)
    if term is None or not term[0]:
        return None, start + 1
    value = _decimal(term["digits"] or "1", point)
    if value is None or len(term[0]) > MAX_DIGITS:
        return None, term.end()
    try:
        if exponent := term["e"] or term["ten"]:
            value *= _power(Fraction(10), exponent)
        if term["power"]:
            value = _power(value, term["power"])
        if term["root"]:
            value *= Fraction(math.sqrt(float(term["root"].strip("()"))))
    except ArithmeticError:
        return None, term.end()
    return value * Fraction(math.pi) if term["pi"] else value, term.end()


def _power(base: Fraction, written: str) -> Fraction:
    exponent = Fraction(written.strip("()"))
    if abs(exponent) * max(base.numerator, base.denominator).bit_length() > 3 * MAX_DIGITS:
        raise OverflowError
    return Fraction(base**exponent)


def _decimal(digits: str, point: str) -> Fraction | None:
    """Where the separators allow one reading only, that is taken, whatever `point` is."""
    if len(digits) > MAX_DIGITS:
        return None
    group = "," if point == "." else "."
    for grouping, decimal in ((group, point), (point, group)):
        whole = GROUPS.format(f"[{grouping} {THIN}'_]")
        if found := re.fullmatch(rf"({whole}|\d*)(?:[{decimal}](\d+))?", digits):
            return Fraction(re.sub(r"\D", "", found[1]) + "." + (found[2] or "0"))
    return None


def _scaled(
    value: Fraction | None, text: str, end: int, point: str, *, is_money: bool
) -> tuple[Fraction | None, int]:
    """1.5 million, $2M, and 3万5000."""
    total, last = Fraction(0), math.inf
    while value is not None and (scale := _SCALE.match(text, end)):
        factor = 10 ** SCALES[(scale["word"] or scale["short"] or scale["sign"]).lower()]
        # Without a currency these are kelvins, moles, bytes and metres.
        if factor >= last or (scale["short"] in ("K", "M", "B", "m") and not is_money):
            break
        total, last, value, end = total + value * factor, factor, Fraction(0), scale.end()
        if not (scale["sign"] and text[end : end + 1].isdecimal()):
            break
        value, end = _term(text, end, point)
    return None if value is None else total + value, end
