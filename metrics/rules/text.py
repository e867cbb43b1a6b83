"""Comparisons of text."""

import re
import unicodedata
from typing import Annotated, Literal

from metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from metrics.patterns import compile_pattern, matches

Actual = Annotated[str, about("The text to check.")]
GroundTruth = Annotated[str, about("The expected text.")]

# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")


class ExactMatch(Metric, frozen=True):
    """Whether the actual text is identical to the expected one, letter case and spaces included."""

    id = "exact_match"
    title = "Exact Match"
    outputs = (Output("exact_match", "1 if the texts are identical.", binary=True),)

    def score(self, *, actual: Actual, ground_truth: GroundTruth) -> Scores:
        return {"exact_match": actual == ground_truth}


class NormalizedMatch(Metric, frozen=True):
    """Whether two texts are equal apart from letter case, spacing and punctuation."""

    id = "normalized_match"
    title = "Normalized Match"
    outputs = (Output("normalized_match", "1 if the normalized texts are equal.", binary=True),)

    ignore_case: Annotated[bool, about("Treat `Paris` and `paris` as equal.")] = True
    ignore_punctuation: Annotated[
        bool, about("Ignore punctuation, except a number's sign and separators.")
    ] = True
    ignore_accents: Annotated[bool, about("Treat `é` and `e` as equal.")] = False
    ignore_articles: Annotated[bool, about("Ignore the words `a`, `an` and `the`.")] = False

    def score(self, *, actual: Actual, ground_truth: GroundTruth) -> Scores:
        expected = self._words(ground_truth)
        if not expected:  # or an expected "?" would match any other punctuation, and silence
            return {"normalized_match": actual.split() == ground_truth.split()}
        return {"normalized_match": self._words(actual) == expected}

    def _words(self, text: str) -> list[str]:
        text = unicodedata.normalize("NFKC", text)
        if self.ignore_case:
            text = text.casefold()
        if self.ignore_accents:
            letters = unicodedata.normalize("NFD", text)
            text = "".join(each for each in letters if not unicodedata.combining(each))
        if self.ignore_punctuation:
            text = re.sub(r"[^\w\s]|_", _without_punctuation, text)
        articles = ("a", "an", "the") if self.ignore_articles else ()
        return [word for word in text.split() if word.lower() not in articles]


def _without_punctuation(found: re.Match[str]) -> str:
    mark, text, at = found[0], found.string, found.start()
    before, after = text[at - 1 : at], text[at + 1 : at + 2]
    in_number = after.isdigit() and (before.isdigit() or (mark in "-." and not before.isalpha()))
    if in_number or mark in "%#" or not (unicodedata.category(mark)[0] == "P" or mark == "`"):
        return mark
    return "" if mark in "'’." else " "


class Contains(Metric, frozen=True):
    """Whether the actual text holds the expected text, or all, any or none of several."""

    id = "contains"
    title = "Contains"
    outputs = (
        Output("contains", "1 if the text holds as many of them as is required.", binary=True),
    )

    require: Annotated[
        Literal["all", "any", "none"], about("How many of the expected texts must appear.")
    ] = "all"
    ignore_case: Annotated[bool, about("Find `paris` in `Paris`.")] = True
    whole_words: Annotated[bool, about("Don't find `11` in `711`, or `cat` in `catalog`.")] = True

    def score(
        self,
        *,
        actual: Actual,
        ground_truth: Annotated[list[str], about("The text, or the texts, to look for.")],
    ) -> Scores:
        if not ground_truth or not all(each.strip() for each in ground_truth):
            raise NotScorable("The text to look for is empty, and any answer holds that.")
        text = self._normalized(actual)
        found = [each for each in ground_truth if self._holds(text, self._normalized(each))]
        missing = [each for each in ground_truth if each not in found]
        passed = {"all": not missing, "any": bool(found), "none": not found}[self.require]
        return {"contains": Value(passed, {} if passed else {"found": found, "missing": missing})}

    def _normalized(self, text: str) -> str:
        text = " ".join(unicodedata.normalize("NFC", text).split())
        return text.casefold() if self.ignore_case else text

    def _holds(self, text: str, part: str) -> bool:
        at = text.find(part)
        while at >= 0 and self.whole_words and _is_cut(text, at, at + len(part)):
            at = text.find(part, at + 1)
        return at >= 0


def _is_cut(text: str, start: int, end: int) -> bool:
    """Whether a word or a number goes on beyond this span."""
    before, after = text[max(start - 2, 0) : start], text[end : end + 2]
    if text[start].isdigit() and re.search(r"\d[.,]$|(?<!\w)-$", before):
        return True
    if text[end - 1].isdigit() and re.match(r"[.,]\d", after):
        return True
    return _are_joined(before[-1:] + text[start]) or _are_joined(text[end - 1] + after[:1])


def _are_joined(pair: str) -> bool:
    return len(pair) == 2 and pair.isalnum() and not _UNSPACED.search(pair)


class RegexMatch(Metric, frozen=True):
    """Whether a regular expression matches the whole of the actual text."""

    id = "regex_match"
    title = "Regex Match"
    outputs = (Output("regex_match", "1 if the pattern covers the whole text.", binary=True),)

    pattern: Annotated[str, about("In Python's syntax. Flags go inside it, as in `(?is).*yes.*`.")]

    def check(self) -> None:
        compile_pattern(self.pattern)

    def score(self, *, actual: Actual) -> Scores:
        return {"regex_match": matches(self.pattern, actual, whole=True)}


METRICS = (ExactMatch, NormalizedMatch, Contains, RegexMatch)
