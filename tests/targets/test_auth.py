"""Credentials that renew. No test lets a cloud's library look for a metadata service."""

import asyncio
import hashlib
import hmac
import json
import sys
from urllib.parse import parse_qsl, quote

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.apps import apps
from django.core import serializers

from evalsite.core.targets.auth.tokens import tokens_for
from evalsite.core.targets.calls import Call
from evalsite.core.targets.checks import check_spec
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.errors import InvalidInput
from evalsite.targets import grants
from evalsite.targets.probing import check_connection
from evalsite.targets.services import save_target
from runs.services import start_run
from suites.services.exporting import written_target
from tests.fixtures.model_server import Answer
from tests.fixtures.token_server import SECRET, TokenServer
from tests.fixtures.workers import ended
from tests.targets.calling import HELLO, ask, failure, spec_of, with_client

G_EVAL = {"eval_name": "e", "evaluation_steps": ["Polite?"], "evaluation_params": ["actual_output"]}
ADD = Call(tool="add", arguments={"a": 2, "b": 3})


@pytest.fixture(autouse=True)
def only_the_tests_identities(monkeypatch, tmp_path):
    tokens_for.cache_clear()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    for name in (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
    ):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def target(model_server, token_server):
    return model_server.target(name="gateway", auth=token_server.auth(scope="models"))


def save(project, target, **options):
    return save_target(project, spec_of(**target), actor="t", **options)


def many(client, count=16):
    return asyncio.gather(*(client.ask(HELLO) for _ in range(count)))


@pytest.mark.parametrize("takes_basic", [True, False])
def test_lanes_share_a_token_and_renew_it_once_when_it_is_refused(
    target, token_server, takes_basic
):
    token_server.takes_basic = takes_basic

    async def action(client):
        await many(client)
        assert len(token_server.issued) == 1
        token_server.issued = dict.fromkeys(token_server.issued, 0)
        return await many(client)

    replies = with_client(target, action, key=SECRET)

    assert (len(token_server.issued), {each.text for each in replies}) == (2, {"Hello there"})
    assert replies[0].sent["headers"]["authorization"] == "[hidden]"
    assert dict(parse_qsl(token_server.requests[-1].raw.decode()))["scope"] == "models"


def test_a_token_that_is_always_refused_stops_the_run_and_is_not_shown(
    target, token_server, model_server
):
    model_server.respond = lambda r: Answer(status=401, text=r.headers["authorization"])
    error = failure(ask, target, key=SECRET, retries=3)

    assert (error.cause, error.fatal, len(model_server.requests)) == ("auth", True, 2)
    assert not any(token in f"{error.message}{error.body}" for token in token_server.issued)


def test_a_wrong_secret_is_final_and_an_outage_is_not(target, token_server, short_waits):
    error = failure(ask, target, key="another-long-secret", retries=3)
    assert (error.cause, error.fatal) == ("auth", True)
    assert "invalid_client" in error.message and "another-long" not in error.message

    token_server.queue(Answer(status=503), Answer(drop=True))
    assert ask(target, key=SECRET, retries=3).text == "Hello there"


def test_the_token_address_redirects_nowhere(target, token_server, model_server):
    token_server.queue(Answer(status=307, headers={"Location": model_server.url}))

    assert "HTTP 307" in failure(ask, target, key=SECRET).message
    assert not model_server.requests


def test_a_toolset_gets_a_new_token_in_the_same_session(mcp_server, token_server):
    async def action(client):
        await client.send(ADD)
        mcp_server.refusals.append(401)
        return await client.send(ADD)

    reply = with_client(mcp_server.target(auth=token_server.auth()), action, key=SECRET)

    assert reply.text == "5"
    assert mcp_server.headers[-1]["authorization"] == f"Bearer {list(token_server.issued)[1]}"


@pytest.mark.parametrize("worker", [2], indirect=True)
def test_a_run_on_two_workers_outlives_ten_tokens(
    target, token_server, model_server, project, make_echo_suite, worker
):
    token_server.lifetime = 0.6
    model_server.respond = lambda request: token_server.guard(request) or Answer(delay=0.1)
    save(project, target, credential=SECRET)
    suite = make_echo_suite(500, target="gateway", run={"concurrency": 8, "retries": 0})

    run = ended(start_run(suite, actor="t").pk)

    assert (run.score, run.summary["trials"]["scored"]) == (1, 500)
    ends = token_server.issued.values()
    assert max(ends) - min(ends) >= 9 * token_server.lifetime and len(ends) > 10
    rows = "".join(serializers.serialize("json", m.objects.all()) for m in apps.get_models())
    assert not any(secret in rows for secret in (SECRET, *token_server.issued))


@pytest.mark.parametrize(
    "metric",
    [
        {"type": "llm_judge", "config": {"prompt": "Is it polite?"}},
        pytest.param(
            {"type": "deepeval.g_eval", "config": G_EVAL},
            marks=pytest.mark.judges,
        ),
    ],
)
def test_a_judge_renews_its_token(
    target, token_server, model_server, project, make_echo_suite, play, metric
):
    verdict = (
        {"reason": "Fine", "passed": True}
        if metric["type"] == "llm_judge"
        else {"reason": "Fine", "score": 9}
    )
    model_server.respond = lambda r: token_server.guard(r) or json.dumps(verdict)
    check_connection(save(project, target, credential=SECRET))
    suite = make_echo_suite(1, target="gateway", judge="gateway", metrics=[metric])
    model_server.queue("An answer", Answer(status=401))

    run = play(suite)

    assert (run.summary["trials"]["scored"], len(token_server.issued)) == (1, 2)


def test_a_secret_goes_to_no_new_token_address(target, token_server, project, monkeypatch):
    stored = save(project, target, credential=SECRET)
    assert written_target(stored)["auth"]["client_secret_env"] == "GATEWAY_CLIENT_SECRET"
    elsewhere = target | {"auth": target["auth"] | {"token_url": f"{token_server.origin}/mine"}}
    with pytest.raises(InvalidInput, match="Store the client's secret"):
        save(project, elsewhere, existing=stored)
    assert not save(project, target | {"auth": None}, existing=stored).has_credential

    monkeypatch.setenv("SECRET", SECRET)
    for each in (target, elsewhere):
        each["auth"] = each["auth"] | {"client_secret_env": "SECRET"}
    assert check_connection(save(project, target, existing=stored, local=True)).ok
    for moved in (elsewhere, target | {"url": f"{token_server.origin}/v1"}):
        with pytest.raises(InvalidInput, match="has not allowed SECRET"):
            save(project, moved, existing=stored)


def test_a_private_token_address_needs_consent(target, project, monkeypatch, google_key):
    target["url"] = target["url"].replace("127.0.0.1", "localhost")
    monkeypatch.setenv("EVALSITE_HOST", "0.0.0.0")
    grants.allow_host("localhost", actor="t")

    with pytest.raises(InvalidInput, match=r"target allow 127\.0\.0\.1"):
        save(project, target, credential=SECRET)
    stored = save(project, target | {"auth": {"type": "google"}}, credential=google_key)
    assert "target allow 127.0.0.1" in check_connection(stored).message
    grants.allow_host("127.0.0.1", actor="t")
    assert check_connection(stored).ok
    monkeypatch.setenv("EVALSITE_TARGET_HOSTS", "localhost")
    tokens_for.cache_clear()
    assert "EVALSITE_TARGET_HOSTS" in check_connection(stored).message


@pytest.fixture
def google_key(token_server):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "e@p.example", "project_id": "p"}
    account |= {"private_key": key.decode(), "token_uri": f"{token_server.origin}/token"}
    return json.dumps(account, indent=2)


def test_a_google_service_account(model_server, token_server, google_key):
    target = model_server.target(protocol="gemini", auth={"type": "google"})

    assert ask(target, [{"role": "user", "content": "service_account"}], key=google_key).text == (
        "service_account"
    )
    assertion = dict(parse_qsl(token_server.requests[0].raw.decode()))["assertion"]
    claims = jwt.decode(assertion, options={"verify_signature": False})
    assert claims["scope"].endswith("/cloud-platform")
    assert "x-goog-api-key" not in model_server.requests[0].headers
    other = json.dumps({"type": "external_account", "credential_source": {"file": "/etc/hosts"}})
    assert "not a service account's" in failure(ask, target, key=other).message


def test_entra_with_a_private_authority(model_server, authority, monkeypatch, project):
    with TokenServer(authority[1]) as entra:
        model_server.respond = entra.guard
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", entra.origin)
        target = model_server.target(auth={"type": "azure", "tenant_id": "t", "client_id": "e"})
        assert "EVALSITE_CA_BUNDLE" in failure(ask, target, key=SECRET).message

        monkeypatch.setenv("EVALSITE_CA_BUNDLE", authority[0])
        assert ask(target, key=SECRET).text == "Hello there"
        assert b"cognitiveservices" in entra.requests[-1].raw

        for name, value in {"TENANT_ID": "t", "CLIENT_ID": "e", "CLIENT_SECRET": SECRET}.items():
            monkeypatch.setenv(f"AZURE_{name}", value)
        own = save(project, model_server.target(auth={"type": "azure"}), local=True)
        assert check_connection(own).ok


def signature_of(request, secret):
    """Signature Version 4, worked out as AWS describes it."""
    given = dict(each.split("=") for each in request.headers["authorization"][17:].split(", "))
    names, scope = given["SignedHeaders"], given["Credential"].split("/")[1:]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    parts = (quote(request.path), "", headers, names, hashlib.sha256(request.raw).hexdigest())
    digest = hashlib.sha256("\n".join(("POST", *parts)).encode()).hexdigest()
    text = "\n".join(("AWS4-HMAC-SHA256", request.headers["x-amz-date"], "/".join(scope), digest))
    key = f"AWS4{secret}".encode()
    for each in (*scope, text):
        key = hmac.digest(key, each.encode(), "sha256")
    return key.hex(), given["Signature"], scope[1:3]


def test_aws_signs_what_is_sent(model_server):
    auth = {"type": "aws", "region": "eu-west-1"}
    target = model_server.target(protocol="bedrock", model="amazon.nova-pro-v1:0", auth=auth)
    model_server.queue("It is top-secret-key")

    assert ask(target, key="AKIAEXAMPLE:top-secret-key").text == "It is [hidden]"
    right, sent, scope = signature_of(request := model_server.requests[0], "top-secret-key")
    assert (sent, scope) == (right, ["eu-west-1", "bedrock"])
    assert request.path == "/v1/model/amazon.nova-pro-v1%3A0/converse"


@pytest.mark.parametrize("cloud", ["aws", "google"])
def test_the_servers_identity_is_lent_only_by_the_operator(
    cloud, model_server, project, monkeypatch, google_key, tmp_path
):
    (tmp_path / "GOOGLE_APPLICATION_CREDENTIALS").write_text(google_key)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.setenv(f"AWS_{name}", f"{name}-of-the-server")
    model_server.respond = lambda request: None
    target = model_server.target(auth={"type": cloud} | {"aws": {"region": "r"}}.get(cloud, {}))
    with pytest.raises(InvalidInput, match=f"server's own {cloud} identity"):
        save(project, target)

    with monkeypatch.context() as granted:
        granted.setenv("EVALSITE_TARGET_VARIABLES", f"*:{cloud}_identity={model_server.url}")
        assert check_connection(stored := save(project, target)).ok
    assert "has not allowed" in check_connection(stored).message
    assert len(model_server.requests) == 1
    with pytest.raises(InvalidInput, match="no secret"):  # as in a request to the metrics service
        assert Endpoint.from_spec(spec_of(**target)).tokens


@pytest.mark.parametrize("output", ["a-commands-token", '{"accessToken": "a-commands-token"}'])
def test_a_command_gives_the_token_for_its_operators_address(model_server, project, output):
    model_server.key = "a-commands-token"
    auth = {"type": "command", "command": [sys.executable, "-c", f"print({output!r})"]}
    with pytest.raises(InvalidInput, match="local CLI"):
        save(project, model_server.target(auth=auth))

    stored = save(project, model_server.target(auth=auth), local=True)
    assert check_connection(
        save(project, model_server.target(auth=auth, version="2"), existing=stored)
    ).ok
    with pytest.raises(InvalidInput, match="local CLI"):
        save(project, model_server.target(auth=auth, url=model_server.origin), existing=stored)


def test_a_command_that_fails_says_why(model_server):
    auth = {"type": "command", "command": [sys.executable, "-c", "exit('Please log in')"]}
    endpoint = Endpoint.from_spec(spec_of(**model_server.target(auth=auth)), may_use_machine=True)

    async def main():
        async with open_client(endpoint) as client:
            await client.ask(HELLO)

    assert "exited with 1. Please log in" in failure(asyncio.run, main()).message


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"auth": {"type": "oauth2", "client_id": "e"}}, "needs `token_url`"),
        ({"auth": {"type": "google", "region": "r"}}, "has no `region`"),
        ({"auth": {"type": "aws"}}, "names no region"),
        ({"auth": {"type": "google"}, "api_key_env": "KEY"}, "client_secret_env"),
        ({"auth": {"type": "oauth2", "client_id": "e", "token_url": "ftp://x"}}, "http://"),
        ({"url_env": "HOME"}, "Only the command line"),
        ({"params": {"temperature": "0,5"}}, "must be a number"),
        ({"reply": {"answer": "text"}}, "protocol: http"),
        ({"protocol": "http", "reply": {"answer": "a..b["}}, "reply"),
    ],
)
def test_a_mistake_is_named(fields, said):
    (problem,) = check_spec(spec_of(url="https://models.example.com", **fields))
    assert said in str(problem)


def test_a_suite_file_takes_its_address_and_secret_from_variables(cli, target, token_server):
    env = {"GATEWAY_URL": target.pop("url"), "SECRET": SECRET}
    target |= {"url_env": "GATEWAY_URL", "auth": target["auth"] | {"client_secret_env": "SECRET"}}
    suite = {
        "name": "s",
        "target": target,
        "user": {"target": target, "goal": "Hi", "max_turns": 1},
    }
    file = cli.write("suite.json", json.dumps(suite | {"cases": [{"url_env": "a case's own"}]}))

    assert "GATEWAY_URL is not set" in cli("run", file, exit_code=2).stderr
    assert cli.json("run", file, env=env)["trials"]["target_errors"] == 0
    assert (len(token_server.issued), token_server.refused) == (1, 0)


def test_the_api_keeps_auth_and_never_shows_its_secret(api, target):
    made = api.post("/api/v1/targets", target | {"api_key": SECRET}, format="json").json()
    url = f"/api/v1/targets/{made['id']}"

    changed = api.patch(url, {"version": "2"}, format="json")
    assert (changed.json()["auth"], changed.json()["has_api_key"]) == (target["auth"], True)
    assert SECRET.encode() not in changed.content
    assert api.post(f"{url}/test").json()["ok"]
