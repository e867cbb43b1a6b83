"""The everyday checks, and the answers that evalsite chose where a library has a defect."""

import pytest


def only(outputs):
    (value,) = outputs.values()
    return value


@pytest.mark.parametrize(
    ("actual", "expected", "config", "score"),
    [
        ("711", "11", {}, 0),
        ("It is 11.", "11", {}, 1),
        ("11.5", "11", {}, 0),
        ("-11", "11", {}, 0),
        ("11.0", "11", {}, 1),
        ("It costs $1,234.50", "1234.5", {}, 1),
        ("1.234,5 €", "1234.5", {"decimal_separator": ","}, 1),
        ("2 + 9 = 11", "11", {}, 1),
        ("2 + 9 = 11", "2", {"pick": "first"}, 1),
        ("10 or 11", "11", {"pick": "only"}, 0),
        ("pages 10-11", "11", {}, 1),
        ("1.1", "1.0", {"tolerance": 0.1}, 1),
        ("1.11", "1.0", {"tolerance": 0.1}, 0),
        ("101", "100", {"relative_tolerance": 0.01}, 1),
        ("1e3", "1000", {}, 1),
        ("I don't know.", "0", {}, 0),
        ("4", "four", {}, "The expected value 'four' is not one number."),
    ],
)
def test_numeric_match(service, actual, expected, config, score):
    outputs = service.evaluate("numeric_match", config, actual=actual, ground_truth=expected)

    assert only(outputs) == score


@pytest.mark.parametrize(
    ("actual", "expected", "config", "score"),
    [
        ("It is paris.", ["Paris"], {}, 1),
        ("It is paris.", ["Paris"], {"ignore_case": False}, 0),
        ("711", ["11"], {}, 0),
        ("11.5", ["11"], {}, 0),
        ("711, or rather 11.", ["11"], {}, 1),
        ("catalog", ["cat"], {}, 0),
        ("catalog", ["cat"], {"whole_words": False}, 1),
        ("首都是北京。", ["北京"], {}, 1),
        ("New\n  York", ["New York"], {}, 1),
        ("red", ["red", "blue"], {}, 0),
        ("red", ["red", "blue"], {"require": "any"}, 1),
        ("red", ["red", "blue"], {"require": "none"}, 0),
        ("red", [" "], {}, "The text to look for is empty, and any answer holds that."),
    ],
)
def test_contains(service, actual, expected, config, score):
    assert only(service.evaluate("contains", config, actual=actual, ground_truth=expected)) == score


@pytest.mark.parametrize(
    ("actual", "expected", "config", "score"),
    [
        (" **Paris**.\n", "paris", {}, 1),
        ("Paris, France", "Paris", {}, 0),
        ("1.5", "15", {}, 0),
        ("-5", "5", {}, 0),
        ("C#", "C", {}, 0),
        ("", "?", {}, 0),
        ("Bogota", "Bogotá", {}, 0),
        ("Bogota", "Bogotá", {"ignore_accents": True}, 1),
        ("The Nile", "Nile", {"ignore_articles": True}, 1),
    ],
)
def test_normalized_match(service, actual, expected, config, score):
    outputs = service.evaluate("normalized_match", config, actual=actual, ground_truth=expected)

    assert only(outputs) == score


@pytest.mark.parametrize(
    ("actual", "config", "valid", "fits"),
    [
        ('{"n": 1}', {}, 1, 1),
        ('{"n": "1"}', {}, 1, 0),
        ('{"n": NaN}', {}, 0, 0),
        ("", {}, 0, 0),
        ('```json\n{"n": 1}\n```', {}, 0, 0),
        ('```json\n{"n": 1}\n```', {"allow_code_block": True}, 1, 1),
    ],
)
def test_valid_json_and_json_schema(service, actual, config, valid, fits):
    schema = {"schema": {"properties": {"n": {"type": "number"}}, "required": ["n"]}}

    assert only(service.evaluate("valid_json", config, actual=actual)) == valid
    assert only(service.evaluate("json_schema", config | schema, actual=actual)) == fits


def test_a_schema_fetches_nothing_that_it_refers_to(service, model_server):
    outputs = service.evaluate("json_schema", {"schema": {"$ref": model_server.url}}, actual="1")

    assert "is not in it" in only(outputs)
    assert model_server.requests == []


@pytest.mark.parametrize(("took", "within"), [(500, 1), (500.5, 0)])
def test_latency_limit(service, took, within):
    outputs = service.evaluate("latency_limit", {"max_ms": 500}, latency_ms=took)

    assert outputs == {"within_limit": within, "latency_ms": took}


@pytest.mark.parametrize(("actual", "fits"), [({"n1": 1}, 1), ({"n1": "1"}, 0), ({"x": 1}, 0)])
def test_patterns_of_keys_keep_their_meaning(service, actual, fits):
    schema = {"patternProperties": {"^n": {"type": "number"}}, "additionalProperties": False}

    assert only(service.evaluate("json_schema", {"schema": schema}, actual=actual)) == fits


def test_a_configuration_that_cannot_work_is_an_error_output(service):
    clashing = {"ignore_order": True, "math_epsilon": 0.1}

    assert "not a regular" in only(service.evaluate("regex_match", {"pattern": "("}, actual=""))
    assert "combined" in only(service.evaluate("deepdiff", clashing, actual=1, ground_truth=1))


def test_deepdiff_compares_keys_that_look_private(service):
    assert only(service.evaluate("deepdiff", actual={"__a": 1}, ground_truth={"__a": 2})) == 0


@pytest.mark.parametrize(
    ("called", "reference", "accuracy", "f1"),
    [
        (None, None, 1, 1),
        ({"a": True}, {"a": 1}, 0, 0),
        ({"a": 5.0}, {"a": 5}, 1, 1),
        ({"a": None}, {"a": "None"}, 0, 0),
        ({"a": {"x": 1, "y": 2}}, {"a": {"y": 2, "x": 1}}, 1, 1),
        ('{"a": ', {"a": 1}, 0, 0),
    ],
)
def test_tool_calls_compare_values_and_not_their_spelling(service, called, reference, accuracy, f1):
    inputs = {
        "tools_called": [{"name": "f", "args": called}] if called else [],
        "reference_tool_calls": [{"name": "f", "args": reference}] if reference else [],
    }

    assert only(service.evaluate("ragas.tool_call_accuracy", **inputs)) == accuracy
    assert only(service.evaluate("ragas.tool_call_f1", **inputs)) == f1


@pytest.mark.parametrize(
    ("facts", "recall"),
    [
        (["Open daily."], 1),
        ([], "This case lists no facts to retrieve."),
        (["?"], "A fact has no letter or digit, so any chunk would hold it."),
    ],
)
def test_retrieval_has_no_nan_and_no_free_match(service, facts, recall):
    inputs = {"ground_truth_facts": facts, "retrieved_context": ["Open daily"]}

    assert service.evaluate("aidial_rag_eval.retrieval", **inputs)["recall"] == recall


def test_nothing_returned_is_not_imprecise(service):
    outputs = service.evaluate("multiple_sets_comparison", actual={"a": []}, ground_truth={})

    assert outputs["precision_soft"] == 1
