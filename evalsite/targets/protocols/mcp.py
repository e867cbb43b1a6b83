"""The result of an MCP tool call, as it is spelled on the wire."""

from typing import Any

from evalsite.jsontext import to_json
from evalsite.targets.calls import Reply
from evalsite.targets.protocols.base import WireProtocol


class Mcp(WireProtocol):
    name = "mcp"
    label = "MCP"

    def _read(self, body: Any) -> Reply:
        """`isError` is a result like any other, which a metric may expect."""
        texts = [block["text"] for block in body["content"] if block.get("type") == "text"]
        structured = body.get("structuredContent")
        return Reply(text="\n".join(texts) if texts or structured is None else to_json(structured))
