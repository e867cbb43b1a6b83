"""With a real model as the judge, a metric ends in a score or in an error that names its cause."""

import os

import pytest

from tests.metrics.judged_cases import CASES

pytestmark = [pytest.mark.real_model, pytest.mark.judges]

OWN = ({"prompt": "Is it right?"}, {"actual_output": "Paris", "expected_output": "Paris"})
LIBRARIES = ("deepeval.g_eval", "ragas.context_precision", "aidial_rag_eval.nli")


@pytest.mark.parametrize("metric", ["llm_judge", *LIBRARIES])
def test_a_metric_ends_in_a_score_or_a_named_error(real_service, metric):
    config, inputs = (CASES[metric].config, CASES[metric].inputs) if metric in CASES else OWN
    target = {
        "url": os.environ["EVALSITE_TEST_MODEL_URL"],
        "model": os.environ.get("EVALSITE_TEST_MODEL", "smol"),
        "params": {"temperature": 0, "max_tokens": 200},
    }
    judge = {"target": target, "credential": os.environ.get("EVALSITE_TEST_MODEL_KEY")}

    body = {"metric_name": metric, "config": config, "input": inputs, "judge": judge}
    (output,) = real_service.post(body).values()

    assert output["details"]["usage"]["output_tokens"] > 0
    if output["type"] == "value":
        assert 0 <= output["value"] <= 1
    else:
        assert output["message"].startswith(("The judge", "'score' is"))
