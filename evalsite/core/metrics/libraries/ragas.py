"""Ragas' judged metrics. Each class has the name of the one in the library that it runs."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from evalsite.core.metrics.interface import JudgedMetric, Output, Scores, about
from evalsite.core.metrics.libraries.inputs import (
    Answer,
    Contexts,
    Question,
    Reference,
    refuse_empty,
)
from evalsite.core.metrics.libraries.loading import adapter_for

if TYPE_CHECKING:
    from evalsite.core.metrics.judging.judge import Judge


class RagasMetric(JudgedMetric, frozen=True):
    library = "ragas"

    async def _measure(self, judge: "Judge", options: dict[str, Any], **inputs: Any) -> Scores:
        refuse_empty(**inputs)
        adapter = await adapter_for("ragas")
        return {"score": await adapter.measure(judge, type(self).__name__, options, inputs)}


class AnswerRelevancy(RagasMetric, frozen=True):
    """How well the response addresses the question, true or not. It needs an embeddings model."""

    id = "ragas.answer_relevancy"
    title = "Ragas: Answer Relevancy"
    outputs = (Output("score", "How near the question is to three that the response answers."),)

    embeddings_model: Annotated[
        str | None,
        about(
            "A target, or a model on the judge's server. Default: the suite's `embeddings`, "
            "else `text-embedding-ada-002`."
        ),
    ] = None

    def judge_calls(self, chunks: int) -> int:
        return 3

    async def score(self, judge: "Judge", *, user_input: Question, response: Answer) -> Scores:
        return await self._measure(judge, {}, user_input=user_input, response=response)


class Faithfulness(RagasMetric, frozen=True):
    """Whether the retrieved contexts support all the response's statements."""

    id = "ragas.faithfulness"
    title = "Ragas: Faithfulness"
    outputs = (Output("score", "The share of the statements that follow from the contexts."),)

    def judge_calls(self, chunks: int) -> int:
        return 2

    async def score(
        self,
        judge: "Judge",
        *,
        user_input: Question,
        response: Answer,
        retrieved_contexts: Contexts,
    ) -> Scores:
        return await self._measure(
            judge,
            {},
            user_input=user_input,
            response=response,
            retrieved_contexts=retrieved_contexts,
        )


class ReferenceMetric(RagasMetric, frozen=True):
    """Judges the contexts against a reference, and never sees the response."""

    async def score(
        self,
        judge: "Judge",
        *,
        user_input: Question,
        reference: Reference,
        retrieved_contexts: Contexts,
    ) -> Scores:
        return await self._measure(
            judge,
            {},
            user_input=user_input,
            reference=reference,
            retrieved_contexts=retrieved_contexts,
        )


class ContextPrecision(ReferenceMetric, frozen=True):
    """Whether the useful chunks are ranked at the top."""

    id = "ragas.context_precision"
    title = "Ragas: Context Precision"
    outputs = (Output("score", "The average precision of the ranking."),)

    def judge_calls(self, chunks: int) -> int:
        return chunks


class ContextRecall(ReferenceMetric, frozen=True):
    """How much of the reference was retrieved."""

    id = "ragas.context_recall"
    title = "Ragas: Context Recall"
    outputs = (Output("score", "The share of the reference's statements in the contexts."),)


class NoiseSensitivity(RagasMetric, frozen=True):
    """How often the retrieved chunks lead the response into wrong statements. Lower is better."""

    id = "ragas.noise_sensitivity"
    title = "Ragas: Noise Sensitivity"
    outputs = (
        Output(
            "score",
            "The share of the response's statements that are wrong and come from a chunk.",
            lower_is_better=True,
        ),
    )

    mode: Annotated[
        Literal["relevant", "irrelevant"], about("The kind of chunk whose harm is counted.")
    ] = "relevant"

    def judge_calls(self, chunks: int) -> int:
        return 2 * chunks + 3

    async def score(
        self,
        judge: "Judge",
        *,
        user_input: Question,
        response: Answer,
        reference: Reference,
        retrieved_contexts: Contexts,
    ) -> Scores:
        return await self._measure(
            judge,
            {"mode": self.mode},
            user_input=user_input,
            response=response,
            reference=reference,
            retrieved_contexts=retrieved_contexts,
        )


METRICS = (AnswerRelevancy, Faithfulness, ContextPrecision, ContextRecall, NoiseSensitivity)
