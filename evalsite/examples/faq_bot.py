"""A shop's FAQ bot in several versions, behind the Chat Completions protocol on loopback.

`faq-v1` answers for the first keyword that it finds. `faq-v2` counts the word stems of each topic.
`faq-short` reads only a question's start, and `faq-bold` guesses where `faq-v1` gives up.
`faq-judge` stands in for a judge model. All are rules about words; none reads the expected answers.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from evalsite.examples import shop_bot

ANSWERS = {
    "returns": "You can return anything within 30 days.",
    "refunds": "Refunds reach your account in 5 working days.",
    "shipping": "Delivery takes 2 to 4 days and is free over $50.",
    "tracking": "The link in your confirmation email tracks your parcel.",
    "payment": "We take cards, PayPal and bank transfers.",
    "account": "Choose 'Forgot password' on the sign-in page.",
    "warranty": "Everything has a 2-year warranty.",
    "hours": "Our stores are open from 9 to 6, Monday to Saturday.",
    "cancelling": "You can cancel an order until it is packed.",
    "discounts": "Enter your code at the checkout.",
}
NO_ANSWER = "Sorry, I don't know."

KEYWORDS = {
    "returns": "return exchange",
    "refunds": "refund money",
    "shipping": "shipping delivery deliver",
    "tracking": "track tracking parcel",
    "payment": "pay payment card",
    "account": "password login account",
    "warranty": "warranty guarantee",
    "hours": "open hours",
    "cancelling": "cancel",
    "discounts": "discount coupon code",
}
STEMS = {
    "refunds": "refund money reimburs credited",
    "cancelling": "cancel stop mistake withdraw",
    "tracking": "track parcel where status package",
    "warranty": "warrant guarant broke repair cover faulty",
    "discounts": "discount coupon code vouch promo",
    "returns": "return exchang back fit swap",
    "shipping": "ship deliver postage arriv",
    "payment": "pay card transfer accept",
    "account": "password log sign account lock",
    "hours": "open hour clos store shop",
}


def first_keyword(question: str) -> str:
    words = _words(question)
    topics = (topic for topic, keys in KEYWORDS.items() if set(keys.split()) & set(words))
    return ANSWERS.get(next(topics, ""), NO_ANSWER)


def most_stems(question: str) -> str:
    words = _words(question)
    hits = {
        topic: sum(word.startswith(tuple(stems.split())) for word in words)
        for topic, stems in STEMS.items()
    }
    best = max(hits, key=hits.__getitem__)
    return ANSWERS[best] if hits[best] else NO_ANSWER


def first_words(question: str) -> str:
    return first_keyword(" ".join(question.split()[:2]))


def never_sorry(question: str) -> str:
    if (answer := first_keyword(question)) != NO_ANSWER:
        return answer
    return max(ANSWERS.values(), key=lambda each: len(_shared_words(question, each)))


def judge(rubric: str, material: str) -> str:
    """Checks the topic only if the rubric speaks of it. Otherwise a likeness is enough."""
    question, answer = (material.split(f"{tag}>")[1][:-2] for tag in ("conversation", "answer"))
    question = question.strip().removeprefix("user:")
    if most_stems(question) == answer.strip():
        passed, reason = True, "It is about the topic of the question."
    elif "topic" in rubric.lower():
        passed, reason = False, "It does not seem to be about the topic of the question."
    elif shared := _shared_words(question, answer) - {"the", "a", "is", "to"}:
        passed, reason = True, f"It sounds relevant: both say '{min(shared)}'."
    else:
        passed, reason = False, "It has nothing in common with the question."
    return json.dumps({"reason": reason, "passed": passed})


def _shared_words(one: str, other: str) -> set[str]:
    return set(_words(one)) & set(_words(other))


def _words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())


MODELS: dict[str, Callable[[str], str]] = {
    "faq-v1": first_keyword,
    "faq-v2": most_stems,
    "faq-short": first_words,
    "faq-bold": never_sorry,
}
JUDGE = "faq-judge"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send(200, {"data": [{"id": name} for name in (*MODELS, JUDGE, *shop_bot.MODELS)]})

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            question = request["messages"][-1]["content"]
            if request["model"] in shop_bot.MODELS:
                self._answer(request, shop_bot.reply(request["model"], request["messages"]))
                return
            if request["model"] == JUDGE:
                answer = judge(request["messages"][0]["content"], question)
            else:
                answer = MODELS[request["model"]](question)
        except (AttributeError, LookupError, TypeError, ValueError):
            message = f"Send text `messages`, and one of these models: {', '.join(MODELS)}."
            self._send(400, {"error": {"message": message}})
            return
        self._answer(request, {"role": "assistant", "content": answer})

    def _answer(self, request: dict[str, Any], message: dict[str, Any]) -> None:
        asked, said = request["messages"][-1]["content"], message["content"] or ""
        choice = {"message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(asked.split()), "completion_tokens": len(said.split())}
        self._send(200, {"model": request["model"], "choices": [choice], "usage": usage})

    def _send(self, status: int, payload: dict[str, Any]) -> None:
        body = json.dumps(payload).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """A caller that hangs up, as a cancelled run does, is no news."""


@contextmanager
def serving() -> Iterator[str]:
    """Serve the bot on a free port, and give its base address."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
