"""The result of an MCP tool call, as it is spelled on the wire."""

from base64 import b64decode
from typing import Any

from evalsite.core.protocols.base import WireProtocol
from evalsite.core.targets.calls import Reply
from evalsite.jsontext import storable, to_json


class Mcp(WireProtocol):
    name = "mcp"
    label = "MCP"
    kind = "toolset"
    calls_tools = True
    client = "evalsite.core.targets.mcp.client:McpClient"

    def body_saying(self, text: str) -> Any:
        return {"content": [{"type": "text", "text": text}]}

    def _read(self, body: Any) -> Reply:
        """`isError` is a result like any other, which a metric may expect."""
        texts = [text for text in map(_text, body["content"]) if text is not None]
        structured = body.get("structuredContent")
        return Reply(text="\n".join(texts) if texts or structured is None else to_json(structured))


def _text(block: dict[str, Any]) -> Any:
    """The text of a block, or of the resource that it embeds. Images and the like have none."""
    if block.get("type") == "text":
        return block["text"]
    resource = block["resource"] if block.get("type") == "resource" else {}
    kind = (resource.get("mimeType") or "").partition(";")[0]
    if "blob" in resource and (kind.startswith("text/") or kind.endswith(("json", "xml"))):
        return storable(b64decode(resource["blob"]).decode(errors="replace"))
    return resource.get("text")
