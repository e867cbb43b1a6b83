"""Starting points for the usual kinds of server."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from evalsite.errors import InvalidInput, Problem, suggest

DEPLOYMENTS = "/openai/deployments"
_VERTEX_LOCATION = re.compile(r"/locations/[\w-]+/?$")


@dataclass(frozen=True)
class Preset:
    label: str
    note: str
    icon: str
    defaults: dict[str, Any]
    example_url: str = ""
    # The path under a server's bare address at which its models are served.
    path: str = ""


PRESETS = {
    "openai": Preset(
        "OpenAI",
        "Chat Completions and Responses.",
        "cloud",
        {"url": "https://api.openai.com/v1", "other_protocols": ["responses"]},
    ),
    "anthropic": Preset(
        "Anthropic",
        "The Messages API.",
        "cloud",
        {"url": "https://api.anthropic.com/v1", "protocol": "messages"},
    ),
    "gemini": Preset(
        "Gemini",
        "Google's Gemini API, with a key.",
        "cloud",
        {"url": "https://generativelanguage.googleapis.com/v1beta", "protocol": "gemini"},
    ),
    "vertex": Preset(
        "Vertex AI",
        "Gemini in your Google Cloud project.",
        "cloud",
        {"protocol": "gemini", "auth": {"type": "google"}},
        "https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global",
    ),
    "bedrock": Preset(
        "Amazon Bedrock",
        "The Converse API, with AWS credentials or a Bedrock key.",
        "cloud",
        {"protocol": "bedrock"},
        "https://bedrock-runtime.us-east-1.amazonaws.com",
    ),
    "azure": Preset(
        "Azure OpenAI",
        "Your resource's endpoint, with the deployment as the model.",
        "cloud",
        {"api_key_header": "api-key", "other_protocols": ["responses"]},
        "https://my-resource.openai.azure.com",
        "/openai/v1",
    ),
    "dial": Preset(
        "DIAL Core",
        "Core's address, with the deployment as the model.",
        "network",
        {"api_key_header": "Api-Key"},
        "https://dial.example.com",
        DEPLOYMENTS,
    ),
    "vllm": Preset("vLLM", "A server of your own.", "server", {"url": "http://localhost:8000/v1"}),
    "ollama": Preset(
        "Ollama", "Models on this machine.", "laptop", {"url": "http://localhost:11434/v1"}
    ),
    "llama-cpp": Preset(
        "llama.cpp",
        "llama-server, with Chat, Responses and Messages.",
        "laptop",
        {"url": "http://localhost:8080/v1", "other_protocols": ["responses", "messages"]},
    ),
    "compatible": Preset(
        "OpenAI-compatible",
        "Any other server or gateway of models.",
        "server",
        {},
        "https://models.example.com/v1",
    ),
    "agent": Preset(
        "Agent",
        "Your own agent, behind a chat API.",
        "bot",
        {"kind": "agent"},
        "https://agent.example.com/v1",
    ),
    "http": Preset(
        "HTTP service",
        "Any application with a JSON API.",
        "braces",
        {"protocol": "http"},
        "https://app.example.com/api",
    ),
    "mcp": Preset(
        "MCP toolset",
        "Tools over streamable HTTP.",
        "plug",
        {"protocol": "mcp"},
        "https://tools.example.com/mcp",
    ),
}


def with_preset(name: str, document: dict[str, Any]) -> dict[str, Any]:
    """The target's mapping, with what it leaves out taken from the preset."""
    if (preset := PRESETS.get(name)) is None:
        message = f"There is no preset '{name}'.{suggest(name, PRESETS)}"
        raise InvalidInput(Problem(message, ("preset",)))
    document = {**preset.defaults, **document}
    if name == "vertex" and _VERTEX_LOCATION.search(url := str(document.get("url"))):
        document["url"] = url.rstrip("/") + "/publishers/google"
    if preset.path and document.get("url"):
        document["url"] = _whole_address(preset, document["url"], document.get("model") or "")
    return document


def _whole_address(preset: Preset, url: str, model: str) -> str:
    base, mark, query = url.partition("?")
    base = base.rstrip("/")
    if "openai" not in base.split("/")[3:]:
        base += preset.path
    if base.endswith(DEPLOYMENTS) and model:
        base += "/" + quote(model, safe="/%")
    return base + mark + query
