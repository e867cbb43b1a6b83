"""OpenAI Embeddings, which judges use."""

from typing import Any
from urllib.parse import quote

from evalsite.core.protocols.base import Assembler, Json, WireProtocol
from evalsite.core.protocols.http import Http
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.addresses import has_dot_segment
from evalsite.core.targets.calls import Reply
from evalsite.core.targets.presets import DEPLOYMENTS
from evalsite.core.targets.spec import TargetSpec

# A target may serve both chat and embeddings, and the latter refuse the former's params.
_OWN_PARAMS = ("dimensions", "input_type", "user")
BESIDE_JUDGE = "beside_judge"  # a param that is never sent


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


def embeddings_address(spec: TargetSpec) -> str:
    """Where a judge's address names its deployment, the embeddings model has one of its own."""
    base, mark, query = spec.url.partition("?")
    root, is_deployment, _ = base.partition(f"{DEPLOYMENTS}/")
    if not (is_deployment and spec.params.get(BESIDE_JUDGE)) or has_dot_segment(spec.model):
        return spec.url
    return f"{root}{DEPLOYMENTS}/{quote(spec.model, safe='')}{mark}{query}"


def vectors_in(body: Any) -> list[list[float]]:
    """The vectors in the order of their texts, or none if the body is of another shape."""
    try:
        items = sorted(body["data"], key=lambda item: item.get("index", 0))
        return [[number + 0.0 for number in item["embedding"]] for item in items]
    except (AttributeError, LookupError, TypeError, OverflowError):
        return []
