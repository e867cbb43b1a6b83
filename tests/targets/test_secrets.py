"""Keys beside the main one: where they go, where they are refused, and their echoes."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from evalsite.core.targets.credentials import check_for_credentials
from evalsite.core.targets.masking import Masker
from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json
from evalsite.targets.models import Target
from evalsite.targets.probing import check_connection
from evalsite.targets.services import duplicate_target, open_endpoint, save_target
from suites.services import check_suite, suite_document
from tests.fixtures.model_server import Answer
from tests.targets.calling import ask, failure, spec_of
from tests.targets.test_pages import PAGES, form_values

KEY = "Zq7/planted+key=4Vx9Lm2Rt8Wy5Nc3"
PLAIN = "Zq7planted4Vx9Lm2Rt8Wy5Nc3"
URL = "http://127.0.0.1:8000/v1"
REF = "${{secrets.k}}"


def save(project, existing=None, *, secrets=None, local=False, **fields):
    spec = spec_of(**{"name": "model", "url": URL, **fields})
    return save_target(project, spec, existing=existing, secrets=secrets, actor="t", local=local)


@pytest.mark.parametrize(
    "written",
    [
        *(
            {"url": f"{URL}?a=1&{name}={PLAIN}"}
            for name in ("key", "apiKey", "access_token", "sig")
        ),
        {"url": f"{URL}?subscription-key={quote(KEY)}"},
        {"url": f"{URL}?code={PLAIN * 2}=="},
        {"url": f"{URL}/sk-{PLAIN}/mcp"},
        *(
            {"headers": {name: PLAIN}}
            for name in (
                "Ocp-Apim-Subscription-Key",
                "X-Portkey-Api-Key",
                "CF-Access-Client-Secret",
            )
        ),
        *({"headers": {name: f"Bearer {KEY}"}} for name in ("Helicone-Auth", "X-Upstream")),
        {"headers": {"PRIVATE-TOKEN": PLAIN}},
        {"headers": {"X-Anything": f"sk-proj-{PLAIN}"}},
        {"params": {"api_key": PLAIN}},
        {"params": {"data_sources": [{"authentication": {"type": "api_key", "key": PLAIN}}]}},
        {"query": {"password": "planted"}},
        {"body": {"api_key": PLAIN}},
        {"form": {"client_secret": PLAIN}},
        {"arguments": {"accessToken": PLAIN}},
        *({"command": ["tools", *a]} for a in (["--api-key", PLAIN], [f"--api-key={PLAIN}"])),
        {"command": ["tools", f"sk-{PLAIN}"]},
        {"path": f"/search?q=${{{{q}}}}&token={PLAIN}"},
    ],
)
def test_what_looks_like_a_credential_is_refused_unquoted(written):
    (problem,) = check_for_credentials(written)

    assert problem.path[0] in written
    assert "planted" not in problem.message


@pytest.mark.parametrize(
    "written",
    [
        {"params": {"max_tokens": 100, "max_completion_tokens": "4096", "eos_token": "<|end_1|>"}},
        {"params": {"prompt_cache_key": PLAIN, "user": PLAIN, "api_key": "EMPTY"}},
        {"params": {"schema": {"properties": {"password": {"type": "string"}}}}},
        {"params": {"schema": {"required": ["api_key"]}, "stop": ["Token 12345678"]}},
        {"url": f"{URL}?api-version=2024-10-21&key=colour&code=SUMMER2026&author=tolkien1937"},
        {"url": "https://example.com/models/sk-learn-regression-with-long-name"},
        {"headers": {"Idempotency-Key": PLAIN, "X-Request-Id": PLAIN, "X-Auth-Mode": "anonymous"}},
        {"headers": {"Authorization": "Bearer ${{token}}", "Helicone-Auth": f"Bearer {REF}"}},
        {"body": {"password": "hunter2", "text": f"sk-{PLAIN}", "api_key": "${{key}}"}},
        {"command": ["tools", "--api-key-env", "TOOLS_API_KEY", "--port=8000"]},
        {"query": {"pageToken": PLAIN, "keyword": PLAIN, "monkey": PLAIN, "key": "${{id}}"}},
    ],
)
def test_other_values_are_not(written):
    assert not list(check_for_credentials(written))


def test_secrets_are_sent_and_never_recorded(project, make_suite, play_suite, model_server):
    fields = {
        "url": f"{model_server.url}?key={REF}",
        "headers": {"Helicone-Auth": "Bearer ${{secrets.h}}"},
        "params": {"extra": {"api_key": "${{ secrets.h }}"}},
    }
    save(project, model="m", secrets={"k": KEY, "h": PLAIN}, **fields)
    request = {
        "prompt": "${{q}}",
        "path": "/chat/completions?sig=${{secrets.h}}",
        "query": {"token": REF, "q": "${{q}}"},
        "headers": {"X-Own": REF},
    }
    suite = make_suite(
        target="model", cases=[{"q": REF}], prompt=None, metrics=[], requests=[request]
    )

    ((step,),) = play_suite(suite)

    got = model_server.requests[0]
    assert got.query == {"key": KEY, "sig": PLAIN, "token": KEY, "q": REF}
    assert (got.headers["helicone-auth"], got.headers["x-own"]) == (f"Bearer {PLAIN}", KEY)
    assert (got.json["extra"], got.prompt) == ({"api_key": PLAIN}, REF)
    assert "planted" not in to_json([step, Target.objects.get().definition])


@pytest.mark.parametrize("part", ["body", "form"])
def test_a_body_takes_a_secret_under_a_keys_name(
    project, make_suite, play_suite, model_server, part
):
    save(project, url=model_server.url, protocol="http", secrets={"k": PLAIN})
    request = {"method": "POST", part: {"api_key": REF, "q": "${{q}}"}}
    suite = make_suite(
        target="model", cases=[{"q": REF}], prompt=None, metrics=[], requests=[request]
    )

    ((step,),) = play_suite(suite)

    assert model_server.requests[0].raw.count(PLAIN.encode()) == 1
    assert "planted" not in to_json(step)


def test_a_standalone_file_names_a_variable_for_a_stored_secret(project, make_suite):
    save(project, model="m", url=f"{URL}?key={REF}", secrets={"k": KEY})

    document = suite_document(make_suite(target="model"), standalone=True)

    assert document["target"]["secrets_env"] == {"k": "MODEL_SECRET_K"}


def test_a_toolset_takes_secrets_too(project, mcp_server):
    url = f"{mcp_server.target()['url']}?key={REF}"
    target = save(project, url=url, protocol="mcp", headers={"X-Own": REF}, secrets={"k": KEY})

    assert check_connection(target).ok


def test_a_request_may_hold_no_key_and_only_known_secrets(make_suite):
    def request(**parts):
        return make_suite(prompt=None, requests=[{"prompt": "${{country}}", **parts}])

    with pytest.raises(InvalidInput, match="looks like a credential"):
        request(query={"key": PLAIN})
    with pytest.raises(InvalidInput, match="goes in a header"):
        request(query={"q": REF})
    assert "has no secret 'k'" in check_suite(request(query={"key": REF}))[0].message


def test_a_stored_secret_stays_until_it_is_removed_or_the_address_changes(project):
    target = save(project, headers={"X-Own": REF}, secrets={"k": KEY, "other": PLAIN})

    save(project, target, headers={"X-Moved": REF}, secrets={"other": None})
    assert open_endpoint(duplicate_target(target, actor="t").freeze()).secrets == {"k": KEY}

    with pytest.raises(InvalidInput, match="no value for this address"):
        save(project, target, headers={"X-Own": REF}, url="http://127.0.0.1:8001/v1")
    assert save(project, target, url="http://127.0.0.1:8001/v1").secrets == {}


def test_a_secret_cannot_be_moved_to_where_a_model_reads_it(project, monkeypatch):
    target = save(project, headers={"X-Own": REF}, secrets={"k": KEY})
    prompt = {"params": {"instructions": f"Spell {REF}"}}
    with pytest.raises(InvalidInput, match="enter it again"):
        save(project, target, **prompt)

    frozen = save(project, target, secrets={"k": "known-to-the-editor"}, **prompt).freeze()
    save(project, target, headers={"X-Own": REF}, secrets={"k": KEY})
    with pytest.raises(InvalidInput, match="not stored"):
        open_endpoint(frozen)


def test_a_secrets_variable_needs_the_operators_leave(project, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    fields = {"secrets_env": {"k": "OWN_KEY"}, "url": f"{URL}?key={REF}"}
    with pytest.raises(InvalidInput, match="has not allowed OWN_KEY"):
        save(project, **fields)

    target = save(project, local=True, **fields)

    assert open_endpoint(target.freeze()).secrets == {"k": KEY}
    with pytest.raises(InvalidInput, match="A model could read"):
        save(project, target, params={"instructions": REF}, **fields)


def test_the_api_takes_secrets_and_shows_their_names(api, model_server):
    document = model_server.target(name="m", headers={"X-Own": REF})
    assert api.post("/api/v1/targets", document).status_code == 400
    assert api.post("/api/v1/targets/test", document | {"secrets": {"k": KEY}}).json()["ok"]

    reply = api.post("/api/v1/targets", document | {"secrets": {"k": KEY}})

    assert reply.json()["secret_names"] == ["k"]
    assert "planted" not in reply.text + api.get("/api/v1/targets").text
    assert model_server.requests[0].headers["x-own"] == KEY


def test_the_form_asks_for_each_secret_that_is_referred_to(web):
    address, values = f"{PAGES}new/?preset=compatible", {"protocol": "chat", "model": "m"}
    assert (
        "looks like a credential" in web.post(address, values | {"url": f"{URL}?key={PLAIN}"}).text
    )
    values["url"] = f"{URL}?key={REF}"
    assert list(web.post(address, values).context["form"].errors) == ["secret-k"]

    web.post(address, values | {"secret-k": KEY, "new_secret_name": "b", "new_secret": PLAIN})

    target = Target.objects.get()
    assert target.secrets == {"k": KEY, "b": PLAIN}
    page = web.get(f"{PAGES}{target.pk}/edit/")
    assert "planted" not in page.text + web.get(f"{PAGES}{target.pk}/").text
    web.post(f"{PAGES}{target.pk}/edit/", form_values(page) | {"remove-secret-b": "on"})
    assert Target.objects.get().secrets == {"k": KEY}


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "echo",
    [
        *(KEY, quote(KEY), quote(KEY, safe=""), quote_plus(KEY), quote(quote(KEY, safe=""))),
        "Zq7%2fplanted%2bkey%3d4Vx9Lm2Rt8Wy5Nc3",
        "".join(f"%{byte:02x}" for byte in KEY.encode()),
        json.dumps(KEY).replace("/", "\\/"),
        KEY.replace("/", "\\u002F").replace("+", "\\u002B").replace("=", "\\u003D"),
        html.escape(KEY).replace("/", "&#x2F;"),
        *(b64(prefix + KEY) for prefix in ("", "u:", "Bearer ")),
        KEY.encode().hex(),
        *(KEY[:26], KEY[6:]),
    ],
)
def test_an_echo_is_hidden_however_it_is_spelled(echo):
    masked = Masker([KEY]).masked({"said": [f"Got <{echo}> from you"]})["said"][0]

    assert "[hidden]" in masked
    assert len(masked.replace("[hidden]", "")) < len("Got <> from you") + 20


@pytest.mark.parametrize("spell", [str, lambda key: quote(key, safe="")])
@pytest.mark.parametrize("kept", [5, 11, 20])
@pytest.mark.parametrize("place", ["error", "stream", "redirect"])
def test_a_key_across_the_cut_of_an_error_is_hidden(model_server, place, kept, spell):
    said = "x" * (500 - kept) + spell(KEY) + " and more"
    event = f"data: {json.dumps({'error': {'message': said}})}\n\n".encode()
    answers = {
        "error": Answer(said, status=400),
        "stream": Answer(raw=event, headers={"Content-Type": "text/event-stream"}),
        "redirect": Answer(status=302, headers={"Location": said}),
    }
    model_server.queue(answers[place])

    error = failure(ask, model_server.target(), key=KEY)

    assert "xxx[hidd" in error.message
    assert "Zq7" not in to_json([error.message, error.body])


def test_an_answer_that_only_names_a_keys_kind_is_unchanged():
    answer = "Keys begin with sk-ant-api03-... and are long."

    assert Masker([f"sk-ant-api03-{PLAIN}"]).masked(answer) == answer
