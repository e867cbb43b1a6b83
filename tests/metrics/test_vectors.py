"""The reference vectors of the rule-based metrics, by every way that they can be asked."""

import json
from pathlib import Path

import pytest

from evalsite.core.metrics.catalog import built_in_metrics

VECTORS = [
    json.loads(line)
    for line in Path(__file__).with_name("vectors.jsonl").read_text("utf-8").splitlines()
]
EXPECTED = {
    f"v{number}::{output}": value
    for number, vector in enumerate(VECTORS)
    for output, value in vector["outputs"].items()
}
# The inputs that a target would give. The others come from the case.
FROM_REPLY = ("actual", "tools_called", "retrieved_context")


def metric(number, vector, source):
    inputs = {name: source(name, value) for name, value in vector["inputs"].items()}
    config = vector["config"]
    return {"name": f"v{number}", "type": vector["metric"], "config": config, "inputs": inputs}


def test_the_vectors_cover_eight_metrics_that_need_no_library():
    covered = {vector["metric"] for vector in VECTORS}

    assert len(covered) == 8
    assert not any(built_in_metrics()[id].library for id in covered)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["metric"])
def test_a_vector_holds_through_the_service(service, vector):
    outputs = service.evaluate(vector["metric"], vector["config"], **vector["inputs"])

    assert outputs == pytest.approx(vector["outputs"], abs=1e-9)


def test_every_vector_holds_through_a_run_with_constants(make_echo_suite, play):
    metrics = [metric(*each, lambda _, value: {"constant": value}) for each in enumerate(VECTORS)]

    trial = play(make_echo_suite(1, metrics=metrics)).trials.get()

    assert trial.error == ""
    assert trial.outputs == pytest.approx(EXPECTED, abs=1e-9)


# In two halves, since a suite has at most 50 columns.
@pytest.mark.parametrize("half", [0, 1])
def test_every_vector_holds_through_a_run_with_a_case_and_a_reply(
    make_echo_suite, play, model_server, half
):
    from runs.services import rescore_run

    case, reply = {"q": "Go."}, {"choices": [{"message": {"content": "Done."}}]}

    def source(name, value):
        kind, holder = ("response", reply) if name in FROM_REPLY else ("data", case)
        holder[key := f"{kind}{len(holder)}"] = value
        return {kind: key}

    metrics = [metric(*each, source) for each in list(enumerate(VECTORS))[half::2]]
    request = {
        "body": {"messages": [{"role": "user", "content": "${{q}}"}]},
        "columns": {key: key for key in reply if key != "choices"},
    }
    model_server.queue(reply)
    suite = make_echo_suite([case], prompt=None, requests=[request], metrics=metrics)

    run = play(suite)
    from_stored_replies = play(rescore_run(run, suite, actor="tests"))

    names = {each["name"] for each in metrics}
    expected = {key: value for key, value in EXPECTED.items() if key.split("::")[0] in names}
    for trial in (run.trials.get(), from_stored_replies.trials.get()):
        assert trial.error == ""
        assert trial.outputs == pytest.approx(expected, abs=1e-9)
