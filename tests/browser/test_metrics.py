import re

import pytest
from playwright.sync_api import expect

from evalsite.core.metrics.spec import Source
from evalsite.targets.documents import read_target
from evalsite.targets.services import save_target
from metrics.models import Evaluator
from tests.fixtures.browser import fill_editor
from tests.metrics.test_providers import TOXICITY

pytestmark = pytest.mark.browser


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def confirm(page):
    press(page.locator("dialog[open]"), "Delete")


def stored(suite):
    suite.refresh_from_db()
    return suite.spec


def test_adding_editing_weighing_and_deleting_a_metric(page, make_suite):
    suite = make_suite()
    page.goto(f"/p/default/suites/{suite.pk}/metrics/")
    expect(card(page, "correct")).to_contain_text("Always run")
    follow(page, "Add")
    follow(page, "Set Comparison")

    finish = page.get_by_role("button", name="Finish")
    expect(page.get_by_text("'ground_truth' needs a field")).to_be_visible()
    expect(finish).to_be_disabled()
    expect(page.get_by_label("actual: Response column")).to_have_value("answer")
    expected = page.get_by_role("group", name="ground_truth", exact=True)
    page.get_by_label("ground_truth: Test cases").select_option("capital")
    expected.get_by_role("radiogroup").get_by_text("Constant").click()
    expect(page.get_by_label("ground_truth: Test cases")).to_have_value("")
    page.get_by_label("ground_truth: Constant").fill("Paris\nLima")
    page.get_by_label("Name", exact=True).fill("a::b")
    expect(page.get_by_text("A name can't contain ::")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("cities")
    fill_editor(page, "condition", "turn.lats")
    expect(page.get_by_text("There is no turn.lats")).to_be_visible()
    fill_editor(page, "condition", "turn.last")
    page.get_by_role("tablist", name="Inputs").get_by_role("tab", name="Schema").click()
    expect(page.locator("#inputs-schema")).to_contain_text("The expected items.")
    finish.click()

    expect(card(page, "cities")).to_contain_text('["Paris","Lima"]')
    assert stored(suite).metrics[1].condition == "turn.last"

    settings = page.get_by_role("form", name="Score settings")
    settings.get_by_text("Weighted mean", exact=True).click()
    press(settings, "Add an output")
    for row, weight in enumerate(("3", "1")):
        settings.get_by_role("combobox", name="Output").nth(row).select_option("cities::recall")
        settings.get_by_role("spinbutton", name="Weight").nth(row).fill(weight)
    settings.get_by_label("Score threshold").fill("0.8")
    press(settings, "Save score settings")
    expect(settings).to_contain_text("can't be added twice")
    settings.get_by_role("combobox", name="Output").nth(1).select_option("correct::exact_match")
    press(settings, "Save score settings")
    expect(page.get_by_text("Score settings saved.")).to_be_visible()
    assert stored(suite).score.weights == {"cities::recall": 3, "correct::exact_match": 1}
    assert stored(suite).score.threshold == 0.8

    follow(card(page, "cities"), "Edit")
    page.get_by_label("Name", exact=True).fill("towns")
    press(page, "JSON")
    expect(page.locator("[name=document]")).to_have_value(re.compile('"name": "towns"'))
    fill_editor(page, "document", '{"name": "towns", "inputs": {"ground_truth": {"data": "x"}}}')
    press(page, "Confirm")
    expect(card(page, "towns")).to_contain_text("The cases have no field 'x'")
    assert stored(suite).metrics[1].inputs == {"ground_truth": Source(data="x")}
    assert stored(suite).score.weights == {"towns::recall": 3, "correct::exact_match": 1}

    press(card(page, "towns"), "Delete")
    confirm(page)
    expect(card(page, "towns")).to_have_count(0)
    assert stored(suite).score.weights == {"correct::exact_match": 1}


def test_writing_an_evaluator_and_trying_it_in_a_suite(page, make_suite, project, model_server):
    save_target(project, read_target(model_server.target(name="judge")), actor="tests")
    suite = make_suite(target=model_server.target())
    page.goto("/p/default/evaluators/")
    page.get_by_role("link", name="New evaluator").first.click()
    page.get_by_label("Name", exact=True).fill("tone")
    page.get_by_label("Judge", exact=True).select_option(label="judge")
    page.get_by_label("Prompt", exact=True).fill("Is the answer polite?")
    page.get_by_text("All of").click()
    page.get_by_label("Field", exact=True).fill("pased")
    page.get_by_label("Value", exact=True).fill("true")
    press(page, "Save")
    expect(page.get_by_text("has no field 'pased'")).to_be_visible()
    page.get_by_label("Field", exact=True).fill("passed")
    press(page, "Save")
    expect(page.get_by_text("passed = true")).to_be_visible()
    assert Evaluator.objects.get().judge.name == "judge"

    page.goto(f"/p/default/suites/{suite.pk}/metrics/add/")
    follow(page, "tone")
    press(page, "Finish")
    expect(card(page, "tone")).to_contain_text("response.conversation")

    model_server.queue("Paris", '{"reason": "Curt, but civil.", "passed": true}')
    press(page, "Try Out")
    press(page, "Send request")
    expect(page.get_by_text("Curt, but civil.")).to_be_visible()


def test_registering_a_provider_and_taking_its_next_version(page, make_suite, model_server):
    catalog = [TOXICITY]
    model_server.respond = lambda _: {"metrics": catalog}
    suite = make_suite()
    page.goto("/p/default/metrics/")
    follow(page, "DeepEval: Faithfulness")
    expect(page.get_by_text("penalize_ambiguous_claims")).to_be_visible()
    page.goto("/p/default/metrics/providers/")
    page.get_by_text("New provider").first.click()
    page.get_by_label("Name", exact=True).fill("safety")
    page.get_by_label("Address").fill(model_server.origin)
    press(page, "Save and sync")
    expect(page.get_by_text("Metrics in its catalog: 1")).to_be_visible()

    page.goto(f"/p/default/suites/{suite.pk}/metrics/add/")
    follow(page, "Toxicity")
    page.get_by_label("level").fill("2")
    press(page, "Finish")
    expect(card(page, "Toxicity")).to_contain_text("safety, version 1")

    catalog[0] = TOXICITY | {"description": "How very rude it is."}
    page.goto("/p/default/metrics/providers/")
    page.get_by_role("row", name="safety").get_by_role("button").first.click()
    page.get_by_text("Sync now").click()
    expect(page.get_by_text("Metrics in its catalog: 1")).to_be_visible()
    page.goto(f"/p/default/suites/{suite.pk}/metrics/")
    follow(page, "Review and update")
    press(page, "Confirm")
    expect(card(page, "Toxicity")).to_contain_text("safety, version 2")
    assert stored(suite).metrics[1].config == {"level": 2}
