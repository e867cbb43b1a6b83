"""What a user's function returns, and Python values as JSON."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from evalsite.jsontext import cleaned


@dataclasses.dataclass(frozen=True)
class Reply:
    """A target's answer, with what it did to get there.

    `text` is text or any JSON value. Left out, it is that of the last message. `messages` are in
    the shape of Chat Completions, or are those of pydantic-ai, the OpenAI Agents SDK or LangChain;
    their tool calls and tokens are read from them. Metrics can read the `columns` by name. `cost`
    is in US dollars.
    """

    text: Any = None
    _: dataclasses.KW_ONLY
    messages: Any = None
    columns: Mapping[str, Any] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


def jsonable(value: Any) -> Any:
    """Raises TypeError for a value that JSON can't hold."""
    try:
        return cleaned(msgspec.to_builtins(value, str_keys=True, enc_hook=_plain))
    except UnicodeEncodeError:
        return jsonable(cleaned(value))
    except RecursionError:
        raise TypeError("it is nested too deeply, or holds itself") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "isoformat"):  # pandas' times, and its missing one
        return value.isoformat() if value == value else None
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ == "NAType":
        return None
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and hasattr(value, "__len__") and hasattr(value, "index"):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")
