import pytest

from tests.fixtures.model_server import Answer

# Each variant's prompt begins with how many cases in ten it gets right.
VARIANTS = {
    "poor": {"prompt": "3 ${{q}}"},
    "good": {"prompt": "9 ${{q}}", "system": "A long and costly system message."},
    "cheap": {"prompt": "9 ${{q}}"},
}


def graded_answer(request):
    skill, question = request.prompt.split()
    return Answer(
        question if int(question[1:]) % 10 < int(skill) else "wrong", usage=(len(request.raw), 1)
    )


@pytest.fixture
def make_variants(make_echo_suite, model_server):
    model_server.respond = graded_answer

    def make(cases=40, variants=VARIANTS, **changes):
        if "targets" not in changes:
            changes["target"] = model_server.target(price={"input": 1, "output": 1})
        return make_echo_suite(cases, variants=variants, **{"prompt": None} | changes)

    return make
