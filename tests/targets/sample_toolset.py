"""A small toolset on the official SDK. Run as a script, it serves standard input and output."""

import asyncio
import os

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel


class Weather(BaseModel):
    city: str
    celsius: float


def build(calls):
    """The server. Each call is added to `calls` as its tool's name and its arguments."""
    server = MCPServer("sample", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two whole numbers."""
        calls.append(("add", {"a": a, "b": b}))
        return a + b

    @server.tool()
    def weather(city: str) -> Weather:
        """The weather in a city."""
        calls.append(("weather", {"city": city}))
        return Weather(city=city, celsius=21.5)

    @server.tool(structured_output=False)
    async def echo(text: str, times: int = 1, delay: float = 0) -> str:
        """Say the text again."""
        calls.append(("echo", {"text": text}))
        await asyncio.sleep(delay)
        return text * times

    @server.tool()
    def find_order(order_id: str) -> str:
        """Look an order up. There are none."""
        calls.append(("find_order", {"order_id": order_id}))
        raise ToolError("No such order")

    return server


if __name__ == "__main__":
    toolset = build([])

    @toolset.tool()
    def variable(name: str) -> str:
        """An environment variable of the server's process."""
        return os.environ.get(name, "unset")

    @toolset.tool()
    def crash() -> str:
        """End the server's process."""
        os._exit(1)

    toolset.run("stdio")
