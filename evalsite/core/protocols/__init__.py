"""The wire formats. Each builds request bodies, and reads replies into one shape."""

from evalsite.core.protocols.base import WireProtocol
from evalsite.core.protocols.bedrock import Bedrock
from evalsite.core.protocols.chat import Chat
from evalsite.core.protocols.gemini import Gemini
from evalsite.core.protocols.http import Http
from evalsite.core.protocols.mcp import Mcp
from evalsite.core.protocols.messages import Messages
from evalsite.core.protocols.python import Python
from evalsite.core.protocols.responses import Responses
from evalsite.core.targets.spec import TargetSpec

PROTOCOLS: dict[str, WireProtocol] = {
    protocol.name: protocol
    for protocol in (Chat(), Responses(), Messages(), Gemini(), Bedrock(), Mcp(), Http(), Python())
}
CHAT_PROTOCOLS = tuple(name for name, protocol in PROTOCOLS.items() if protocol.is_chat)


def protocol_choices() -> list[tuple[str, str]]:
    return [(name, protocol.label) for name, protocol in PROTOCOLS.items()]


def kind_of(spec: TargetSpec) -> str:
    return spec.kind or PROTOCOLS[spec.protocol].kind


def get_protocol(name: str) -> WireProtocol:
    return PROTOCOLS[name]


def protocol_for(spec: TargetSpec, path: str | None) -> WireProtocol:
    """The protocol of one request. On a model, a path such as `/responses` chooses it."""
    if path and spec.protocol in CHAT_PROTOCOLS:
        route = "/" + path.partition("?")[0].strip("/")
        for name in ("chat", *spec.protocols):
            if route.endswith(PROTOCOLS[name].default_path):
                return PROTOCOLS[name]
        for name in CHAT_PROTOCOLS:
            if route == PROTOCOLS[name].default_path:
                return PROTOCOLS[name]
    return PROTOCOLS[spec.protocol]
