"""JSON in and out, within limits."""

import json
from collections.abc import Mapping
from typing import IO, Any

import msgspec
from django.conf import settings
from rest_framework import parsers, renderers
from rest_framework.utils.encoders import JSONEncoder

from evalsite.errors import InvalidInput, TooLarge

MAX_DEPTH = 100
# Parsed, a body of tiny values would take twenty times its size.
MAX_VALUES = 5_000_000


class JSONParser(parsers.JSONParser):
    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise TooLarge(f"A JSON body can have at most {limit // 2**20} MB.")
        if sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
            raise TooLarge(f"A JSON body can have at most {MAX_VALUES:,} commas and brackets.")
        try:
            value = json.loads(body, parse_constant=_refuse_constant)
        except RecursionError:
            raise _too_deep() from None
        except ValueError as error:
            raise InvalidInput(f"The body isn't JSON: {error}.") from None
        _check_depth(value)
        return value


class _Encoder(JSONEncoder):
    def default(self, obj: Any) -> Any:
        return msgspec.to_builtins(obj) if isinstance(obj, msgspec.Struct) else super().default(obj)


class JSONRenderer(renderers.JSONRenderer):
    encoder_class = _Encoder

    def render(self, data: Any, *args: Any, **kwargs: Any) -> bytes:
        try:
            return super().render(data, *args, **kwargs)
        except UnicodeEncodeError:  # half a surrogate pair, which only an escape can spell
            return json.dumps(data, cls=self.encoder_class).encode()


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _too_deep() -> InvalidInput:
    return InvalidInput(f"The body is nested more than {MAX_DEPTH} levels deep.")


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for holder in level
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, dict | list)
        ]
    if level:
        raise _too_deep()
