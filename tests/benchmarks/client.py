"""The client's CPU for one call and its import time, beside bare aiohttp and httpx's own transport.

python -m tests.benchmarks.client
"""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import httpx
import uvloop

from evalsite.core.targets.calls import Call
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec

LANES = 32
CALLS_PER_LANE = 125
ROUNDS = 5
BODY = {"model": "echo", "messages": [{"role": "user", "content": "Say this sentence again."}]}
TIMED_IMPORT = """
import asyncio, time, django.db.models, msgspec
started = time.process_time()
import {}
print(time.process_time() - started)
"""


async def in_lanes(call):
    async def lane(number):
        for _ in range(CALLS_PER_LANE):
            await call(number)

    started = time.process_time()
    await asyncio.gather(*map(lane, range(LANES)))
    return (time.process_time() - started) * 1000 / (LANES * CALLS_PER_LANE)


async def evalsite(url):
    endpoint = Endpoint.from_spec(TargetSpec(url=url, model="echo"), "a-key-to-look-for")
    async with open_client(endpoint, connections=LANES) as client:
        return await in_lanes(lambda _: client.send(Call(json=BODY)))


async def bare_aiohttp(url):
    async with aiohttp.ClientSession() as session:

        async def call(_):
            async with session.post(f"{url}/chat/completions", json=BODY) as response:
                await response.json()

        return await in_lanes(call)


async def plain_httpx(url):
    clients = [httpx.AsyncClient(verify=False, trust_env=False) for _ in range(LANES)]

    async def call(lane):
        (await clients[lane].post(f"{url}/chat/completions", json=BODY)).json()

    cost = await in_lanes(call)
    await asyncio.gather(*(client.aclose() for client in clients))
    return cost


def import_ms(modules):
    command = [sys.executable, "-c", TIMED_IMPORT.format(modules)]
    return min(float(subprocess.check_output(command)) for _ in range(ROUNDS)) * 1000


def main():
    script = Path(__file__).with_name("echo_target.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as target:
        try:
            url = f"http://127.0.0.1:{int(target.stdout.readline())}/v1"
            for contender in (evalsite, bare_aiohttp, plain_httpx):
                rounds = 1 if contender is plain_httpx else ROUNDS
                best = min(uvloop.run(contender(url)) for _ in range(rounds))
                print(f"{contender.__name__:24} {best:.3f} ms of CPU a call")
        finally:
            target.terminate()
    for modules in ("evalsite.core.targets.client", "httpx, aiohttp"):
        print(f"{modules:24} {import_ms(modules):.0f} ms of CPU to import")


if __name__ == "__main__":
    main()
