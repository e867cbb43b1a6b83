"""Real senders, and a real server."""

import os
import subprocess
import sys

import httpx

from tests.fixtures.model_server import Answer
from tests.live.conftest import EXPORTS

AGENT = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()

def find(id: str) -> str:
    return "shipped"

Agent("openai-chat:scripted", tools=[find]).run_sync("Where is 7?", conversation_id="live")
"""


def stored(served, name):
    url = f"{served.url.rstrip('/')}/api/v1/conversations/{name}"
    return httpx.get(url, headers={"Api-Key": served.key}).json()


def test_a_pydantic_ai_agent_needs_only_the_standard_variables(served, model_server):
    model_server.queue(Answer(tool_calls=[{"name": "find", "args": {"id": "7"}}]), "On its way")
    key = served.cli("key", "create", "--user", "app", "--role", "sender", "--project", "team")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{served.url.rstrip('/')}/api/v1/otlp",
        "OTEL_EXPORTER_OTLP_HEADERS": f"Api-Key={key.stdout.strip()}",
        "OTEL_RESOURCE_ATTRIBUTES": "release=2.1",
        "OPENAI_BASE_URL": model_server.url,
        "OPENAI_API_KEY": "none",
    }

    subprocess.run([sys.executable, "-c", AGENT], env=os.environ | env, check=True)

    found = stored(served, "live")
    assert [each["content"] for each in found["messages"]] == [
        "Where is 7?",
        "",
        "shipped",
        "On its way",
    ]
    assert found["metadata"]["release"] == "2.1"


def test_a_body_in_chunks_as_node_sends_it(served):
    body = (EXPORTS / "vercel-ai-7.1.json").read_bytes()
    headers = {"Authorization": f"Bearer {served.key}", "Content-Type": "application/json"}
    url = f"{served.url.rstrip('/')}/api/v1/otlp/v1/traces"

    assert httpx.post(url, content=iter([body[:99], body[99:]]), headers=headers).json() == {}
    assert stored(served, "conv-1")["input_tokens"] == 200
