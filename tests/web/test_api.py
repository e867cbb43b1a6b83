"""What holds for every route of the API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection
from django.db.backends.utils import CursorWrapper
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema
from rest_framework.test import APIClient

from evalsite.targets import services
from evalsite.web.api.schema import query_parameters
from evalsite.web.api.views import Route

TARGETS = "/api/v1/targets"


def add(api, name, **fields):
    made = api.post(TARGETS, {"name": name, "url": "http://127.0.0.1/v1", **fields})
    return f"{TARGETS}/{made.json()['id']}"


def names(reply):
    return [each["name"] for each in reply.json()["results"]]


def test_lists_are_paged_ordered_filtered_and_searched(api):
    for name in ("beta", "alpha", "gamma"):
        add(api, name, protocol="http" if name == "gamma" else "chat")

    first = api.get(f"{TARGETS}/?page_size=2&ordering=-name")

    assert list(first.json()) == ["count", "next", "previous", "results"]
    assert (first.json()["count"], names(first)) == (3, ["gamma", "beta"])
    assert names(api.get(first.json()["next"])) == ["alpha"]
    assert names(api.get(f"{TARGETS}?protocol=chat")) == ["alpha", "beta"]
    assert names(api.get(f"{TARGETS}?search=AMM")) == ["gamma"]


@pytest.mark.parametrize(
    ("method", "url", "body", "status", "code", "path"),
    [
        ("GET", "/api/v1/nothing", "", 404, "not_found", None),
        ("GET", f"{TARGETS}/no-id", "", 404, "not_found", None),
        ("GET", f"{TARGETS}?page=9", "", 404, "not_found", None),
        ("GET", f"{TARGETS}?ordering=secret", "", 400, "invalid", "ordering"),
        ("GET", f"{TARGETS}?protocol=smoke", "", 400, "invalid", "protocol"),
        ("GET", f"{TARGETS}?search=%00", "", 400, "invalid", None),
        ("GET", f"{TARGETS}?protocol=chat&protocol=http", "", 400, "invalid", "protocol"),
        ("POST", f"{TARGETS}?dry_run=1", '{"url": "http://a/v1"}', 400, "invalid", "dry_run"),
        ("GET", "/api/v1/schema?formt=json", "", 400, "invalid", "formt"),
        ("PUT", TARGETS, "{}", 405, "method_not_allowed", None),
        ("POST", TARGETS, "{", 400, "invalid", ""),
        ("POST", TARGETS, "[]", 400, "invalid", ""),
        ("POST", TARGETS, '{"price": {"input": NaN}}', 400, "invalid", ""),
        ("POST", TARGETS, "[" * 100_000, 400, "invalid", ""),
        ("POST", TARGETS, '{"modle": "a"}', 400, "invalid", "modle"),
        ("POST", TARGETS, '{"price": {"input": "x", "output": 1}}', 400, "invalid", "price.input"),
        ("POST", TARGETS, " " * 6_000_001, 413, "too_large", None),
        ("POST", TARGETS, "," * 5_000_001, 413, "too_large", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_refusal_has_one_shape(api, settings, method, url, body, status, code, path):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 6_000_000

    reply = api.generic(method, url, body, "application/json")

    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (status, code)
    assert list(error) == ["code", "message", "problems"]
    assert path is None or [each["path"] for each in error["problems"]] == [path]


def test_an_unknown_query_parameter_is_refused_with_the_near_one(api):
    near, far = (api.get(f"/api/v1/runs?{name}=failed").json() for name in ("staus", "xyz"))

    assert near["error"]["message"] == "staus: Unknown query parameter. Did you mean 'status'?"
    assert "This route takes: project, " in far["error"]["message"]
    assert api.get("/api/v1/me?project=default").status_code == 200
    assert api.head("/api/v1/runs?status=failed").status_code == 200


def test_every_route_takes_the_parameters_that_the_schema_lists():
    generator = SchemaGenerator()
    paths = generator.get_schema(public=True)["paths"]

    for path, _, method, callback in generator.endpoints:
        assert issubclass(callback.cls, Route) or "swagger" in path, path
        shown = paths.get(path.replace("{pk}", "{id}"), {}).get(method.lower())
        if shown is None:
            assert path in ("/api/v1/schema", "/swagger-ui.html")
            continue
        listed = {each["name"] for each in shown.get("parameters", []) if each["in"] == "query"}
        assert set(query_parameters(callback, method)) == listed, (method, path)


def test_an_empty_key_does_not_fall_back_on_the_session(web):
    for headers in ({"Api-Key": ""}, {"Authorization": "Bearer "}):
        assert web.get("/api/v1/me", headers=headers).status_code == 401


def test_a_missing_key_and_a_fault_of_ours_have_that_shape_too(api, monkeypatch):
    anonymous = APIClient().get(TARGETS)
    monkeypatch.setattr(services, "save_target", lambda *_, **__: 1 / 0)
    api.raise_request_exception = False

    failed = api.post(TARGETS, {"url": "http://127.0.0.1/v1"})

    assert (anonymous.status_code, anonymous.json()["error"]["code"]) == (401, "not_authenticated")
    assert anonymous["WWW-Authenticate"].startswith("Bearer")
    assert (failed.status_code, failed.json()["error"]["code"]) == (500, "server_error")
    assert "division" not in failed.text


@pytest.mark.parametrize(
    ("collection", "body"),
    [
        ("targets", {"url": "http://127.0.0.1/v1"}),
        ("datasets", {}),
        ("suites", {}),
        ("evaluators", {"prompt": "Is it kind?"}),
    ],
)
def test_a_stale_tag_changes_and_deletes_nothing(api, collection, body):
    made = api.post(f"/api/v1/{collection}", {"name": "first", **body})
    url = f"/api/v1/{collection}/{made.json()['id']}"
    read = {"If-Match": api.get(url)["ETag"]}

    changed = api.patch(url, {"name": "second"}, headers=read)
    late = api.patch(url, {"name": "third"}, headers=read)

    assert (late.status_code, late.json()["error"]["code"]) == (412, "precondition_failed")
    assert api.delete(url, headers=read).status_code == 412
    assert (api.get(url).json()["name"], api.get(url)["ETag"]) == ("second", changed["ETag"])
    assert api.delete(url, headers={"If-Match": f"W/{changed['ETag']}"}).status_code == 204


def test_of_writers_who_read_the_same_version_one_wins(transactional_db, api_as):
    writers = [api_as("editor") for _ in range(4)]
    url = add(writers[0], "contested")
    read = {"If-Match": writers[0].get(url)["ETag"]}

    def write(number):
        try:
            return writers[number].patch(url, {"version": str(number)}, headers=read).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(len(writers)) as pool:
        assert sorted(pool.map(write, range(len(writers)))) == [200, 412, 412, 412]


def test_the_schema_comes_as_json_on_request(client, db):
    assert client.get("/api/v1/schema?format=json").json()["info"]["title"] == "evalsite"


def test_the_schema_is_valid_and_has_no_warnings(capsys):
    GENERATOR_STATS.reset()

    schema = SchemaGenerator().get_schema(public=True)

    validate_schema(schema)
    assert not GENERATOR_STATS, capsys.readouterr().err
    operations = [each for path in schema["paths"].values() for each in path.values()]
    assert all("4XX" in each["responses"] for each in operations)


def test_health_needs_no_key_and_readiness_needs_the_database(db, client, monkeypatch):
    def statuses():
        paths = ("/api/v1/health", "/api/v1/health/ready?_=17", "/api/v1/health/live?t=1&t=2")
        return [(each.status_code, each.json()["status"]) for each in map(client.get, paths)]

    def fail(*_):
        raise OperationalError("The server closed the connection.")

    assert statuses() == [(200, "up")] * 3
    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "execute", fail)
        assert statuses() == [(503, "down"), (503, "down"), (200, "up")]


def test_every_reply_forbids_foreign_and_inline_scripts(web):
    for url in ("/sign-in/", "/p/default/suites/", "/nothing", TARGETS, "/swagger-ui.html"):
        headers = web.get(url).headers
        assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_body_may_name_a_suite_or_a_target(api, api_as, other_project):
    add(api, "judge")
    suite = api.post("/api/v1/suites", {"name": "capitals"}).json()
    evaluator = {"name": "tone", "prompt": "Is it polite?", "judge": "judge"}

    config = api.post(
        "/api/v1/run-configs", {"name": "c", "suite": "capitals", "targets": ["judge"]}
    )

    assert config.json()["suite"] == suite["id"]
    assert [api.post("/api/v1/evaluators", evaluator).json()["judge"]] == config.json()["targets"]
    refusal = api_as("editor", other_project).post("/api/v1/evaluators", evaluator).json()
    assert refusal["error"]["message"] == "judge: There is no target 'judge'."
