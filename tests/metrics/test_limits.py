"""Users' patterns and schemas are stopped at one limit, and never hold up the event loop."""

import asyncio

import pytest

from evalsite.core import sandbox
from evalsite.core.metrics import patterns, schemas
from evalsite.core.metrics.declarations import configure
from evalsite.core.metrics.rules.text import RegexMatch
from evalsite.errors import InvalidInput

RUNAWAY, BAIT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DOUBLED = {
    "$ref": "#/$defs/0",
    "$defs": {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(30)}
    | {"30": {}},
}


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    def stop_children():
        patterns.sandbox.stop_idle()
        schemas.sandbox.stop_idle()

    stop_children()
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 0.2)
    yield
    stop_children()


@pytest.mark.parametrize(
    ("schema", "actual"),
    [
        ({"items": {"$schema": DRAFT_7, "pattern": RUNAWAY}}, [BAIT]),
        ({"items": {"not": {"pattern": RUNAWAY}}}, ["a" * 24 + "!"] * 2000),
        ({"unevaluatedProperties": False, "patternProperties": {RUNAWAY: {}}}, {BAIT: 1}),
        (DOUBLED, 1),
    ],
    ids=["own $schema", "many strings", "unevaluatedProperties", "doubled $ref"],
)
def test_a_schema_is_stopped_as_a_whole(service, schema, actual):
    outputs = service.evaluate("json_schema", {"schema": schema}, actual=actual)

    assert outputs == {"json_schema": "The schema was stopped after 0.2 s."}


def test_a_schema_that_refers_to_itself_is_an_error(service):
    outputs = service.evaluate("json_schema", {"schema": {"$ref": "#"}}, actual=1)

    assert "nested too deeply" in outputs["json_schema"]


def test_a_pattern_that_is_too_large_to_compile_is_invalid():
    with pytest.raises(InvalidInput, match="The pattern was stopped"):
        configure(RegexMatch, {"pattern": "((a{1000}){1000}){1000}"})


def test_a_runaway_pattern_fails_its_own_trial_alone(make_echo_suite, play):
    metric = {"type": "regex_match", "config": {"pattern": RUNAWAY}}
    metric["inputs"] = {"actual": {"data": "text"}}
    cases = [{"q": "Go.", "text": text} for text in (BAIT, "aaa")]

    trials = play(make_echo_suite(cases, metrics=[metric])).trials.order_by("number")

    assert "The pattern was stopped after 0.2 s." in trials[0].error
    assert trials[1].outputs == {"regex_match::regex_match": 1}


def test_the_loop_goes_on_while_a_pattern_runs():
    async def ticks():
        matching, count = asyncio.ensure_future(patterns.matches(RUNAWAY, BAIT)), 0
        while not matching.done():
            await asyncio.sleep(0.001)
            count += 1
        assert "stopped" in str(matching.exception())
        return count

    assert asyncio.run(ticks()) > 1
