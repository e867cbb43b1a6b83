"""DIAL RAG Eval's judged metrics."""

from typing import TYPE_CHECKING, Annotated

from evalsite.core.metrics.interface import JudgedMetric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.libraries.inputs import (
    Answer,
    Contexts,
    Question,
    Reference,
    refuse_empty,
)
from evalsite.core.metrics.libraries.loading import adapter_for
from evalsite.core.metrics.rules.retrieval import Facts, Matcher, Retrieval

if TYPE_CHECKING:
    from evalsite.core.metrics.judging.judge import Judge

Documents = Annotated[list[str], about("The names of the documents, which the judge is shown.")]
# For a text of three sentences: pronouns, statements, and then each sentence.
CALLS_PER_INFERENCE = 5


class RagEvalMetric(JudgedMetric, frozen=True):
    library = "aidial_rag_eval"

    def judge_calls(self, chunks: int) -> int:
        return CALLS_PER_INFERENCE


class Nli(RagEvalMetric, frozen=True):
    """The share of a hypothesis' statements that a premise entails."""

    id = "aidial_rag_eval.nli"
    title = "DIAL RAG Eval: NLI"
    outputs = (Output("inference", "The share of the statements that are entailed."),)

    async def score(
        self,
        judge: "Judge",
        *,
        premise: Annotated[str, about("What is taken to be true.")],
        hypothesis: Annotated[str, about("The text whose statements are checked.")],
    ) -> Scores:
        return {"inference": await _infer(judge, premise, "hypothesis", hypothesis)}


class Generation(RagEvalMetric, frozen=True):
    """An answer's quality, as three inferences between it, the expected answer and the context."""

    id = "aidial_rag_eval.generation"
    title = "DIAL RAG Eval: Generation"
    outputs = (
        Output("ground_truth_to_answer", "The share of the answer that the expected one entails."),
        Output("answer_to_ground_truth", "The share of the expected answer that it entails."),
        Output("context_to_answer", "The share of the answer that the context entails."),
    )

    def judge_calls(self, chunks: int) -> int:
        return 3 * CALLS_PER_INFERENCE

    async def score(
        self,
        judge: "Judge",
        *,
        question: Question,
        ground_truth_answer: Reference,
        context: Contexts,
        answer: Answer,
        documents: Documents | None = None,
    ) -> Scores:
        expected = ground_truth_answer
        return {
            "ground_truth_to_answer": await _infer(
                judge, expected, "answer", answer, question, documents
            ),
            "answer_to_ground_truth": await _infer(
                judge, answer, "ground_truth_answer", expected, question, documents
            ),
            "context_to_answer": await _infer(judge, context, "answer", answer, "", documents),
        }


class FullEvaluation(RagEvalMetric, frozen=True):
    """The scores of Retrieval and of Generation, in one metric."""

    id = "aidial_rag_eval.rag_eval"
    title = "DIAL RAG Eval: Full Evaluation"
    outputs = (*Retrieval.outputs, *Generation.outputs)

    matcher: Matcher = "citation"

    def judge_calls(self, chunks: int) -> int:
        return Generation().judge_calls(chunks)

    async def score(
        self,
        judge: "Judge",
        *,
        question: Question,
        ground_truth_answer: Reference,
        ground_truth_facts: Facts,
        context: Contexts,
        answer: Answer,
        documents: Documents | None = None,
    ) -> Scores:
        try:
            retrieval = Retrieval(self.matcher).score(
                ground_truth_facts=ground_truth_facts, retrieved_context=context
            )
        except NotScorable as error:
            retrieval = {output.name: error for output in Retrieval.outputs}
        generation = await Generation().score(
            judge,
            question=question,
            ground_truth_answer=ground_truth_answer,
            context=context,
            answer=answer,
            documents=documents,
        )
        return {**retrieval, **generation}


async def _infer(
    judge: "Judge",
    premise: str | list[str],
    input_name: str,
    hypothesis: str,
    question: str = "",
    documents: list[str] | None = None,
) -> Value | NotScorable:
    try:
        refuse_empty(**{input_name: hypothesis})
        adapter = await adapter_for("aidial_rag_eval")
        return await adapter.infer(judge, premise, hypothesis, question.strip() or None, documents)
    except NotScorable as error:
        return error


METRICS = (Nli, Generation, FullEvaluation)
