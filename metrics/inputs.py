"""Fits the values of a case and a reply to a metric's inputs, and binds the obvious ones."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from evalsite.jsontext import as_text
from metrics.spec import InputKind, Source

# What a metric can read of every step as a response column, beside the suite's own columns.
STEP_COLUMNS = {
    "answer": "The reply's text",
    "tool_calls": "The tools that the reply calls",
    "reasoning": "The model's reasoning, which is no part of its answer",
    "prompt": "The last user message that was sent",
    "conversation": "All the messages that were sent",
    "latency_ms": "Milliseconds until the reply was complete",
    "first_token_ms": "Milliseconds until a streamed reply's first token",
}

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
    "reference_tool_calls": (None, ("expectedtoolcalls", "expectedtools", "toolcalls")),
    "tools_called": ("tool_calls", ()),
    "conversation": ("conversation", ()),
    "latency_ms": ("latency_ms", ()),
}


def obvious_source(name: str, fields: Collection[str], columns: Collection[str]) -> Source | None:
    """The source that an input's name points to, if there is one."""
    column, synonyms = _OBVIOUS.get(name, (None, ()))
    if column:
        return Source(response=column)
    own_columns = {_folded(each): each for each in columns if each not in STEP_COLUMNS}
    by_folded = {_folded(each): each for each in fields}
    for wanted in (_folded(name), *synonyms):
        # A reference comes from the case; a context, where the target returns one, from the reply.
        if wanted in own_columns and synonyms in ((), _CONTEXT[1]):
            return Source(response=own_columns[wanted])
        if wanted in by_folded:
            return Source(data=by_folded[wanted])
    return Source(response=name) if name == "reasoning" else None


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


class WrongShape(Exception):
    """The value can't stand for the kind of input; the message names the kind."""


def content_text(content: Any) -> str:
    """A message's content as text, whether it is text or a list of parts."""
    if isinstance(content, list):
        return "\n".join(content_text(part) for part in content)
    if isinstance(content, dict):
        text = content.get("text")
        return text if isinstance(text, str) else f"[{content.get('type', 'attachment')}]"
    return "" if content is None else as_text(content)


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
        return as_text(value)
    if messages := messages_in(value):
        return content_text(messages[-1].get("content"))
    raise WrongShape("text")


def _parsed(value: Any, opening: str | tuple[str, ...] = "") -> Any:
    """Replies and spreadsheet cells hold JSON as text."""
    if isinstance(value, str) and value.lstrip().startswith(opening):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _list(value: Any, opening: str | tuple[str, ...] = ("[", "{")) -> list[Any]:
    value = _parsed(value, opening)
    # JSONata gives a list of one item as that item.
    return value if isinstance(value, list) else [value]


def _texts(value: Any) -> list[str]:
    items = _list(value, "[")
    if not all(isinstance(item, str | int | float) for item in items):
        raise WrongShape("a list of texts")
    return [as_text(item) for item in items]


def _of_type(wanted: Any, described: str) -> Callable[[Any], Any]:
    def fit(value: Any) -> Any:
        if not isinstance(value := _parsed(value), wanted):
            raise WrongShape(described)
        return value

    return fit


FITTERS: dict[InputKind, Callable[[Any], Any]] = {
    "text": _text,
    "texts": _texts,
    "list": _list,
    "number": _of_type(int | float, "a number"),
    "boolean": _of_type(bool, "true or false"),
    "object": _of_type(dict, "an object"),
    "any": lambda value: value,
}
