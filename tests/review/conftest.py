import json
import re

import pytest

from runs.review.labels import give_label
from runs.services import RunOptions, rescore_run

CASES = 60


def is_good(name):
    """The truth about the answer to case `c<n>`."""
    return int(name[1:]) % 3 != 0


def verdict_of(request):
    """A lenient rubric passes half of the bad answers. A strict one is always right."""
    number = int(re.search(r"<answer>\nq(\d+)", request.prompt)[1])
    is_lenient = "lenient" in request.messages[0]["content"]
    passed = number % 3 != 0 or (is_lenient and number % 2 == 0)
    return json.dumps({"reason": f"The judge's view of {number}.", "passed": passed})


def judged_by(rubric):
    inputs = {"actual_output": {"response": "answer"}, "expected_output": {"data": "a"}}
    return [{"name": "good", "type": "llm_judge", "config": {"prompt": rubric}, "inputs": inputs}]


@pytest.fixture
def judged_run(make_echo_suite, play, judge_server):
    judge_server.respond = verdict_of
    return play(
        make_echo_suite(CASES, metrics=judged_by("Be lenient."), judge=judge_server.target())
    )


@pytest.fixture
def rescore(make_echo_suite, play, judge_server):
    def rescore(run, rubric="Be strict.", cases=CASES):
        changes = {"metrics": judged_by(rubric), "judge": judge_server.target()}
        suite = make_echo_suite(cases, existing=run.suite, **changes)
        return play(rescore_run(run, suite, RunOptions(name=rubric), actor="tests", local=True))

    return rescore


def label_truly(queue, items=None, *, actor="ann", truth=is_good, **details):
    for item in queue.items.all() if items is None else items:
        give_label(item, "pass" if truth(item.case_name) else "fail", actor=actor, **details)
