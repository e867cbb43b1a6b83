"""Asks a judge for an instance of a library's Pydantic model."""

from functools import cache
from typing import Any

from pydantic import BaseModel

from evalsite.core.metrics.judging.judge import Judge
from evalsite.core.metrics.schemas import Schema, expanded

# Ragas declares these as any integer, and would count a 7 seven times.
YES_OR_NO_FIELDS = ("verdict", "attributed", "noncommittal")


async def ask_for(judge: Judge, prompt: str, model: type[BaseModel]) -> BaseModel:
    return model.model_validate(await judge.ask_json(prompt, _schema_of(model)))


@cache
def _schema_of(model: type[BaseModel]) -> Schema:
    return _tightened(expanded(model.model_json_schema()))


def _tightened(node: Any, name: str = "") -> Any:
    if not isinstance(node, dict):
        return node
    if name in YES_OR_NO_FIELDS and node.get("type") == "integer":
        return node | {"enum": [0, 1]}
    return {key: _tightened(item, key) for key, item in node.items()}
