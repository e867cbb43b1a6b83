"""The `http` protocol, and the parts of a request."""

from email import message_from_bytes
from urllib.parse import parse_qsl, quote, unquote

import pytest

from tests.fixtures.model_server import Answer, ModelServer
from tests.targets.calling import failure, send
from tests.targets.model_replies import event

AWKWARD = 'say "hi"\n{a}\\ ${{x}} 100% a/../b?c=d&e+f#g é'


@pytest.fixture
def service(model_server):
    return {"protocol": "http", "url": model_server.url}


def test_any_json_goes_out_and_comes_back(model_server, service):
    model_server.queue({"result": [1, "two"], "usage": {"input_tokens": 3, "output_tokens": 0}})

    reply = send(service, method="put", json=[{"z": 1, "a": AWKWARD}])

    (request,) = model_server.requests
    assert (request.method, request.target, request.json) == (
        "PUT",
        "/v1",
        [{"z": 1, "a": AWKWARD}],
    )
    assert reply.body["result"] == [1, "two"] and reply.text.startswith('{"result":[1,"two"]')
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (3, 0)


@pytest.mark.parametrize(
    ("answer", "body", "text"),
    [
        (
            Answer(raw=b"caf\xe9", headers={"Content-Type": "text/plain; charset=latin-1"}),
            "café",
            "café",
        ),
        (Answer(status=204, raw=b""), None, ""),
        (
            Answer(chunks=[event({"a": 1}), event("b")]),
            {"events": [{"a": 1}, "b"]},
            '{"events":[{"a":1},"b"]}',
        ),
    ],
)
def test_replies_that_are_not_json(model_server, service, answer, body, text):
    model_server.queue(answer)

    reply = send(service, method="GET")

    assert (reply.body, reply.text) == (body, text)


def test_text_arrives_unchanged_in_a_path_a_query_and_a_header(model_server, service):
    query = {"q": AWKWARD, "n": 4, "flag": True, "tag": ["a", "b"], "none": None}

    reply = send(
        service, path=f"items/{quote(AWKWARD, safe='')}?x=1", query=query, headers={"X-N": "é {}"}
    )

    (request,) = model_server.requests
    assert unquote(request.path) == f"/v1/items/{AWKWARD}"
    assert parse_qsl(request.target.partition("?")[2]) == [
        *(("x", "1"), ("q", AWKWARD), ("n", "4"), ("flag", "true"), ("tag", "a"), ("tag", "b"))
    ]
    assert request.headers["X-N"].encode("latin-1").decode() == "é {}"
    assert reply.sent["url"] == model_server.origin + request.target


def test_a_form(model_server, service):
    send(service, form={"q": AWKWARD, "n": 4})

    (request,) = model_server.requests
    assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert parse_qsl(request.raw.decode()) == [("q", AWKWARD), ("n", "4")]


@pytest.mark.parametrize("files", [{}, {"scan": ('a "b"\n.png', "image/png", b"\x89\x00\xff")}])
def test_a_multipart_body_records_its_files_without_their_bytes(model_server, service, files):
    reply = send(service, form={"q": AWKWARD}, files=files)

    (request,) = model_server.requests
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = [
        part.get_payload(decode=True)
        for part in message_from_bytes(head + request.raw).get_payload()
    ]
    assert parts == [AWKWARD.encode(), *(content for *_, content in files.values())]
    assert [reply.sent["body"][name]["size"] for name in files] == [3] * len(files)


@pytest.mark.parametrize(
    "call",
    [
        {"headers": {"X-Case": "a\r\nX-Other: b"}},
        {"headers": {"Host": "elsewhere"}},
        {"headers": {"Bad Name": "x"}},
        {"path": "../admin"},
        {"path": "/a/%2E%2e/admin"},
        {"path": "http://127.0.0.1/"},
        {"path": "x" * 100_000},
        {"method": "CONNECT"},
        {"tool": "add"},
    ],
    ids=lambda call: str(call)[:40],
)
def test_a_request_that_cannot_be_sent_is_that_calls_error(model_server, service, call):
    error = failure(send, service, **call)

    assert (error.cause, error.fatal, model_server.requests) == ("invalid_request", False, [])


def test_no_path_or_redirect_leads_to_another_server(model_server):
    service = {"protocol": "http", "url": model_server.origin}
    with ModelServer() as other:
        place = other.origin.removeprefix("http://")
        for path in (f"//{place}/", f"@{place}/", f"\\{place}"):
            send(service, path=path, key="the-secret")
        model_server.queue(Answer(status=307, headers={"Location": other.url}))
        error = failure(send, service, key="the-secret", retries=3)

    assert (len(model_server.requests), other.requests) == (4, [])
    assert error.cause == "redirect" and other.url in error.message
