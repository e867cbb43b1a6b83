"""Whole numbers that are written out, in English or in Chinese characters."""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {
    **{word: value for value, word in enumerate(_SMALL)},
    **{word: 10 * value for value, word in enumerate(_TENS, start=2)},
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
}
_DIGIT = "|".join(_SMALL[1:10])
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{_DIGIT})\b)?|{'|'.join(_SMALL)})\b"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?: (?:and )?{_BELOW_100})?)?"
_SCALE = r"(?:thousand|million|billion)\b"
_ENGLISH = re.compile(
    rf"(?ai)\b(?P<minus>minus |negative )?(?P<words>{_BELOW_1000}"
    rf"(?: {_SCALE}(?:,? (?:and )?{_BELOW_1000})?){{0,3}})"
)
# Its value is not that of its words: two thirds, three point five, two and a half.
_PART_OF_MORE = re.compile(
    r"(?i)[ -](?:half|halves|(?:third|quarter|(?:four|fif|six|seven|eigh|nin|ten)th|dozen)s?"
    r"|point|and a half|trillion)\b"
)
# "One" is mostly a pronoun, so it counts only alone or after these.
_LEADS_TO_A_COUNT = re.compile(r"(?i)(?:\b(?:is|was|has|have|only|just|exactly) |[:=] ?)[*_]*\Z")
# Elsewhere these characters are parts of ordinary words, as in 一起 and 十分.
_CHINESE = re.compile(
    r"(?:\A|(?<=[是为為有は:：]))\s?(?P<minus>[负負])?"
    r"(?P<words>[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,20})"
    r"(?=[个個岁天年元次人本只条]|です|[。，！.]|\s*\Z)"
)


def numbers_in_words(text: str) -> Iterator[tuple[str, Fraction | None]]:
    """Each number's words, and its value if it has a whole one."""
    is_in_more = False
    for found in _ENGLISH.finditer(text):
        words = found["words"].lower()
        before = text[max(found.start() - 12, 0) : found.start()]
        follows_point = is_in_more and before.lower().endswith("point ")
        is_in_more = _PART_OF_MORE.match(text, found.end()) is not None
        if is_in_more or follows_point:
            yield found["words"], None
        elif words != "one" or found["minus"] or _is_a_count(text, found, before):
            parts = [_VALUES[word] for word in re.findall(r"\w+", words) if word != "and"]
            yield found["words"], _total(parts, 100, found["minus"])
    for found in () if text.isascii() else _CHINESE.finditer(text):
        parts = [int(unicodedata.numeric(each)) for each in found["words"].replace("两", "二")]
        if max(parts) < 10:  # digit by digit, as years are
            parts = [int("".join(map(str, parts)))]
        yield found["words"], _total(parts, 10, found["minus"])


def _is_a_count(text: str, found: re.Match[str], before: str) -> bool:
    if text[found.end() : found.end() + 4] == " of ":
        return False
    is_alone = len(text) < 12 and text.strip(" \n*_.!") == found[0]
    return is_alone or _LEADS_TO_A_COUNT.search(before) is not None


def _total(parts: list[int], least_factor: int, minus: str | None) -> Fraction:
    """A power of ten multiplies the smaller parts before it, and the rest add up."""
    terms: list[int] = []
    for part in parts:
        smaller = 0
        while part >= least_factor and terms and terms[-1] < part:
            smaller += terms.pop()
        terms.append((smaller or 1) * part)
    return Fraction(-sum(terms) if minus else sum(terms))
