"""The grid, the wizard, Properties, Method, and moving a suite as a file."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from datasets.models import Dataset
from evalsite.core.cases.values import Field
from evalsite.core.documents.yaml_text import YamlReader, write_yaml
from evalsite.targets.models import Target
from runs.models import Run
from runs.services import RunOptions, create_run
from suites.models import Suite
from suites.services import load_suite_file, suite_document
from suites.services.transfer import whole_document
from tests.fixtures.model_server import Answer
from tests.fixtures.suites import add_target

LIST = "/p/default/suites/"
NOWHERE = {"url": "http://127.0.0.1:9/v1"}
RICH = {
    "description": "Two\nlines",
    "cases": [
        {"name": "007", "n": 1.5, "turns": [{"country": "no", "capital": "${{x}}\n "}] * 2},
        {"name": "plain", "n": 2, "country": "1e3", "capital": ""},
    ],
    "filter": [{"any": [{"field": "n", "op": "gt", "value": 1}]}],
    "requests": [
        {"name": "a", "prompt": "${{v}}", "bindings": {"v": {"constant": None}}},
        {
            "query": {"k": [1, 2]},
            "prompt": "b",
            "columns": {"c": {"expression": "id", "type": "array"}},
        },
    ],
    "score": {"threshold": 0.5, "weights": {"correct::exact_match": 2}, "on_error": "zero"},
    "run": {"repeats": 2},
}


def of(suite, ending=""):
    return f"{LIST}{suite.pk}/{ending}"


def test_the_grid_has_every_column_and_action(web, make_suite):
    make_suite(name="the first", target=NOWHERE | {"model": "scripted", "version": "2.1"})
    make_suite(name="<b>newer</b>")

    page, wider = web.get(LIST), web.get(f"{LIST}?show=method&show=url")

    assert page.text.index("&lt;b&gt;newer") < page.text.index("the first")
    for words in (
        "DEPLOYMENT",
        "scripted 2.1",
        "Created by",
        "Open in a new tab",
        "Duplicate",
        "/run/",
    ):
        assert words in page.text
    assert "/chat/completions" not in page.text and "/chat/completions" in wider.text


def test_deleting_a_suite_deletes_its_runs(web, make_suite):
    suite = make_suite()
    create_run(suite, RunOptions(), actor="tests")
    Run.objects.update(status="completed")

    web.post(of(suite, "delete/"))

    assert not any(model.objects.exists() for model in (Suite, Run, Target, Dataset))


def test_the_wizard_keeps_answers_and_refuses_a_taken_name(web, make_suite):
    make_suite()

    taken = web.post(f"{LIST}new/", {"name": "capitals", "next": 2})
    back = web.post(f"{LIST}new/", {"name": "mine", "target": "none", "next": 4, "back": 1})
    web.post(f"{LIST}new/", {"name": "mine", "target": "none", "next": 4})

    assert "already a suite named" in taken.text
    assert (back.context["form"]["name"].value(), back.context["carried"]) == (
        "mine",
        {"target": "none"},
    )
    assert Suite.objects.get(name="mine").targets == []


def test_the_wizard_says_when_a_toolset_cannot_be_reached(web, project, refusing_url):
    target = add_target(project, {"name": "tools", "protocol": "mcp", "url": refusing_url})

    page = web.post(f"{LIST}new/", {"name": "mine", "target": target.pk, "next": 4})

    assert page.context["form"].failure and not Suite.objects.exists()


@pytest.mark.parametrize(
    ("protocol", "said", "prompt"),
    [
        ("chat", "Nothing will be reset", "Capital of ${{country}}?"),
        ("messages", "Nothing will be reset", "Capital of ${{country}}?"),
        ("http", "This will be reset", None),
    ],
)
def test_changing_the_target_says_what_is_reset(web, project, make_suite, protocol, said, prompt):
    add_target(project, NOWHERE | {"name": "old"})
    new = add_target(project, NOWHERE | {"name": "new", "protocol": protocol})
    suite = make_suite(target="old")
    answers = {"target": new.pk, "protocol": protocol, "method": "POST"}

    assert said in web.post(of(suite, "target/"), answers | {"next": 3}).text
    assert Suite.objects.get().targets != [new]
    web.post(of(suite, "target/"), answers | {"next": 4})

    suite = Suite.objects.get()
    assert (suite.targets, suite.spec.requests[0].prompt) == ([new], prompt)


def test_properties_are_saved(web, project, make_suite):
    agent = add_target(project, NOWHERE | {"name": "helper", "kind": "agent"})
    values = {"name": "new", "repeats": 3, "concurrency": 8, "timeout": 120, "retries": 3}
    url = of(make_suite())

    assert "more than 0" in web.post(url, values | {"timeout": 0}).text
    web.post(url, values | {"agents": [agent.pk]})

    saved = suite_document(Suite.objects.get())
    assert (saved["name"], saved["run"], saved["agents"]) == ("new", {"repeats": 3}, ["helper"])


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"kind": "body", "body": '{"a": ${{b}}}'}, "A placeholder goes inside quotes"),
        ({"kind": "jsonata", "jsonata": '{"a":\n]'}, "line 2"),
        ({"query_name": ["a", "a"], "query_value": ["1", "2"]}, "listed twice"),
        ({"column_name": "c", "column_expression": "a[", "column_type": ""}, "JSONata error"),
    ],
)
def test_a_request_with_a_mistake_is_kept_on_screen_and_not_saved(web, make_suite, typed, cause):
    suite, typed = make_suite(), {"kind": "prompt", "prompt": "Still here"} | typed

    saving, typing = (web.post(of(suite, url), typed) for url in ("method/", "method/review/"))

    assert cause in saving.text and cause in typing.text and "Still here" in saving.text
    assert Suite.objects.get().definition == suite.definition


def test_a_variable_can_become_a_field_of_the_private_cases(web, make_suite):
    typed = {"kind": "prompt", "prompt": "${{year|integer}}", "variable_name": "year"}

    web.post(
        of(make_suite(), "method/"), typed | {"variable_source": "new", "variable_constant": ""}
    )

    assert Suite.objects.get().fields[2:] == [Field("year", "integer")]


def test_a_chain_holds_one_to_eleven_requests(web, make_suite):
    suite = make_suite()

    web.post(of(suite, "method/remove/"))
    for _ in range(11):
        web.post(of(suite, "method/add/"))
    assert len(Suite.objects.get().spec.requests) == 11
    web.post(of(suite, "method/rename/?request=2"), {"name": "third"})
    web.post(of(suite, "method/remove/?request=1"))

    assert [each.name for each in Suite.objects.get().spec.requests[:3]] == ["", "third", ""]


def test_own_values_are_tried_and_a_targets_refusal_is_shown(web, make_suite, model_server):
    suite = make_suite(target=model_server.target(), cases=None, metrics=[])
    model_server.queue(Answer(status=400, text="<b>No</b>"))

    page = web.post(of(suite, "try/"), {"case": "own", "value_0": "Chad"})

    assert "Capital of Chad?" in page.text and "&lt;b&gt;No" in page.text


def test_a_download_uploads_to_the_same_suite(web, make_suite):
    suite = make_suite(**RICH)
    before, file = whole_document(suite), b"".join(web.get(of(suite, "download/")))
    web.post(of(suite, "delete/"))

    web.post(f"{LIST}upload/", {"file": SimpleUploadedFile("capitals.yaml", file)})

    assert whole_document(Suite.objects.get()) == before
    assert {key: before[key] for key in RICH} == RICH


def test_a_download_runs_where_it_came_from_without_overwrite(web, project, make_suite, tmp_path):
    suite = make_suite(**RICH)
    (file := tmp_path / "capitals.yaml").write_bytes(b"".join(web.get(of(suite, "download/"))))

    again, _ = load_suite_file(project, file, actor="tests")

    assert (again.pk, again.dataset.version) == (suite.pk, suite.dataset.version)


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(-1e300, 1e300)
        | st.text()
        | st.sampled_from(["no", "1e3", "0o7", "<<", "~", "a\n", " a\n b"]),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("<<"), inner),
        max_leaves=10,
    )
)
def test_any_value_survives_being_written_as_yaml(value):
    assert YamlReader(write_yaml({"value": value})).read() == {"value": value}
