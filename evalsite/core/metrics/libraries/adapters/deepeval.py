from typing import Any, NoReturn

from deepeval import metrics as library
from deepeval.metrics.g_eval import Rubric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams

from evalsite.core.metrics.interface import NotScorable, Value
from evalsite.core.metrics.judging.judge import Judge
from evalsite.core.metrics.libraries.adapters.typed_answers import ask_for
from evalsite.core.metrics.libraries.inputs import check_count

# DeepEval takes text such as `[DEEPEVAL:IMAGE:path]` for a file to read.
MEDIA_MARK, HARMLESS_MARK = "[DEEPEVAL:", "[DEEPEVAL\u2060:"


class JudgeModel(DeepEvalBaseLLM):
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        super().__init__(judge.name)

    def load_model(self) -> "JudgeModel":
        return self

    def get_model_name(self) -> str:
        return self.judge.name

    def generate(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Judges are called asynchronously.")

    async def a_generate(self, prompt: str, schema: Any) -> Any:
        return await ask_for(self.judge, prompt.replace(HARMLESS_MARK, MEDIA_MARK), schema)

    # DeepEval's own would call the judge a second time after any TypeError.
    a_generate_with_schema = a_generate


async def measure(
    judge: Judge, class_name: str, options: dict[str, Any], inputs: dict[str, Any]
) -> Value:
    if class_name == "GEval":
        options = _g_eval_options(options)
    metric = getattr(library, class_name)(model=JudgeModel(judge), **options)
    case = LLMTestCase(**{name: _as_plain_text(value) for name, value in inputs.items()})
    await metric.a_measure(case, _show_indicator=False)
    _check_verdicts(class_name, metric, inputs, judge.answers)
    return Value(metric.score, {"reason": metric.reason, "verbose_logs": metric.verbose_logs})


def _g_eval_options(options: dict[str, Any]) -> dict[str, Any]:
    bands = options["rubric"] or []
    return {key: value for key, value in options.items() if key != "eval_name"} | {
        "name": options["eval_name"],
        "criteria": (options["criteria"] or "").strip() or None,
        "evaluation_steps": options["evaluation_steps"] or None,
        "evaluation_params": [SingleTurnParams(name) for name in options["evaluation_params"]],
        "rubric": [
            Rubric(score_range=(b["start"], b["end"]), expected_outcome=b["expected_outcome"])
            for b in bands
        ],
    }


def _as_plain_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_plain_text(item) for item in value]
    return value and value.replace(MEDIA_MARK, HARMLESS_MARK)


def _check_verdicts(name: str, metric: Any, inputs: dict[str, Any], answers: list[Any]) -> None:
    if name == "AnswerRelevancyMetric":
        check_count(len(metric.verdicts), len(metric.statements), "statements")
    elif name == "FaithfulnessMetric":
        check_count(len(metric.verdicts), len(metric.claims), "claims")
    elif name == "ContextualPrecisionMetric":
        check_count(len(metric.verdicts), len(inputs["retrieval_context"]), "chunks")
    elif name == "ContextualRecallMetric" and not metric.verdicts:
        raise NotScorable("The judge gave no verdict on the expected output.")
    elif name == "GEval" and metric.strict_mode and answers[-1]["score"] not in (0, 1):
        raise NotScorable(f"The judge gave {answers[-1]['score']}, not 0 or 1 as it was asked.")
