import msgspec
import pytest

from evalsite.core.metrics.rules.trajectory import Trajectory


def call(name, **args):
    return {"name": name, "args": args}


MADE = [
    call("find", id="7"),
    call("look"),
    call("refund", id="7", amount=5.0, note={"a": 1, "b": 2}),
]


@pytest.mark.parametrize(
    ("config", "expected", "fault"),
    [
        ({}, ["find", call("refund", amount=5)], ""),
        ({}, [], ""),
        ({}, ["refund", "find"], "find was not called after call 3, refund."),
        ({}, [call("refund", amount=6)], 'Call 3 is refund({"id": "7"'),
        ({}, [call("find", id=7)], "was not called"),
        ({}, [call("refund", note={"a": True})], "was not called"),
        ({}, [call("refund", amount={"any_of": [4, 5]}, why={"optional": "late"})], ""),
        ({}, [call("refund", amount={"optional": 6})], "was not called"),
        ({"order": "any"}, ["refund", "find"], ""),
        ({"order": "any"}, ["find", "find"], "often enough"),
        ({"order": "exact"}, ["find", "refund"], "Call 2 is look({}), not refund."),
        ({"order": "exact"}, ["find", "look"], "Call 3, refund("),
        ({"order": "exact"}, ["find", "look", "refund", "close"], "Call 4, close, was not made."),
        ({"arguments": "exact"}, [call("refund", id="7", amount=5)], "was not called"),
        ({"arguments": "exact"}, [call("find", id="7", all={"optional": True})], ""),
        ({"arguments": "ignore"}, [call("find", id="8")], ""),
        ({"forbidden": ["look"]}, None, "Call 2, look({}), is forbidden."),
        ({"max_calls": 2}, None, "It made 3 calls"),
        ({"max_calls": 3}, None, ""),
    ],
)
def test_the_first_difference_is_named(config, expected, fault):
    found = score(config, MADE, expected)
    assert found.value == (not fault)
    assert fault in found.details.get("reason", "")


def test_a_name_alone_leaves_a_strict_expectation_its_call():
    made = [call("find", id="7"), call("find", id="8")]
    assert score({"order": "any"}, made, ["find", call("find", id="7")]).value


def score(config, made, expected):
    return msgspec.convert(config, Trajectory).score(tools_called=made, expected=expected)["match"]
