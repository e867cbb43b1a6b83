import asyncio
import time
from email.utils import formatdate

import pytest

from evalsite.core.targets import client as clients
from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.failures import retry_after
from tests.fixtures.model_server import Answer
from tests.targets.calling import HELLO, ask, each_chat_protocol, failure, send, with_client
from tests.targets.model_replies import event


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are recorded in place of being slept."""
    recorded = []

    async def record(seconds):
        recorded.append(seconds)

    monkeypatch.setattr(clients, "sleep", record)
    return recorded


class Pacer:
    def __init__(self):
        self.events = []

    async def before_attempt(self):
        self.events.append("attempt")

    def after_attempt(self):
        self.events.append("over")

    def throttled(self, wait_s):
        self.events.append(round(wait_s))

    def succeeded(self):
        self.events.append("succeeded")


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_limited(model_server, waits, retries):
    model_server.respond = lambda _: Answer(status=429, text="Slow down")

    error = failure(ask, model_server.target(), retries=retries)

    assert len(model_server.requests) == error.attempts == retries + 1
    assert (error.cause, error.status, error.fatal) == ("rate_limited", 429, False)
    assert "Slow down" in error.message and error.sent["body"]["messages"] == HELLO


def test_waits_double_up_to_a_limit_with_jitter(model_server, waits):
    model_server.queue(*(Answer(status=s) for s in (500, 503, 529, 408, 409)), Answer(drop=True))

    assert ask(model_server.target(), retries=6).attempts == 7
    for wait, most in zip(waits, (0.5, 1, 2, 4, 8, 8), strict=True):
        assert 0.75 * most <= wait <= most
    assert waits[-1] != waits[-2]


def test_retry_after_is_honoured_and_told_to_the_pacer(model_server, waits):
    model_server.queue(Answer(status=429, headers={"Retry-After": "3"}))
    pacer = Pacer()

    ask(model_server.target(), retries=1, pacer=pacer)

    assert 3 <= waits[0] <= 3.3
    assert pacer.events == ["attempt", "over", 3, "attempt", "over", "succeeded"]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"retry-after": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after_in_each_spelling(headers, seconds):
    assert retry_after(headers) == seconds


def test_a_wait_of_hours_is_not_sat_out(model_server, waits):
    date = formatdate(time.time() + 7200, usegmt=True)
    model_server.queue(Answer(status=429, headers={"Retry-After": date}))

    error = failure(ask, model_server.target(), retries=3)

    assert (waits, error.attempts) == ([], 1)
    assert "too long" in error.message


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, {"type": "insufficient_quota"}),
        (429, {"code": "project_spend_limit_exceeded"}),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
        (402, {}),
        (400, {"message": "Your credit balance is too low to access the API."}),
    ],
)
def test_a_spent_quota_is_fatal_and_not_retried(model_server, status, error):
    model_server.queue(Answer(status=status, json={"error": error}))

    raised = failure(ask, model_server.target(), retries=3)

    assert (raised.cause, raised.fatal, raised.attempts) == ("quota", True, 1)


def test_the_targets_advice_overrides_the_status(model_server, waits):
    model_server.queue(
        Answer(status=400, headers={"x-should-retry": "true"}),
        Answer(status=500, headers={"x-should-retry": "false"}),
    )

    assert failure(ask, model_server.target(), retries=5).attempts == 2


def test_a_wrong_key_is_fatal_names_its_variable_and_is_not_quoted(model_server):
    model_server.queue(Answer(status=401, text="Incorrect API key: sk-wrong-key"))

    error = failure(ask, model_server.target(api_key_env="MY_KEY"), key="sk-wrong-key", retries=3)

    assert (error.cause, error.fatal, error.attempts) == ("auth", True, 1)
    assert "MY_KEY" in error.message and "sk-wrong-key" not in repr((error, vars(error)))


def test_a_refusal_that_concerns_one_case_does_not_stop_the_run(model_server):
    model_server.queue(None, Answer(status=403), Answer(status=401))

    async def twice(client):
        await client.ask(HELLO)
        await client.ask(HELLO)

    assert not failure(with_client, model_server.target(), twice).fatal
    assert not failure(send, model_server.target(), headers={"Authorization": "Bearer x"}).fatal


def test_a_time_out_covers_a_reply_that_trickles_for_ever(model_server, waits):
    def pings():
        while not model_server.stopping.wait(0.01):
            yield b": ping\n\n"

    model_server.queue(Answer(delay=60), Answer(chunks=pings()))

    error = failure(ask, model_server.target(), timeout=0.2, retries=1)

    assert (error.cause, error.attempts) == ("timeout", 2)


def test_latency_is_that_of_the_last_attempt(model_server):
    model_server.queue(Answer(status=503, headers={"Retry-After": "0.2"}))

    async def action(client):
        started = time.perf_counter()
        return await client.ask(HELLO), (time.perf_counter() - started) * 1000

    reply, whole_ms = with_client(model_server.target(), action, retries=1)

    assert 0 < reply.latency_ms <= whole_ms - 199


@each_chat_protocol
@pytest.mark.parametrize("drop", [False, True])
def test_a_stream_without_its_end_is_not_a_short_answer(model_server, waits, protocol, drop):
    model_server.queue(Answer(chunks=[event({"type": "ping"}), b'data: {"ty'], drop=drop))

    reply = ask(model_server.target(protocol=protocol, params={"stream": True}), retries=1)

    assert (reply.text, reply.attempts) == ("Hello there", 2)


@pytest.mark.parametrize(
    ("protocol", "data", "cause"),
    [
        ("chat", {"error": {"code": "insufficient_quota"}}, "quota"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded"}, "rate_limited"),
        (
            "responses",
            {"type": "response.failed", "response": {"status": "failed"}},
            "server_error",
        ),
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, "server_error"),
        ("messages", {"type": "error", "error": {"type": "invalid_request_error"}}, "bad_request"),
    ],
)
def test_an_error_under_a_good_status_is_an_error(model_server, protocol, data, cause):
    model_server.queue(Answer(chunks=[event(data)]))

    assert failure(ask, model_server.target(protocol=protocol)).cause == cause


def test_a_target_that_never_answered_is_given_up_quickly(refusing_url, waits):
    async def action(client):
        with pytest.raises(CallError) as caught:
            await client.ask(HELLO)
        return caught.value, client.reached

    error, reached = with_client({"url": refusing_url}, action, retries=3)

    assert (error.cause, reached, sum(waits) < 0.5) == ("unreachable", False, True)
    assert error.message == f"Could not connect to {refusing_url}: connection refused."


def test_cancelling_reaches_a_back_off_and_frees_the_connection(model_server):
    model_server.queue(Answer(status=429, headers={"Retry-After": "250"}))
    pacer = Pacer()

    async def action(client):
        waiting = asyncio.create_task(client.send(Call(json={"messages": HELLO})))
        while len(pacer.events) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        waiting.cancel()
        await asyncio.wait([waiting])
        return waiting.cancelled(), (await client.ask(HELLO)).attempts

    options = {"retries": 3, "pacer": pacer, "connections": 1}
    assert with_client(model_server.target(), action, **options) == (True, 1)
    assert len(model_server.requests) == 2
