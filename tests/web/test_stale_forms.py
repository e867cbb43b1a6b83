"""Two tabs on the same thing, and one tab that sends twice."""

import re
from html import unescape

import pytest
from django.contrib.auth.models import User
from django.contrib.messages import get_messages
from django.urls import reverse

from datasets import services
from datasets.views.cells import field_key
from evalsite.accounts.models import ApiKey
from evalsite.core.cases.values import Field
from evalsite.core.spec import RequestSpec
from evalsite.targets.forms import TargetForm
from evalsite.targets.models import Target
from evalsite.web.stale import Stale, place_now, seen_by
from metrics.evaluators import save_evaluator
from suites.models import Suite
from suites.services import update_suite
from tests.datasets.content import content_of, names_of
from tests.fixtures.suites import add_target
from tests.tabs import Tab

BY = {"actor": "tests"}
Q, A = field_key("q"), field_key("a")


def tabs(web, url):
    return Tab(web, url), Tab(web, url)


def of(thing, path=""):
    return f"/p/default/{thing._meta.model_name}s/{thing.pk}/{path}"


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def toasts(tab):
    return " ".join(map(str, get_messages(tab.reply.wsgi_request)))


def link_in(web, url, pattern):
    return unescape(re.search(f'"([^"]*{pattern}[^"]*)"', web.get(url).text)[1])


@pytest.fixture
def target(project):
    return add_target(project, {"name": "bot", "url": "http://127.0.0.1:9/old", "model": "m"})


@pytest.fixture
def talk(project):
    """A dataset with one conversation of three turns."""
    fields = [Field("q", per_turn=True), Field("a")]
    dataset = services.create_dataset(project, "talks", fields=fields, **BY)
    turns = [{"q": text} for text in ("one", "two", "three")]
    services.add_case(dataset, {"a": "shared"}, name="talk", turns=turns, **BY)
    return dataset


def questions(dataset):
    return [turn["q"] for turn in content_of(fresh(dataset))[0][2]]


def test_a_field_that_was_left_alone_keeps_someone_elses_change(web, target):
    mine, theirs = tabs(web, of(target, "edit/"))
    assert theirs.send(url="http://127.0.0.1:9/new", api_key="k", params='{"seed": 1}').is_saved

    assert mine.send(description="Mine").is_saved

    saved = fresh(target)
    assert (saved.url, saved.description) == ("http://127.0.0.1:9/new", "Mine")
    assert saved.has_credential and saved.spec.params == {"seed": 1}


def test_a_clash_is_told_once_and_keeps_what_was_typed(web, target):
    mine, theirs = tabs(web, of(target, "edit/"))
    theirs.send(description="<b>Theirs</b>", version="2")

    assert mine.send(description="Mine").changes == [
        "Description is now “&lt;b&gt;Theirs&lt;/b&gt;”"
    ]
    assert fresh(target).description == "<b>Theirs</b>" and mine.values["version"] == ["2"]
    assert mine.send().is_saved
    assert (fresh(target).description, fresh(target).version) == ("Mine", "2")


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        ({"url": "http://127.0.0.1:9/new"}, {"api_key": "hunter2"}, "Address is now"),
        ({"api_key": "hunter2"}, {"url": "http://127.0.0.1:9/new"}, "The stored key was replaced"),
    ],
)
def test_a_key_never_joins_an_address_that_its_owner_did_not_see(web, target, first, second, told):
    mine, theirs = tabs(web, of(target, "edit/"))
    theirs.send(**first)

    assert mine.send(**second).changes[0].startswith(told)
    assert "hunter2" not in mine.reply.text


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        ({"secret-team": "theirs"}, {"secret-team": "mine"}, "The stored secrets were"),
        ({"secret-team": "theirs"}, {"remove-secret-team": "on"}, "The stored secrets were"),
        ({"url": "http://127.0.0.1:9/new", "secret-team": "x"}, {"secret-team": "mine"}, "Address"),
    ],
)
def test_a_secret_is_checked_as_a_key_is(web, target, first, second, told):
    headers = '{"X-Team": "${{secrets.team}}"}'
    assert Tab(web, of(target, "edit/")).send(headers=headers, **{"secret-team": "old"}).is_saved
    mine, theirs = tabs(web, of(target, "edit/"))
    assert theirs.send(**first).is_saved
    stored = fresh(target).encrypted_secrets

    assert mine.send(**second).changes[0].startswith(told)
    assert fresh(target).encrypted_secrets == stored


def test_an_invalid_form_does_not_forget_what_it_has_seen(web, make_suite):
    suite = make_suite()
    mine, theirs = tabs(web, of(suite))
    theirs.send(retries="7")

    assert not mine.send(repeats="many").is_saved
    assert mine.send(repeats="3").is_saved
    assert (fresh(suite).spec.run.repeats, fresh(suite).spec.run.retries) == (3, 7)


def test_score_settings_keep_a_newer_threshold(web, make_suite):
    suite = make_suite()
    mine, theirs = tabs(web, of(suite, "metrics/"))
    theirs.send(threshold="0.9")

    assert mine.send(on_error="zero").is_saved
    assert (fresh(suite).spec.score.threshold, fresh(suite).spec.score.on_error) == (0.9, "zero")


def test_rows_and_lists_that_were_left_alone_are_no_clash(web, project):
    def criteria(least):
        condition = {"field": "quality", "operator": ">=", "value": least}
        return {"operator": "and", "conditions": [condition]}

    schema = {"type": "object", "properties": {"quality": {"type": "integer"}}}
    first = {"name": "tone", "prompt": "A\nB", "schema": schema, "pass_criteria": criteria(1)}
    evaluator = save_evaluator(project, first | {"required_inputs": ["rubric", "context"]}, **BY)
    mine = Tab(web, of(evaluator, "edit/"))
    theirs = {"prompt": "C", "pass_criteria": criteria(4), "required_inputs": ["context"]}
    save_evaluator(project, first | theirs, existing=evaluator, **BY)

    assert mine.send(description="Mine").is_saved
    saved = fresh(evaluator)
    assert {key: getattr(saved, key) for key in theirs} == theirs and saved.description == "Mine"


def test_a_configuration_keeps_a_newer_schedule_and_agents(web, run_config, target):
    mine, theirs = tabs(web, reverse("run-config-edit", args=["default", run_config.pk]))
    assert theirs.send(when="custom", schedule="5 4 * * *", targets=target.pk, repeats="2").is_saved

    assert mine.send(name="Mine").is_saved
    saved = fresh(run_config)
    assert (saved.name, saved.schedule, saved.repeats) == ("Mine", "5 4 * * *", 2)
    assert list(saved.targets.all()) == [target]


def test_a_metric_is_merged_part_by_part(web, make_suite):
    suite = make_suite()
    mine, theirs = tabs(web, of(suite, "metrics/edit/?name=correct"))
    theirs.send(condition="true")

    assert mine.send(name="right").is_saved
    assert [(m.name, m.condition) for m in fresh(suite).spec.metrics] == [("right", "true")]


def test_a_request_is_merged_part_by_part(web, make_suite):
    suite = make_suite()
    mine, theirs = tabs(web, of(suite, "method/"))
    theirs.send(prompt="Theirs", system="Be brief.")

    assert mine.send(prompt="Mine").changes == ["The user message is now “Theirs”"]
    assert mine.send().is_saved
    assert fresh(suite).spec.requests == [RequestSpec(prompt="Mine", system="Be brief.")]


@pytest.mark.parametrize(("removed", "left"), [(0, ["mine", "c"]), (1, ["a", "c"])])
def test_an_edit_follows_its_request_through_the_chain(web, make_suite, removed, left):
    suite = make_suite(prompt=None, requests=[{"prompt": text} for text in "abc"])
    mine = Tab(web, of(suite, "method/?request=1"))
    requests = suite.spec.requests
    del requests[removed]
    update_suite(suite, requests=requests, **BY)

    mine.send(prompt="mine")

    assert [each.prompt for each in fresh(suite).spec.requests] == left
    assert mine.is_saved or (mine.reply.status_code == 404 and ">mine<" in mine.reply.text)


def test_attaching_does_not_delete_cases_that_came_meanwhile(web, make_suite, talk):
    suite = make_suite()
    mine = Tab(web, of(suite, "cases/attach/"))
    services.add_case(suite.dataset, {"country": "Chad"}, **BY)

    assert "it now has 3 of its own" in mine.send(dataset=talk.pk).changes[0]
    assert fresh(suite).dataset.case_count == 3
    assert mine.send().is_saved and fresh(suite).dataset == talk


@pytest.mark.parametrize(("deleted", "left"), [(0, ["mine", "three"]), (1, ["one", "three"])])
def test_a_cell_edit_never_lands_on_another_turn(web, talk, deleted, left):
    mine = Tab(web, link_in(web, of(talk), "turn=1"))
    services.edit_case(talk, "talk", lambda case: case.turns.pop(deleted), **BY)

    mine.send(**{f"cell-{Q}": "mine"})

    assert questions(talk) == left


def test_a_cell_is_refused_only_for_its_own_value(web, talk):
    mine = Tab(web, link_in(web, of(talk), "turn=1"))
    services.set_case_field(talk, "talk", "q", "first", turn=0, **BY)
    services.set_case_field(talk, "talk", "q", "theirs", turn=1, **BY)

    assert mine.send(**{f"cell-{Q}": "mine"}).changes == ["q is now “theirs”"]
    assert mine.send().is_saved and questions(talk) == ["first", "mine", "three"]


def test_a_case_is_merged_value_by_value(web, talk):
    mine, theirs = tabs(web, of(talk, "cases/1/"))
    theirs.send(name="renamed", **{f"t0-{Q}": "theirs"})

    assert mine.send(**{f"t1-{Q}": "mine", f"data-{A}": ""}).is_saved
    turns = [{"q": text} for text in ("theirs", "mine", "three")]
    assert content_of(fresh(talk)) == [("renamed", {}, turns)]


def test_turns_that_both_rearranged_are_not_merged(web, talk):
    mine, theirs = tabs(web, of(talk, "cases/1/"))
    theirs.send(step="turns:delete:0").send()

    assert mine.send(**{f"t1-{Q}": "mine"}).changes == ["The turns were changed; there are now 2"]
    assert questions(talk) == ["two", "three"]


def test_typing_into_a_field_that_was_renamed_is_not_dropped(web, talk):
    mine = Tab(web, of(talk, "cases/1/"))
    services.change_schema(talk, [talk.fields[0], Field("b")], renames={"a": "b"}, **BY)

    assert mine.send(**{f"data-{A}": "mine"}).changes == ["a is no longer a field"]
    assert mine.values[f"data-{A}"] == ["mine"]


def test_a_schema_keeps_a_field_that_came_meanwhile(web, talk):
    mine = Tab(web, of(talk, "schema/"))
    services.change_schema(talk, [Field("new"), *talk.fields], **BY)

    assert mine.send(description=["", "Mine"]).send().is_saved
    assert [(f.name, f.description) for f in fresh(talk).fields] == [
        ("new", ""),
        ("q", ""),
        ("a", "Mine"),
    ]


def test_a_confirmation_is_refused_until_the_page_has_shown_the_change(web, make_suite):
    suite = make_suite()
    mine = Tab(web, of(suite), "post-form")
    services.add_case(suite.dataset, {"country": "Chad"}, actor="ann")

    assert "was changed by ann" in toasts(mine.send(of(suite, "delete/")))
    assert Suite.objects.exists()
    Tab(web, of(suite), "post-form").send(of(suite, "delete/"))
    assert not Suite.objects.exists()


def test_deleting_cases_minds_only_those_cases(web, talk):
    mine = Tab(web, of(talk), "grid-bulk")
    services.add_case(talk, {}, name="new", **BY)

    assert "“new” was added" in toasts(mine.send(of(talk, "cases/delete/"), select_all="1"))
    mine.send(of(talk, "cases/delete/"), selected="1")
    assert names_of(fresh(talk)) == ["new"]


def test_a_change_between_the_read_and_the_write_is_refused(rf, target):
    seen = seen_by(rf.post("/"))
    fresh(target).save()

    with pytest.raises(Stale, match="The target “bot” was changed"), seen.saving(target):
        pytest.fail("It went on.")


def test_a_save_that_is_overtaken_starts_again(web, target, monkeypatch):
    mine, theirs = tabs(web, of(target, "edit/"))

    def overtake(form):
        monkeypatch.undo()
        theirs.send(version="2")
        return form.saving()

    monkeypatch.setattr(TargetForm, "saving", overtake)

    assert mine.send(description="Mine").is_saved
    assert (fresh(target).description, fresh(target).version) == ("Mine", "2")


def test_the_admin_merges_and_refuses_as_the_pages_do(client, db):
    user = User.objects.create_superuser("operator")
    client.force_login(user)
    mine, theirs = tabs(client, f"/admin/auth/user/{user.pk}/change/")
    theirs.send(first_name="Theirs", last_name="Kept")

    assert mine.send(first_name="Mine").changes == ["First name is now “Theirs”"]
    assert mine.send().is_saved
    assert (fresh(user).first_name, fresh(user).last_name) == ("Mine", "Kept")


def test_the_admin_does_not_delete_what_changed_meanwhile(client, target):
    client.force_login(User.objects.create_superuser("operator"))
    mine = Tab(client, f"/admin/targets/target/{target.pk}/delete/")
    fresh(target).save()

    assert "“bot” was changed" in toasts(mine.send())
    assert Target.objects.exists()


@pytest.mark.parametrize(
    ("present", "place"),
    [("abc", 1), ("bc", 0), ("aBc", 1), ("aBcd", 1), ("ac", None), ("Bc", None), ("acd", None)],
)
def test_where_an_item_is_now(present, place):
    assert place_now(list("abc"), list(present), 1) == place


def test_a_form_that_is_sent_twice_creates_once(web, talk):
    case, key = Tab(web, of(talk, "cases/new/")), Tab(web, "/p/default/keys/new/")
    first = case.send(**{f"data-{A}": "new"}).reply["Location"]

    assert case.send(**{f"data-{A}": "new"}).reply["Location"] == first
    assert first.endswith("#case-2") and fresh(talk).case_count == 2
    key.send(name="k").send(name="k")
    assert ApiKey.objects.count() == 1


def test_a_refused_form_can_be_sent_again_as_it_was(web, talk):
    values = Tab(web, "/p/default/datasets/new/").values | {"name": "talks"}

    assert web.post("/p/default/datasets/new/", values).status_code == 200
    services.delete_public_dataset(talk, **BY)
    assert web.post("/p/default/datasets/new/", values).status_code == 302


def test_being_signed_out_gives_back_what_was_typed_but_no_secret(web, target):
    mine = Tab(web, of(target, "edit/"))
    web.logout()

    page = mine.send(description="Long thought", api_key="hunter2").reply.text

    assert "signed out" in page and "Long thought" in page and "hunter2" not in page


def test_the_other_kinds_of_body_follow_the_typed_message(web, make_suite):
    typed = {"kind": "body", "prompt": "A new prompt", "system": "Be brief."}

    page = web.post(of(make_suite(), "method/review/"), typed).text

    example = unescape(re.search('data-example-for="body" data-text="([^"]*)"', page)[1])
    assert "A new prompt" in example and "Be brief." in example
