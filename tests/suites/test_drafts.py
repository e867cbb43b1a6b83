"""A suite is checked, tried and refused without a write to the database or the file store."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.core.files.storage import default_storage
from django.db import connection

from evalsite.errors import InvalidInput
from suites.services import load_suite_file
from suites.services.cases import publish_cases
from suites.services.saving import check_suite_file
from tests.cli.in_process import printed
from tests.fixtures.suites import CAPITALS

URL = "http://127.0.0.1:9/v1"
JUDGED = {"type": "llm_judge", "config": {"prompt": "Right?", "model": {"url": URL, "model": "j"}}}


@contextmanager
def read_only():
    def refuse(execute, sql, *arguments):
        assert not sql.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")), sql
        return execute(sql, *arguments)

    def files():
        return set(Path(default_storage.location).rglob("*"))

    before = files()
    with connection.execute_wrapper(refuse):
        yield
    assert files() == before


@pytest.fixture
def write(tmp_path):
    def write(rows="country,capital\nChile,Santiago\n", **changes):
        document = {
            "name": "capitals",
            "target": {"url": URL, "model": "m", "api_key_env": "DRAFT_KEY"},
            "dataset": "cases.csv",
            "prompt": "Capital of ${{country}}?",
            "metrics": [JUDGED],
        }
        (tmp_path / "cases.csv").write_text(rows)
        (tmp_path / "suite.json").write_text(json.dumps(document | changes, indent=1))
        return tmp_path / "suite.json"

    return write


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"dataset": None, "cases": CAPITALS, "agents": ["nobody"]}, ["is not linked"]),
        ({"prompt": "Of {{country}}?"}, ["is sent as it stands"]),
        ({"prompt": "${{contry}}", "target": "nobody"}, ["nobody", "Did you mean 'country'?"]),
        ({"rows": "country\nPeru\nPeru,Lima\n"}, ["line 3"]),
        ({"rows": "country\nPeru\nPeru,Lima\n", "metrics": [{"type": "x"}]}, ["'x'", "line 3"]),
    ],
)
def test_a_check_says_what_storing_would(project, make_suite, write, is_stored, changes, expected):
    if is_stored:
        make_suite(metrics=[JUDGED])
    path = write(**changes)

    with read_only():
        exit_code = 2 if {"rows", "target"} & changes.keys() else 0
        (report,) = printed("suite", "check", path, exit_code=exit_code)
    try:
        said = load_suite_file(project, path, actor="tests", overwrite=True)[1]
        assert report["warnings"] == said
    except InvalidInput as error:
        said = [str(each) for each in error.problems]
        assert [each["message"] for each in report["problems"]] == [
            each.message for each in error.problems
        ]

    assert len(said) == len(expected)
    assert all(words in each for words, each in zip(expected, said, strict=True))


def test_a_check_reads_the_inputs_of_the_cases_that_would_run(project, write):
    cases = [{"name": "good", "country": "a", "calls": []}, {"name": "bad", "calls": [7]}]
    inputs = {"reference_tool_calls": {"data": "calls"}}
    metrics = [{"type": "ragas.tool_call_f1", "inputs": inputs}]
    suite = {"dataset": None, "cases": cases, "metrics": metrics}

    with read_only():
        with pytest.raises(InvalidInput, match="In the case 'bad'"):
            check_suite_file(project, write(**suite), actor="tests")
        only_good = {"field": "country", "op": "eq", "value": "a"}
        assert check_suite_file(project, write(**suite, filter=only_good), actor="tests") == []


def test_trying_a_file_sends_its_key_and_its_files(project, write, model_server, monkeypatch):
    model_server.key = "secret-key"
    monkeypatch.setenv("DRAFT_KEY", "secret-key")
    target = model_server.target(api_key_env="DRAFT_KEY")
    scans = {name: base64.b64encode(b"\x89PNG" + name.encode()).decode() for name in "abc"}
    cases = [{"name": n, "scan": {"$file": "a.png", "base64": scan}} for n, scan in scans.items()]
    path = write(dataset=None, cases=cases, target=target, judge=target, prompt="${{scan}}",
                 metrics=[{"type": "llm_judge", "config": {"prompt": "Right?"}}])  # fmt: skip

    with read_only():
        tried = printed("suite", "try", path, "--case", "b")

    assert (tried["case"], tried["steps"][0]["status"], len(tried["scores"])) == ("b", 200, 1)
    assert scans["b"] in json.dumps(model_server.requests[0].json)


def test_the_pages_and_the_api_check_without_writing(make_suite, web, api):
    suite = make_suite(prompt="${{contry}}")
    url = f"/api/v1/suites/{suite.pk}"
    api.get(url)  # which notes when the key was last used

    with read_only():
        (warning,) = api.get(url).json()["warnings"]
        page = web.get(f"/p/default/suites/{suite.pk}/method/").text
        refused = api.patch(url, {"cases": [{"q": 1}], "prompt": ""}, format="json")

    assert "is unbound" in warning["message"]
    assert "is unbound" in page
    assert (refused.status_code, "The prompt is empty." in refused.text) == (400, True)


def test_a_published_dataset_no_longer_follows_the_file(project, write):
    suite, _ = load_suite_file(project, write(), actor="tests")
    shared = publish_cases(suite, "shared", actor="tests")

    suite, warnings = load_suite_file(project, write("country\na\nb"), actor="t", overwrite=True)

    shared.refresh_from_db()
    assert (shared.case_count, suite.dataset.case_count, suite.dataset.private) == (1, 2, True)
    assert "no longer uses the shared dataset" in warnings[0]
