"""How close an answer is in meaning to the reference, by embeddings."""

from math import hypot
from typing import TYPE_CHECKING, Annotated

from evalsite.core.metrics.interface import JudgedMetric, NotScorable, Output, Scores, about

if TYPE_CHECKING:
    from evalsite.core.metrics.judging.judge import Judge


class Similarity(JudgedMetric, frozen=True):
    """The cosine between the embeddings of the answer and of the reference. It asks no judge."""

    id = "similarity"
    title = "Similarity"
    outputs = (Output("similarity", "1 for the same meaning. A cosine below 0 counts as 0."),)
    only_embeds = True

    embeddings_model: Annotated[
        str | None,
        about("A stored target, or a model on the judge's server. Default: the suite's."),
    ] = None

    async def score(
        self,
        judge: "Judge",
        *,
        actual: Annotated[str, about("The answer.")],
        ground_truth: Annotated[str, about("The reference.")],
    ) -> Scores:
        if not ground_truth.strip():
            raise NotScorable("The reference is empty.")
        if not actual.strip():  # which providers refuse to embed
            return {"similarity": 0}
        one, other = await judge.embed([str(actual), str(ground_truth)])
        if not (length := hypot(*one) * hypot(*other)) or len(one) != len(other):
            raise NotScorable("The embeddings are zero, or differ in length.")
        cosine = sum(a * b for a, b in zip(one, other, strict=True)) / length
        return {"similarity": min(1.0, max(0.0, cosine))}


METRICS = (Similarity,)
