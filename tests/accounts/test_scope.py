"""Ids in bodies and forms stay inside the project. The route walk covers those in addresses."""

import pytest
from django.apps import apps
from rest_framework import serializers

from datasets.services import create_dataset
from evalsite.accounts import members
from evalsite.accounts.models import Project
from evalsite.accounts.scope import project_path
from evalsite.core.targets.spec import TargetSpec
from evalsite.targets.models import Target
from evalsite.targets.services import save_target
from evalsite.web.api.serializers import Serializer

SPEC = TargetSpec(name="theirs", url="http://127.0.0.1/v1", model="m")


@pytest.fixture
def in_both(member, other_project, client):
    """Signed in as someone who edits `default` and `other`: the case that is easiest to miss."""
    members.ensure_member(other_project, member("editor"), "editor", actor="tests")
    client.force_login(member("editor"))
    return client


def test_a_body_cannot_name_what_another_project_holds(in_both, other_project, make_suite):
    target = str(save_target(other_project, SPEC, actor="tests").pk)
    dataset = str(create_dataset(other_project, "theirs", actor="tests").pk)
    ours, theirs = make_suite(), make_suite(other_project)
    attempts = [
        ("suites", {"name": "a", "target": target}, target),
        ("suites", {"name": "a", "judge": target}, target),
        ("suites", {"name": "a", "dataset": dataset}, dataset),
        (f"suites/{ours.pk}/attach", {"dataset": dataset}, dataset),
        (f"suites/{ours.pk}/runs", {"targets": [target]}, target),
        ("evaluators", {"name": "a", "prompt": "Good?", "judge": target}, target),
        ("run-configs", {"name": "a", "suite": str(theirs.pk)}, str(theirs.pk)),
        ("run-configs", {"name": "a", "suite": str(ours.pk), "targets": [target]}, target),
    ]

    for path, body, foreign in attempts:
        reply = in_both.post(f"/api/v1/{path}", {"project": "default", **body}, "application/json")
        assert reply.status_code in (400, 404), (path, body)
        assert foreign in reply.json()["error"]["message"]


def test_a_form_or_a_selection_cannot_either(in_both, other_project):
    target = save_target(other_project, SPEC, actor="tests")
    form = {"name": "a", "prompt": "Good?", "judge": target.pk}

    reply = in_both.post("/p/default/evaluators/new/", form)
    in_both.post("/p/default/targets/delete/", {"selected": target.pk})

    assert "judge" in reply.context["form"].errors
    assert Target.objects.filter(pk=target.pk).exists()


def test_a_create_goes_to_the_named_or_the_only_project(in_both, api):
    unnamed = in_both.post("/api/v1/datasets", {"name": "a"}, "application/json")
    named = in_both.post("/api/v1/datasets", {"name": "b", "project": "other"}, "application/json")

    assert "default, other" in unnamed.json()["error"]["message"]
    assert named.json()["project"] == "other"
    assert api.post("/api/v1/datasets", {"name": "c"}).json()["project"] == "default"
    assert api.post("/api/v1/datasets", {"name": "d", "project": "other"}).status_code == 404
    listed = in_both.get("/api/v1/datasets?project=other").json()["results"]
    assert [each["name"] for each in listed] == ["b"]


def test_nothing_moves_to_another_project(in_both, project):
    target = save_target(project, SPEC, actor="tests")

    in_both.patch(f"/api/v1/targets/{target.pk}", {"project": "other"}, "application/json")

    assert Target.objects.get().project == project


def test_an_unscoped_id_field_cannot_be_written():
    class Careless(Serializer):
        target = serializers.PrimaryKeyRelatedField(queryset=Target.objects.all())

    with pytest.raises(TypeError, match="must be a ScopedId"):
        Careless().get_fields()


def test_a_row_is_scoped_through_its_parents():
    assert project_path(Project) == "id"
    assert project_path(apps.get_model("runs", "Trial")) == "run__project"
