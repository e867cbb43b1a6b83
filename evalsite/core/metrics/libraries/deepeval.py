"""DeepEval's metrics."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Struct

from evalsite.core.metrics.interface import (
    JudgedMetric,
    NotScorable,
    Output,
    Scores,
    about,
    about_long_text,
)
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

Grade = Annotated[int, msgspec.Meta(ge=0, le=10)]
Parameter = Literal["input", "actual_output", "expected_output", "context", "retrieval_context"]


class DeepEvalMetric(JudgedMetric, frozen=True, kw_only=True):
    library = "deepeval"

    threshold: Annotated[
        float, about("DeepEval's own pass mark. It doesn't change the score.", ge=0, le=1)
    ] = 0.5
    strict_mode: Annotated[bool, about("Turn any score below 1 into 0.")] = False

    async def _measure(self, judge: "Judge", class_name: str, **inputs: Any) -> Scores:
        options = msgspec.to_builtins(self)
        del options["model"]
        adapter = await adapter_for("deepeval")
        return {"score": await adapter.measure(judge, class_name, options, inputs)}


class ExplainedMetric(DeepEvalMetric, frozen=True, kw_only=True):
    include_reason: Annotated[bool, about("Ask for a reason, which takes one more call.")] = True

    def judge_calls(self, chunks: int) -> int:
        return self._scoring_calls(chunks) + self.include_reason

    def _scoring_calls(self, chunks: int) -> int:
        return 1


class AnswerRelevancy(ExplainedMetric, frozen=True):
    """How relevant the answer is to the input."""

    id = "deepeval.answer_relevancy"
    title = "DeepEval: Answer Relevancy"
    outputs = (Output("score", "The share of the answer's statements that are not irrelevant."),)

    def _scoring_calls(self, chunks: int) -> int:
        return 2

    async def score(self, judge: "Judge", *, input: Question, actual_output: Answer) -> Scores:
        refuse_empty(actual_output=actual_output)
        return await self._measure(
            judge, "AnswerRelevancyMetric", input=input, actual_output=actual_output
        )


class Faithfulness(ExplainedMetric, frozen=True):
    """Whether the retrieved context supports the answer's claims."""

    id = "deepeval.faithfulness"
    title = "DeepEval: Faithfulness"
    outputs = (Output("score", "The share of the claims that the context doesn't contradict."),)

    truths_extraction_limit: (
        Annotated[int, about("The most facts to take from each chunk.", ge=1)] | None
    ) = None
    penalize_ambiguous_claims: Annotated[
        bool, about("Count a claim that the context leaves open as unfaithful.")
    ] = False

    def _scoring_calls(self, chunks: int) -> int:
        return 3

    async def score(
        self, judge: "Judge", *, input: Question, actual_output: Answer, retrieval_context: Contexts
    ) -> Scores:
        refuse_empty(actual_output=actual_output)
        return await self._measure(
            judge,
            "FaithfulnessMetric",
            input=input,
            actual_output=actual_output,
            retrieval_context=retrieval_context,
        )


class ContextualPrecision(ExplainedMetric, frozen=True):
    """Whether the useful chunks are ranked above the others."""

    id = "deepeval.contextual_precision"
    title = "DeepEval: Contextual Precision"
    outputs = (Output("score", "The average precision of the ranking."),)

    async def score(
        self,
        judge: "Judge",
        *,
        input: Question,
        actual_output: Annotated[str, about("Not used by the formula.")] = "",
        expected_output: Reference,
        retrieval_context: Contexts,
    ) -> Scores:
        return await self._measure(
            judge,
            "ContextualPrecisionMetric",
            input=input,
            expected_output=expected_output,
            retrieval_context=retrieval_context,
        )


class ContextualRecall(ExplainedMetric, frozen=True):
    """How well the retrieved context covers the expected output."""

    id = "deepeval.contextual_recall"
    title = "DeepEval: Contextual Recall"
    outputs = (Output("score", "The share of the expected sentences that the context covers."),)

    async def score(
        self,
        judge: "Judge",
        *,
        input: Question,
        expected_output: Reference,
        retrieval_context: Contexts,
    ) -> Scores:
        refuse_empty(expected_output=expected_output)
        return await self._measure(
            judge,
            "ContextualRecallMetric",
            input=input,
            expected_output=expected_output,
            retrieval_context=retrieval_context,
        )


class ContextualRelevancy(ExplainedMetric, frozen=True):
    """How relevant the retrieved context is to the input."""

    id = "deepeval.contextual_relevancy"
    title = "DeepEval: Contextual Relevancy"
    outputs = (Output("score", "The share of the context's statements that are relevant."),)

    def _scoring_calls(self, chunks: int) -> int:
        return chunks

    async def score(
        self, judge: "Judge", *, input: Question, retrieval_context: Contexts
    ) -> Scores:
        return await self._measure(
            judge, "ContextualRelevancyMetric", input=input, retrieval_context=retrieval_context
        )


class Band(Struct, frozen=True, forbid_unknown_fields=True):
    start: Grade
    end: Grade
    expected_outcome: str


class GEval(DeepEvalMetric, frozen=True):
    """Any criteria of your own, as a description or as steps, with an optional rubric."""

    id = "deepeval.g_eval"
    title = "DeepEval: G-Eval"
    outputs = (Output("score", "The judge's grade, from 0 to 1 over the rubric's span."),)

    eval_name: Annotated[str, about("What is measured, such as `Politeness`.", min_length=1)]
    evaluation_params: Annotated[
        list[Parameter], about("The inputs that the judge sees.", min_length=1)
    ]
    criteria: Annotated[str, about_long_text("What a good answer is like.")] | None = None
    evaluation_steps: Annotated[list[str], about("Steps, in place of criteria.")] | None = None
    rubric: (
        Annotated[list[Band], about("Bands within 0 to 10, each `{start, end, expected_outcome}`.")]
        | None
    ) = None

    def check(self) -> None:
        if bool((self.criteria or "").strip()) == bool(self.evaluation_steps):
            raise NotScorable("Give either criteria or evaluation_steps.", setting="criteria")
        bands = sorted((band.start, band.end) for band in self.rubric or ())
        if any(start > end for start, end in bands):
            raise NotScorable("A band can't start after its end.", setting="rubric")
        if any(lower[1] >= upper[0] for lower, upper in pairwise(bands)):
            raise NotScorable("The rubric's bands overlap.", setting="rubric")
        if bands and bands[0][0] == bands[-1][1]:
            raise NotScorable("A rubric must span more than one grade.", setting="rubric")

    def needed_inputs(self) -> Sequence[str]:
        return self.evaluation_params

    def judge_calls(self, chunks: int) -> int:
        return 1 if self.evaluation_steps else 2

    async def score(
        self,
        judge: "Judge",
        *,
        input: Question,
        actual_output: Answer,
        expected_output: Reference | None = None,
        context: Annotated[list[str], about("What is known to be true.")] | None = None,
        retrieval_context: Contexts | None = None,
    ) -> Scores:
        if "actual_output" in self.evaluation_params:
            refuse_empty(actual_output=actual_output)
        return await self._measure(
            judge,
            "GEval",
            input=input,
            actual_output=actual_output,
            expected_output=expected_output,
            context=context,
            retrieval_context=retrieval_context,
        )


METRICS = (
    AnswerRelevancy,
    Faithfulness,
    ContextualPrecision,
    ContextualRecall,
    ContextualRelevancy,
    GEval,
)
