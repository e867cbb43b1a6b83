"""The metrics service's routes, its token and its own judges."""

import subprocess
import sys

import httpx
import pytest

from evalsite.core.metrics import catalog
from evalsite.core.metrics.schemas import schema_mistake
from evalsite.errors import InvalidInput
from metrics.service import app
from metrics.service.judges import Judges
from tests.metrics.conftest import TOKEN, InProcessService
from tests.metrics.judged_cases import CASES
from tests.metrics.test_vectors import VECTORS

REGEX = {"metric_name": "regex_match", "config": {"pattern": "Li.a"}, "input": {"actual": "Lima"}}
JUDGED = {"metric_name": "llm_judge", "config": {"prompt": "Kind?"}, "input": {"actual_output": ""}}
SCHEMAS = ("config_schema", "input_schema", "output_schema")


def listed(service):
    return {each["name"]: each for each in service.request("GET", "/metrics").json()["metrics"]}


def test_the_catalog_lists_all_22_in_the_protocols_form(service):
    metrics, specified = listed(service), {*CASES, *(each["metric"] for each in VECTORS)}

    assert len(specified) == 22
    assert specified <= metrics.keys()
    for each in metrics.values():
        assert each.keys() == {"name", "display_name", "description", *SCHEMAS}
        assert each["description"]
        assert [schema_mistake(each[key]) for key in SCHEMAS] == [None] * 3


def test_an_evaluation_has_the_protocols_form(service):
    assert service.request("POST", "/evaluate", json=REGEX).json() == {
        "metric_name": "regex_match",
        "output": {"regex_match": {"type": "value", "value": 1.0, "details": {}}},
    }


@pytest.mark.parametrize(
    ("body", "place", "kind"),
    [
        ({"metric_name": "regex_match"}, ["input"], "missing"),
        (REGEX | {"input": {}}, ["input", "actual"], "missing"),
        (REGEX | {"input": {"actual": 1}}, ["input", "actual"], "value_error"),
        (REGEX | {"config": {}}, ["config", "pattern"], "missing"),
        (REGEX | {"config": {"pattern": "", "flag": 1}}, ["config", "flag"], "extra_forbidden"),
        (REGEX | {"metric_name": "regex"}, ["metric_name"], "value_error"),
        (JUDGED, ["config", "model"], "value_error"),
        ([], [], "value_error"),
    ],
)
def test_a_bad_request_names_its_place(service, body, place, kind):
    response = service.request("POST", "/evaluate", json=body)

    (problem,) = response.json()["detail"]
    assert (response.status_code, problem["loc"], problem["type"]) == (422, ["body", *place], kind)


def test_a_body_that_is_too_large_or_not_json_is_refused(service, monkeypatch):
    monkeypatch.setattr(app, "MAX_BODY_MB", 1)

    assert service.request("POST", "/evaluate", content=b" " * (2**20 + 1)).status_code == 413
    assert service.request("POST", "/evaluate", content=b"{").status_code == 422


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1]])
def test_only_the_health_check_and_the_docs_are_open(service, token):
    assert service.request("GET", "/metrics", token=token).status_code == 401
    assert service.request("POST", "/evaluate", json=REGEX, token=token).status_code == 401
    assert service.request("GET", "/health", token=token).json() == {"status": "ok"}
    for path in ("/docs", "/docs.js", "/openapi.json", "/swagger/swagger-ui.css"):
        assert service.request("GET", path, token=token).status_code == 200


@pytest.mark.parametrize(("flags", "status"), [([], 401), (["--no-token"], 200)])
def test_the_command_makes_a_token_unless_it_is_told_not_to(monkeypatch, tmp_path, flags, status):
    monkeypatch.delenv("EVALSITE_METRICS_TOKEN", raising=False)
    (judges := tmp_path / "judges.yaml").write_text("judges: []")
    command = [sys.executable, "-m", "evalsite", "metrics-service", "--port", "0", *flags]
    with subprocess.Popen([*command, "--judges", judges], stdout=subprocess.PIPE, text=True) as run:
        try:
            url = f"{run.stdout.readline().split()[-1]}/metrics"
            assert httpx.get(url, timeout=60).status_code == status
            if not flags:
                token = run.stdout.readline().removeprefix("Token: ").strip()
                assert httpx.get(url, headers={"Api-Key": token}, timeout=60).status_code == 200
        finally:
            run.kill()


def test_alone_it_uses_the_judges_of_its_own_file(tmp_path, judge_server, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-judges-key")
    judge_server.key = "the-judges-key"
    (path := tmp_path / "judges.yaml").write_text(f"""
        default: large
        judges:
          - {{url: "{judge_server.url}", model: small, api_key_env: JUDGE_KEY}}
          - {{url: "{judge_server.url}", model: large, api_key_env: JUDGE_KEY}}
    """)
    service = InProcessService(judges=Judges.from_file(path))

    for config in ({"prompt": "Kind?"}, {"prompt": "Kind?", "model": "small"}):
        assert service.evaluate("llm_judge", config, actual_output="Hi") == {"passed": 1}

    assert [each.json["model"] for each in judge_server.requests] == ["large", "small"]
    model = listed(service)["ragas.faithfulness"]["config_schema"]["properties"]["model"]
    assert (model["enum"], model["default"]) == (["small", "large"], "large")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("judge: []", "unknown field `judge`"),
        ("judges: [", "judges.yaml: while parsing"),
        ("default: gone", "not among the judges"),
        ("judges: [{url: 'http://127.0.0.1/v1', model: m, api_key_env: UNSET_KEY}]", "not set"),
    ],
)
def test_a_mistaken_file_of_judges_is_refused(tmp_path, text, cause):
    (path := tmp_path / "judges.yaml").write_text(text)

    with pytest.raises(InvalidInput, match=cause):
        Judges.from_file(path)


def test_a_request_cannot_borrow_a_variable_of_the_service(service, judge_server, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-services-own")
    judge = {"target": judge_server.target(api_key_env="JUDGE_KEY")}

    service.request("POST", "/evaluate", json=JUDGED | {"judge": judge})

    assert "authorization" not in judge_server.requests[0].headers


def test_a_credential_that_the_judge_repeats_is_not_passed_on(service, judge_server):
    from tests.fixtures.model_server import Answer

    judge_server.queue(Answer("Bad key: sk-planted-secret", status=401))
    judge = {"target": judge_server.target(), "credential": "sk-planted-secret"}

    response = service.request("POST", "/evaluate", json=JUDGED | {"judge": judge})

    assert "401" in response.text
    assert "sk-planted-secret" not in response.text


def test_without_the_extra_a_metric_is_listed_and_says_how_to_install_it(service, monkeypatch):
    monkeypatch.setattr(catalog, "find_spec", lambda _: None)
    id, hint = "ragas.faithfulness", "pip install 'deepeval"

    assert hint in listed(service)[id]["description"]
    assert hint in service.evaluate(id, **CASES[id].inputs)["score"]


def test_an_entry_point_adds_a_metric(plugin, service):
    assert listed(service)["brevity"]["config_schema"]["properties"]["max_words"]["default"] == 50
    assert service.evaluate("brevity", {"max_words": 1}, actual="two words") == {"brief": 0}


IMPORT_THE_CORE = """
import pkgutil, sys
from importlib import import_module
from django import setup
setup()
import_module("evalsite.urls")
for each in pkgutil.walk_packages(import_module("metrics").__path__, "metrics."):
    if not each.name.startswith("evalsite.core.metrics.libraries.adapters."):
        import_module(each.name)
import_module("runs.engine.local")
import_module("metrics.listing").local_entries()
print(*{"deepeval", "ragas", "aidial_rag_eval", "spacy", "langchain_core"} & sys.modules.keys())
"""


def test_importing_the_core_loads_no_judge_library():
    loaded = subprocess.check_output([sys.executable, "-c", IMPORT_THE_CORE], text=True)

    assert loaded.split() == []
