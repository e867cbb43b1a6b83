"""A run on two targets, from its configuration to its rerun, played by a real worker."""

import re
import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from runs.models import Run
from runs.services import create_run
from tests.fixtures.configs import DOLLAR_A_TOKEN
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import EXACT, echo_cases

pytestmark = pytest.mark.browser


class Turnstile:
    """The model holds back its answer to the fourth case until this is opened."""

    def __init__(self):
        self.opened = threading.Event()

    def __call__(self, request):
        if request.prompt == "q3":
            self.opened.wait(120)
        return Answer(usage=(1, 1))


def test_start_watch_cancel_resume_and_rerun(
    page, worker, make_echo_suite, make_agent, make_evaluator, model_server
):
    model_server.respond = turnstile = Turnstile()
    suite = make_echo_suite(4)
    for name in ("alpha", "beta"):
        make_agent(name, price=DOLLAR_A_TOKEN)
    make_evaluator("polite")
    dialog, tab = page.locator("#dialog"), f"/p/default/suites/{suite.pk}/runs/"
    rows = page.locator("[data-run]")

    page.goto(tab)
    page.get_by_role("button", name="New configuration").click()
    dialog.get_by_label("Name", exact=True).fill("nightly")
    dialog.get_by_label("scripted").uncheck()
    for name in ("alpha", "beta", "polite"):
        dialog.get_by_label(name).check()
    dialog.get_by_role("button", name="Create").click()
    page.get_by_role("row", name="nightly").get_by_role("button", name="Run").click()

    expect(dialog).to_contain_text("4 of 4")
    estimate = dialog.get_by_label("Estimate")
    expect(estimate).to_contain_text(re.compile(r"Calls\s*16"))
    turnstile.opened.set()
    estimate.get_by_role("button", name="Measure").click()
    expect(estimate).to_contain_text("$56.00")
    dialog.get_by_label("Number of runs per test case").fill("2")
    expect(estimate).to_contain_text(re.compile(r"Calls\s*32\s*Cost\s*\$112.00"))
    turnstile.opened.clear()
    dialog.get_by_role("button", name="Run", exact=True).click()

    progress = page.get_by_role("region", name="Progress")
    expect(progress).to_contain_text("Replies 12 of 16", timeout=60_000)
    expect(progress).to_contain_text(re.compile(r"Evaluation job [1-9]\d? of 16 conversations"))
    expect(progress).to_contain_text(re.compile("About .* left"))
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#run-badges")).to_contain_text("Cancelled")
    assert Run.objects.get().trials.count() == 12

    page.get_by_role("button", name="Resume").click()
    expect(progress).to_be_visible()
    page.goto(tab)
    expect(rows).to_contain_text(re.compile(r"Running\s*[1-9]\d%"))
    rows.get_by_role("checkbox").check()
    turnstile.opened.set()
    expect(rows).to_contain_text("Completed")
    expect(rows).to_contain_text("$112.00")
    expect(rows.get_by_role("checkbox")).to_be_checked()

    make_echo_suite(echo_cases(5, wrong=[4]), existing=suite)
    rows.get_by_role("button", name="Actions").click()
    rows.get_by_role("button", name="Rerun").click()
    expect(dialog).to_contain_text("5 of 5")
    expect(dialog.get_by_label("polite")).to_be_checked()
    dialog.get_by_role("button", name="Rerun").click()
    expect(page.locator("#run-badges")).to_contain_text("Completed")
    rerun, source = Run.objects.all()
    assert (rerun.source, rerun.trials_finished, rerun.score) == (source, 10, 0.9)

    page.goto("/p/default/runs/")
    page.get_by_label("Select every row on this page").check()
    page.locator(".bulk-bar").get_by_role("button", name="Compare").click()
    expect(page).to_have_url(re.compile(f"{rerun.pk}/compare/.base={source.pk}"))


def test_long_names_leave_room_for_the_cost(page, make_echo_suite):
    metrics = [{**EXACT, "name": f"a metric with a rather long name {n}"} for n in range(3)]
    run = create_run(make_echo_suite(2, metrics=metrics), actor="tests")
    long_ago = timezone.now() - timedelta(days=400)
    Run.objects.filter(id=run.id).update(
        name="release candidate " * 8,
        status="completed",
        score=0.5,
        cost=0.0123,
        cases_selected=1_000_000,
        started_at=long_ago,
        finished_at=long_ago + timedelta(minutes=754),
    )

    page.goto("/p/default/runs/")

    cost = page.get_by_role("cell", name="$0.0123").bounding_box()
    menu = page.locator("[data-run] .actions").bounding_box()
    assert cost["x"] + cost["width"] <= menu["x"] + 1 < 1280
