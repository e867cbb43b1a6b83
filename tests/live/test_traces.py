"""Real exports, and those of other libraries, through the receiver."""

import gzip
import json
import random

import pytest
from django.db import OperationalError

from evalsite.accounts.keys import create_key
from evalsite.accounts.models import ApiKey, Role
from runs.live import files
from runs.live.api import otlp
from runs.live.inbox import change_inbox
from runs.live.models import Conversation, TracePart
from tests.live.conftest import EXPORTS, export, talk

TRACES, CONVERSATIONS = "/api/v1/otlp/v1/traces", "/api/v1/conversations"
COMPLETE = """pydantic-ai openinference-openai openllmetry otel-v2-latest vercel-ai-6 vercel-ai-7
    openai-agents otel-v2-events otel-genai-events pydantic-ai-split pydantic-ai-gzip""".split()  # noqa: SIM905


def files_of(name):
    return sorted([*EXPORTS.glob(f"{name}.*"), *EXPORTS.glob(f"{name}-logs.*")])


def only(api):
    (listed,) = api.get(CONVERSATIONS).json()["results"]
    return api.get(f"{CONVERSATIONS}/{listed['id']}").json()


def said(conversation):
    return [(each["role"], each["content"]) for each in conversation["messages"]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", COMPLETE)
def test_every_library_gives_the_same_conversation_in_any_order_and_twice(api, name, seed):
    sent = files_of(name) * 2
    random.Random(seed).shuffle(sent)
    for file in sent:
        assert export(api, file).status_code == 200
        api.get(CONVERSATIONS)  # What has come is joined, and the rest is late.

    found = only(api)

    counts = ("conversation_id", "turns", "model_calls", "tool_calls", "input_tokens")
    assert [found[key] for key in (*counts, "output_tokens", "problem")] == [
        *("conv-1", 2, 3, 1, 300, 60, "")
    ]
    call, result = found["messages"][2]["tool_calls"][0], found["messages"][3]
    assert said(found) == [
        ("system", "You help with orders."),
        ("user", "Where is order 1042?"),
        ("assistant", ""),
        ("tool", result["content"]),
        ("assistant", "Order 1042 has shipped."),
        ("user", "Thanks!"),
        ("assistant", "You are welcome."),
    ]
    assert json.loads(result["content"]) == {"status": "shipped"}
    assert (call["id"], result["tool_call_id"]) == ("call_1", "call_1")
    assert call["function"] == {"name": "find_order", "arguments": '{"order_id": "1042"}'}
    assert found["metadata"]["service.name"] == "shop-agent"


@pytest.mark.parametrize(
    ("name", "problem", "tokens", "messages"),
    [
        ("otel-v2-default", "CAPTURE_MESSAGE_CONTENT", 300, 0),
        ("openinference-openai-long", "", 100, 59),
        *(
            (f"{n}-error", "call to the model failed", 200, 6)
            for n in ("otel-genai", "vercel-ai-7", "openai-agents")
        ),
    ],
)
def test_awkward_exports(api, name, problem, tokens, messages):
    for file in files_of(name):
        export(api, file)

    found = only(api)

    assert problem in found["problem"] and bool(problem) == bool(found["problem"])
    assert (found["input_tokens"], len(found["messages"])) == (tokens, messages)


def span(number, attributes, parent=0, trace=1, **more):
    def pairs(values):
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
        return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]

    ids = {"traceId": f"{trace:032X}", "spanId": f"{number:016x}"}
    ids |= {"parentSpanId": f"{parent:016x}"} if parent else {}
    events = [{"name": n, "attributes": pairs(a)} for n, a in more.pop("events", ())]
    return ids | {
        "startTimeUnixNano": str(10**18 + number),
        "attributes": pairs(attributes),
        "events": events,
        **more,
    }


def send(api, *spans):
    return api.post(TRACES, {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, format="json")


def chat(asked, answer, system="Help.", **more):
    roles = ["user", "assistant"] * 9
    history = [
        {"role": r, "parts": [{"type": "text", "content": t}]}
        for r, t in zip(roles, asked, strict=False)
    ]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "c",
        "gen_ai.system_instructions": [{"type": "text", "content": system}],
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": [{"role": "assistant", "content": answer}],
        "gen_ai.usage.input_tokens": 10,
        **more,
    }


USER = {"role": "user", "content": "Hi"}
LLM = {"openinference.span.kind": "LLM"}
CHAT = {"gen_ai.operation.name": "chat"}


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        (
            {
                "llm.request.type": "chat",
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Hi",
                "gen_ai.completion.0.content": "Hello",
            },
            (),
        ),
        (
            LLM
            | {
                "llm.input_messages.0.message.role": "user",
                "llm.input_messages.0.message.contents.0.message_content.text": "Hi",
                "output.value": "Hello",
            },
            (),
        ),
        (
            LLM
            | {
                "input.value": {"input": "Hi"},
                "output.value": {
                    "output": [
                        {
                            "type": "message",
                            "role": "assistant",
                            "content": [{"type": "output_text", "text": "Hello"}],
                        }
                    ]
                },
            },
            (),
        ),
        (
            LLM
            | {
                "input.value": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
                "output.value": {
                    "candidates": [{"content": {"role": "model", "parts": [{"text": "Hello"}]}}]
                },
            },
            (),
        ),
        (
            {
                "langfuse.observation.type": "generation",
                "langfuse.observation.input": [USER],
                "langfuse.observation.output": "<think>Hm</think>Hello",
            },
            (),
        ),
        (
            {
                "ai.operationId": "ai.streamText.doStream",
                "ai.prompt.messages": [USER],
                "ai.response.text": "Hello",
            },
            (),
        ),
        (
            CHAT,
            [
                ("gen_ai.user.message", {"content": [{"text": "Hi"}]}),
                ("gen_ai.choice", {"message": [{"text": "Hello"}]}),
            ],
        ),
        (
            CHAT,
            [
                ("gen_ai.content.prompt", {"gen_ai.prompt": [USER]}),
                ("gen_ai.content.completion", {"gen_ai.completion": "Hello"}),
            ],
        ),
    ],
)
def test_other_libraries(api, attributes, events):
    send(api, span(1, attributes, events=events))

    assert said(only(api)) == [("user", "Hi"), ("assistant", "Hello")]


TOOL = {"gen_ai.operation.name": "execute_tool"}


@pytest.mark.parametrize(
    ("spans", "texts", "tokens"),
    [
        ([span(1, chat("A", "b")), span(2, chat("A", "b"), parent=1)], "Ab", 10),
        ([span(1, chat("A", "b")), span(2, chat("A", "d"), trace=2)], "AbAd", 20),
        (
            [
                span(n, chat(a, b), trace=n)
                for n, a, b in ((1, "A", "b"), (2, "AbC", "d"), (3, "CdE", "f"))
            ],
            "AbCdEf",
            30,
        ),
        (
            [
                span(n, chat(a, b), trace=n)
                for n, a, b in ((1, "A", "b"), (2, "AbC", "x"), (3, "AbC", "d"))
            ],
            "AbCd",
            30,
        ),
        ([span(1, chat("A", "", **{"error.type": "429"})), span(2, chat("A", "b"))], "Ab", 20),
        ([span(1, chat("A", "bb")), span(2, chat("X", "t", system="Write a title."))], "Abb", 20),
        ([span(1, chat("A", "b")), span(2, TOOL), span(3, chat("XyZ", "w"), parent=2)], "Ab", 20),
        ([span(1, chat("A", "b"), parent=2), span(2, {}, parent=2)], "Ab", 10),
    ],
    ids=["nested", "no history", "window", "second try", "retry", "title", "in a tool", "circle"],
)
def test_calls_are_joined_and_counted_once(api, spans, texts, tokens):
    send(api, *spans)

    found = only(api)
    assert ("".join(text for _, text in said(found)[1:]), found["input_tokens"]) == (texts, tokens)


def test_text_that_is_cut_off_is_explained_and_no_stack_trace_is_kept(api):
    status = {"code": 2, "message": 'Boom\nTraceback: File "/srv/app.py"'}
    events = [("exception", {"exception.stacktrace": 'File "/srv/app.py"'})]
    send(api, span(1, chat("A", "b"), status=status, events=events))
    send(api, span(2, chat("A", "b") | {"gen_ai.input.messages": '[{"role": "us'}, trace=2))

    assert "cut off" in only(api)["problem"]
    assert not TracePart.objects.filter(data__contains="/srv").exists()


def test_masks_apply_before_anything_is_stored(api, project):
    change_inbox(project, masks=[r"\w+@\w+\.com", r"\d{16}"], actor="tests")
    call = {"type": "tool_call", "id": "1", "name": "pay", "arguments": {"card": 4111111111111111}}
    answer = {"gen_ai.output.messages": [{"role": "assistant", "parts": [call]}]}
    send(api, span(1, chat(["I am zoë@mail.com"], "", **answer, **{"user.id": "zoë@mail.com"})))
    api.post(CONVERSATIONS, talk("whole", "Write to zoë@mail.com"), format="json")
    api.get(CONVERSATIONS)

    stored = str([*Conversation.objects.values_list(), *TracePart.objects.values_list()])
    assert "I am [masked]" in stored and "Write to [masked]" in stored
    assert "mail.com" not in stored and "41111111" not in stored


@pytest.mark.parametrize(
    ("body", "kind", "encoding", "status"),
    [
        (b"", "application/x-protobuf", "identity", 200),
        (b"{}", "application/json", "identity", 200),
        (b"\xff\xff", "application/x-protobuf", "identity", 400),
        (b'{"resourceSpans": [1]}', "application/json", "identity", 400),
        (b"[" * 100_000, "application/json", "identity", 400),
        (b"not gzip", "application/json", "gzip", 400),
        (b"{}", "text/plain", "identity", 415),
        (gzip.compress(b" " * (files.MAX_BODY_BYTES + 1), 1), "application/json", "gzip", 413),
    ],
    ids=range(8),
)
def test_bad_bodies_are_refused_in_their_own_type(api, body, kind, encoding, status):
    headers = {"Content-Encoding": encoding}
    reply = api.generic("POST", TRACES, body, kind, headers=headers, CONTENT_TYPE=kind)

    assert reply.status_code == status
    assert (reply["Content-Type"] == "application/json") == (kind == "application/json")


def test_a_span_with_no_id_is_reported_and_the_rest_is_kept(api):
    reply = send(api, span(1, chat("A", "b")), {"name": "lost"})

    assert (reply.json()["partialSuccess"]["rejectedSpans"], only(api)["turns"]) == ("1", 1)


@pytest.mark.parametrize("fault", [OperationalError("locked"), RuntimeError("ours")])
def test_trouble_is_never_a_500(api, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(otlp, "receive_records", fail)
    reply = send(api)

    assert (reply.status_code, reply["Retry-After"]) == (503, "2")


def test_overload_is_a_429(api, monkeypatch):
    monkeypatch.setattr(otlp, "WAIT_S", 0)
    monkeypatch.setattr(otlp, "_places", otlp.threading.Semaphore(0))

    assert (
        send(api).status_code == api.post(CONVERSATIONS, talk(1), format="json").status_code == 429
    )


def test_a_key_can_be_limited_to_sending(api, project):
    user = ApiKey.objects.get().user
    _, secret = create_key(project, user, Role.EDITOR, name="app", send_only=True, actor="t")
    api.credentials(HTTP_API_KEY=secret)

    assert send(api).status_code == 200
    assert api.post(CONVERSATIONS, talk(1), format="json").status_code == 201
    for url in (CONVERSATIONS, f"{CONVERSATIONS}/1", "/api/v1/suites", "/api/v1/monitors"):
        assert api.get(url).status_code == 403
    assert api.post(f"{CONVERSATIONS}/delete", {"ids": ["1"]}, format="json").status_code == 403
