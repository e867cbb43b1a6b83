"""A stand-in for your agent and its tools: MCP at /mcp, and Chat Completions under /v1."""

import os
import re

import httpx
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.requests import Request
from starlette.responses import JSONResponse

MODEL_URL = os.environ.get("MODEL_URL", "https://api.openai.com/v1")
MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
PORT = int(os.environ.get("PORT", "8000"))
ORDERS = {
    "1001": {"item": "kettle", "status": "shipped", "city": "Lisbon"},
    "1002": {"item": "tent", "status": "packed", "city": "Oslo"},
    "1003": {"item": "rug", "status": "delivered", "city": "Lima"},
    "1004": {"item": "mirror", "status": "cancelled", "city": "Cairo"},
}

shop = MCPServer("shop", log_level="WARNING")


@shop.tool()
def find_order(order_id: str) -> dict[str, str]:
    """The item, status and destination of an order."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


@shop.custom_route("/v1/chat/completions", methods=["POST"])
async def chat(request: Request) -> JSONResponse:
    """Looks up the order that the customer named last, and has a model word the answer."""
    messages = (await request.json())["messages"]
    said = " ".join(str(each["content"]) for each in messages if each["role"] == "user")
    lookups = [{"order_id": number} for number in re.findall(r"\d{4}", said)[-1:]]
    async with Client(shop) as tools:
        found = [(await tools.call_tool("find_order", each)).structured_content for each in lookups]
    calls = [{"name": "find_order", "args": each} for each in lookups]
    system = f"You help a shop's customers. Answer in one sentence. Their order: {found}"
    body = {
        "model": MODEL,
        "messages": [{"role": "system", "content": system}, *messages],
        "max_tokens": 40,
    }
    key = os.environ.get("OPENAI_API_KEY") or "none"
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120) as model:
        reply = await model.post(f"{MODEL_URL}/chat/completions", json=body)
    return JSONResponse({**reply.json(), "tools_used": calls}, reply.status_code)


if __name__ == "__main__":
    print(f"The agent is at http://127.0.0.1:{PORT}/v1, and its tools at /mcp", flush=True)
    shop.run("streamable-http", port=PORT)
