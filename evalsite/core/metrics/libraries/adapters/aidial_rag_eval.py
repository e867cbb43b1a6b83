import asyncio
import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import spacy
from langchain_core.language_models import SimpleChatModel

from evalsite.core.metrics.interface import NotScorable, Value
from evalsite.core.metrics.judging.judge import Judge
from evalsite.core.metrics.schemas import Schema

SPACY_MODEL = "en_core_web_sm"
SPLITTER = SPACY_MODEL if spacy.util.is_package(SPACY_MODEL) else "sentencizer"

# The library is synchronous, and its threads do little but wait for the judge.
_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="rag-eval")


def _rule_based_splitter(_: str) -> Any:
    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    return pipeline


def _import_library() -> Any:
    """It loads the spaCy model as it is imported, and PyPI doesn't have that model."""
    load = spacy.load
    if SPLITTER != SPACY_MODEL:
        spacy.load = _rule_based_splitter
    try:
        return import_module("aidial_rag_eval.generation.inference")
    finally:
        spacy.load = load


library = _import_library()


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_TEXT = {"type": "string"}
_TAG = {"type": "string", "enum": ["ENT", "CONT", "NEUT"]}
# The library describes its three answers only by an example in each prompt.
ANSWERS = {
    "segments": _list_of(_TEXT),
    "hypothesis_statements": _list_of(_object(statements=_list_of(_TEXT))),
    "statement_inference": _list_of(_object(explanation=_TEXT, tag=_TAG)),
}


class JudgeModel(SimpleChatModel):
    ask: Callable[[str], str]

    @property
    def _llm_type(self) -> str:
        return "evalsite"

    def _call(self, messages: list[Any], *_: Any, **__: Any) -> str:
        return self.ask(str(messages[-1].content))


class _Inference:
    """One inference. The library swallows a judge's error and goes on, so this keeps the first."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.loop = asyncio.get_running_loop()
        self.error: NotScorable | None = None

    def ask(self, prompt: str) -> str:
        if self.error:
            raise self.error
        # The example precedes the user's text, which may hold any of these keys too.
        key = min(
            (key for key in ANSWERS if f'"{key}"' in prompt), key=lambda k: prompt.find(f'"{k}"')
        )
        asking = self.judge.ask_json(prompt, _object(**{key: ANSWERS[key]}))
        try:
            answer = asyncio.run_coroutine_threadsafe(asking, self.loop).result()
        except NotScorable as error:
            self.error = error
            raise
        return json.dumps({key: answer[key]})


async def infer(
    judge: Judge,
    premise: str | list[str],
    hypothesis: str,
    question: str | None,
    documents: list[str] | None,
) -> Value:
    inference = _Inference(judge)
    model = JudgeModel(ask=inference.ask)
    result = await inference.loop.run_in_executor(
        _threads,
        lambda: library.calculate_inference(
            premise,
            hypothesis,
            model,
            premise_prefix=question,
            documents=documents,
            max_concurrency=1,
            show_progress_bar=False,
        ),
    )
    if inference.error:
        raise inference.error
    if mistake := next(filter(None, result.errors), None):
        cause = re.sub(r"^AssertionError\('(.*)'\)$", r"\1", str(mistake))
        raise NotScorable(f"The judge's answer doesn't fit what was asked: {cause}.")
    details = {"json_explanation": result.json, "highlight": result.highlight}
    return Value(result.inference, details | {"sentence_splitter": SPLITTER})
