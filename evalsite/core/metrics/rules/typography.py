"""One spelling for the many ways to set the same text, by Unicode's own properties."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

# What an integer's groups of digits are, whatever stands between them: 1,234,567 or 12,34,567.
GROUPS = r"(?:[1-9]\d{{0,2}}(?:{0}\d{{3}}){{1,30}}|[1-9]\d?(?:{0}\d\d){{1,6}}{0}\d{{3}})"
# Stands for each separator that only ever groups digits: thin spaces, and Arabic's own.
THIN = "\u202f"
CURRENCY_CODE = "(?:USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|Rs|RM|Rp|R|kr)"

_SUPERSCRIPTS = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]++(?!⁄)")
_FRACTION_AFTER_DIGIT = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])|(?<=\d)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,9}⁄)")
_THIN_IN_NUMBER = re.compile(r"(?<=\d)[\u00a0\u2007\u2009\u200a\u202f٬](?=\d)")
_SAME = {
    "⁄": "/", "∕": "/", "÷": "/", "٫": ".", "٪": "%", "ʼ": "'", "′": "'", "´": "'", "″": '"',
    "➖": "-", "♯": "#",
    # What Persian and Romanian keyboards have in place of the letter that is meant.
    "ک": "ك", "ی": "ي", "ș": "ş", "Ș": "Ş", "ț": "ţ", "Ț": "Ţ",
}  # fmt: skip
_LATEX_WRAPPER = re.compile(
    r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm)?|math(?:bf|it|rm)|operatorname|num)\s*\{([^{}]*)\}"
)
_LATEX_SPACE = re.compile(r"\\[,;: ]|\\thinspace\b ?")
_LATEX_NOTHING = re.compile(r"\\(?:!|left\b|right\b|displaystyle\b|(?=[%$]))")
_LATEX_FRACTION = re.compile(
    r"\\(?:[dtcs]|nice)?frac\s*(?:\{([^{}]*)\}|(\d))\s*(?:\{([^{}]*)\}|(\d))"
)
_LATEX_OVER = re.compile(r"([\w.,]{1,40}) ?\\over\b ?")
_LATEX_ROOT = re.compile(r"\\sqrt\s*(?:\{([^{}]*)\}|(\d))")
_LATEX_SCRIPT = re.compile(r"([_^])\{([^{}]*)\}")
_LATEX_SYMBOLS = {"times": "×", "cdot": "·", "pi": "π", "pm": "±", "approx": "≈", "circ": "°"}
_LATEX_SYMBOL = re.compile(rf"(?:\^(?=\\circ))?\\({'|'.join(_LATEX_SYMBOLS)})(?![a-z])")
_ONE_TERM = re.compile(r"-?[\w.,√^\u202f]+")
MAX_LATEX_DEPTH = 4


@cache
def unicode_pattern(pattern: str) -> Any:
    """For the properties that `re` lacks. Loaded late, since ASCII text needs none of them."""
    import regex

    return regex.compile(pattern)


def plain(text: str) -> str:
    """With one dash, two quotes and ASCII digits, and without what can't be seen."""
    if text.isascii():
        return text
    # Before NFKC, which would make 102 of 10², and 11/2 of 1½.
    text = _SUPERSCRIPTS.sub(r"^\g<0>", _FRACTION_AFTER_DIGIT.sub(" ", text))
    parts = _THIN_IN_NUMBER.split(text)
    return THIN.join(unicodedata.normalize("NFC", "".join(map(_plain, each))) for each in parts)


@lru_cache(maxsize=20_000)
def _plain(character: str) -> str:
    if character in _SAME:
        return _SAME[character]
    if character in "™℠®ـ" or unicode_pattern(r"\p{Default_Ignorable_Code_Point}").match(character):
        return ""
    if (wide := unicodedata.normalize("NFKC", character)) != character:
        return "".join(map(_plain, wide))
    if character.isdecimal():
        return str(int(character))
    if unicode_pattern(r"\p{Dash}").match(character):
        return "-"
    if unicode_pattern(r"\p{Quotation_Mark}").match(character):
        return "'" if re.search("SINGLE|APOSTROPHE", unicodedata.name(character)) else '"'
    return character


def without_latex(text: str) -> str:
    r"""`\boxed{12{,}400}` as `12,400`, and `\frac{3}{4}` as `3/4`."""
    text = text.replace("{,}", ",").replace("{.}", ".")
    if "\\" not in text and "^{" not in text:
        return text
    text = _LATEX_OVER.sub(r"\1/", _LATEX_NOTHING.sub("", text))
    text = re.sub(rf"-(?:{_LATEX_SPACE.pattern})", "-", text)
    text = re.sub(rf"(?<=\d)(?:{_LATEX_SPACE.pattern})(?=\d)", THIN, text)
    text = _LATEX_SPACE.sub(" ", text)
    text = _LATEX_SYMBOL.sub(lambda found: _LATEX_SYMBOLS[found[1]], text)
    for _ in range(MAX_LATEX_DEPTH):
        text = _LATEX_SCRIPT.sub(lambda found: found[1] + _term(found[2]), text)
        text = _LATEX_ROOT.sub(lambda found: "√" + _term(found[1] or found[2]), text)
        text = _LATEX_WRAPPER.sub(r"\1", _LATEX_FRACTION.sub(_fraction, text))
    return re.sub(r"\\[][()]", " ", text.replace("^°", "°"))


def _fraction(found: re.Match[str]) -> str:
    is_mixed = found.string[found.start() - 1 : found.start()].isdigit()
    fraction = f"{_term(found[1] or found[2])}/{_term(found[3] or found[4])}"
    return f" {fraction}" if is_mixed else fraction


def _term(text: str | None) -> str:
    text = (text or "").strip()
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def ungrouped(text: str, separators: str = f",{THIN}") -> str:
    """`12,400` as `12400`."""
    pattern = rf"(?<![\d.,]){GROUPS.format(f'[{separators}]')}(?!,?\d)"
    return re.sub(pattern, lambda found: re.sub(r"\D", "", found[0]), text)


def folded(text: str, *, turkish: bool = False) -> str:
    """Without letter case. In Turkish the small form of I has no dot."""
    if text.isascii() and not turkish:
        return text.lower()
    text = text.replace("I", "ı") if turkish else text
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i"))


def without_accents(text: str) -> str:
    """Other marks stay: a Hindi vowel sign or a Japanese voicing mark makes another word."""
    if text.isascii():
        return text
    accents = unicode_pattern(
        r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|(?<=\p{Cyrillic})[\u0300\u0301\u0308]"
    )
    bare = accents.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare).translate(str.maketrans("øłđıØŁĐ", "oldiOLD"))


def is_in_word(character: str) -> bool:
    return character.isalnum() or is_mark(character)


def is_mark(character: str) -> bool:
    return character > "\x7f" and unicodedata.category(character)[0] == "M"


# Scripts whose words need no space between them. Korean joins its particles to a word.
_UNSPACED = r"[\p{Line_Break=SA}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Tibetan}ー]"


def is_unspaced(character: str) -> bool:
    return character > "\x7f" and unicode_pattern(_UNSPACED).match(character) is not None


def single_spaced(text: str) -> str:
    """With one space between words, and none in the scripts that need none."""
    text = " ".join(text.split())
    if text.isascii():
        return text
    return unicode_pattern(rf"(?<={_UNSPACED}) | (?={_UNSPACED})").sub("", text)


def is_minus(text: str, at: int) -> bool:
    """Whether the dash at this place of a plain text is a number's sign, and joins nothing."""
    before = text[max(at - 1, 0) : at]
    after = re.sub(rf"\A(?:[A-Z]{{1,2}}(?=\$)|{CURRENCY_CODE} ?)", "", text[at + 1 : at + 8])
    if after and unicodedata.category(after[0]) == "Sc":
        after = after[1:].lstrip()
    if text[at] != "-" or not re.match(r"\.?\d|[√π∞]", after):
        return False
    return not before or is_unspaced(before) or not (is_in_word(before) or before in ")]%°-")
