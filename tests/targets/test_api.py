import pytest

from evalsite.accounts.models import AuditEntry
from tests.fixtures.model_server import Answer

TARGETS = "/api/v1/targets"
URL = "http://127.0.0.1:8000/v1"
KEY = "planted-api-key"

CORE_LISTS = {
    "/openai/deployments": [
        {"id": "gpt", "pricing": {"unit": "token", "prompt": "0.000002", "completion": "0.00001"}}
    ],
    "/openai/applications": [{"id": "applications/public/my%20app", "display_version": "1.2"}],
    "/openai/toolsets": [{"id": "git", "description": "Git tools"}],
}


def create(api, **body):
    response = api.post(TARGETS, body)
    assert response.status_code == 201, response.json()
    return f"{TARGETS}/{response.json()['id']}"


def problems(response):
    assert response.status_code == 400
    return {each["path"]: each["message"] for each in response.json()["error"]["problems"]}


def serve_core(server):
    server.respond = lambda r: {"data": CORE_LISTS[r.path]} if r.method == "GET" else None


def test_a_target_reads_back_as_written_and_survives_a_round_trip(api):
    written = {
        "name": "support",
        "kind": "agent",
        "version": "2",
        "protocol": "responses",
        "other_protocols": ["chat"],
        "url": URL,
        "headers": {"X-Team": "blue"},
        "params": {"z": 1, "a": None},
        "price": {"input": 1.0, "output": 2.0, "cached_input": None},
        "limits": {"concurrency": 4, "requests_per_minute": None},
    }
    address = create(api, **written, api_key=KEY)

    read = api.get(address).json()
    again = api.put(address, read).json()

    assert {key: read[key] for key in written} == written
    assert read["has_api_key"] and "api_key" not in read
    assert again == read


def test_a_patch_changes_only_what_it_names(api):
    address = create(api, url=URL, model="small", params={"temperature": 0}, api_key=KEY)

    changed = api.patch(address, {"version": "2"}).json()
    assert (changed["name"], changed["params"], changed["has_api_key"]) == (
        "small",
        {"temperature": 0},
        True,
    )
    assert not api.patch(address, {"api_key": None}).json()["has_api_key"]
    assert api.patch(address, {"protocol": "mcp"}).json()["kind"] == "toolset"
    assert not api.patch(address, {"forward_token": True}).json()["forward_token"]
    changes = AuditEntry.objects.filter(object_type="target", action="update").order_by("pk")
    assert [entry.details["changed"] for entry in changes] == [
        ["version"],
        ["api_key"],
        ["protocol"],
    ]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"name": "taken"}, "name"),
        ({"name": "x" * 201}, "name"),
        ({"modle": "x"}, "modle"),
        ({"price": {"input": -1, "output": 0}}, "price.input"),
        ({"limits": {"concurrency": 0}}, "limits.concurrency"),
        ({"api_key": "line\nbreak"}, "api_key"),
        ({"api_key_env": "HOME"}, "api_key_env"),
        ({"protocol": "mcp", "url": "", "command": ["true"]}, "command"),
    ],
)
def test_a_mistake_is_refused_with_its_place(api, body, path):
    create(api, name="taken", url=URL)

    assert list(problems(api.post(TARGETS, {"url": URL, **body}))) == [path]
    assert api.get(TARGETS).json()["count"] == 1


@pytest.mark.parametrize(
    ("preset", "given", "url"),
    [
        ("anthropic", None, "https://api.anthropic.com/v1"),
        ("azure", "https://openai.example/", "https://openai.example/openai/v1"),
        ("azure", "https://r.example/openai/deployments/d?api-version=1", None),
        ("dial", "https://core.example", "https://core.example/openai/deployments/my%20model"),
    ],
)
def test_a_preset_fills_in_the_rest(api, preset, given, url):
    address = create(api, preset=preset, model="my model", **({"url": given} if given else {}))

    target = api.get(address).json()

    assert target["url"] == (url or given)
    assert target["protocol"] == "messages" or target["api_key_header"].lower() == "api-key"


def test_a_suites_own_target_is_listed_apart_and_changed_only_through_the_suite(api, make_suite):
    suite = make_suite(target={"url": URL, "model": "inline"})
    address = f"{TARGETS}/{suite.targets[0].pk}"

    assert [api.get(TARGETS + query).json()["count"] for query in ("", "?private=true")] == [0, 1]
    assert api.patch(address, {"model": "x"}).status_code == 409
    assert f"suite '{suite.name}'" in api.delete(address).json()["error"]["message"]


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_a_connection_test_proves_the_key_with_a_capped_call(api, model_server, protocol):
    model_server.key = KEY
    target = model_server.target(protocol=protocol)

    failed = api.post(f"{TARGETS}/test", {**target, "api_key": "a-wrong-key"}).json()
    passed = api.post(f"{create(api, **target, api_key=KEY)}/test").json()

    assert (failed["ok"], failed["cause"], failed["status"]) == (False, "auth", 401)
    assert (passed["ok"], passed["message"]) == (True, "It answered: Say hello.")
    assert 16 in model_server.requests[-1].json.values()


def test_a_connection_test_suits_reasoning_models_embeddings_and_services(api, model_server):
    def check(**fields):
        return api.post(f"{TARGETS}/test", model_server.target(**fields)).json()

    model_server.queue(Answer(status=400, text="Use 'max_completion_tokens' instead."))
    assert check()["ok"] and "max_tokens" not in model_server.requests[-1].json
    assert "64 numbers" in check(model="my-embedder")["message"]
    model_server.queue(Answer(status=405), Answer(status=401))
    assert [check(protocol="http")["ok"] for _ in range(2)] == [True, False]


def test_a_toolsets_tools(api, mcp_server):
    address = create(api, **mcp_server.target())

    assert "add, weather" in api.post(f"{address}/test").json()["message"]
    assert api.get(f"{address}/tools").json()["results"][0]["input_schema"]["required"] == [
        "a",
        "b",
    ]


def test_models_are_discovered_over_several_pages(api, model_server):
    model_server.queue(
        {"data": [{"id": "b"}, {"no": "id"}], "has_more": True, "last_id": "b"},
        {"data": [{"id": "a"}]},
    )
    address = create(api, **model_server.target(protocol="messages"))

    found = api.get(f"{address}/deployments").json()["results"]

    assert [each["target"]["model"] for each in found] == ["a", "b"]
    assert model_server.requests[1].target == "/v1/models?after_id=b"


def test_dial_cores_deployments_become_targets_with_the_same_key(api, model_server):
    model_server.key = KEY
    serve_core(model_server)
    address = create(api, preset="dial", name="core", url=model_server.origin, api_key=KEY)
    ids = [each["id"] for each in api.get(f"{address}/deployments").json()["results"]]

    assert problems(api.post(f"{address}/deployments", {"ids": [*ids, "unlisted"]}))
    app, toolset, model = api.post(f"{address}/deployments", {"ids": ids}).json()["results"]

    assert (app["kind"], app["version"], toolset["protocol"]) == ("application", "1.2", "mcp")
    assert toolset["url"] == f"{model_server.origin}/v1/toolset/git/mcp"
    assert (model["price"]["input"], model["price"]["output"]) == (2, 10)
    assert api.post(f"{TARGETS}/{app['id']}/test").json()["ok"]
    request = model_server.requests[-1]
    assert request.path == "/openai/deployments/applications/public/my%20app/chat/completions"
    assert request.headers["Api-Key"] == KEY


def test_a_variable_for_one_deployment_is_not_sent_to_the_rest_of_core(
    api, model_server, monkeypatch
):
    url = f"{model_server.origin}/openai/deployments/gpt"
    monkeypatch.setenv("CORE_KEY", KEY)
    monkeypatch.setenv("EVALSITE_TARGET_VARIABLES", f"default:CORE_KEY={url}")

    assert problems(api.get(f"{create(api, url=url, api_key_env='CORE_KEY')}/deployments"))
    assert model_server.requests == []
