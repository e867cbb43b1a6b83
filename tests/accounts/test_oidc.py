"""Signing in and bearer tokens, against npm's `oidc-provider` on loopback."""

import base64
import hashlib
import json
import subprocess
import time
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlencode

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from rest_framework.test import APIClient

from evalsite.accounts import oidc, session_tokens
from evalsite.accounts.config import Provider, read_providers
from evalsite.errors import InvalidInput
from evalsite.targets.models import Target
from runs.models import Run
from tests.npm import npm_package

CALLBACK = "http://testserver/sign-in/oidc/company/callback/"
CLIENT = {"client_id": "evalsite", "client_secret": "client-secret"}
ROLES = {"evaluators": {"default": "editor"}, "auditors": {"*": "viewer"}}
TARGET = {"name": "made", "url": "http://127.0.0.1/v1"}


@pytest.fixture(scope="module")
def issuers():
    """The company's, a partner's, and one that the server doesn't trust."""
    script, library = (
        Path(__file__).with_name("provider.mjs"),
        npm_package("oidc-provider", "8.8.1"),
    )
    with subprocess.Popen(["node", script, library, CALLBACK], stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(next(line for line in process.stdout if line.startswith(b"[")))
        finally:
            process.kill()


@pytest.fixture
def company(issuers, settings, project):
    shared = {"audience": "urn:evalsite", "roles": ROLES}
    ours = Provider(id="company", name="Company", issuer=issuers[0], **CLIENT, **shared)
    partner = Provider(id="partner", issuer=issuers[1], roles_claim="realm.roles", **shared)
    settings.OIDC_PROVIDERS = [ours, partner]
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [ours.allauth_app()]}}
    return issuers[0]


def token_from(issuer, resource="urn:evalsite", **claims):
    claims = {"sub": "sub-ada", "name": "Ada Example", "roles": ["evaluators"], **claims}
    form = {"grant_type": "client_credentials", "resource": resource, **CLIENT}
    reply = httpx.post(f"{issuer}/token", data=form, headers={"X-Claims": json.dumps(claims)})
    return reply.raise_for_status().json()["access_token"]


def bearing(token):
    client = APIClient(headers={"Authorization": f"Bearer {token}"})
    client.default_format = "json"
    return client


def callback_for(client, person, query=""):
    """Go to the provider as a browser would, and give the address that it sends us back to."""
    return follow_provider(client.get(f"/sign-in/oidc/company/{query}")["Location"], person)


def follow_provider(url, person):
    with httpx.Client() as browser:
        while not url.startswith(CALLBACK):
            asked = f"{url}?as={person}" if "/interaction/" in url else url
            url = str(browser.get(asked).next_request.url)
    return url


def test_signing_in_gives_the_providers_roles_and_returns_to_the_page(company, client):
    assert "Continue with Company" in client.get("/sign-in/").text

    reply = client.get(callback_for(client, "sub-ada", "?next=/p/default/targets/"))

    assert reply["Location"] == "/p/default/targets/"
    me = client.get("/api/v1/me").json()
    assert (me["user"], me["actor"], me["projects"][0]["role"]) == ("ada", "sub-ada", "editor")
    assert client.post("/account/", {"password": "x"}).status_code == 403


@pytest.mark.parametrize(
    ("person", "reason"), [("sub-bo", "none of the roles"), ("", "didn&#x27;t succeed")]
)
def test_someone_without_a_role_or_who_declines_stays_out(company, client, person, reason):
    reply = client.get(callback_for(client, person), follow=True)

    assert reason in reply.text
    assert client.get("/api/v1/me").status_code == 401
    assert not User.objects.exists()


def test_a_callback_works_only_in_the_browser_that_started_it(company, client):
    other_browser = APIClient()

    other_browser.get(callback_for(client, "sub-ada"))

    assert other_browser.get("/api/v1/me").status_code == 401


def test_a_matching_name_opens_no_local_account(company, client):
    User.objects.create_superuser("ada")

    client.get(callback_for(client, "sub-ada"))

    me = client.get("/api/v1/me").json()
    assert (me["user"], me["is_operator"]) == ("ada-2", False)


def test_a_sessions_token_is_kept_encrypted_and_renewed(company, client, monkeypatch):
    client.get(callback_for(client, "sub-ada"))
    first = session_tokens.access_token(client.session)
    monkeypatch.setattr(session_tokens, "RENEW_AHEAD_S", 10**6)

    renewed = session_tokens.access_token(client.session)

    assert first != renewed
    assert jwt.decode(renewed, options={"verify_signature": False})["sub"] == "sub-ada"
    assert first not in str(Session.objects.get().get_decoded())


@pytest.mark.parametrize(("resolve", "creator"), [(False, "sub-ada"), (True, "Ada Example")])
def test_a_good_token_signs_its_work(company, settings, resolve, creator):
    settings.OIDC_RESOLVE_USER_NAME = resolve

    reply = bearing(token_from(company)).post("/api/v1/targets", TARGET)

    assert (reply.status_code, reply.json()["created_by"]) == (201, creator)


def test_each_issuer_has_its_own_people_and_roles(company, issuers, other_project):
    ours = bearing(token_from(company)).get("/api/v1/me").json()
    partner = bearing(token_from(issuers[1], realm={"roles": ["auditors"]}))

    theirs = partner.get("/api/v1/me").json()

    assert ours["user"] != theirs["user"]
    assert [(each["name"], each["role"]) for each in theirs["projects"]] == [
        ("default", "viewer"),
        ("other", "viewer"),
    ]
    assert partner.post("/api/v1/targets", {**TARGET, "project": "default"}).status_code == 403


def test_bad_tokens_are_refused_with_the_reason(company, issuers):
    claims = jwt.decode(token_from(company), options={"verify_signature": False})
    reasons = {
        token_from(company, exp=int(time.time()) - 120): "expired",
        token_from(company, nbf=int(time.time()) + 3600): "not yet valid",
        token_from(company, resource="urn:another-service"): "Audience",
        token_from(issuers[2]): "issuer",
        token_from(issuers[2], iss=company): "Signature verification failed",
        jwt.encode(claims, None, "none"): "public-key",
        jwt.encode(claims, "a shared secret of at least 32 bytes", "HS256"): "public-key",
        "not.a.token": "isn't valid",
    }

    for token, reason in reasons.items():
        reply = bearing(token).get("/api/v1/targets")
        assert reply.status_code == 401, reason
        assert reason in reply.json()["error"]["message"]
    assert bearing(token_from(company, roles=["sales"])).get("/api/v1/me").status_code == 403
    assert not User.objects.exists()


def test_the_id_token_of_a_real_sign_in_opens_no_route(company, client, settings):
    url = client.get("/sign-in/oidc/company/")["Location"]
    settings.OIDC_PROVIDERS[0].audience = ["evalsite", "urn:evalsite"]
    settings.OIDC_PROVIDERS[0].roles = None
    asked = {"client_id": "evalsite", "response_type": "code", "redirect_uri": CALLBACK}
    challenge = base64.urlsafe_b64encode(hashlib.sha256(b"v" * 50).digest()).rstrip(b"=").decode()
    proof = {"code_challenge": challenge, "code_challenge_method": "S256", "scope": "openid"}
    back = follow_provider(f"{url.partition('?')[0]}?{urlencode(asked | proof)}", "sub-ada")
    code = {"code": httpx.URL(back).params["code"], "code_verifier": "v" * 50}
    form = {"grant_type": "authorization_code", "redirect_uri": CALLBACK, **code, **CLIENT}
    tokens = httpx.post(f"{company}/token", data=form).json()

    refused = bearing(tokens["id_token"]).get("/api/v1/me")

    assert refused.status_code == 401 and "An ID token" in refused.json()["error"]["message"]
    assert bearing(tokens["access_token"]).get("/api/v1/me").status_code == 200


@pytest.mark.parametrize(
    ("typ", "claims", "status"),
    [
        ("JWT", {}, 401),
        ("JWT", {"aud": ["api", "evalsite"]}, 401),
        ("JWT", {"typ": "ID", "scope": "openid"}, 401),
        ("JWT", {"typ": "Refresh", "scope": "openid"}, 401),
        ("JWT", {"token_use": "id"}, 401),
        ("JWT", {"at_hash": "x", "client_id": "evalsite"}, 401),
        ("JWT", {"aud": "api", "nonce": "x"}, 401),
        ("JWT", {"aud": "api"}, 200),
        ("at+JWT", {}, 200),
        ("JWT", {"typ": "Bearer", "nonce": "x"}, 200),
        ("JWT", {"token_use": "access"}, 200),
        ("JWT", {"scp": "evals"}, 200),
        ("JWT", {"azpacr": "1"}, 200),
    ],
)
def test_only_an_access_token_is_taken(db, settings, monkeypatch, typ, claims, status):
    issuer, key = "https://id.example", Ed25519PrivateKey.generate()
    ours = Provider(id="a", issuer=issuer, client_id="evalsite", audience=["evalsite", "api"])
    settings.OIDC_PROVIDERS = [ours]
    key_set = Mock(**{"get_signing_key_from_jwt.return_value.key": key.public_key()})
    monkeypatch.setattr(oidc, "discover", lambda url: {"jwks_uri": ""})
    monkeypatch.setattr(oidc, "_key_set", lambda url: key_set)
    usual = {"iss": issuer, "aud": "evalsite", "sub": "ada", "exp": time.time() + 600}

    token = jwt.encode(usual | claims, key, "EdDSA", {"typ": typ})

    assert bearing(token).get("/api/v1/me").status_code == status


def test_a_disabled_user_is_refused_whatever_the_provider_says(company):
    api = bearing(token_from(company))
    assert api.get("/api/v1/me").status_code == 200

    User.objects.update(is_active=False)

    assert api.get("/api/v1/me").status_code == 403


def test_a_provider_that_is_down_is_no_fault_of_the_token(company, settings, refusing_url):
    settings.OIDC_PROVIDERS = [Provider(id="down", issuer=refusing_url, audience="urn:evalsite")]

    assert bearing(token_from(company, iss=refusing_url)).get("/api/v1/me").status_code == 503


def test_a_run_never_uses_its_starters_token(
    transactional_db, company, settings, make_echo_suite, model_server, play_started
):
    suite, token = make_echo_suite(), token_from(company)
    Target.objects.update(forward_token=True)
    assert bearing(token).post(f"/api/v1/suites/{suite.pk}/runs", {}).json()["id"]
    settings.OIDC_PROVIDERS = []

    play_started()

    assert Run.objects.values_list("status", "created_by").get() == ("completed", "sub-ada")
    assert [each.headers["Authorization"] for each in model_server.requests] == [None] * 4


@pytest.mark.parametrize(
    ("providers", "message"),
    [
        ('[{"id": "a", "issuer": "https://a.example"}]', "needs client_id or audience"),
        ('[{"id": "a", "issuer": "https://a.example", "audiance": "x"}]', "audiance"),
        ('[{"id": "a", "issuer": "a.example", "audience": "x"}]', r"\$\[0\].issuer"),
    ],
)
def test_a_mistake_in_the_setting_is_named(monkeypatch, providers, message):
    monkeypatch.setenv("EVALSITE_OIDC_PROVIDERS", providers)

    with pytest.raises(InvalidInput, match=message):
        read_providers()
