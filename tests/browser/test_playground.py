import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_prompts_are_tried_side_by_side_and_kept(page, make_echo_suite):
    suite = make_echo_suite(8)
    page.goto(f"/p/default/suites/{suite.pk}/try/prompts/")

    page.locator("#prompt-2").fill("Say <b>${{q}}</b>")
    page.get_by_role("button", name="Try them").click()
    expect(page.locator(".reply")).to_have_count(10)
    expect(page.locator(".tried tfoot td")).to_have_text(["correct 1.00", "correct 0.00"])
    expect(page.locator(".reply-text").nth(1)).to_have_text("Say <b>q0</b>")

    page.get_by_role("button", name="Use as the suite's prompt").nth(1).click()
    page.locator("#confirm").get_by_role("button").last.click()
    expect(page.get_by_text("prompt-2 is now the suite's prompt.")).to_be_visible()
    suite.refresh_from_db()
    assert suite.spec.requests[0].prompt == "Say <b>${{q}}</b>"
