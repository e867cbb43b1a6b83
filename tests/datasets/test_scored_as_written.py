"""From a file to its scores: the right reply is right, however the file spells it."""

import datetime as dt

import pytest

from evalsite.core.cases.values import Field
from tests.datasets.content import formatted

EXACT = {"type": "exact_match"}
COMMA = {"type": "numeric_match", "config": {"decimal_separator": ","}}
NUMBER = [Field("q"), Field("v", "number")]


@pytest.fixture
def scores(imported, make_dataset, make_echo_suite, play):
    """Plays a file whose `v` is the reference, against a target that echoes the prompt."""

    def run(content, prompt, metric, fields=None):
        name = "a.csv" if isinstance(content, str) else "a.xlsx"
        dataset, _ = imported(content, name, into=fields and make_dataset(fields=fields))
        metric = {"inputs": {"ground_truth": {"data": "v"}}, **metric}
        suite = make_echo_suite(None, dataset=dataset.name, prompt=prompt, metrics=[metric])
        trials = play(suite).trials.order_by("number")
        return [score for trial in trials for score in trial.outputs.values()]

    return run


@pytest.mark.parametrize(
    ("content", "reply", "metric", "fields"),
    [
        ("q,v\nx,True", "True", EXACT | {"condition": "data.v = true"}, None),
        ("q,v\nx,19.90", "19.90", EXACT | {"condition": "data.v > 19"}, NUMBER),
        ("q,v\nx,['a']", "['a']", EXACT, None),
        ("q;v\nx;1.200", "1200", COMMA, None),
        ("q;v\nx;1.234", "1234", COMMA, None),
        ("q;v\nx;4,50", "4,5", COMMA, NUMBER),
        (formatted("0%", 0.35), "35%", EXACT, None),
        (formatted("00000", 2134), "02134", EXACT, None),
        (formatted("#,##0", 12400), "12.400", COMMA, None),
        (formatted("mmmm yyyy", dt.date(2024, 3, 1)), "March 2024", EXACT, None),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_right_reply_scores(content, reply, metric, fields, scores):
    assert scores(content, reply, metric, fields) == [1]
