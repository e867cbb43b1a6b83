import math
from typing import Any, NoReturn

from ragas.embeddings.base import BaseRagasEmbedding
from ragas.llms.base import InstructorBaseRagasLLM
from ragas.metrics import collections as library

from evalsite.core.metrics.interface import NotScorable, Value
from evalsite.core.metrics.judging.judge import Judge
from evalsite.core.metrics.libraries.adapters.typed_answers import ask_for
from evalsite.core.metrics.libraries.inputs import check_count


class JudgeModel(InstructorBaseRagasLLM):
    def __init__(self, judge: Judge, chunks: int) -> None:
        self.judge = judge
        self.chunks = chunks

    def generate(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Judges are called asynchronously.")

    async def agenerate(self, prompt: str, response_model: Any) -> Any:
        answer = await ask_for(self.judge, prompt, response_model)
        # Ragas would give NaN for this, or fail inside NumPy.
        if any(items == [] for items in self.judge.answers[-1].values()):
            raise NotScorable("The judge found no statement to check.")
        if judged := self._statements_under_judgement(response_model):
            check_count(len(self.judge.answers[-1]["statements"]), len(judged), "statements")
        return answer

    def _statements_under_judgement(self, response_model: Any) -> list[str]:
        """Noise sensitivity lists the reference's and the response's, then judges them in turn."""
        answers = self.judge.answers
        if response_model.__name__ == "NLIStatementOutput":
            return answers[0]["statements"]
        if response_model.__name__ == "StatementFaithfulnessOutput":
            is_last = len(answers) == 2 * self.chunks + 3
            return answers[1 if is_last or len(answers) % 2 == 0 else 0]["statements"]
        return []


class Embeddings(BaseRagasEmbedding):
    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.judge = judge

    def embed_text(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Embeddings are fetched asynchronously.")

    async def aembed_text(self, text: str, **_: Any) -> list[float]:
        return (await self.judge.embed([text]))[0]

    async def aembed_texts(self, texts: list[str], **_: Any) -> list[list[float]]:
        return await self.judge.embed(texts)


async def measure(
    judge: Judge, class_name: str, options: dict[str, Any], inputs: dict[str, Any]
) -> Value:
    if class_name == "AnswerRelevancy":
        options = {"embeddings": Embeddings(judge)}
    model = JudgeModel(judge, len(inputs.get("retrieved_contexts", ())))
    metric = getattr(library, class_name)(llm=model, **options)
    score = float((await metric.ascore(**inputs)).value)
    if math.isnan(score) and "embeddings" in options:
        raise NotScorable("The embeddings model gave a vector of zeros, which has no direction.")
    if "embeddings" in options:
        # A cosine may be below 0, or a rounding error above 1. Neither is a failure to score.
        score = min(max(score, 0.0), 1.0)
    # Ragas returns the bare number, so the judge's reasons are taken from its answers.
    return Value(score, {"reason": _reasons(judge.answers) or None, "answers": judge.answers})


def _reasons(answers: list[dict[str, Any]]) -> str:
    lists = (value for answer in answers for value in answer.values() if isinstance(value, list))
    verdicts = [*answers, *(item for items in lists for item in items if isinstance(item, dict))]
    return " ".join(dict.fromkeys(str(each["reason"]) for each in verdicts if each.get("reason")))
