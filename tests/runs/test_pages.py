"""The Run dialog, the lists of runs, the pages of configurations, and the admin."""

import re

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_q.models import Schedule

from runs.models import Run, RunConfig
from runs.results.baselines import pin_baseline
from runs.services import start_run
from runs.services.configs import save_config
from runs.services.options import options_of
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_cases

SITE = "/p/default"


def words(response):
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())


def run_button(response):
    return re.search('<button class="button primary"[^>]*>', response.text)[0]


def test_the_dialog_counts_the_selected_cases(web, make_echo_suite):
    cases = [case | {"group": "ab"[n >= 8]} for n, case in enumerate(echo_cases(10))]

    def dialog(group):
        suite = make_echo_suite(cases, name=group, filter=[{"field": "group", "value": group}])
        return web.get(f"{SITE}/suites/{suite.pk}/run/")

    some, none = dialog("a"), dialog("c")

    assert "8 of 10 2 left out by the run condition" in words(some)
    assert "0 of 10" in words(none)
    assert ("disabled" in run_button(some), "disabled" in run_button(none)) == (False, True)


def test_an_invalid_suite_says_why_it_cannot_be_run(web, make_echo_suite):
    suite = make_echo_suite()
    suite.target_links.all().delete()

    dialog = web.post(f"{SITE}/suites/{suite.pk}/run/")

    assert "The suite has no target." in words(dialog)
    assert "disabled" in run_button(dialog)
    assert not Run.objects.exists()


def test_the_dialogs_options_reach_the_run(web, make_echo_suite, play):
    suite = make_echo_suite()
    pin_baseline(pinned := play(suite), actor="tests")
    url = f"{SITE}/suites/{suite.pk}/run/"
    asked = {"repeats": 2, "use_cache": "on", "margin": 0.05, "until_decided": "on"}

    assert "the price of &#x27;scripted&#x27; is unknown" in web.post(url, {"budget": 1}).text
    assert "Calls 8" in words(web.post(url, asked | {"sample": "no"}))
    assert Run.objects.count() == 1
    for baseline, expected in [(pinned.pk, (pinned, 0.05, True)), ("", (None, None, False))]:
        answer = web.post(url, asked | {"baseline": baseline})
        run = Run.objects.first()
        assert (answer["Location"], run.repeats, run.use_cache) == (
            f"{SITE}/runs/{run.pk}/",
            2,
            True,
        )
        assert (run.baseline, run.margin, run.until_decided) == expected


def test_the_dialog_starts_from_the_suites_concurrency_and_can_change_it(web, make_echo_suite):
    url = f"{SITE}/suites/{make_echo_suite(run={'concurrency': 5}).pk}/run/"

    assert web.get(url).context["form"]["concurrency"].value() == 5
    assert "4096" in web.post(url, {"concurrency": 5000}).context["form"].errors["concurrency"][0]
    web.post(url, {"concurrency": 2})
    assert Run.objects.get().frozen.run.concurrency == 2


def test_the_grid_has_its_columns_and_offers_what_suits_each_run(
    web, web_as, make_echo_suite, play, model_server
):
    suite = make_echo_suite(name="<b>echo</b>")
    model_server.queue(Answer(status=400))
    done, waiting = play(suite), start_run(suite, actor="tests")
    url = f"{SITE}/suites/{suite.pk}/runs/"

    def actions(run, client=web):
        row = re.search(f'data-run="{run.pk}".*?</tr>', client.get(url).text, re.S)[0]
        items = re.findall(r"<(?:a|button)([^>]*menu-item[^>]*)>.*?</svg>\s*([^<]+)", row, re.S)
        return [label + "!" * ("disabled" in attributes) for attributes, label in items]

    shown = web.get(url)
    assert (
        "Status Test suite run name Overall score Change Runs Test cases "
        "Metrics Start date End date "
        "Duration Cost Actions" in words(shown)
    )
    assert "<b>echo" not in shown.text
    assert "scripted" in words(web.get(f"{url}?show=targets"))
    assert actions(done) == [
        "Open in a new tab",
        "Export",
        "Compare",
        "Retry errors",
        "Rescore",
        "Rerun!",
        "Delete",
    ]
    assert actions(waiting) == ["Open in a new tab", "Cancel", "Rerun!", "Delete"]
    assert actions(done, web_as("viewer")) == ["Open in a new tab", "Export", "Compare"]
    for column in ("status", "name", "elapsed", "cost", "-cost", "score", "-score"):
        assert web.get(f"{url}?sort={column}").status_code == 200
    assert web.get(f"{url}?sort=-score").text.index(done.short_id) < shown.text.index(done.short_id)
    assert waiting.short_id not in web.get(f"{SITE}/runs/?q={done.short_id}").text


def test_the_lists_queries_do_not_grow(web, run_config):
    urls = [
        "runs",
        "run-configs",
        f"suites/{run_config.suite_id}/runs",
        f"run-configs/{run_config.pk}",
    ]

    def queries_after_adding(name):
        targets = list(run_config.targets.all())
        added = save_config(
            RunConfig(suite=run_config.suite), name=name, targets=targets, actor="t"
        )
        for config in (added, run_config):
            start_run(config.suite, options_of(config), actor="tests")
        with CaptureQueriesContext(connection) as queries:
            assert {web.get(f"{SITE}/{url}/").status_code for url in urls} == {200}
        return len(queries)

    assert queries_after_adding("one") >= queries_after_adding("two")


def test_a_waiting_run_says_when_no_worker_is_alive(web, make_echo_suite):
    start_run(make_echo_suite(), actor="tests")
    Run.objects.update(updated_at=timezone.now().replace(year=2020, day=1))

    assert "No worker is running" in web.get(f"{SITE}/runs/").text


def test_two_selected_runs_are_compared_and_all_means_this_suites(
    web, web_as, make_echo_suite, play
):
    suite = make_echo_suite()
    earlier, later, other = play(suite), play(suite), play(make_echo_suite(name="other"))

    def compare(*runs):
        return web_as("viewer").post(
            f"{SITE}/runs/compare/", {"selected": [r.pk for r in runs]}, follow=True
        )

    assert (
        compare(later, earlier).redirect_chain[0][0]
        == f"{SITE}/runs/{later.pk}/compare/?base={earlier.pk}"
    )
    assert "Select two runs to compare." in compare(later).text
    web.post(f"{SITE}/runs/delete/?of_suite={suite.pk}", {"select_all": 2})
    assert list(Run.objects.all()) == [other]


def test_resume_asks_for_a_larger_budget_and_rescore_offers_evaluators(
    web, run_config, model_server, play, play_started
):
    model_server.respond = lambda request: Answer(usage=(1, 1))
    targets = list(run_config.targets.all())
    run = play(run_config.suite, targets=targets, budget=3, concurrency=1, repeats=5)
    url = f"{SITE}/runs/{run.pk}"

    dialog = web.get(f"{url}/resume/")
    assert "it will cost about $80.00 in all" in words(dialog)
    assert 'name="budget" value="96"' in dialog.text
    assert "give a larger budget" in web.post(f"{url}/resume/", {"budget": 3}).text
    web.post(f"{url}/resume/", {"budget": 100})
    assert [each.cost for each in play_started()] == [80]
    web.post(f"{url}/rescore/", {"evaluators": [run_config.evaluators.get().pk]})
    assert [metric.name for metric in Run.objects.first().frozen.metrics] == ["correct", "polite"]
    gone = web.post(f"{url}/delete/", headers={"Referer": f"http://testserver{url}/"})
    assert gone["Location"] == f"{SITE}/suites/{run.suite_id}/runs/"


@pytest.mark.parametrize(
    ("when", "typed", "stored"),
    [("", "1 1 * * *", ""), ("0 * * * *", "", "0 * * * *"), ("custom", "5 4 * * 0", "5 4 * * 0")],
)
def test_a_configurations_schedule_is_picked_or_typed(web, run_config, when, typed, stored):
    url = f"{SITE}/run-configs/{run_config.pk}/edit/"
    values = {"name": "renamed", "targets": [run_config.targets.first().pk]}

    assert (
        "is not a cron expression"
        in web.post(url, values | {"when": "custom", "schedule": "x"}).text
    )
    web.post(url, values | {"when": when, "schedule": typed})

    assert RunConfig.objects.values_list("name", "schedule").get() == ("renamed", stored)
    assert f'value="{when}" selected' in web.get(url).text


def test_the_admin_shows_every_table_and_steers_runs(admin_client, run_config, play):
    save_config(run_config, schedule="0 3 * * *", actor="tests")
    done = play(run_config.suite, **vars(options_of(run_config)) | {"use_cache": True})
    waiting = start_run(run_config.suite, actor="tests")

    for model in apps.get_app_config("runs").get_models():
        url = f"/admin/runs/{model._meta.model_name}/"
        assert admin_client.get(url).status_code == 200
        if row := model.objects.first():
            assert admin_client.get(f"{url}{row.pk}/change/").status_code == 200
    assert "8 trials" in admin_client.get(f"/admin/runs/trial/?run={done.pk}").text
    assert "1 step" in admin_client.get(f"/admin/runs/step/?trial={done.trials.first().pk}").text
    assert waiting.short_id not in admin_client.get(f"/admin/runs/run/?q={done.short_id}").text

    def act(table, action, row, **more):
        admin_client.post(
            f"/admin/runs/{table}/", {"action": action, "_selected_action": row.pk, **more}
        )

    act("run", "cancel", waiting)
    act("run", "delete_selected", done, post="yes")
    act("runconfig", "unschedule", run_config)
    assert [run.status for run in Run.objects.all()] == ["cancelled"]
    assert (RunConfig.objects.get().schedule, Schedule.objects.count()) == ("", 0)
