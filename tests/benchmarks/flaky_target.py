"""An echoing target that drops, stalls or rate-limits a share of first attempts.

Prints its port. GET /stats gives how many calls it got, answered, and answered more than once.
"""

import argparse
import asyncio
import random
import socket
from collections import Counter

from aiohttp import web


class FlakyTarget:
    def __init__(self, delay_s, fault_rate):
        self.delay_s = delay_s
        self.fault_rate = fault_rate
        self.chance = random.Random(0)
        self.calls = Counter()
        self.answers = Counter()
        self.faults = Counter()

    async def complete(self, request):
        prompt = (await request.json())["messages"][-1]["content"]
        self.calls[prompt] += 1
        if self.calls[prompt] == 1 and self.chance.random() < self.fault_rate:
            return await self.fail(request, self.chance.choice(["drop", "stall", "limit"]))
        await asyncio.sleep(self.delay_s)
        self.answers[prompt] += 1
        return web.json_response({"choices": [{"message": {"content": prompt}}]})

    async def fail(self, request, fault):
        self.faults[fault] += 1
        if fault == "stall":
            await asyncio.sleep(30)
        elif fault == "drop":
            request.transport.abort()
        return web.Response(status=429, headers={"Retry-After": "0.2"})

    async def stats(self, request):
        repeated = self.answers.total() - len(self.answers)
        counts = {"calls": self.calls.total(), "answered": len(self.answers), "repeated": repeated}
        return web.json_response({**counts, "faults": self.faults})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay-ms", type=float, default=100)
    parser.add_argument("--fault-rate", type=float, default=0.01)
    options = parser.parse_args()
    target = FlakyTarget(options.delay_ms / 1000, options.fault_rate)
    app = web.Application()
    app.router.add_post("/v1/chat/completions", target.complete)
    app.router.add_get("/stats", target.stats)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, shutdown_timeout=0.1)
