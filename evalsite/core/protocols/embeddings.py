"""OpenAI Embeddings, which judges use."""

from typing import Any

from evalsite.core.protocols.base import Assembler, Json, WireProtocol
from evalsite.core.protocols.http import Http
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.calls import Reply
from evalsite.core.targets.spec import TargetSpec

# A target may serve both chat and embeddings, and the latter refuse the former's params.
_OWN_PARAMS = ("dimensions", "input_type", "user")


class EmbeddingsProtocol(WireProtocol):
    name = "embeddings"
    label = "Embeddings"
    default_path = "/embeddings"

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        model = {"model": spec.model} if spec.model else {}
        return {**model, **body, **{k: v for k, v in spec.params.items() if k in _OWN_PARAMS}}

    def _read(self, body: Any) -> Reply:
        usage = openai_usage(body)
        usage.output_tokens = 0
        return Reply(usage=usage)

    def assembler(self) -> Assembler:
        return Http().assembler()


def vectors_in(body: Any) -> list[list[float]]:
    """The vectors in the order of their texts, or none if the body is of another shape."""
    try:
        items = sorted(body["data"], key=lambda item: item.get("index", 0))
        return [[number + 0.0 for number in item["embedding"]] for item in items]
    except (AttributeError, LookupError, TypeError, OverflowError):
        return []
