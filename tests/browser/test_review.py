"""Draw a sample, label it by keyboard, read the calibration, and keep an answer."""

import re

import pytest
from playwright.sync_api import expect

from datasets.services import find_case, find_dataset
from runs.review.models import Label, ReviewQueue
from tests.results.stored import stored_run

pytestmark = pytest.mark.browser


def test_a_queue_is_labelled_by_keyboard_and_calibrated(page, project):
    # The metric passes c0 to c15. In truth c0 to c3 are bad, as are c16 to c19.
    run = stored_run(project, [1] * 16 + [0] * 4)
    page.goto(f"/p/default/runs/{run.pk}/")
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Review").click()
    page.get_by_role("button", name="Draw a sample").click()
    page.get_by_label("Question for reviewers").fill("Is it right?")
    page.get_by_role("button", name="Draw and label").click()

    def press(key, at):
        expect(page.get_by_role("heading", name=f"Answer {at} of 20")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press(key)

    press("u", at=1)
    press("ArrowLeft", at=2)
    expect(page.get_by_role("button", name="Unsure")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("main")).not_to_contain_text("As checked.")  # the judge's reason
    for item in ReviewQueue.objects.get().items.all():
        if item.case_name == "c0":
            press("c", at=item.number)
            page.keyboard.type("Plainly false, pal")
            page.keyboard.press("Enter")
        press("p" if 4 <= int(item.case_name[1:]) < 16 else "f", at=item.number)

    expect(page.get_by_text("You have labelled every answer")).to_be_visible()
    assert Label.objects.get(case_name="c0").comment == "Plainly false, pal"
    expect(page.locator(".stat", has_text="Cohen's kappa")).to_contain_text("0.55")
    expect(page.locator(".stat", has_text="Missed failures")).to_contain_text("4 of 8 failures")
    expect(page.get_by_role("table", name="Confusion matrix").locator("strong")).to_have_text(
        ["12", "0", "4", "4"]
    )
    expect(page.get_by_role("row", name=re.compile("^Corrected"))).to_contain_text("0.600")
    page.get_by_role("link", name="Show anyway").click()
    disagreements = page.get_by_role("list", name="Disagreements")
    expect(disagreements.get_by_role("listitem")).to_have_count(4)

    disagreements.get_by_role("link", name="c0").click()
    page.get_by_role("button", name="Add as a case to").click()
    expect(page.locator("#answer-kept")).to_contain_text("Added c0 to quiz regressions")
    page.get_by_role("button", name="Accept as expected output").click()
    expect(page.locator("#answer-kept")).to_contain_text("c0 has this answer as its a")
    assert find_dataset(project, "quiz regressions").case_count == 1
    run.dataset.refresh_from_db()
    assert find_case(run.dataset, "c0").data["a"] == "The answer is a0."

    page.goto(f"/p/default/runs/{run.pk}/")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("is 0.600 (95% interval")
