"""Typing survives a stray click and a reply that replaces its form, and is sent once."""

import pytest
from playwright.sync_api import expect

from tests.browser.suite_steps import press

pytestmark = pytest.mark.browser


def test_typing_and_files_are_kept_and_sent_once(page, make_suite):
    suite = make_suite()
    page.goto(f"/p/default/datasets/{suite.dataset_id}/")
    page.locator('a[hx-target="#panel"]').first.click()
    capital = page.locator("#panel").get_by_label("capital", exact=True)
    capital.fill("Typed")
    page.mouse.click(50, 400)
    press(page, "Keep editing")
    expect(capital).to_have_value("Typed")
    page.keyboard.press("Escape")
    press(page, "Discard")

    page.get_by_role("button", name="Add", exact=True).dblclick()
    expect(page.locator("tr.added")).to_be_in_viewport()
    assert suite.dataset.cases_at().count() == 3

    page.goto("/p/default/suites/upload/")
    file = {"name": "s.yaml", "mimeType": "text/yaml", "buffer": b"name: capitals\nprompt: New"}
    page.get_by_label("Suite file", exact=True).set_input_files(file)
    held = []
    page.route("**/upload/", lambda route: held.append(route), times=1)
    with page.expect_request("**/upload/"):
        press(page, "Upload")
    page.get_by_label("Replace a suite").check()  # while the refusal is on its way
    held[0].continue_()
    expect(page.get_by_text("already a suite named")).to_be_visible()
    press(page, "Upload")
    expect(page.get_by_role("heading", name="capitals")).to_be_visible()
    suite.refresh_from_db()
    assert suite.spec.requests[0].prompt == "New"
