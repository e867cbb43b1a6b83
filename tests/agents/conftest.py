import pytest

from runs.records import steps_by_trial
from tests.fixtures.model_server import Answer

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FIND = {"name": "find", "parameters": ORDER, "result": {"id": "${{args.id}}", "is": "${{status}}"}}
CASE = {"name": "c", "q": "Refund 7", "status": "shipped", "goal": "Get 7 back", "a": "Secret"}


def calling(*names, **args):
    return Answer(tool_calls=[{"name": name, "args": args or {"id": "7"}} for name in names])


def steps_of(run):
    return next(iter(steps_by_trial(run, [run.trials.first().id]).values()))


@pytest.fixture
def make_agent(make_echo_suite):
    return lambda cases=(CASE,), **changes: make_echo_suite(
        list(cases), **{"metrics": []} | changes
    )
