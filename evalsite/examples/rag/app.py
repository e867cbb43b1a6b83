"""A stand-in for your RAG service. POST /ask takes a question, and gives an answer with sources."""

import json
import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

MODEL_URL = os.environ.get("MODEL_URL", "https://api.openai.com/v1")
MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
PORT = int(os.environ.get("PORT", "8000"))
CHUNKS = Path(__file__).with_name("handbook.txt").read_text("utf-8").splitlines()


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def retrieve(question: str) -> list[str]:
    return sorted(CHUNKS, key=lambda chunk: len(words(chunk) & words(question)), reverse=True)[:2]


def answer(question: str, chunks: list[str]) -> str:
    messages = [
        {"role": "system", "content": f"Answer in one sentence, from this: {' '.join(chunks)}"},
        {"role": "user", "content": question},
    ]
    body = json.dumps({"model": MODEL, "messages": messages, "temperature": 0, "max_tokens": 40})
    key = os.environ.get("OPENAI_API_KEY", "")
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    with urlopen(Request(f"{MODEL_URL}/chat/completions", body.encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(200, {"status": "up"})

    def do_POST(self) -> None:
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["question"]
        chunks = retrieve(question)
        try:
            text = answer(question, chunks)
        except OSError as error:
            self.reply(502, {"error": f"The model at {MODEL_URL} failed: {error}"})
        else:
            self.reply(200, {"text": text, "sources": [{"text": chunk} for chunk in chunks]})

    def reply(self, status: int, body: object) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    with Server(("127.0.0.1", PORT), Handler) as server:
        print(f"Serving at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
