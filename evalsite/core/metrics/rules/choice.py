"""Multiple choice: which option an answer picks, as models really write it."""

import re
from string import ascii_uppercase
from typing import Annotated, Any

from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.literals import read_literal
from evalsite.core.metrics.rules.typography import folded, plain, single_spaced, without_latex
from evalsite.core.metrics.rules.words import holds_words, is_label
from evalsite.jsontext import as_text

USUAL_LABELS = ascii_uppercase[:10]
# A reference that is one of these needs no list of choices.
_OPPOSITES = (["yes", "no"], ["true", "false"], ["valid", "invalid"])
_LONGEST_READ = 20_000

_OPEN = r"""[\s:=>"'(\[{$-]*"""
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_ANNOUNCEMENT = re.compile(
    r"(?:\b(?:answer|(?:correct|right|best|my) (?:option|choice|letter)|respuesta|réponse|antwort)"
    r"""(?:[^\n.:=]{0,40}?\b(?:is|would be|should be|must be|es|est|ist)\b|["']? ?[:=>])"""
    r"|\b(?:I(?:'d|'ll| would| will)? (?:choose|pick|select|go with|say)|it(?:'s| is))\b"
    r"|答案[是为:]?|正解は)"
    rf"{_OPEN}(?:(?:option|choice|letter|la){_OPEN})?",
    re.IGNORECASE,
)
_PRAISED = re.compile(
    r"\b([A-Z])[)\]]? (?:[^\n.,;]{0,40} )?is (?:the )?(?:only )?(?:correct|right|best)\b"
)
_LEADING = re.compile(r"(?m)^[ \t>#(\[-]*(?:(?i:option|choice) [(\[]?)?([A-Z])(?:[)\].:,]| -|\s*$)")
_OR_ANOTHER = re.compile(
    r"[)\]]? ?(?:,|/|&|,? ?\b(?:or|and)\b) ?[(\[]?([A-Z])(?:[)\].,]|\s*$| or\b)"
)
_DENIED = re.compile(r"(?i)\b(?:not|nor|neither|isn't|than|except)(?: be)?(?: option)? [(\[]?\Z")


class Choice(Metric, frozen=True):
    """Whether the answer picks the right option of a multiple-choice question. One that picks
    none, or several, is wrong."""

    id = "choice"
    title = "Multiple Choice"
    outputs = (Output("choice", "1 if the answer picks the right option.", binary=True),)

    first_index: Annotated[
        int, about("The first option's number, where the reference is a number.", ge=0, le=1)
    ] = 0

    def score(
        self,
        *,
        actual: Annotated[str, about("The answer.")],
        ground_truth: Annotated[Any, about("The right option: its letter, number or text.")],
        choices: Annotated[Any, about("The options' texts, in the order of A, B, C…")] = None,
    ) -> Scores:
        options = _options(choices, ground_truth)
        expected = self._expected(ground_truth, options)
        labels = ascii_uppercase[: len(options) or max(len(USUAL_LABELS), ord(expected) - 64)]
        picked = _Reader(labels, options).pick(actual[-_LONGEST_READ:])
        details: dict[str, Any] = {"picked": picked, "expected": expected}
        if picked is None:
            details |= {"unreadable": True, "reason": "The answer picks no one option."}
        return {"choice": Value(picked == expected, details)}

    def _expected(self, reference: Any, options: list[str]) -> str:
        count, text = len(options) or len(ascii_uppercase), as_text(reference).strip()
        is_option = _comparable(text) in map(_comparable, options)
        letter = re.fullmatch(r"[(\[]?([A-Za-z])(?:[)\].]|[).:] .*)?", text, re.DOTALL)
        index = -1
        if letter and (not is_option or ord(letter[1].upper()) - 65 < count):
            index = ord(letter[1].upper()) - 65
        elif type(reference) is int or (re.fullmatch("[0-9]{1,2}", text) and not is_option):
            index = int(text) - self.first_index
        if not 0 <= index < count and is_option:
            index = list(map(_comparable, options)).index(_comparable(text))
        if not 0 <= index < count:
            known = f"one of the {count} options" if options else "a letter; bind `choices`"
            raise NotScorable(f"The reference {text:.80} is not {known}.")
        return ascii_uppercase[index]


def _options(choices: Any, reference: Any) -> list[str]:
    if isinstance(choices, str):
        choices = read_literal(choices)
    if isinstance(choices, dict):  # as ARC has them, or by letter
        choices = choices["text"] if "text" in choices else list(choices.values())
    if choices is None:
        return next((each for each in _OPPOSITES if _comparable(as_text(reference)) in each), [])
    if not isinstance(choices, list) or not 1 < len(choices) <= len(ascii_uppercase):
        raise NotScorable("The input 'choices' needs a list of 2 to 26 options.")
    return [re.sub(r"\A\(?[A-Z][).] ", "", as_text(each)) for each in choices]


def _comparable(text: str) -> str:
    return folded(single_spaced(_unmarked(text))).strip(" .!\"'")


def _unmarked(text: str) -> str:
    return re.sub(r"\*+|`|(?<!\w)_+|_+(?!\w)", "", without_latex(plain(text)))


class _Reader:
    """Tries the surest signs first. Of several announcements, the last is the final word."""

    def __init__(self, labels: str, options: list[str]) -> None:
        self._labels = labels
        self._options = dict(zip(labels, map(_comparable, options), strict=False))

    def pick(self, answer: str) -> str | None:
        text = _unmarked(answer).strip()
        for short in (*_BOXED.findall(answer)[-1:], text):
            if found := self._alone(_unmarked(short)):
                return found
        for announcement in reversed(list(_ANNOUNCEMENT.finditer(text))):
            if found := self._at(text, announcement.end()):
                return found if len(found) == 1 else None
        praised = (each[1] for each in _PRAISED.finditer(text) if is_label(text, each.start()))
        leading = (each[1] for each in _LEADING.finditer(text))
        named = (each.start() for each in re.finditer("[A-Z]", text))
        mentioned = {text[at] for at in named if self._is_mention(text, at)}
        mentioned |= {each.upper() for each in re.findall(r"\(([a-z])\)", text)}
        first = _LEADING.match(text)
        if first and _OR_ANOTHER.match(text, first.end(1)):
            return None
        for letters in (set(praised), set(leading), mentioned):
            if letters := letters & set(self._labels):
                return letters.pop() if len(letters) == 1 else None
        return self._quoted(text)

    def _alone(self, text: str) -> str | None:
        letter = text.strip(" \n.:()[]\"'$").upper()
        if len(letter) == 1 and letter in self._labels:
            return letter
        same = [label for label, option in self._options.items() if option == _comparable(text)]
        return same[0] if len(same) == 1 else None

    def _at(self, text: str, at: int) -> str | None:
        """What is announced here: one letter, or several if it hedges."""
        rest = re.split(r"\n|[.!,;](?: |$)", text[at : at + 500], maxsplit=1)[0]
        if found := self._alone(rest.rstrip("}")):
            another = _OR_ANOTHER.match(text, at + 1)
            return found + another[1] if another else found
        letter = text[at : at + 1]
        if letter and letter in self._labels and is_label(text, at):
            another = _OR_ANOTHER.match(text, at + 1)
            return letter + another[1] if another else letter
        return None if re.match(r"(?i)not\b", rest) else self._quoted(rest)

    def _is_mention(self, text: str, at: int) -> bool:
        is_denied = _DENIED.search(text[max(0, at - 20) : at]) or re.match(
            r"[)\]]? is (?:not|wrong|incorrect)", text[at + 1 : at + 20]
        )
        return text[at] in self._labels and is_label(text, at) and not is_denied

    def _quoted(self, text: str) -> str | None:
        """The one option whose text it has. "New York" is not also "York"."""
        text = _comparable(text)
        held = {
            label: option
            for label, option in self._options.items()
            if option and holds_words(text, option) and not holds_words(text, f"not {option}")
        }
        longest = max(held.values(), key=len, default="")
        alone = all(option in longest for option in held.values())
        found = [label for label, option in held.items() if option == longest]
        return found[0] if alone and len(found) == 1 else None


METRICS = (Choice,)
