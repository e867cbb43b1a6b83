"""Comparisons of text."""

import re
import unicodedata
from collections import Counter
from typing import Annotated, Any, Literal

from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.patterns import check_pattern, matches
from evalsite.core.metrics.rules.typography import (
    THIN,
    folded,
    is_minus,
    is_unspaced,
    plain,
    single_spaced,
    ungrouped,
    without_accents,
    without_latex,
)
from evalsite.core.metrics.rules.words import (
    has_sign_at,
    holds_letter,
    holds_words,
    without_articles,
)
from evalsite.jsontext import as_text

Actual = Annotated[str, about("The text to check.")]
GroundTruth = Annotated[str, about("The expected text.")]
_NEGATED_TERM = re.compile(r"-(?:\(|(?:[a-z]|pi|(?i:inf|infinity)|sqrt|sin|cos|tan|ln|log)\b)")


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
        answer, expected = _spelled_plainly(actual), _spelled_plainly(ground_truth)
        if not self._normalized(expected, turkish=False):
            # Or an expected "?" would match any other punctuation, and silence.
            return {"normalized_match": answer.split() == expected.split()}
        equal = any(
            self._normalized(answer, turkish) == self._normalized(expected, turkish)
            for turkish in _casings(answer, expected)
        )
        return {"normalized_match": equal}

    def _normalized(self, text: str, turkish: bool) -> str:
        text = ungrouped(text, f", {THIN}")
        text = re.sub(r"(?<=\d)\s(?=[%°€])|(?<=[$€£¥₹])\s(?=\d)", "", text)
        if self.ignore_articles:
            text = without_articles(text)
        if self.ignore_punctuation:
            text = re.sub(r"\A\s*#{1,6} +(?=\D)", "", text)  # a Markdown heading
            text = re.sub(r"(?<=\d) ([-/*:]) (?=\d)", r"\1", text)
            text = re.sub(r"(?s)\A\s*(\$\$?)([^$]+)\1\W*\Z", r"\2", text)  # LaTeX's $x$
            text = re.sub(r"([$€£¥₹])-(?=\d)", r"-\1", text)
            text = re.sub(r"[^\w\s]|_", _without_punctuation, text)
        if self.ignore_case:
            text = folded(text, turkish=turkish)
        return single_spaced(without_accents(text) if self.ignore_accents else text)


def _spelled_plainly(text: str) -> str:
    # The exponent of a unit is written m², m^2 and m2.
    return re.sub(r"(?<=\b[a-z]m)\^(?=\d)|(?<=\bm)\^(?=\d)", "", without_latex(plain(text)))


def _casings(*texts: str) -> tuple[bool, ...]:
    """Whether to pair capitals as Turkish does: a dotless i is the sign that it may be needed."""
    return (False, True) if any("ı" in text for text in texts) else (False,)


def _without_punctuation(found: re.Match[str]) -> str:
    mark, text, at = found[0], found.string, found.start()
    before, after = text[at - 1 : at], text[at + 1 : at + 2]
    if mark in "%‰#" or not (unicodedata.category(mark)[0] == "P" or mark == "`"):
        return mark
    if after.isdigit() and (before.isdigit() or (mark == "." and not before.isalpha())):
        return mark
    negates_variable = not before.strip() and _NEGATED_TERM.match(text, at)
    if mark == "-" and (is_minus(text, at) or has_sign_at(text, at) or negates_variable):
        return mark
    return "" if mark in "'." else " "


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
        if not ground_truth or not all(plain(each).strip() for each in ground_truth):
            raise NotScorable("The text to look for is empty, and any answer holds that.")
        text = plain(actual)
        found = [each for each in ground_truth if self._holds(text, plain(each))]
        missing = [each for each in ground_truth if each not in found]
        passed = {"all": not missing, "any": bool(found), "none": not found}[self.require]
        return {"contains": Value(passed, {} if passed else {"found": found, "missing": missing})}

    def _holds(self, text: str, part: str) -> bool:
        if not re.search(r"[\\{}]", part):  # or else the markup itself is sought
            text = without_latex(text)
        if self.whole_words and re.fullmatch("[A-Za-z]", part := part.strip()):
            return holds_letter(text, part, ignore_case=self.ignore_case)
        if "*" in text and "*" not in part:  # Markdown's bold may start or end inside a phrase
            text = re.sub(r"(?<!\w)\*\*|\*\*(?!\w)", "", text)
        spellings = [(text, part)]
        if re.search(r"\d", part):
            # A plain space may group digits, or stand between two numbers.
            groupings = (f",{THIN}", f", {THIN}")
            spellings = [(ungrouped(text, each), ungrouped(part, each)) for each in groupings]
        return any(
            self._finds(self._normalized(whole, turkish), self._normalized(wanted, turkish))
            for whole, wanted in spellings
            for turkish in _casings(text, part)
        )

    def _normalized(self, text: str, turkish: bool) -> str:
        text = " ".join(text.split())
        return folded(text, turkish=turkish) if self.ignore_case else text

    def _finds(self, text: str, part: str) -> bool:
        return holds_words(text, part) if self.whole_words else part in text


class RegexMatch(Metric, frozen=True):
    """Whether a regular expression matches the whole of the actual text."""

    id = "regex_match"
    title = "Regex Match"
    outputs = (Output("regex_match", "1 if the pattern covers the whole text.", binary=True),)

    pattern: Annotated[str, about("In Python's syntax. Flags go inside it, as in `(?is).*yes.*`.")]

    def check(self) -> None:
        check_pattern(self.pattern)

    async def score(self, *, actual: Actual) -> Scores:
        return {"regex_match": await matches(self.pattern, actual)}


class TokenF1(Metric, frozen=True):
    """How far the words of the answer and of the reference overlap, as in SQuAD."""

    id = "token_f1"
    title = "Token F1"
    outputs = (Output("token_f1", "The harmonic mean of precision and recall."),)

    def score(
        self,
        *,
        actual: Actual,
        ground_truth: Annotated[
            Any, about("The expected text, or several, of which the best counts.")
        ],
    ) -> Scores:
        references = ground_truth if isinstance(ground_truth, list) else [ground_truth]
        if not references or not all(isinstance(each, str | int | float) for each in references):
            raise NotScorable("The reference must be a text, or a list of texts.")
        said = _tokens(actual)
        return {"token_f1": max(_f1(said, _tokens(as_text(each))) for each in references)}


def _tokens(text: str) -> Counter[str]:
    """In a script with no spaces, each character is one."""
    words = NormalizedMatch(ignore_articles=True)._normalized(_spelled_plainly(text), False)
    return Counter("".join(f" {c} " if is_unspaced(c) else c for c in words).split())


def _f1(said: Counter[str], expected: Counter[str]) -> float:
    total = said.total() + expected.total()
    return 2 * (said & expected).total() / total if total else 1.0


METRICS = (ExactMatch, NormalizedMatch, Contains, RegexMatch, TokenF1)
