import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalsite.core.spec import ColumnSpec
from evalsite.core.templating.columns import Column, column_bindings
from evalsite.core.templating.expressions import ExpressionError, compile_expression
from evalsite.core.templating.expressions.compiling import sandbox
from evalsite.core.transcript import Message, PlayedStep
from evalsite.errors import InvalidInput

ENDLESS = "($f := function($n) {$f($n + 1)}; $f(0))"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ENDLESS, "stopped after 1 s"),
        (f'$match("{"a" * 60}!", /(a+)+$/)', "stopped after 1 s"),
        ("($f := function($n) {1 + $f($n + 1)}; $f(0))", "more than 500 levels deep"),
        ("[1..9000000]", "over 100,000 items"),
        ("$reduce([1..24], function($s, $n) {$s & $s}, 'x')", "larger than 10 MB"),
        ("$reduce([1..40], function($s, $n) {$s & $s}, 'x')", "was stopped"),
        ("$reduce([1..70], function($s, $n) {{'a': $s}}, 1)", "more than 64 levels"),
        ("function($x) {$x}", "not a JSON value"),
    ],
    ids=["loop", "regex", "depth", "range", "output", "memory", "nesting", "function"],
)
def test_an_expression_is_stopped_at_each_bound_and_the_next_one_works(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        compile_expression(text).evaluate({})

    assert compile_expression("a + 1").evaluate({"a": 1}) == 2


def test_an_endless_expression_holds_up_neither_the_loop_nor_others():
    async def both():
        endless = asyncio.ensure_future(compile_expression(ENDLESS).evaluate_async({}))
        await asyncio.sleep(0)
        was_running = not endless.done()
        quick = compile_expression("a + 1").evaluate_async({"a": 1})
        return was_running, *await asyncio.gather(quick, endless, return_exceptions=True)

    was_running, quick, endless = asyncio.run(both())

    assert (was_running, quick, type(endless)) == (True, 2, ExpressionError)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a +\n  * ]", "line 2"),
        ("$uppercas(a)", r"Did you mean '\$uppercase'"),
        ("name()", "There is no function name"),
        ("$match(a, /(/)", "JSONata error"),
        ("(" * 5000 + ")" * 5000, "nested too deeply"),
        ("a" * 20_001, "at most 20,000 characters"),
        (" ", "empty"),
    ],
    ids=["syntax", "misspelt", "system", "regex", "deep", "long", "empty"],
)
def test_a_mistake_is_found_before_any_evaluation(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        compile_expression(text)


documents = st.recursive(
    st.integers(0, 3) | st.sampled_from(["x", True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)
steps = st.tuples(st.sampled_from("ab"), st.sampled_from(["", "", "[0]", "[1]", "[-1]"]))


@given(
    st.fixed_dictionaries({"a": documents, "b": documents}), st.lists(steps, min_size=1, max_size=3)
)
def test_a_plain_path_gives_what_the_library_gives(document, path):
    text = ".".join(name + index for name, index in path)

    assert compile_expression(text).is_plain
    assert compile_expression(text).evaluate(document) == sandbox.call(
        "evaluate", text, document, {}
    )


@pytest.mark.parametrize(
    ("expression", "kind", "value", "warning"),
    [
        ("n", "string", "4", None),
        ("text", "number", 12.5, None),
        ("n", "array", [4], None),
        ("text", "integer", None, "'12.5' is not an integer"),
        ("absent", None, None, "found nothing"),
        ("$_request.q & $answer", None, "Why?Because", None),
        ("$number('x')", None, None, "Column 'c'"),
    ],
)
def test_a_column_has_its_type_or_says_why_not(expression, kind, value, warning):
    reply = [Message("assistant", "Because")]
    step = PlayedStep(sent={"body": {"q": "Why?"}}, body={"n": 4, "text": "12.5"}, reply=reply)
    bindings = column_bindings(step)

    found, why = Column("c", ColumnSpec(expression=expression, type=kind)).read(bindings)

    assert found == value
    assert warning in why if warning else why is None
