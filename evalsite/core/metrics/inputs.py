"""Fits the values of a case and a reply to a metric's inputs, and binds the obvious ones."""

import json
import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any

from msgspec import UNSET

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.literals import read_literal, unfenced
from evalsite.core.metrics.spec import FrozenMetric, Input, InputKind, Source
from evalsite.core.transcript import content_text
from evalsite.jsontext import as_text

# What a metric can read of every step as a response column, beside the suite's own columns.
STEP_COLUMNS = {
    "answer": "The reply's text",
    "tool_calls": "The tools that the reply calls",
    "reasoning": "The model's reasoning, which is no part of its answer",
    "prompt": "The last user message that was sent",
    "conversation": "All the messages that were sent",
    "transcript": "The conversation so far, with the reply and its tool calls",
    "latency_ms": "Milliseconds until the reply was complete",
    "first_token_ms": "Milliseconds until a streamed reply's first token",
    "cost": "What the call cost, in US dollars",
    "input_tokens": "The tokens that were sent",
    "output_tokens": "The tokens of the reply",
    "state": "The case's `state`, as the tools have left it",
    "ended": "Why a conversation with a simulated user ended",
}

_BUILT_IN = ("answer", "tool_calls", "reasoning")
_QUESTION = ("prompt", ())
_ANSWER = ("answer", ())
_EXPECTED = (None, ("expected", "expectedoutput", "expectedanswer", "groundtruth", "reference",
                    "referenceanswer", "idealanswer", "ideal", "goldanswer", "answer"))  # fmt: skip
_CONTEXT = (None, ("context", "contexts", "retrievalcontext", "retrievedcontexts", "chunks"))
# For an input: the column that it means, or else the names that people give to its field.
_OBVIOUS: dict[str, tuple[str | None, tuple[str, ...]]] = {
    **dict.fromkeys(("input", "user_input", "question"), _QUESTION),
    **dict.fromkeys(("actual", "actual_output", "response", "answer", "hypothesis"), _ANSWER),
    **dict.fromkeys(("ground_truth", "ground_truth_answer", "reference"), _EXPECTED),
    **dict.fromkeys(("expected_output",), _EXPECTED),
    **dict.fromkeys(("context", "retrieval_context"), _CONTEXT),
    **dict.fromkeys(("retrieved_context", "retrieved_contexts"), _CONTEXT),
    "ground_truth_facts": (None, ("facts", "expectedfacts")),
    "reference_tool_calls": (
        None,
        ("expectedtoolcalls", "expectedtools", "toolcalls", "expectedcalls", "calls"),
    ),
    "choices": (None, ("options",)),
    "tools_called": ("tool_calls", ()),
    "conversation": ("conversation", ()),
    "latency_ms": ("latency_ms", ()),
}


def obvious_source(name: str, fields: Collection[str], columns: Collection[str]) -> Source | None:
    """The source that an input's name points to, if there is one."""
    column, synonyms = _OBVIOUS.get(name, (None, ()))
    if column:
        return Source(response=column)
    own_columns = {_folded(each): each for each in columns if each not in _BUILT_IN}
    by_folded = {_folded(each): each for each in fields}
    for wanted in (_folded(name), *synonyms):
        # A reference comes from the case; a context, where the target returns one, from the reply.
        if wanted in own_columns and synonyms in ((), _CONTEXT[1]):
            return Source(response=own_columns[wanted])
        if wanted in by_folded:
            return Source(data=by_folded[wanted])
    return Source(response=name) if name in ("reasoning", "transcript") else None


def parameter_source(name: str, fields: Collection[str], columns: Collection[str]) -> Source | None:
    """For a function's parameter, a field of that very name comes before what the name implies."""
    is_changed = name == "state" and name in columns  # by tools, so the field is only its start
    if name in fields and name != "actual" and not is_changed:
        return Source(data=name)
    if name in columns or name in STEP_COLUMNS:
        return Source(response=name)
    return obvious_source(name, fields, columns)


def is_reference(name: str) -> bool:
    """Whether an input of this name is what an answer is held against."""
    return (
        _OBVIOUS.get(name) == _EXPECTED
        or name.startswith(("ground_truth", "reference_"))
        or name == "expected"
    )


def is_from_the_case(name: str, fields: Collection[str]) -> bool:
    """Whether the name is a reference's, or a slip for a field's or for `actual`."""
    is_slip = get_close_matches(name, [*fields, "actual"], n=1, cutoff=0.8)
    return _OBVIOUS.get(name) == _EXPECTED or bool(is_slip)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


class WrongShape(Exception):
    """The value can't stand for the kind of input; the message names the kind."""


class JoinedList(WrongShape):
    """A text that may be one item or several. `separator` is None for a list that is malformed."""

    def __init__(self, separator: str | None = None) -> None:
        super().__init__("a list")
        self.separator = separator

    def advice(self, *, is_column: bool) -> str:
        if self.separator is None:
            return 'Write it whole, as JSON: ["a", "b"].'
        if is_column:
            split = f"$split(…, {as_text(self.separator)})"
            return (
                f"Split it in a response column, with {split}, or put it in [ ] if it is one item."
            )
        one = as_text([f"a{self.separator}b"])
        return f'Split it, by writing it as JSON: ["a", "b"]. If it is one item, write {one}.'


class AmbiguousInput(NotScorable):
    """A fault in how a file was written, which other cases are likely to share."""


class NumberText(str):
    """The text of a value of the type number, whose point is a decimal point in every locale."""


def messages_in(value: Any) -> list[dict[str, Any]] | None:
    """The messages, if the value is a list of them or an object that holds one."""
    messages = value.get("messages") if isinstance(value, dict) else value
    if not isinstance(messages, list) or not messages:
        return None
    return messages if all(isinstance(m, dict) and "role" in m for m in messages) else None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return NumberText(as_text(value))
    if messages := messages_in(value):
        return content_text(messages[-1].get("content"))
    raise WrongShape("text")


def _parsed(value: Any) -> Any:
    """Replies and spreadsheet cells hold JSON as text, and pandas writes Python's spelling."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(unfenced(value))
    except (ValueError, RecursionError):
        return read_literal(value)


def _list(value: Any) -> list[Any]:
    if isinstance(value, str) and not value.strip():
        return []
    parsed = _parsed(value)
    # JSONata gives a list of one item as that item.
    return [parsed] if isinstance(parsed, dict) else _items(value, parsed)


def _texts(value: Any) -> list[str]:
    items = _items(value, _parsed(value))
    if not all(isinstance(item, str | int | float) for item in items):
        raise WrongShape("a list of texts")
    return [as_text(item) for item in items]


def _items(value: Any, parsed: Any) -> list[Any]:
    return parsed if isinstance(parsed, list) else [value]


def _of_type(wanted: Any, described: str) -> Callable[[Any], Any]:
    def fit(value: Any) -> Any:
        if not isinstance(value := _parsed(value), wanted):
            raise WrongShape(described)
        return value

    return fit


_FITTERS: dict[InputKind, Callable[[Any], Any]] = {
    "text": _text,
    "texts": _texts,
    "list": _list,
    "number": _of_type(int | float, "a number"),
    "boolean": _of_type(bool, "true or false"),
    "object": _of_type(dict, "an object"),
    "any": lambda value: value,
}

# How many short parts, between commas or on lines, make a text look like a joined list.
# `contains` looks for phrases such as "Paris, France"; a chunk or a fact may have a comma too.
_LEAST_PARTS = {"contains": None, "set_comparison": 2}
_MOST_WORDS_IN_PART = 3
_LIST_ITEM = re.compile(r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,[\]]+""")
_POINT_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?%?")


def as_written(metric: FrozenMetric, bound: Input, value: Any, written: Any) -> Any:
    """Where the input is read as text, the user's `3.10` or `True` in place of the value."""
    is_text = bound.kind in ("text", "texts") or (
        bound.kind == "any" and metric.type in ("llm_judge", "pairwise", "token_f1")
    )
    if written is None or not is_text or isinstance(value, dict):
        return value
    if isinstance(value, list):
        if not all(isinstance(each, str | int | float) for each in value):
            return value
        if bound.kind == "text":  # A cell's `['a']` is also a text, but a list in YAML is not.
            return written if isinstance(written, str) else value
        items = written if isinstance(written, list) else _LIST_ITEM.findall(written)
        if len(items) != len(value):
            return value
        return [old if isinstance(old, str) else new for old, new in zip(value, items, strict=True)]
    if type(value) in (int, float) and metric.type == "numeric_match":
        # The number is known, and `4,50` or `0x1F` could be read as another.
        return NumberText(written) if _POINT_NUMBER.fullmatch(written) else value
    return [written] if bound.kind == "texts" else written


def input_value(metric_type: str, name: str, bound: Input, value: Any) -> Any:
    """The value in the shape that the input wants, or else NotScorable."""
    try:
        fitted = _FITTERS[bound.kind](value)
        if bound.kind in ("texts", "list") and isinstance(value, str) and fitted == [value]:
            least_parts = 2 if bound.kind == "list" else _LEAST_PARTS.get(metric_type, 3)
            _refuse_joined(value.strip(), least_parts)
    except WrongShape as shape:
        found = f"{origin_of(bound.source)} is {as_text(value):.80}"
        if isinstance(shape, JoinedList):
            found += f". {shape.advice(is_column=bound.source.response is not UNSET)}"
        error = AmbiguousInput if isinstance(shape, JoinedList) else NotScorable
        raise error(f"The input '{name}' needs {shape}, but {found}") from shape
    return fitted


def origin_of(source: Source) -> str:
    if source.response is not UNSET:
        return f"the response column '{source.response}'"
    if source.expression is not UNSET:
        return f"the expression {source.expression:.80}"
    return "the constant" if source.data is UNSET else f"the case's field '{source.data}'"


def _refuse_joined(text: str, least_parts: int | None) -> None:
    if re.match(r"""(?:array\()?\[\s*(?:['"]|\{\s*['"])""", text):
        raise JoinedList
    # The bars of P(A|B), of |x| and of a Markdown table join nothing.
    outside_brackets = re.sub(r"\([^()]*\)|\[[^][]*]|\{[^{}]*}", "x", text)
    is_enclosed = re.search(r"(?m)^\||--:? ?\||\|$|(?<!\S)\|[^|\s]+\|(?!\w)", outside_brackets)
    if not is_enclosed and (bars := re.search(r"\|+", outside_brackets)):
        raise JoinedList(bars[0])
    if re.fullmatch(r"[^\s;]+(?:;[^\s;]+)+", text):
        raise JoinedList(";")
    if least_parts is None or is_enclosed or re.fullmatch(r"\W?\d{1,3}(?:,\d{3})+(?:\.\d+)?", text):
        return
    for separator in ("\n", "\t", "; ", ";", ", ", ","):
        parts = [part.split() for part in text.split(separator)]
        are_short = all(0 < len(words) <= _MOST_WORDS_IN_PART for words in parts)
        is_sentence = text.endswith((".", "!", "?")) and least_parts > 2
        if are_short and not is_sentence and len(parts) >= (least_parts if " " in text else 2):
            raise JoinedList(separator)
