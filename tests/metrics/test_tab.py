"""The forms of the Metrics tab, which are made from each metric's schemas."""

import pytest
from django.http import QueryDict

from evalsite.core.metrics.catalog import built_in_metrics
from suites.services import save_suite_document

G_EVAL = {
    "eval_name": "Clarity",
    "evaluation_params": ["input", "actual_output"],
    "evaluation_steps": ["Read it.", "Two\nlines."],
    "rubric": [{"start": 0, "end": 5, "expected_outcome": "Any"}],
    "strict_mode": True,
}


def as_posted(form):
    """What a browser sends for a form that the user leaves as it is."""
    data = QueryDict(mutable=True)
    for field in form:
        value, name = field.value(), field.html_name
        if hasattr(field.field.widget, "cells"):
            for index, column in enumerate(zip(*value or (), strict=True)):
                data.setlist(f"{name}-{index}", list(column))
        elif value is not None and value is not False:
            data.setlist(name, value if isinstance(value, list) else [value])
    return dict(data.lists())


def test_every_metric_has_a_form_and_a_page(web, make_suite):
    suite = make_suite()

    for id, metric in built_in_metrics().items():
        assert metric.title in web.get(f"/p/default/suites/{suite.pk}/metrics/new/?type={id}").text
        assert f"type: {id}" in web.get(f"/p/default/metrics/about/?type={id}").text


def test_a_list_of_choices_is_offered_as_checkboxes(web, make_suite):
    page = web.get(f"/p/default/suites/{make_suite().pk}/metrics/new/?type=deepeval.g_eval")

    assert 'type="checkbox" name="config-evaluation_params" value="input"' in page.text


@pytest.mark.parametrize(
    ("type", "config", "expected"),
    [
        ("numeric_match", {"tolerance": 0.5, "pick": "only"}, "4"),
        ("contains", {"ignore_case": False}, ["a", "two\nlines"]),
        ("set_comparison", {}, []),
        ("exact_match", {}, " two\nlines "),
        ("multiple_sets_comparison", {}, {"a": ["x", "y"], "b": []}),
        ("deepdiff", {"significant_digits": 0}, {"n": 7.0}),
        ("deepdiff", {}, "7"),
        ("deepdiff", {}, None),
        ("deepeval.g_eval", G_EVAL, "Paris"),
    ],
)
def test_confirming_an_untouched_form_changes_no_value(
    web, make_suite, monkeypatch, model_server, type, config, expected
):
    monkeypatch.setattr("metrics.resolving.is_available", lambda _: True)
    name = "expected_output" if type == "deepeval.g_eval" else "ground_truth"
    metric = {"type": type, "config": config, "inputs": {name: {"constant": expected}}}
    suite = make_suite(metrics=[metric], judge=model_server.target())
    url = f"/p/default/suites/{suite.pk}/metrics/edit/?name={type}"

    response = web.post(url, as_posted(web.get(url).context["form"]))

    assert response.status_code == 302, response.context["form"].errors
    suite.refresh_from_db()
    (saved,) = suite.spec.metrics
    assert saved.config == config
    assert repr(saved.inputs[name].constant) == repr(expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weights-0": "", "weights-1": ""}, "at least one output"),
        ({"weights-1": "0"}, "greater than 0"),
        ({"weights-0": "gone::score"}, "Choose another, or remove it"),
        ({"threshold": "1.5"}, "less than or equal to 1"),
    ],
)
def test_mistaken_score_settings_are_refused(web, make_suite, changes, cause):
    suite = make_suite()
    weight = {"weights-0": "correct::exact_match", "weights-1": "1"}
    settings = {"method": "weighted", "on_error": "exclude", **weight, **changes}

    assert cause in web.post(f"/p/default/suites/{suite.pk}/metrics/", settings).text
    suite.refresh_from_db()
    assert suite.spec.score.weights is None


def test_a_metrics_own_threshold_is_in_the_api_and_in_its_form(api, web, make_suite):
    suite = make_suite()
    address, form = f"/api/v1/suites/{suite.pk}", f"/p/default/suites/{suite.pk}/metrics/edit/"
    (metric,) = api.get(address).json()["metrics"]
    api.patch(address, {"metrics": [metric | {"threshold": 0.9}]})
    shown = as_posted(web.get(f"{form}?name=correct").context["form"])
    assert shown["threshold"] == [0.9]

    for typed, stored in (("0", 0), ("1.5", 0), ("", None)):
        shown = as_posted(web.get(f"{form}?name=correct").context["form"])
        web.post(f"{form}?name=correct", shown | {"threshold": typed})
        assert api.get(address).json()["metrics"][0].get("threshold") == stored


def test_add_is_disabled_until_there_are_cases(web, project):
    suite = save_suite_document(project, {"name": "bare", "prompt": "Hi"}, actor="tests")

    page = web.get(f"/p/default/suites/{suite.pk}/metrics/").text

    assert "Test cases come first" in page
    assert "/metrics/add/" not in page
