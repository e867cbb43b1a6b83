from html import unescape

import pytest
from django.contrib.auth.models import User

from evalsite.accounts.scope import Caller
from evalsite.core.targets.presets import PRESETS
from evalsite.targets.models import Target, VariableGrant
from evalsite.targets.services import save_target
from metrics.evaluators import save_evaluator
from tests.fixtures.model_server import Answer
from tests.targets.calling import spec_of

PAGES = "/p/default/targets/"
URL = "http://127.0.0.1:8000/v1"
KEY = "planted-page-key"


def stored(project, key=KEY, **fields):
    spec = spec_of(**{"name": "model", "url": URL, **fields})
    return save_target(project, spec, credential=key, actor="tests")


def form_values(response):
    """What a browser would post for an untouched form."""
    values = {field.name: field.value() for field in response.context["form"]}
    return {name: value for name, value in values.items() if value is not None}


def test_every_preset_has_a_form(web):
    for name, preset in PRESETS.items():
        page = web.get(f"{PAGES}new/?preset={name}")
        assert form_values(page).get("url") == preset.defaults.get("url")


def test_saving_an_untouched_form_changes_nothing(web, project):
    fields = {"kind": "agent", "other_protocols": ["messages"], "headers": {"X-A": "b"}}
    fields |= {"price": {"input": 0.0, "output": 2.5}, "limits": {"concurrency": 3}}
    target = stored(project, model="m", params={"z": 1, "a": 2}, **fields)
    address = f"{PAGES}{target.pk}/edit/"

    assert web.post(address, form_values(web.get(address))).status_code == 302

    again = Target.objects.get()
    assert (again.spec, again.updated_at) == (target.spec, target.updated_at)


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"url": "models.example"}, "url"),
        ({"headers": '{"X-Count": 1}'}, "headers"),
        ({"params": "[1]"}, "params"),
        ({"output": "1"}, "input"),
        ({"concurrency": "9" * 20}, "concurrency"),
        ({"api_key_env": "HOME"}, "api_key_env"),
    ],
)
def test_a_mistake_is_shown_beside_its_field(web, values, field):
    page = web.post(f"{PAGES}new/?preset=compatible", {"url": URL, "protocol": "chat", **values})

    assert list(page.context["form"].errors) == [field]
    assert not Target.objects.exists()


def test_a_draft_with_another_address_is_tested_without_the_stored_key(web, project, model_server):
    target = stored(project, url=model_server.url)
    address = f"{PAGES}{target.pk}/edit/"

    for url in (model_server.url, f"{model_server.origin}/other"):
        web.post(address, {"url": url, "protocol": "chat", "intent": "test"})

    assert [r.headers["Authorization"] for r in model_server.requests] == [f"Bearer {KEY}", None]
    assert Target.objects.get().has_credential


def test_the_user_is_told_when_a_new_address_costs_the_key(web, project):
    address = f"{PAGES}{stored(project).pk}/edit/"

    page = web.post(address, {"url": f"{URL}/other", "protocol": "chat"}, follow=True)

    assert "the stored key was removed" in page.text


def test_discovery_forwards_the_callers_token_once_the_operator_allows_it(
    web, client, project, model_server, monkeypatch
):
    monkeypatch.setattr(
        Caller, "oidc_token", property(lambda _: "own-token", lambda *_: None), raising=False
    )
    target = stored(project, url=model_server.url)
    web.post(f"{PAGES}{target.pk}/discover/")

    client.force_login(User.objects.create_superuser("operator"))
    client.post(f"/admin/targets/target/{target.pk}/change/", {"forward_token": "on"})
    page = web.post(f"{PAGES}{target.pk}/discover/")

    sent = [request.headers["Authorization"] for request in model_server.requests]
    assert sent == [f"Bearer {KEY}", "Bearer own-token"]
    assert "scripted-large" in page.text


def test_the_operator_grants_a_variable_in_the_admin(client, project):
    client.force_login(User.objects.create_superuser("operator"))
    grant = {"project": project.pk, "variable": "MODEL_KEY", "address": f"{URL}/"}

    client.post("/admin/targets/variablegrant/add/", grant)

    assert VariableGrant.objects.get().address == URL
    assert stored(project, key=None, api_key_env="MODEL_KEY").pk


def test_a_suites_target_is_copied_to_the_project_and_bulk_deletion_is_all_or_none(web, make_suite):
    suite = make_suite(target={"url": URL, "model": "inline"})
    own = suite.targets[0]
    assert suite.name in web.get(f"{PAGES}{own.pk}/").text

    for _ in range(2):
        web.post(f"{PAGES}{own.pk}/duplicate/")
    web.post(f"{PAGES}delete/", {"select_all": "1"})
    shared = Target.objects.filter(private=False)
    assert [target.name for target in shared] == ["inline", "inline 2"]

    web.post(f"{PAGES}delete/?private=False", {"select_all": "1"})
    assert list(Target.objects.all()) == [own]


def test_the_list_takes_the_same_queries_however_long_it_is(
    web, project, django_assert_max_num_queries
):
    for number in range(30):
        stored(project, key=None, name=f"<b>model {number}")

    with django_assert_max_num_queries(10):
        page = web.get(PAGES)

    assert "&lt;b&gt;model 29" in page.text


@pytest.mark.parametrize(
    ("status", "title"),
    [
        (200, "Connected"),
        *((status, "The test failed") for status in (401, 404, 410, 500)),
        *((status, "Reached, but not tested") for status in (400, 405, 422)),
    ],
)
def test_only_an_answer_is_called_connected(web, model_server, status, title):
    model_server.queue(Answer("Hm", status=status))
    fields = {"url": model_server.target()["url"], "protocol": "http", "intent": "test"}

    page = web.post("/p/default/targets/new/?preset=http", fields).text

    assert title in page
    assert ("Connected" in page) == (status == 200)


def test_a_judges_page_and_its_refused_delete_name_all_that_use_it(web, project, make_suite):
    judge = stored(project, name="wise")
    make_suite(name="judged", judge="wise")
    save_evaluator(project, {"name": "polite", "prompt": "Polite?", "judge": judge}, actor="ann")
    url = f"/p/default/targets/{judge.pk}/"

    page = unescape(web.get(url).text)
    assert "Suite 'judged'" in page and "Evaluator 'polite'" in page
    refusal = unescape(web.post(url + "delete/", follow=True).text)
    assert "still used by: evaluator 'polite', suite 'judged'." in refusal
