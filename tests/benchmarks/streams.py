"""The CPU that a streamed reply of 500 chunks takes, against a bare loop that decodes each event.

python -m tests.benchmarks.streams
"""

import asyncio
import json
import socket
import sys
from statistics import median
from time import process_time

import aiohttp
import uvloop
from aiohttp import web

CHUNKS, AT_ONCE = 500, 32


def event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps(chunk | {'choices': [choice]}, separators=(',', ':'))}\n\n".encode()


EVENTS = [
    event({"role": "assistant", "content": ""}),
    *(event({"content": f" word{number}"}) for number in range(CHUNKS)),
    event({}, "stop"),
    b"data: [DONE]\n\n",
]


async def stream(request):
    pause = float((await request.json())["model"])
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)
    for each in EVENTS if pause else [b"".join(EVENTS)]:
        await reply.write(each)
        await asyncio.sleep(pause)
    return reply


def serve():
    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
    app.router.add_post("/v1/chat/completions", stream)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)


async def cpu_ms(ask, rounds):
    began = process_time()
    for _ in range(rounds):
        for text in await asyncio.gather(*(ask() for _ in range(AT_ONCE))):
            assert text.count("word") == CHUNKS
    return (process_time() - began) / rounds / AT_ONCE * 1000


async def compare(origin, pause, rounds):
    from evalsite.core.targets.calls import Call
    from evalsite.core.targets.client import open_client
    from evalsite.core.targets.endpoint import Endpoint
    from evalsite.core.targets.spec import TargetSpec

    body = {"model": str(pause), "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    endpoint = Endpoint.from_spec(TargetSpec(name="streams", url=f"{origin}/v1"))
    async with (
        aiohttp.ClientSession() as session,
        open_client(endpoint, connections=AT_ONCE) as client,
    ):

        async def bare():
            pieces, rest = [], b""
            async with session.post(f"{origin}/v1/chat/completions", json=body) as reply:
                async for chunk in reply.content.iter_any():
                    *events, rest = (rest + chunk).split(b"\n\n")
                    for each in events:
                        if each.startswith(b"data: {"):
                            delta = json.loads(each[6:])["choices"][0]["delta"]
                            pieces.append(delta.get("content", ""))
            return "".join(pieces)

        async def ours():
            return (await client.send(Call(json=body))).text

        pairs = [(await cpu_ms(ours, rounds), await cpu_ms(bare, rounds)) for _ in range(5)]
    own, least = map(median, zip(*pairs, strict=True))
    print(f"{pause * 1000:g} ms apart: {own:.1f} ms against {least:.1f}, {own / least:.2f} times")


if __name__ == "__main__":
    if sys.argv[1:]:
        serve()
    else:
        from tests.benchmarks.harness import loopback_server

        with loopback_server("streams.py", "serve") as address:
            uvloop.run(compare(address, 0, 5))
            uvloop.run(compare(address, 0.005, 1))
