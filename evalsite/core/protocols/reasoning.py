"""Parts a model's answer from the reasoning that it wrote into the same text."""

import re
from typing import NamedTuple

from msgspec import DecodeError, Raw, json

_TAGS = (
    *("think", "thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad"),
    *("inner_monologue", "internal_monologue", "chain_of_thought", "seed:think", "mm:think"),
)
_FINAL_CHANNEL = "<|end|><|start|>assistant<|channel|>final<|message|>"
# Each opening mark with its closing one, in lower case.
_CLOSING = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[think]": "[/think]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|start_thinking|>": "<|end_thinking|>",  # Command
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": _FINAL_CHANNEL,  # gpt-oss
}
_FLAGS = re.IGNORECASE | re.ASCII
_MARK = re.compile("|".join(map(re.escape, [*_CLOSING, *_CLOSING.values()])), _FLAGS)
_CODE_OR_MARK = re.compile(
    rf"(?P<code>```(?s:.*?)(?:```|\Z)|~~~(?s:.*?)~~~|`[^`\n]*`)|{_MARK.pattern}", _FLAGS
)
_END_OF_BLOCK = {
    opening: re.compile(rf"(?<!`){re.escape(closing)}|{re.escape(closing)}(?!`(?!``))", _FLAGS)
    for opening, closing in _CLOSING.items()
}
_ONE_ELEMENT = re.compile(r"(?:<[?!][^>]*>\s*)*<([\w:-]+)[\s>]")
_STARTS_A_SENTENCE = re.compile(r"(?:\n {0,3}|[.!?。！？>] *)\Z")
_LEADS_TO_AN_EXAMPLE = re.compile(
    r"(?i)(?:like(?: this| so)?|such as|examples?|e\.g\.|format|as follows|template):\s*\Z"
)
_NAMES_THE_MARK = re.compile(r" (?:is|and|or|tags?|tokens?|blocks?|elements?|marks|opens) ")
_INSIDE_A_SENTENCE = re.compile(r"[\w,:] \(?\Z")
_SENTENCE_GOES_ON = re.compile(r"[.,;:!?)]| [a-z(]|\s*\Z")
_STARTS_A_THOUGHT = re.compile(r"\n*\w| [A-Z]")
_NOTHING = re.compile(r"\s*\Z")
_CONTEXT = 200  # characters before a mark that tell what it is


class Split(NamedTuple):
    answer: str
    reasoning: str


def split_reasoning(text: str) -> Split:
    """The text without its reasoning, and that reasoning. Without any, the text is unchanged.

    A block that never closes was cut off. A closing mark alone ends reasoning that the server's
    prompt opened. A mark in code, in quotes, in a JSON or XML document or that a sentence
    speaks of is only mentioned.
    """
    if not has_reasoning_mark(text) or _is_document(text):
        return Split(text, "")
    answer: list[str] = []
    reasoning: list[str] = []
    mentioned: set[str] = set()  # the closing marks of opening ones that were only mentioned
    ends: dict[str, re.Match[str] | None] = {}  # the next closing mark, sought once
    start = position = 0
    while found := _CODE_OR_MARK.search(text, position):
        position, mark = found.end(), found[0].lower()
        if found["code"]:
            continue
        before = text[max(start, found.start() - _CONTEXT) : found.start()]
        if mark in _CLOSING:
            end = ends.get(mark)
            if mark not in ends or (end and end.start() < position):
                end = ends[mark] = _END_OF_BLOCK[mark].search(text, position)
            if not _opens_reasoning(before, text, position, end):
                mentioned.add(_CLOSING[mark])
                continue
            answer.append(text[start : found.start()])
            reasoning.append(text[position : end.start() if end else None])
            start = position = end.end() if end else len(text)
            if len(reasoning) == 1 and not answer[0].strip() and _is_document(text[start:]):
                break
        elif mark not in mentioned and _closes_reasoning(before, text, position):
            reasoning += [*answer, text[start : found.start()]]
            answer, start = [], position
    if not reasoning:
        return Split(text, "")
    said = "".join([*answer, text[start:]]).lstrip("\ufeff").strip()
    return Split(said, joined_reasoning(*reasoning))


def has_reasoning_mark(text: str) -> bool:
    return ("<" in text or "[" in text or "◁" in text) and _MARK.search(text) is not None


def joined_reasoning(*parts: object) -> str:
    texts = (part.strip() for part in parts if isinstance(part, str))
    return "\n\n".join(text for text in texts if text)


def _is_document(text: str) -> bool:
    """Whether the whole text is JSON, or one XML element that is not itself reasoning."""
    text = text.strip()
    if root := _ONE_ELEMENT.match(text):
        return root[1].lower() not in _TAGS and text.endswith(f"</{root[1]}>")
    try:
        json.decode(text, type=Raw)
    except (DecodeError, RecursionError, UnicodeError):
        return False
    return True


def _opens_reasoning(before: str, text: str, after: int, end: re.Match[str] | None) -> bool:
    # As in "Use <think>these</think> tags".
    is_spoken_of = end is None or _SENTENCE_GOES_ON.match(text, end.end()) is not None
    if is_spoken_of and _NAMES_THE_MARK.match(text, after):
        return False
    if not before.strip():
        return True
    if _LEADS_TO_AN_EXAMPLE.search(before) or before.endswith(tuple("\"'“«「(")):
        return False
    if _STARTS_A_SENTENCE.search(before):
        return True
    if not _STARTS_A_THOUGHT.match(text, after):
        return False
    is_last = end is None or _NOTHING.match(text, end.end()) is not None
    return is_last or not (is_spoken_of and _INSIDE_A_SENTENCE.search(before))


def _closes_reasoning(before: str, text: str, after: int) -> bool:
    line, following = before.rpartition("\n")[2], text[after : after + 1]
    if following in ("”", "»", "」") or (following in ('"', "'") and line.count(following) % 2):
        return False
    if not before and _NAMES_THE_MARK.match(text, after):
        return False
    return not (_INSIDE_A_SENTENCE.search(line) and _SENTENCE_GOES_ON.match(text, after))
