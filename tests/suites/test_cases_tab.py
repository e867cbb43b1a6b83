"""Private cases and public datasets, and the run condition."""

import pytest

from datasets.models import Dataset
from runs.services import RunOptions, create_run
from suites.models import Suite
from suites.services import cases as case_services
from suites.services import suite_document

SHARED = [{"country": "Chile", "capital": "Santiago"}]


def tab(suite, ending=""):
    return f"/p/default/suites/{suite.pk}/cases/{ending}"


def countries(dataset):
    return [case.data["country"] for case in dataset.cases_at()]


def test_a_first_case_has_the_fields_that_the_request_reads(web, make_suite):
    suite = make_suite(cases=None, prompt="${{q}} ${{n|integer}}", metrics=[])
    assert "No dataset linked" in web.get(tab(suite)).text

    web.post(tab(suite, "start/"))

    dataset = Suite.objects.get().dataset
    assert [(f.name, f.type) for f in dataset.fields] == [("q", "string"), ("n", "integer")]
    assert (dataset.private, dataset.case_count) == (True, 1)


def test_attaching_warns_previews_and_removes_the_private_cases(web, make_suite, make_dataset):
    suite, shared = make_suite(), make_dataset(SHARED)

    assert "permanently removes all test cases" in web.get(tab(suite, "attach/")).text
    assert "Santiago" in web.get(tab(suite, f"attach/preview/?dataset={shared.pk}")).text
    web.post(tab(suite, "attach/"), {"dataset": shared.pk})

    assert list(Dataset.objects.all()) == [shared] == [Suite.objects.get().dataset]
    page = web.get(tab(suite)).text
    assert "Edit on Dataset page" in page and 'class="cell"' not in page


def test_the_private_cases_can_be_saved_first(web, make_suite, make_dataset):
    suite, shared = make_suite(), make_dataset(SHARED)
    answers = {"dataset": shared.pk, "keep": "on"}

    refused = web.post(tab(suite, "attach/"), answers | {"name": shared.name})
    assert "already" in refused.text and Suite.objects.get().dataset == suite.dataset
    web.post(tab(suite, "attach/"), answers | {"name": "kept"})

    assert countries(Dataset.objects.get(name="kept", private=False)) == ["France", "Peru"]
    assert Suite.objects.get().dataset == shared


def test_a_failed_attach_loses_nothing(make_suite, make_dataset, monkeypatch):
    suite, shared, discard = make_suite(), make_dataset(SHARED), case_services.discard

    def fail_late(*parts, **options):
        discard(*parts, **options)
        raise OSError("The database went away")

    monkeypatch.setattr(case_services, "discard", fail_late)
    with pytest.raises(OSError, match="went away"):
        case_services.attach_dataset(suite, shared, actor="tests")

    assert countries(Suite.objects.get().dataset) == ["France", "Peru"]


def test_another_suites_private_cases_cannot_be_attached(web, make_suite):
    suite, other = make_suite(), make_suite(name="other")

    web.post(tab(suite, "attach/"), {"dataset": other.dataset.pk})

    assert Suite.objects.get(pk=suite.pk).dataset == suite.dataset


@pytest.mark.parametrize(("choice", "kept"), [("keep", ["Chile"]), ("empty", [])])
def test_detaching_leaves_the_dataset_unchanged(web, make_suite, make_dataset, choice, kept):
    shared = make_dataset(SHARED)

    web.post(tab(make_suite(dataset=shared.name), "detach/"), {"cases": choice})

    own = Suite.objects.get().dataset
    assert (own.private, own.fields, countries(own)) == (True, shared.fields, kept)
    assert countries(shared) == ["Chile"]


def test_published_cases_stay_linked_and_outlive_the_suite(web, make_suite):
    suite = make_suite()

    web.post(tab(suite, "publish/"), {"name": "places"})
    assert Suite.objects.get().dataset.name == "places"
    web.post(f"/p/default/suites/{suite.pk}/delete/")

    assert not Suite.objects.exists()
    assert countries(Dataset.objects.get(private=False)) == ["France", "Peru"]


def test_chips_select_the_same_cases_in_the_grid_and_the_run(web, make_suite):
    cases = [
        {"name": f"c{n}", "country": "a", "capital": "b", "n": n, "tags": [f"T{n % 2}"]}
        for n in range(12)
    ]
    suite = make_suite(cases=cases)
    either = {"field": ["n", "n"], "op": ["lt", "gt"], "value": ["2", "9"], "join": "any"}

    web.post(tab(suite, "condition/"), either | {"apply": 1})
    web.post(
        tab(suite, "condition/"), {"field": "tags", "op": "contains", "value": "t1", "apply": 1}
    )
    page = web.get(tab(suite, "?included=1"))

    suite.refresh_from_db()
    assert suite_document(suite)["filter"] == [
        {"any": [{"field": "n", "op": "lt", "value": 2}, {"field": "n", "op": "gt", "value": 9}]},
        {"field": "tags", "op": "contains", "value": "t1"},
    ]
    assert [row.record.name for row in page.context["grid"].rows] == ["c1", "c11"]
    assert "2 of 12 included" in page.text
    assert create_run(suite, RunOptions(), actor="tests").cases_selected == 2


def test_a_chip_is_edited_refused_and_removed(web, make_suite):
    suite = make_suite(
        cases=[{"country": "a", "capital": "b", "n": 1}], filter={"field": "n", "value": 1}
    )

    def chip(ending):
        ((key, _),) = web.get(tab(suite)).context["chips"]
        return tab(suite, f"{ending}?chip={key}")

    test, stale = {"field": "n", "op": "in", "apply": 1}, chip("condition/remove/")
    assert "only with a number" in web.post(chip("condition/"), test | {"value": "1, x"}).text
    web.post(chip("condition/"), test | {"value": "2, 3"})
    web.post(stale)
    assert "n is one of 2, 3" in web.get(tab(suite)).text

    web.post(chip("condition/remove/"))
    assert Suite.objects.get().spec.filter is None
