from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client

from evalsite.accounts import users
from evalsite.accounts.models import SignInLink

PASSWORD = "correct horse battery"


@pytest.fixture
def editor(member):
    user = member("editor")
    users.set_password(user, PASSWORD, actor="tests")
    return user


def sign_in(client, password=PASSWORD, name="editor", **options):
    return client.post("/sign-in/", {"login": name, "password": password}, **options)


def who(client):
    return client.get("/api/v1/me").json().get("user")


def test_the_first_link_makes_an_operator_with_no_password_and_works_once(project, client):
    link = users.first_link(actor="tests")

    assert client.get(link, follow=True).redirect_chain[-1][0].startswith("/p/default/")
    assert client.get("/api/v1/me").json()["is_operator"]
    assert not User.objects.get().has_usable_password()
    latecomer = Client()
    assert "has been used" in latecomer.get(link, follow=True).text
    assert who(latecomer) is None


def test_first_links_end_once_an_operator_has_a_password(project, client):
    older, newer = users.first_link(actor="tests"), users.first_link(actor="tests")
    assert newer.rpartition("/")[2] not in str(SignInLink.objects.values().get())
    client.get(older)
    assert who(client) is None
    client.get(newer)

    client.post("/account/", {"password": PASSWORD, "again": PASSWORD})

    assert (who(client), users.first_link(actor="tests")) == ("admin", None)


def test_a_members_password_does_not_lock_the_first_operator_out(editor, client):
    client.get(users.first_link(actor="tests"))

    assert who(client) == "admin"


def test_a_link_expires_and_a_preview_does_not_spend_it(editor, client):
    client.post(users.create_link(editor, timedelta(seconds=-1), actor="tests"))
    assert who(client) is None
    link = users.create_link(editor, timedelta(hours=1), actor="tests")

    client.head(link)
    client.get(link)

    assert who(client) is None
    client.post(link)
    assert who(client) == "editor"


@pytest.mark.parametrize("elsewhere", ["https://elsewhere.example/", "//elsewhere.example/"])
def test_signing_in_leads_to_no_other_site(editor, client, elsewhere):
    link = users.create_link(editor, timedelta(hours=1), actor="tests")
    form = {"login": "editor", "password": PASSWORD, "next": elsewhere}

    assert client.post(link, query_params={"next": elsewhere})["Location"] == "/account/"
    assert Client().post("/sign-in/", form)["Location"] == "/"


def test_a_password_signs_in_in_any_letter_case_of_the_name_and_out_again(editor, client):
    assert "is wrong" in sign_in(client, "another").text

    sign_in(client, name="Editor")
    assert who(client) == "editor"

    client.post("/sign-out/")
    assert who(client) is None


def test_guessing_is_throttled_whatever_the_address_or_spelling(editor, client):
    for number in range(5):
        place = {"REMOTE_ADDR": f"192.0.2.{number}", "HTTP_HOST": f"host{number}.example"}
        sign_in(client, "a guess", name="EDITOR" if number % 2 else "editor", **place)

    assert "Too many wrong passwords" in sign_in(client).text
    client.post("/admin/login/", {"username": "editor", "password": PASSWORD})
    assert who(client) is None


def test_a_new_password_needs_the_old_one_and_ends_other_sessions(editor, client):
    elsewhere, new = Client(), {"password": "a much newer phrase", "again": "a much newer phrase"}
    sign_in(client)
    sign_in(elsewhere)

    assert "your current password" in client.post("/account/", {"current": "no", **new}).text
    weak = {"current": PASSWORD, "password": "short", "again": "short"}
    assert "too short" in client.post("/account/", weak).text
    client.post("/account/", {"current": PASSWORD, **new})

    assert (who(client), who(elsewhere)) == ("editor", None)


def test_a_disabled_user_is_out_at_once(editor, client):
    sign_in(client)

    User.objects.update(is_active=False)

    assert who(client) is None
    assert "is wrong" in sign_in(client).text


def test_passwords_can_be_turned_off(editor, client, settings):
    settings.PASSWORD_SIGN_IN = False

    sign_in(client)

    assert who(client) is None
    assert 'type="password"' not in client.get("/sign-in/").text


def test_a_session_changes_nothing_without_the_csrf_token(editor):
    client = Client(enforce_csrf_checks=True)
    client.force_login(editor)

    assert client.post("/p/default/keys/new/", {"name": "a"}).status_code == 403
    assert client.post("/api/v1/datasets", {"name": "a"}, "application/json").status_code == 403


def test_a_large_body_is_not_read_before_its_sender_has_signed_in(client, web):
    body = {"name": "a" * 2**21}

    assert "Sign in, and then" in client.post("/p/default/keys/new/", body).text
    assert web.post("/p/default/keys/new/", body).context["form"].errors["name"]
