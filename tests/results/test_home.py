from datasets.models import Case
from runs.overview import overview
from runs.results.baselines import pin_baseline
from runs.results.suspects import suspects
from runs.results.trends import recent_runs
from runs.review.queues import create_queue
from suites.models import Suite
from tests.results.stored import ERROR, metric, save_suite, stored_run
from tests.results.test_pages import trends_of, words

GOOD, BAD = [1] * 20, [1] * 8 + [0] * 12


def concerns(project):
    return [(each.kind, each.name) for each in overview(project).attention]


def test_an_empty_project_shows_the_three_steps(web):
    assert "Three steps to a first score" in words(web.get("/", follow=True))


def test_what_needs_attention_comes_first(project, web, api):
    stored_run(project, GOOD, name="fell")
    fell = stored_run(project, BAD, name="fell")
    stored_run(project, [1, ERROR], name="gaps", score={"threshold": 0.5})
    stored_run(project, BAD, name="low", score={"threshold": 0.9})
    create_queue(stored_run(project, GOOD, name="reviewed"), actor="tests")
    stored_run(project, BAD, name="rose")
    rose = stored_run(project, GOOD, name="rose")
    save_suite(project, 2, name="broken").target_links.all().delete()

    assert concerns(project) == [
        ("worse", "fell"),
        ("failed", "low"),
        ("incomplete", "gaps"),
        ("invalid", "broken"),
        ("review", "reviewed"),
    ]
    first = api.get("/api/v1/overview").json()["suites"][0]
    assert (first["run"], first["history"]) == (str(fell.pk), [1, 0.4])
    page = web.get("/p/default/")
    assert "Worse fell A real drop, against the run before: 60.0 points lower" in words(page)
    assert f"/runs/{fell.pk}/compare/?base=" in page.text
    for grid in ("suites", "runs"):
        assert "Better +60.0 points" in words(web.get(f"/p/default/{grid}/"))
    assert "Worse fell" in words(web.get("/p/default/runs/"))
    assert trends_of(rose.suite) in web.get("/p/default/suites/").text


def test_the_change_follows_the_pin_and_outlives_its_base(project):
    good, bad = stored_run(project, GOOD), stored_run(project, BAD)
    latest = stored_run(project, BAD)
    stored_run(project, [0] * 20, options={"limit": 3})
    assert concerns(project) == []

    pin_baseline(good, actor="tests")
    assert concerns(project) == [("worse", "quiz")]
    pin_baseline(latest, actor="tests")
    assert overview(project).suites[0].is_baseline
    assert concerns(project) == []

    pin_baseline(bad, actor="tests")
    assert overview(project).suites[0].change.verdict == "undecided"
    bad.delete()
    assert concerns(project) == [("worse", "quiz")]


def test_many_suites_cost_no_more_queries(project, web, django_assert_max_num_queries):
    for number in range(25):
        stored_run(project, [1, 0], name=f"suite {number}")
    assert "Checking every suite" in words(web.get("/p/default/"))
    assert "Nothing got worse" in words(web.get("/p/default/?patient=1"))

    with django_assert_max_num_queries(14):
        assert "1–20 of 25 suites" in words(web.get("/p/default/"))


def test_wrong_references_are_listed_until_they_are_fixed(make_echo_suite, play, model_server, web):
    references = {"wrong": "Sydney", "hard": "42", "easy": "1", "fair": "2"}
    said = {
        "large": {"wrong": "Canberra", "hard": "40", "easy": "1", "fair": "2"},
        "medium": {"wrong": "canberra.", "hard": "41", "easy": "1", "fair": "2"},
        "small": {"wrong": "Sydney", "hard": "7", "easy": "0", "fair": "0"},
    }
    model_server.respond = lambda request: said[request.json["model"]][request.prompt]
    cases = [{"name": name, "q": name, "a": a} for name, a in references.items()]
    suite = None
    for model in said:
        parts = {"target": model_server.target(model=model), "metrics": [metric()]}
        suite = make_echo_suite(cases, existing=suite, prompt="${{q}}", **parts)
        play(suite)

    wrong, hard = suspects(recent_runs(suite)).cases

    assert (wrong.name, wrong.reason, wrong.reference) == ("wrong", "agreed", "Sydney")
    assert (hard.name, hard.reason, hard.failed, hard.results) == ("hard", "always_failed", 3, 3)
    number = Case.objects.get(name="wrong").number
    assert f"/datasets/{suite.dataset_id}/cases/{number}/" in web.get(trends_of(suite)).text
    cases[0]["a"] = "Canberra"
    make_echo_suite(cases, existing=Suite.objects.get(), prompt="${{q}}", **parts)
    assert [each.name for each in suspects(recent_runs(suite)).cases] == ["hard"]
