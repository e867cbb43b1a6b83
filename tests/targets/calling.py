"""Short ways to make a call in a test."""

import asyncio

import msgspec
import pytest

from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec

HELLO = [{"role": "user", "content": "Hello there"}]

each_chat_protocol = pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def spec_of(**fields):
    return msgspec.convert(fields, TargetSpec)


def with_client(target, action, *, key=None, retries=0, timeout=20, **options):
    async def main():
        endpoint = Endpoint.from_spec(spec_of(**target), key)
        async with open_client(endpoint, timeout=timeout, retries=retries, **options) as client:
            return await action(client)

    return asyncio.run(main())


def ask(target, messages=HELLO, *, schema=None, **options):
    return with_client(target, lambda client: client.ask(messages, schema=schema), **options)


def send(target, *, key=None, retries=0, timeout=20, **call):
    options = {"key": key, "retries": retries, "timeout": timeout}
    return with_client(target, lambda client: client.send(Call(**call)), **options)


def failure(function, *arguments, **options):
    with pytest.raises(CallError) as caught:
        function(*arguments, **options)
    return caught.value
