import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from datasets.models import Dataset
from evalsite.targets.models import Target
from suites.models import Suite
from tests.fixtures.suites import CAPITALS

URL = "/api/v1/suites"


def test_a_suite_is_created_read_changed_and_deleted(api, model_server):
    document = {"name": "a", "target": model_server.target(), "cases": CAPITALS}
    created = api.post(URL, document | {"prompt": "${{country}}"})
    url = f"{URL}/{created.json()['id']}"

    assert (created.status_code, created.json()["valid"]) == (201, True)
    assert api.post(URL, document).status_code == 409
    assert api.put(url, read := api.get(url).json()).json() == read

    changed = api.patch(url, {"requests": [{"prompt": "${{city}}"}, {"prompt": "b"}]}).json()
    assert ("prompt" in changed, changed["dataset_id"]) == (False, read["dataset_id"])
    assert [(w["code"], w["path"]) for w in changed["warnings"]] == [
        ("REQUIRED", "requests[0].prompt")
    ]

    assert api.delete(url).status_code == 204
    assert not any(model.objects.exists() for model in (Suite, Dataset, Target))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"name": "a", "promt": "x"}, "Did you mean 'prompt'?"),
        ({"name": "a", "dataset": "cases.csv"}, "Only the local command line"),
        ({"name": "a", "target": "nobody"}, "nobody"),
        ({"name": "a", "metrics": [{"type": "exact"}]}, "exact_match"),
        ({"name": "a", "requests": [{"jsonata": "{"}]}, "JSONata error"),
        ({"name": "a\nb"}, "one line"),
    ],
)
def test_a_mistake_stores_nothing(api, document, cause):
    reply = api.post(URL, document)

    assert (reply.status_code, Suite.objects.count()) == (400, 0)
    assert cause in reply.content.decode()


def test_the_list_filters_by_linked_agent(api, make_suite):
    agent = {"name": "helper", "kind": "agent", "url": "http://127.0.0.1:9/v1"}
    agent_id = api.post("/api/v1/targets", agent).json()["id"]
    make_suite(name="other")
    make_suite(name="linked", agents=["helper"])

    def names(query):
        return [suite["name"] for suite in api.get(f"{URL}?{query}").json()["results"]]

    assert names("") == names("type=DEPLOYMENT") == ["linked", "other"]
    assert names(f"agent_id={agent_id}") == names(f"agentId={agent_id}") == ["linked"]


def test_the_list_takes_the_same_queries_however_long(api, make_suite, django_assert_num_queries):
    make_suite()
    api.get(URL)
    with CaptureQueriesContext(connection) as one:
        api.get(URL)
    count = len(one)
    for name in "abc":
        make_suite(name=name)

    with django_assert_num_queries(count):
        api.get(URL)


def test_a_file_is_uploaded_with_its_cases(api):
    def upload(text, **more):
        files = {
            "file": SimpleUploadedFile("a.yaml", text),
            "cases": SimpleUploadedFile("cases.csv", b"q;a\nWhy?;So\n"),
        }
        return api.post(f"{URL}/upload", files | more, format="multipart")

    refused = upload(b"name: a\ndataset: cases.csv\npromt: x")
    created = upload(b"name: a\ndataset: cases.csv")
    replaced = upload(b"name: a\ndataset: cases.csv\nprompt: x", overwrite=True).json()

    assert refused.status_code == 400 and '"line":3' in refused.content.decode()
    assert upload(b"name: a\ndataset: cases.csv").status_code == 409
    assert (replaced["id"], replaced["prompt"]) == (created.json()["id"], "x")
    assert api.get(f"{URL}/{replaced['id']}/export").json()["cases"][0]["q"] == "Why?"


def test_a_duplicate_has_its_own_cases_and_target(api, make_suite):
    suite = make_suite()

    copy = api.post(f"{URL}/{suite.pk}/duplicate", {}).json()
    original = api.get(f"{URL}/{suite.pk}/export").json()
    api.delete(f"{URL}/{suite.pk}")

    assert api.get(f"{URL}/{copy['id']}/export").json() == original | {"name": "capitals (copy)"}


def test_cases_are_published_detached_and_attached(api, make_suite):
    url = f"{URL}/{make_suite().pk}"

    published = api.post(f"{url}/publish", {"name": "shared"}).json()
    detached = api.post(f"{url}/detach", {}).json()
    attached = api.post(f"{url}/attach", {"dataset": "shared", "save_as": "kept"}).json()

    assert published["dataset_id"] == attached["dataset_id"] != detached["dataset_id"]
    assert Dataset.objects.get(name="kept", private=False).case_count == 2
    assert api.post(f"{url}/publish", {"name": "again"}).status_code == 409


def test_try_out_shows_everything_and_stores_nothing(api, make_suite, model_server):
    cases = [{"name": row["country"], **row} for row in CAPITALS]
    url = f"{URL}/{make_suite(target=model_server.target(), cases=cases).pk}/try-out"
    model_server.queue("Lima")
    before = [model.objects.count() for model in apps.get_models()]

    named = api.post(url, {"case": "Peru"}).json()
    own = api.post(url, {"turns": [{"country": "A"}, {"country": "B"}], "metrics": False}).json()

    assert named["steps"][0]["sent"]["body"] == model_server.requests[0].json
    assert named["scores"][0]["outcome"]["values"] == {"exact_match": 1.0}
    assert [step["columns"]["answer"] for step in own["steps"]] == [
        "Capital of A?",
        "Capital of B?",
    ]
    assert api.post(url, {"case": "Chad"}).status_code == 404
    assert [model.objects.count() for model in apps.get_models()] == before


def test_a_key_is_in_neither_try_out_nor_an_export(api, make_suite, model_server):
    model_server.key = key = "planted-suite-key"
    api.post("/api/v1/targets", model_server.target(api_key=key))
    url = f"{URL}/{make_suite(target='scripted').pk}"

    tried, exported = api.post(f"{url}/try-out", {}), api.get(f"{url}/export?standalone=true")

    assert tried.json()["steps"][0]["status"] == 200
    assert exported.json()["target"]["api_key_env"] == "SCRIPTED_API_KEY"
    assert key.encode() not in tried.content + exported.content
