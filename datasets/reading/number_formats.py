"""A workbook's number or date as its cell's format shows it, with a point as the decimal sign."""

import calendar
import datetime as dt
import math
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

# A workbook names these by number alone. Those left out look different in each region.
BUILT_IN = {
    1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 5: "$#,##0;($#,##0)", 6: "$#,##0;($#,##0)",
    7: "$#,##0.00;($#,##0.00)", 8: "$#,##0.00;($#,##0.00)", 9: "0%", 10: "0.00%", 11: "0.00E+00",
    12: "# ?/?", 13: "# ??/??", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 37: "#,##0;(#,##0)", 38: "#,##0;(#,##0)",
    39: "#,##0.00;(#,##0.00)", 40: "#,##0.00;(#,##0.00)", 45: "mm:ss", 46: "[h]:mm:ss",
    47: "mm:ss.0", 48: "##0.0E+0",
}  # fmt: skip
LONGEST = 255

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|AM/PM|A/P|E[-+]|y+|m+|d+|h+|s+|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[0-9]+(?:\.[0-9]+)?)\]")
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "=": operator.eq, "<>": operator.ne,
}  # fmt: skip
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
_LOCALE = re.compile(r"\[\$[^\]-]*-([^\]]+)\]")
_ENGLISH = re.compile(r"[0-9a-f]*09|en(?:-.*)?", re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
# What each placeholder shows where the number has no digit for it.
_PADDING = {"0": "0", "#": "", "?": ""}
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


class _Section(NamedTuple):
    tokens: list[str]
    condition: re.Match[str] | None


def shown(value: Any, code: str) -> str | None:
    """None where the format hides the value, or its look depends on the reader's region."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, int | float):
        text = _number(Decimal(f"{value:.15g}"), _sections(code))
    else:
        text = _moment(value, _sections(code)[0].tokens)
    return (text or "").strip() or None


@lru_cache(maxsize=256)
def _sections(code: str) -> list[_Section]:
    groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            groups.append([])
        else:
            groups[-1].append(token)
    return [
        _Section(each, next(filter(None, map(_CONDITION.fullmatch, each)), None)) for each in groups
    ]


def _literal(token: str) -> str:
    if token[0] == '"':
        return token[1:-1]
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if len(token) == 2 and token[0] in "\\_*":
        return token[1] if token[0] == "\\" else ""
    return token


def _number(number: Decimal, sections: list[_Section]) -> str | None:
    sections = [each for each in sections[:3] if "@" not in each.tokens]
    sign = "-" if number < 0 else ""
    if any(each.condition for each in sections):
        sections = [each for each in sections if _holds(each.condition, number)]
    elif number < 0 and len(sections) > 1:
        sections, sign = sections[1:], ""
    elif number == 0 and len(sections) > 2:
        sections = sections[2:]
    if not sections:
        return None
    text = _unsigned(abs(number), sections[0].tokens).strip()
    return sign + text if re.search("[1-9]", text) else text


def _holds(condition: re.Match[str] | None, number: Decimal) -> bool:
    return condition is None or _COMPARISONS[condition[1]](number, Decimal(condition[2]))


def _unsigned(number: Decimal, tokens: list[str]) -> str:
    number = number.scaleb(2 * tokens.count("%"))
    if not any(token in _PADDING for token in tokens):
        plain = f"{number.normalize():f}"
        return "".join(plain if each.lower() == "general" else _literal(each) for each in tokens)
    if "/" in tokens and (fraction := _fraction(number, "".join(map(_literal, tokens)))):
        return fraction
    at = next((at for at, each in enumerate(tokens) if each.upper() in ("E+", "E-")), None)
    if at is None:
        return _decimal(number, tokens)
    whole, decimals = _at_the_point(tokens[:at])
    step = max(1, _places(whole))
    exponent = number.adjusted() // step * step if number else 0
    if _rounded(number.scaleb(-exponent), _places(decimals)) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else tokens[at][1].strip("-")
    power = _decimal(Decimal(abs(exponent)), tokens[at + 1 :])
    return f"{_decimal(number.scaleb(-exponent), tokens[:at])}{tokens[at][0]}{sign}{power}"


def _at_the_point(tokens: list[str]) -> tuple[list[str], list[str]]:
    point = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:point], tokens[point:]


def _places(tokens: list[str]) -> int:
    return sum(1 for token in tokens if token in _PADDING)


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def _decimal(number: Decimal, tokens: list[str]) -> str:
    # Commas between the digits group them, and each one after them divides by a thousand.
    slots = [at for at, token in enumerate(tokens) if token in _PADDING] or [0]
    first, end = slots[0], slots[-1] + 1
    is_grouped = "," in tokens[first:end]
    while tokens[end : end + 1] == [","]:
        number, end = number.scaleb(-3), end + 1
    tokens = [each for at, each in enumerate(tokens) if each != "," or not first <= at < end]
    whole, decimals = _at_the_point(tokens)
    digits, _, fraction = f"{_rounded(number, _places(decimals)):f}".partition(".")
    rest = iter(fraction.rstrip("0"))
    after = (
        next(rest, _PADDING[each]) if each in _PADDING else _literal(each) for each in decimals
    )
    return _whole(digits.lstrip("0"), whole, is_grouped) + "".join(after)


def _whole(digits: str, tokens: list[str], is_grouped: bool) -> str:
    """Digits fill the placeholders from the right, and the first takes all that are left."""
    pieces = [_literal(token) for token in tokens]
    slots = [at for at, token in enumerate(tokens) if token in _PADDING]
    if not slots:
        return "".join(pieces) + digits
    for at in reversed(slots):
        cut = 0 if at == slots[0] else -1
        digits, pieces[at] = digits[:cut], digits[cut:] or _PADDING[tokens[at]]
    if is_grouped:
        span = slice(slots[0], slots[-1] + 1)
        pieces[span] = [re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", "".join(pieces[span]))]
    return "".join(pieces)


def _fraction(number: Decimal, code: str) -> str | None:
    found = re.search(r"([#0?]+ +)?[#0?]+/(?:([1-9][0-9]*)|([#0?]+))", code)
    if not found:
        return None
    if found[2]:
        below = int(found[2])
        above = int(_rounded(number * below, 0))
    else:
        above, below = (
            Fraction(number).limit_denominator(10 ** len(found[3]) - 1).as_integer_ratio()
        )
    whole, above = divmod(above, below) if found[1] else (0, above)
    parts = [str(whole) if whole else "", f"{above}/{below}" if above else ""]
    return code[: found.start()] + (" ".join(parts).strip() or "0") + code[found.end() :]


def _moment(value: dt.date | dt.time | dt.timedelta, tokens: list[str]) -> str | None:
    code = "".join(token for token in tokens if token[0] not in '"\\').lower()
    locale = _LOCALE.search(code)
    is_regional = locale and locale[1] in ("f800", "f400", "x-sysdate", "x-systime")
    is_foreign = locale and not _ENGLISH.fullmatch(locale[1]) and re.search("mmm|ddd", code)
    if is_regional or is_foreign or re.search("[abeg]", re.sub(r"\[.*?\]|am/pm|a/p", "", code)):
        return None  # names in another language, or the years of another calendar
    midnight = dt.datetime(1899, 12, 31)
    if isinstance(value, dt.timedelta):
        if value < dt.timedelta() or value.days > 1_000_000:
            return None
        moment = midnight + value
    elif isinstance(value, dt.time):
        moment = dt.datetime.combine(midnight, value)
    else:
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    if ".0" not in code and moment.microsecond >= 500_000 and moment.year < dt.MAXYEAR:
        moment += dt.timedelta(seconds=0.5)
    pieces, decimals = [], iter(f"{moment.microsecond:06}")
    for at, token in enumerate(tokens):
        if elapsed := _ELAPSED.fullmatch(token):
            count = int((moment - midnight).total_seconds()) // _SECONDS[elapsed[1][0].lower()]
            pieces.append(str(count).zfill(len(elapsed[1])))
        elif token == "0":
            pieces.append(next(decimals, "0"))
        elif token.upper() in ("AM/PM", "A/P"):
            morning, afternoon = (token.upper() if len(token) > 3 else token).split("/")
            pieces.append(morning if moment.hour < 12 else afternoon)
        elif token[0].lower() in "ymdhs":
            pieces.append(_part(moment, tokens, at, has_halves="am/pm" in code or "a/p" in code))
        else:
            pieces.append(_literal(token))
    return "".join(pieces)


def _part(moment: dt.datetime, tokens: list[str], at: int, *, has_halves: bool) -> str:
    letter, length = tokens[at][0].lower(), len(tokens[at])
    if letter == "y":
        return str(moment.year) if length > 2 else f"{moment.year % 100:02}"
    if letter in "md" and length > 2:
        name = (
            calendar.month_name[moment.month]
            if letter == "m"
            else calendar.day_name[moment.weekday()]
        )
        return name if length == 4 else name[: 3 if length == 3 else 1]
    hour = (moment.hour + 11) % 12 + 1 if has_halves else moment.hour
    # After hours or before seconds, `m` means minutes.
    is_minute = _nearest(tokens[:at][::-1]) == "h" or _nearest(tokens[at + 1 :]) == "s"
    month_or_minute = moment.minute if is_minute else moment.month
    number = {"m": month_or_minute, "d": moment.day, "h": hour, "s": moment.second}[letter]
    return str(number).zfill(min(length, 2))


def _nearest(tokens: list[str]) -> str:
    letters = (token[1] if _ELAPSED.fullmatch(token) else token[0] for token in tokens)
    return next((letter.lower() for letter in letters if letter.lower() in "ymdhs"), "")
