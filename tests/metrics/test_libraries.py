"""The judged metrics, through the real libraries in the real service, with a scripted judge."""

import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest

from evalsite.core.metrics.catalog import built_in_metrics
from tests.fixtures.model_server import Answer, ModelServer
from tests.metrics.conftest import started_service
from tests.metrics.judged_cases import (
    CASES,
    REASON,
    inference,
    statements,
    supported,
    verdicts,
)

pytestmark = pytest.mark.judges


@pytest.fixture(scope="module")
def judge():
    with ModelServer() as server:
        yield server


@pytest.fixture
def evaluate(real_service, judge):
    def post(metric, respond=None, **changes):
        case = replace(CASES[metric], **changes)
        judge.requests.clear()
        post.unused = case.script(judge)
        judge.respond = respond or judge.respond
        access = {"target": judge.target(price={"input": 1, "output": 2}), "retries": 0}
        body = {"metric_name": metric, "config": case.config, "input": case.inputs}
        return real_service.post(body | {"judge": access})

    return post


def test_every_library_metric_has_a_case():
    assert {id for id, metric in built_in_metrics().items() if metric.library} == set(CASES)
    assert len(CASES) == 14


@pytest.mark.parametrize("metric", CASES)
def test_a_metric_gives_the_score_of_its_formula(evaluate, judge, metric):
    outputs = evaluate(metric)

    values = {name: each.get("value", each) for name, each in outputs.items()}
    assert values == pytest.approx(CASES[metric].outputs, abs=1e-9)
    assert evaluate.unused == []
    usage = next(iter(outputs.values()))["details"]["usage"]
    assert usage["calls"] == len(judge.requests)
    assert usage["input_tokens"] > 0
    assert judge.peak_in_flight == 1


def test_the_service_connects_only_to_its_judges_and_reads_no_dotenv(evaluate, judge, real_service):
    for metric in ("deepeval.g_eval", "ragas.answer_relevancy", "aidial_rag_eval.nli"):
        evaluate(metric)
    before = len(real_service.events)
    evaluate("deepeval.g_eval")

    assert {(event, place[0]) for event, place in real_service.events} == {
        ("socket.connect", "127.0.0.1")
    }
    assert {place[1] for _, place in real_service.events[before:]} == {judge.server_port}
    assert sorted(each.name for each in real_service.folder.iterdir()) == [".env", "events"]


def test_the_details_keep_the_reason_the_cost_and_the_sentence_splitter(evaluate):
    details = evaluate("deepeval.answer_relevancy")["score"]["details"]
    usage = details["usage"]

    assert details["reason"] == "Because."
    assert usage["cost"] == pytest.approx(
        (usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6
    )
    assert evaluate("ragas.faithfulness")["score"]["details"]["reason"] == "r"
    splitter = evaluate("aidial_rag_eval.nli")["inference"]["details"]["sentence_splitter"]
    assert splitter == ("en_core_web_sm" if find_spec("en_core_web_sm") else "sentencizer")


WITHOUT_SENTENCE_MODEL = """
import spacy
spacy.util.is_package = lambda name: False
spacy.load = None
from evalsite.cli import main
main(["metrics-service", "--port", "0", "--child"])
"""


def test_without_spacys_model_the_rule_based_splitter_stands_in(tmp_path, judge):
    case = CASES["aidial_rag_eval.nli"]
    case.script(judge)
    body = {"metric_name": "aidial_rag_eval.nli", "input": case.inputs}

    with started_service(tmp_path, [sys.executable, "-c", WITHOUT_SENTENCE_MODEL]) as service:
        output = service.post(body | {"judge": {"target": judge.target()}})["inference"]

    assert output["value"] == case.outputs["inference"]
    assert output["details"]["sentence_splitter"] == "sentencizer"


G_EVAL = CASES["deepeval.g_eval"].config
STEPS = statements(2, "steps")


@pytest.mark.parametrize(
    ("metric", "changes", "cause"),
    [
        ("deepeval.g_eval", {"replies": [STEPS, {"reason": "r", "score": 8}]}, "1.75, outside"),
        (
            "deepeval.g_eval",
            {"replies": [STEPS, REASON | {"score": 0.5}], "config": G_EVAL | {"strict_mode": True}},
            "not 0 or 1",
        ),
        (
            "deepeval.g_eval",
            {"config": G_EVAL | {"rubric": [{"start": 3, "end": 3, "expected_outcome": "x"}]}},
            "more than one grade",
        ),
        (
            "deepeval.g_eval",
            {"config": G_EVAL | {"evaluation_params": ["context"]}},
            "needs the input 'context'",
        ),
        ("deepeval.contextual_precision", {"replies": [verdicts("yes"), REASON]}, "1 verdicts"),
        ("deepeval.answer_relevancy", {"replies": [statements(2), verdicts(), REASON]}, "for 2"),
        ("deepeval.answer_relevancy", {"inputs": {"input": "q", "actual_output": " "}}, "empty"),
        ("ragas.faithfulness", {"replies": [statements(0)]}, "no statement"),
        ("ragas.faithfulness", {"replies": [statements(3), supported(1)]}, "1 verdicts for 3"),
        ("ragas.noise_sensitivity", {"replies": [statements(1), statements(0)]}, "no statement"),
        ("ragas.context_precision", {"replies": [{"reason": "r", "verdict": 7}]}, "7 is not"),
        ("aidial_rag_eval.nli", {"inputs": {"premise": "p", "hypothesis": " "}}, "is empty"),
        ("aidial_rag_eval.nli", {"replies": inference(["ENT"], ["YES"])}, "'YES' is not"),
        ("aidial_rag_eval.nli", {"replies": [statements(5, "segments")]}, "has 5 segments"),
    ],
)
def test_a_library_defect_is_a_metric_error_with_its_cause(evaluate, metric, changes, cause):
    (output,) = evaluate(metric, **changes).values()

    assert cause in output.get("message", output)


def test_a_perfect_context_precision_is_exactly_one(evaluate):
    outputs = evaluate("ragas.context_precision", replies=[{"reason": "r", "verdict": 1}] * 3)

    assert outputs["score"]["value"] == 1


def test_text_that_looks_like_an_image_reaches_the_judge_as_text(evaluate, judge):
    inputs = {"input": "q", "actual_output": "See [DEEPEVAL:IMAGE:x]"}

    outputs = evaluate("deepeval.answer_relevancy", inputs=inputs)

    assert outputs["score"]["value"] == 0.75
    assert "See [DEEPEVAL:IMAGE:x]" in judge.requests[0].prompt


@pytest.mark.parametrize(
    "metric", ["deepeval.contextual_relevancy", "ragas.faithfulness", "aidial_rag_eval.generation"]
)
def test_a_failing_judge_is_named_and_not_asked_again(evaluate, judge, metric):
    outputs = evaluate(metric, lambda _: Answer("Overloaded", status=500))

    assert {each["type"] for each in outputs.values()} == {"error"}
    assert "HTTP 500" in next(iter(outputs.values()))["message"]
    assert len(judge.requests) == 1


def test_a_run_keeps_a_judges_limits_across_library_metrics_and_llm_judge(
    remote_service, make_echo_suite, play, judge_server, scores_of
):
    replies = {
        "passed": '{"reason": "r", "passed": true}',
        "verdict": '{"reason": "r", "verdict": 1}',
    }
    judge_server.respond = lambda request: Answer(
        replies["verdict" if "verdict" in request.prompt else "passed"], delay=0.01
    )
    context = {"retrieved_contexts": {"constant": ["a", "b"]}, "reference": {"data": "a"}}
    suite = make_echo_suite(
        6,
        judge=judge_server.target(limits={"concurrency": 2}, price={"input": 1, "output": 1}),
        metrics=[
            {"type": "ragas.context_precision", "inputs": context},
            {"type": "llm_judge", "config": {"prompt": "Is it kind?"}},
        ],
    )

    run = play(suite)

    scores = scores_of(run, "ragas.context_precision")
    assert [each.outputs for each in scores] == [{"score": 1.0}] * 6
    assert all(each.cost > 0 and "usage" not in each.details for each in scores)
    assert len(judge_server.requests) == 18
    assert judge_server.peak_in_flight <= 2


def test_an_answer_with_a_negative_cosine_scores_zero(evaluate):
    question = CASES["ragas.answer_relevancy"].inputs["user_input"]

    def respond(request):
        if not request.path.endswith("/embeddings"):
            return '{"question": "Something else?", "noncommittal": 0}'
        vectors = [[1, 0] if text == question else [-0.02, 1] for text in request.json["input"]]
        return {"data": [{"index": n, "embedding": each} for n, each in enumerate(vectors)]}

    assert evaluate("ragas.answer_relevancy", respond)["score"]["value"] == 0
