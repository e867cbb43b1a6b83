"""A downloaded suite runs in an empty installation, and changes nothing at home."""

import pytest

from evalsite.accounts.models import Project
from evalsite.core.targets.spec import TargetSpec
from evalsite.targets.models import Target
from evalsite.targets.services import save_target
from metrics.evaluators import save_evaluator
from suites.models import Suite
from suites.services import delete_suite, duplicate_suite, freeze, load_suite_file, update_suite
from suites.services.saving import state_of
from suites.services.transfer import suite_file
from tests.fixtures.suites import add_target

URL = "http://127.0.0.1:9/v1"


def judged(name, **config):
    return {"name": name, "type": "llm_judge", "config": {"prompt": "Good?", **config}}


@pytest.fixture
def load(tmp_path):
    def load(project, text, **options):
        (tmp_path / "suite.yaml").write_text(text)
        return load_suite_file(project, tmp_path / "suite.yaml", actor="tests", **options)

    return load


@pytest.fixture
def shared(project, make_suite, make_dataset):
    """A suite of which every part is the project's."""
    keyed = TargetSpec(name="small", url=URL, model="s")
    save_target(project, keyed, credential="hunter2", actor="tests")
    critic, _, _ = (add_target(project, {"name": n, "url": URL, "model": n * 2}) for n in "abc")
    add_target(project, {"name": "bot", "url": URL, "kind": "agent"})
    values = {"name": "polite", "prompt": "Polite?", "judge": critic}
    save_evaluator(project, values | {"required_inputs": ["expected_output"]}, actor="tests")
    dataset = make_dataset([{"country": "Peru", "expected": "Lima"}])
    metrics = [
        {"evaluator": "polite"},
        {"name": "other judge", "evaluator": "polite", "config": {"model": "b"}},
        judged("named", model="b"),
        judged("default"),
    ]
    parts = {"target": "small", "judge": "c", "agents": ["bot"], "dataset": dataset.name}
    return make_suite(**parts, metrics=metrics)


def test_it_runs_in_an_empty_project_with_the_same_metrics(shared, load):
    text = suite_file(shared, standalone=True)

    away, warnings = load(Project.objects.create(name="away"), text)
    count = Target.objects.count()
    again, _ = load(away.project, text)

    assert "hunter2" not in text
    assert [m.judge.spec.model for m in freeze(away).metrics] == ["aa", "bb", "bb", "cc"]
    assert [m.version for m in freeze(away).metrics] == [m.version for m in freeze(shared).metrics]
    assert warnings == ["The agent 'bot' is not linked. There is no target 'bot'."]
    assert (state_of(again), Target.objects.count()) == (state_of(away), count)


@pytest.mark.parametrize("standalone", [False, True])
def test_at_home_it_changes_nothing(shared, project, load, standalone):
    before = state_of(shared)

    suite, warnings = load(project, suite_file(shared, standalone=standalone))

    assert (state_of(suite), warnings) == (before, [])


@pytest.mark.parametrize(
    ("old", "new", "detached"),
    [
        ("Capital of", "Seat of", []),
        ("model: s\n", "model: t\n", ["target 'small'"]),
        ("Lima", "Cusco", ["dataset"]),
        ("Polite?", "Kind?", ["evaluator 'polite'"]),
    ],
)
def test_at_home_only_what_was_edited_becomes_its_own(shared, project, load, old, new, detached):
    text = suite_file(shared, standalone=True).replace(old, new, 1)

    suite, warnings = load(project, text, overwrite=True)

    assert len(warnings) == len(detached)
    assert all(f"the shared {each}" in warnings[0] for each in detached)
    assert Target.objects.filter(private=True).count() == (old == "model: s\n")
    assert suite.dataset.private == (old == "Lima")


@pytest.mark.parametrize(
    "case",
    [
        {"$data": {"name": "Ann"}, "country": "Peru"},
        {"$data": {"turns": 3, "name": None}, "country": "Peru"},
        {"country": "no", "big": 1e22, "small": 1e-7, "whole": 1.0, "date": "2026-01-02"},
        {"$data": {"name": "Ann"}, "turns": [{"country": "Peru"}, {"country": "1_000"}]},
    ],
)
def test_an_untouched_download_is_the_same_suite(make_suite, make_dataset, project, load, case):
    suite = make_suite(
        cases=[case],
        metrics=[],
        requests=[{"body": {"messages": [{"role": "user", "content": "a"}], "n": 1e22}}],
    )
    suite.dataset.cases_at().update(
        data=dict(reversed(suite.dataset.cases_at().get().data.items()))
    )
    before = state_of(suite)

    assert state_of(load(project, suite_file(suite))[0]) == before


def test_a_metrics_own_judge_is_copied_and_deleted_with_it(make_suite, api):
    suite = make_suite(target=None, metrics=[judged("own", model={"url": URL, "model": "big"})])

    copy = duplicate_suite(suite, actor="tests")
    api.patch(f"/api/v1/suites/{copy.pk}", {"description": "Kept"})
    delete_suite(suite, actor="tests")

    (metric,) = api.get(f"/api/v1/suites/{copy.pk}").json()["metrics"]
    assert metric["config"]["model"] == {"url": URL, "model": "big"}
    assert Target.objects.count() == 1
    update_suite(Suite.objects.get(), actor="tests", metrics=[])
    assert not Target.objects.exists()
