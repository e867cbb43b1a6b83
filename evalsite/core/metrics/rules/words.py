"""Where a word or a number ends in a plain text, and whether a letter is a word or a label."""

import re

from evalsite.core.metrics.rules.typography import is_in_word, is_mark, is_minus, is_unspaced

# These follow the label of a choice, as in "A is right", and never an article.
_AFTER_A_LABEL = re.compile(
    r" +(?:is|was|and|or|nor|but|because|since|as|would|has|seems|appears|fits|matches|describes"
    r"|(?:best|correctly) \w+s)\b",
    re.IGNORECASE,
)
_AFTER_THE_LABEL_I = re.compile(r" +(?:is|because|since|seems|appears|fits|matches)\b")
_NEXT_WORD = re.compile(r""" +(?:[*_"'$]*\w|\([a-z]+\) \w)""")
_SENTENCE_START = re.compile(r"""(?:\A|[\n.!?:)\]>"-])[ \t*_#"]*\Z""")
_ANNOUNCED = re.compile(r"(?i)\b(?:answer|option|choice)(?: is)?[*_ ]*[:-][*_ ]*\Z")
# The letters that are also a word, in English or in a Romance language.
_ONE_LETTER_WORDS = "aeiouy"
_CONTEXT = 30


def holds_words(text: str, part: str) -> bool:
    at = text.find(part)
    while at >= 0 and (_starts_inside(text, at) or _ends_inside(text, at, at + len(part))):
        at = text.find(part, at + 1)
    return at >= 0


def holds_letter(text: str, letter: str, *, ignore_case: bool) -> bool:
    """As a label, such as that of a choice: not the article "a", nor the e of "e.g."."""
    places = re.finditer(letter, text, re.IGNORECASE | re.ASCII if ignore_case else 0)
    return any(is_label(text, found.start()) for found in places)


def without_articles(text: str) -> str:
    """An article comes before a word. So "(A)" and "vitamin A" have none."""

    def kept(found: re.Match[str]) -> str:
        if len(found[0]) == 1:
            return "" if _is_word(text, found.start()) else found[0]
        return "" if _NEXT_WORD.match(text, found.end()) else found[0]

    text = re.sub(r"(?i)\b(a|an|the)\s+(?=\w)", r"\1 ", text)
    return re.sub(r"(?i)\b(?:a|an|the)\b", kept, text)


def has_sign_at(text: str, at: int) -> bool:
    """Whether a sign here ends a short name, and makes another of it: O-, A+, C# or C++."""
    sign = re.match(r"(?:\+\+?|#|-)(?![\w+#>-])", text[at : at + 3])
    name = re.search(r"(?<!\w)[^\W\d_]\w?\d?\Z", text[max(at - 4, 0) : at])
    if not (sign and name):
        return False
    # After a word, as in "No- it is not", a hyphen is only a dash.
    return sign[0] != "-" or bool(re.fullmatch(r"(?i).|ab|rh|cl|oh|.*\d", name[0]))


def is_label(text: str, at: int) -> bool:
    if _starts_inside(text, at) or _ends_inside(text, at, at + 1):
        return False
    before, after = text[max(at - 3, 0) : at], text[at + 1 : at + 4]
    # I'd, e.g., U.S.A., N/A, 20 °C and X-ray.
    if re.search(r"(?:\w'|\b[A-Za-z]\.|\b[Nn]/|°)\Z", before):
        return False
    if re.match(r"'[a-z]|\.[A-Za-z]\b", after) or (
        re.match(r"-[a-z]", after) and _is_compound(text, at)
    ):
        return False
    return not _is_word(text, at)


def _is_compound(text: str, at: int) -> bool:
    """A dash without spaces may also lead to the reason: "B-because", "B-the largest"."""
    return not re.match(
        r"-(?:because|since|as|the|an?|it|this|that|which)\b", text[at + 1 : at + 10]
    )


def _is_word(text: str, at: int) -> bool:
    letter, before = text[at], text[max(at - _CONTEXT, 0) : at]
    if letter.lower() not in _ONE_LETTER_WORDS or not _NEXT_WORD.match(text, at + 1):
        return False
    if letter == "I":
        return not _AFTER_THE_LABEL_I.match(text, at + 1)
    if _AFTER_A_LABEL.match(text, at + 1):
        return False
    if letter.islower():
        return True
    if re.match(r" [B-Z]\b(?!-)", text[at + 1 : at + 4]):  # A B C
        return False
    starts_sentence = _SENTENCE_START.search(before) and not _ANNOUNCED.search(before)
    return letter == "A" and bool(starts_sentence)


def _starts_inside(text: str, start: int) -> bool:
    if start == 0:
        return False
    before, first = text[max(start - 12, 0) : start], text[start]
    if first == "-" and text[start + 1 : start + 2].isdigit():
        return before[-1].isdigit()
    if is_minus(text, start - 1):
        return True
    if first.isdigit():
        is_signed_amount = start > 1 and not before[-1].isalnum() and is_minus(text, start - 2)
        in_fraction = re.search(r"(?<![\d/])\d+/\Z", before) and _ends_fraction(text, start)
        if is_signed_amount or in_fraction or re.search(r"\d[.,]\Z|[\^√]-?\Z| \.\Z|\A\.\Z", before):
            return True
    return _are_joined(before[-1], first)


def _ends_fraction(text: str, start: int) -> bool:
    """Not a date or a pair of years, whose parts stand for themselves."""
    return re.match(r"\d{1,3}(?![\d/])", text[start : start + 4]) is not None


def _ends_inside(text: str, start: int, end: int) -> bool:
    last, after = text[end - 1], text[end : end + 12]
    if not after:
        return False
    if last.isdigit():
        # 18.00 is 18, but 3.0.1 is not 3.
        if re.match(r"\.00?(?!\.?\d)", after) and "." not in text[start:end]:
            return False
        is_whole = "/" not in text[max(start - 1, 0) : end] and end - start < 4
        if re.match(r"[.,]\d|\^-?\d", after) or (is_whole and re.match(r"/\d+(?![\d/])", after)):
            return True
    if has_sign_at(text, end) or re.match(r"'t\b", after):
        return True
    return is_mark(after[0]) or _are_joined(last, after[0])


def _are_joined(left: str, right: str) -> bool:
    return is_in_word(left) and is_in_word(right) and not (is_unspaced(left) or is_unspaced(right))
