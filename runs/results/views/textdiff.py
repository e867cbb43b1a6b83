"""Two texts side by side, with the words that differ marked."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

# Matching takes the square of the length.
MOST_WORDS = 600
LONGEST = 6000
# Texts that share fewer of their words than this are simply different: marks would be noise.
_ALIKE = 1 / 3
_WORD = re.compile(r"\w+(?:['’]\w+)*|\s+|.", re.DOTALL)


def answers_side_by_side(before: Any, after: Any) -> tuple[SafeString, SafeString]:
    texts = _text(before), _text(after)
    old, new = (set(re.findall(r"\w+", text)) for text in texts)
    if len(old & new) < _ALIKE * min(len(old), len(new)):
        return escape(texts[0]), escape(texts[1])
    return side_by_side(before, after)


def side_by_side(before: Any, after: Any) -> tuple[SafeString, SafeString]:
    old, new = (_WORD.findall(_text(value)) for value in (before, after))
    # A long prompt usually differs in one place, which need not be near its start.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    left, right = _marked(*middles)
    start, end = escape("".join(old[:head])), escape("".join(old[len(old) - tail :]))
    return mark_safe(start + left + end), mark_safe(start + right + end)


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _marked(old: list[str], new: list[str]) -> tuple[str, str]:
    matcher = SequenceMatcher(str.isspace, old[:MOST_WORDS], new[:MOST_WORDS], autojunk=False)
    left, right, at_old, at_new = [], [], 0, 0
    for start_old, start_new, size in matcher.get_matching_blocks():
        same = "".join(old[start_old : start_old + size])
        if same.strip():  # a space that both happen to have would only break up a change
            left += [_tagged("del", old[at_old:start_old]), escape(same)]
            right += [_tagged("ins", new[at_new:start_new]), escape(same)]
            at_old, at_new = start_old + size, start_new + size
    left.append(_tagged("del", old[at_old:]))
    right.append(_tagged("ins", new[at_new:]))
    return "".join(left), "".join(right)


def _tagged(tag: str, words: list[str]) -> str:
    return format_html("<{0}>{1}</{0}>", tag, "".join(words)) if words else ""
