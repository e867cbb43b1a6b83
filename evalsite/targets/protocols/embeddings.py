"""OpenAI Embeddings, which judges use."""

from typing import Any

from evalsite.targets.calls import Reply, Usage
from evalsite.targets.protocols.base import Assembler, Json, WireProtocol, count
from evalsite.targets.protocols.http import Http
from evalsite.targets.spec import TargetSpec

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
        return Reply(usage=Usage(count(body, "usage", "prompt_tokens"), 0))

    def assembler(self) -> Assembler:
        return Http().assembler()


def vectors_in(body: Any) -> list[list[float]]:
    """The vectors in the order of their texts, or none if the body is of another shape."""
    try:
        items = sorted(body["data"], key=lambda item: item.get("index", 0))
        return [[number + 0.0 for number in item["embedding"]] for item in items]
    except (AttributeError, LookupError, TypeError, OverflowError):
        return []
