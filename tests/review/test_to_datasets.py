"""From a result back to the data."""

import pytest

from datasets.services import delete_cases, find_case, find_dataset, set_case_field
from evalsite.errors import Conflict, InvalidInput
from runs.review.answers import answer_to_case
from runs.review.to_datasets import accept_answer, add_as_case
from tests.fixtures.runs import EXACT, echo_cases
from tests.results.stored import ERROR, stored_run


def fresh(run):
    run.dataset.refresh_from_db()
    return run.dataset


def test_an_accepted_answer_passes_the_next_run(make_echo_suite, play):
    run = play(make_echo_suite(echo_cases(2, wrong=[1])))
    case, field = accept_answer(answer_to_case(run, "c1"), actor="ann")
    assert (case.data, field) == ({"q": "q1", "a": "q1"}, "a")
    run.suite.refresh_from_db()
    assert (run.score, play(run.suite).score) == (0.5, 1)


def test_the_column_that_the_metric_reads_is_accepted_turn_by_turn(make_echo_suite, play):
    request = {
        "body": {"messages": [{"role": "user", "content": "${{q}}"}]},
        "columns": {"loud": "$uppercase(choices[0].message.content)"},
    }
    metric = {**EXACT, "inputs": {**EXACT["inputs"], "actual": {"response": "loud"}}}
    cases = [{"name": "talk", "turns": [{"q": "hi", "a": "?"}, {"q": "bye", "a": "?"}]}]
    run = play(make_echo_suite(cases, prompt=None, requests=[request], metrics=[metric]))
    case, _ = accept_answer(answer_to_case(run, "talk"), actor="ann")
    assert case.turns == [{"q": "hi", "a": "HI"}, {"q": "bye", "a": "BYE"}]


def test_an_answer_that_no_longer_fits_its_case_is_refused(project):
    run = stored_run(project, [0, 0, ERROR])
    set_case_field(run.dataset, "c0", "q", "another", actor="ann")
    delete_cases(fresh(run), [find_case(run.dataset, "c1").number], actor="ann")
    for name, message in (("c0", "asks something else"), ("c1", "no longer"), ("c2", "an error")):
        with pytest.raises(Conflict, match=message):
            accept_answer(answer_to_case(run, name), actor="ann")
    with pytest.raises(InvalidInput, match="part of the question"):
        accept_answer(answer_to_case(run, "c0"), field="q", actor="ann")
    assert find_case(fresh(run), "c0").data["a"] == "a0"


def test_a_new_case_keeps_what_was_expected_unless_told_otherwise(project):
    answer = answer_to_case(stored_run(project, [0]), "c0")
    first, _ = add_as_case(answer, "hard", actor="ann")
    second, _ = add_as_case(answer, "hard", field="a", actor="ann")
    assert first.data == {"q": "q0", "a": "a0", "observed_output": "The answer is unknown."}
    assert (second.name, second.data) == ("c0-2", {"q": "q0", "a": "The answer is unknown."})
    assert find_dataset(project, "hard").case_count == 2


def test_a_case_that_expected_nothing_has_no_reference_until_it_is_given(make_echo_suite, play):
    run = play(make_echo_suite([{"name": "c", "q": "hello"}], metrics=None))
    case, _ = add_as_case(answer_to_case(run, "c"), "golden", actor="ann")
    assert case.data == {"q": "hello", "observed_output": "hello"}
    given, _ = add_as_case(answer_to_case(run, "c"), "golden", field="expected_output", actor="ann")
    assert given.data == {"q": "hello", "expected_output": "hello"}
