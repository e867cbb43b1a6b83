"""Finds the verdict in a judge's reply, or refuses to guess."""

import json
import re
from typing import Any

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.protocols.reasoning import has_reasoning_mark
from evalsite.core.targets.calls import Reply

MAX_BRACES_TRIED = 200
_CODE_BLOCK_START = re.compile(r"```\w*\s*$")
# As a number, NaN would be within every range. As text, it fails the schema.
_decoder = json.JSONDecoder(strict=False, parse_constant=str)


def read_verdict(reply: Reply, prompt: str) -> Any:
    """The one JSON value that the judge gave as its own.

    The text under judgement is in `prompt`, and may itself hold something like a verdict. So
    where the judge wrote more than JSON, a value that it may be quoting is never taken.
    """
    answer = reply.text.strip()
    if reply.reasoning and not answer:
        raise NotScorable("The judge's reply ends inside its reasoning.")
    # A mark that the judge quoted would pass what follows it off as the whole answer.
    may_be_planted = reply.reasoning and has_reasoning_mark(prompt)
    if not may_be_planted and (verdict := _whole(answer)) is not None:
        return verdict
    found = _objects(answer)
    if not found:
        raise NotScorable("The judge's reply holds no JSON.")
    verdict, start, end = found[-1]
    if any(other != verdict for other, *_ in found):
        raise NotScorable("The judge's reply holds several verdicts that differ.")
    stands_apart = (
        start == 0
        or not answer[end:].strip(" .`\n")
        or _CODE_BLOCK_START.search(answer[:start][-40:])
    )
    if not stands_apart or _squeezed(answer[start:end]) in _squeezed(prompt):
        raise NotScorable("The JSON in the judge's reply may be a quotation, not its verdict.")
    return verdict


def _whole(text: str) -> Any:
    block = re.fullmatch(r"(?s)```\w*(.*)```", text.strip())
    try:
        value = _decoder.decode(block[1] if block else text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _objects(text: str) -> list[tuple[Any, int, int]]:
    """Each outermost JSON object, with its start and end."""
    found: list[tuple[Any, int, int]] = []
    position = 0
    for _ in range(MAX_BRACES_TRIED):
        if (start := text.find("{", position)) < 0:
            return found
        try:
            value, position = _decoder.raw_decode(text, start)
            found.append((value, start, position))
        except (ValueError, RecursionError):
            position = start + 1
    raise NotScorable("The judge's reply holds too much else to find its verdict in.")


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]+", "", text)
