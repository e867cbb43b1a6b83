from pathlib import Path

import pytest
from playwright.sync_api import expect

from runs.services import create_run
from tests.results.stored import ERROR, fill, finish, save_suite, stored_run

pytestmark = pytest.mark.browser

SCORE = {"threshold": 0.8, "max_error_rate": 0.1}


def test_from_a_verdict_down_to_a_reply_and_out_to_a_file(page, project):
    cases = [{"name": f"c{n}", "q": f"q{n}", "a": "a", "topic": "xy"[n % 2]} for n in range(4)]
    results = [[1, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, ERROR]]
    run = stored_run(project, results, cases=cases, score=SCORE)
    page.goto(f"/p/default/runs/{run.pk}/")
    rows, panel = page.locator("#grid tbody tr"), page.locator("#panel")
    expect(page.get_by_text("The score is below the threshold of 0.8")).to_be_visible()

    page.get_by_role("columnheader", name="Score").get_by_role("link").click()
    expect(rows.first).to_contain_text("c2")
    rows.get_by_role("link", name="c2").click()
    panel.get_by_role("link", name="Next case").click()
    expect(panel.get_by_role("heading", name="c1")).to_be_visible()  # the next by score
    panel.get_by_role("button", name="Close").click()
    rows.get_by_role("link", name="c3").click()
    expect(panel.get_by_text("No reply in 120 s.")).to_be_visible()
    panel.get_by_role("button", name="Close").click()
    page.get_by_role("link", name="Flaky").click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("2 of 3")
    rows.get_by_role("link", name="c1").click()
    expect(panel.get_by_text("The answer is unknown.")).to_be_visible()
    expect(panel.get_by_text("As checked.")).to_be_visible()
    panel.get_by_text("Request and reply").click()
    expect(panel.locator(".payloads")).to_contain_text('"content": "q1"')
    panel.get_by_role("link", name="Repeat 1: passed").click()
    expect(panel.get_by_text("The answer is a.")).to_be_visible()
    panel.get_by_role("button", name="Close").click()

    page.get_by_role("link", name="By field").click()
    page.get_by_label("Scores by", exact=True).select_option("topic")
    page.get_by_role("link", name="y", exact=True).click()
    expect(rows).to_contain_text(["c1", "c3"])

    page.get_by_role("button", name="Export").click()
    page.get_by_label("data::q").uncheck()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    head, *lines = Path(download.value.path()).read_text(encoding="utf-8-sig").splitlines()
    assert (len(lines), "data::a" in head, "data::q" in head) == (6, True, False)


def test_pin_a_baseline_watch_a_run_compare_it_and_see_the_trend(page, project):
    base = stored_run(project, [1] * 19 + [0], score=SCORE)
    page.goto(f"/p/default/runs/{base.pk}/")
    page.get_by_role("button", name="Pin as baseline").click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()

    suite = save_suite(project, 20, score=SCORE, prompt="Briefly: ${{q}}")
    run = create_run(suite, actor="tests")
    page.goto(f"/p/default/runs/{run.pk}/")
    expect(page.get_by_role("region", name="Progress")).to_contain_text("0 of 20")
    fill(run, lambda position, *_: int(position >= 10), cost=0.0004)
    finish(run)
    expect(page.get_by_text("Against the baseline: 45.0 points lower")).to_be_visible()
    expect(page.get_by_role("button", name="Export")).to_be_visible()
    expect(page.locator("#grid tbody tr")).to_have_count(20)

    page.get_by_role("link", name="See what changed").click()
    expect(page.get_by_text("10 cases broke, 1 was fixed; 60% cheaper.")).to_be_visible()
    expect(page.get_by_role("table", name="What changed").locator("ins")).to_have_text("Briefly:")
    expect(page.get_by_role("table", name="Broken cases").locator("ins").first).to_have_text(
        "unknown"
    )
    page.get_by_label("Margin").fill("0.02")
    page.keyboard.press("Enter")
    expect(page.get_by_text("outside your margin")).to_be_visible()
    page.get_by_role("link", name="Fixed").click()
    page.get_by_role("link", name="Details of c19 in the base").click()
    expect(page.locator("#panel")).to_contain_text("The answer is unknown.")

    page.goto(f"/p/default/suites/{suite.pk}/trends/")
    chart = page.get_by_role("group", name="Overall score")
    expect(page.get_by_text("1 of 2 runs reached 0.8")).to_be_visible()
    expect(chart.locator(".change")).to_contain_text("prompt")
    expect(chart.locator(".band, .threshold, .ring")).to_have_count(3)
    page.get_by_role("table", name="Test Case Stability").get_by_title("failed").first.click()
    expect(page.locator("#panel").get_by_role("heading", name="c0")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Unpin").click()
    expect(page.get_by_text("No baseline. Pin a run")).to_be_visible()
    chart.locator(".dot").last.click()
    expect(page).to_have_url(f"/p/default/runs/{run.pk}/")
