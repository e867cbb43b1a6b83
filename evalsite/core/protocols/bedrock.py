"""Amazon Bedrock's Converse."""

from collections import defaultdict
from typing import Any

from evalsite.core.protocols import conversation
from evalsite.core.protocols.base import Assembler, Json, calls_in, ending_of, text_of, tool_call
from evalsite.core.protocols.deltas import joined, merge
from evalsite.core.protocols.reasoning import joined_reasoning
from evalsite.core.protocols.routed import (
    RoutedProtocol,
    file_address,
    file_part,
    inline_file,
    plain,
)
from evalsite.core.protocols.usage import count_at, name_at, sum_of
from evalsite.core.targets.calls import CallError, Reply, Tool, Usage
from evalsite.core.targets.decoding import EventParser, parse_event
from evalsite.core.targets.failures import reported_failure
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall
from evalsite.jsontext import as_text, storable, to_json

_NOT_CONTENT = frozenset(("toolUse", "toolResult", "reasoningContent", "cachePoint"))
_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    "application/pdf": "pdf",
    "text/csv": "csv",
    "text/html": "html",
    "text/plain": "txt",
    "text/markdown": "md",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
}
_MEDIA_TYPES = {short: kind for kind, short in _DOCUMENTS.items()}


class Bedrock(RoutedProtocol):
    name = "bedrock"
    label = "Bedrock Converse"
    default_path = "/model/{model}/converse"
    stream_path = "/model/{model}/converse-stream"
    stream_type = "application/vnd.amazon.eventstream"
    system_key = "system"
    settings_key = "inferenceConfig"
    settings = {
        **dict.fromkeys(("max_tokens", "max_output_tokens"), "maxTokens"),
        "temperature": "temperature",
        "top_p": "topP",
        "stop": "stopSequences",
    }

    def path_for(self, spec: TargetSpec, body: Any) -> str:
        path = super().path_for(spec, body)
        if path.endswith("-stream"):
            _FrameParser()  # It loads botocore, or fails, before the call is timed and paid for.
        return path

    def read_system(self, system: Any) -> Any:
        if not isinstance(system, list):
            return system
        return plain([_part_of(block) for block in self.parts_for(system) if _is_content(block)])

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        blocks = [block for item in self.items_in(body) or () for block in _blocks(item)]
        # It refuses calls in the history unless tools are offered, and documents of one name.
        if "toolConfig" not in body and (calls := _tool_calls(blocks)):
            names = dict.fromkeys(call["name"] for call in calls)
            body = self.with_tools(body, [Tool(n, "", {"type": "object"}) for n in names], spec)
        if sum("document" in block for block in blocks) > 1:
            body["messages"] = _with_numbered_documents(body["messages"])
        return body

    def items_for(self, message: Json) -> list[Json]:
        role, content = conversation.role_of(message), message.get("content")
        if role == "tool":
            result = Message("tool", text_of(content), tool_call_id=message.get("tool_call_id"))
            return self.with_results([], [result])
        calls = [
            {"toolUse": {"toolUseId": c["id"], "name": c["name"], "input": c["args"] or {}}}
            for c in calls_in(message)
        ]
        return [{"role": role, "content": [*self.parts_for(content), *calls]}]

    def part_for(self, part: Json) -> Json:
        if part.get("type") == "text":
            return {"text": part.get("text")}
        if not (file := inline_file(part)):
            if file_address(part):
                raise CallError("invalid_request", "Bedrock takes a file, not its address.")
            return part
        (family, _, short), source = file[0].partition("/"), {"bytes": file[1]}
        if family in ("image", "audio", "video"):
            return {family: {"format": short, "source": source}}
        kind = _DOCUMENTS.get(file[0], "txt" if family == "text" else short)
        return {"document": {"format": kind, "name": "document", "source": source}}

    def read_item(self, item: Json) -> list[Message]:
        role, blocks = str(item["role"]), self.parts_for(item["content"])
        results = [
            Message("tool", _result_of(result), tool_call_id=result.get("toolUseId"))
            for block in blocks
            if (result := block.get("toolResult"))
        ]
        content = plain([_part_of(block) for block in blocks if _is_content(block)])
        said = Message(role, content, _tool_calls(blocks), reasoning=_reasoning(blocks))
        return results if results and not content else [*results, said]

    def recognises(self, items: list[Json]) -> bool:
        blocks = [block for item in items for block in _blocks(item)]
        return bool(blocks) and not any("type" in block for block in blocks)

    def declaration(self, tool: Tool) -> Json:
        described = {"description": tool.description} if tool.description else {}
        schema = {"inputSchema": {"json": tool.input_schema}}
        return {"toolSpec": {"name": tool.name, **described, **schema}}

    def with_tools(self, body: Json, tools: list[Tool], spec: TargetSpec) -> Json:
        config = body.get("toolConfig") or spec.params.get("toolConfig")
        config = config if isinstance(config, dict) else {}
        offered = [*(conversation.list_at(config, "tools") or ()), *map(self.declaration, tools)]
        return {**body, "toolConfig": {**config, "tools": offered}}

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        blocks = [block for item in items for block in _blocks(item)]
        return _tool_calls([b for b in blocks if "type" not in b.get("toolUse", ())])

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        # Only some models take a `status`, and the text says that it is an error.
        blocks = [
            {"toolResult": {"toolUseId": each.tool_call_id, "content": [{"text": each.text}]}}
            for each in results
        ]
        return [*items, {"role": "user", "content": blocks}]

    def body_saying(self, text: str) -> Any:
        return {"output": {"message": {"role": "assistant", "content": [{"text": text}]}}}

    def with_schema(self, body: Json, schema: Json) -> Json:
        structure = {"jsonSchema": {"name": "answer", "schema": to_json(schema)}}
        shape = {"textFormat": {"type": "json_schema", "structure": structure}}
        return {**body, "outputConfig": shape}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        return conversation.check_messages(body, self.label, ("user", "assistant"))

    def _read(self, body: Any) -> Reply:
        ending = ending_of(body.get("stopReason"), body)
        blocks = body["output"]["message"]["content"]
        cited = [b.get("citationsContent", {}).get("content", [b]) for b in blocks]
        return Reply(
            text="".join(part.get("text", "") for parts in cited for part in parts),
            reasoning=_reasoning(blocks),
            tool_calls=_tool_calls(blocks),
            native=_to_send_back(blocks),
            refused=ending == "refused",
            cut_off=ending == "cut_off",
            usage=_usage(body),
        )

    def assembler(self) -> Assembler:
        return _BedrockAssembler()


def _blocks(item: Any) -> list[Json]:
    return [each for each in conversation.list_at(item, "content") or () if isinstance(each, dict)]


def _is_content(block: Json) -> bool:
    return _NOT_CONTENT.isdisjoint(block)


def _with_numbered_documents(items: list[Any]) -> list[Any]:
    count = 0

    def numbered(block: Json) -> Json:
        nonlocal count
        if not isinstance(document := block.get("document"), dict):
            return block
        count += 1
        is_ours = document.get("name") == "document" and count > 1
        return {"document": {**document, "name": f"document {count}"}} if is_ours else block

    return [{**i, "content": list(map(numbered, _blocks(i)))} if _blocks(i) else i for i in items]


def _tool_calls(blocks: list[Json]) -> list[ToolCall]:
    calls = (call for block in blocks if isinstance(call := block.get("toolUse"), dict))
    return [tool_call(each.get("toolUseId"), each.get("name"), each.get("input")) for each in calls]


def _reasoning(blocks: list[Json]) -> str:
    thoughts = (block.get("reasoningContent", {}).get("reasoningText", {}) for block in blocks)
    return joined_reasoning(*(each.get("text") for each in thoughts))


def _result_of(result: Json) -> str:
    return "\n".join(as_text(p.get("text", p.get("json", p))) for p in result.get("content") or ())


def _to_send_back(blocks: list[Json]) -> list[Json]:
    kept = []
    for block in blocks:
        call = block.get("toolUse")
        if call and not isinstance(call.get("input"), dict):  # cut off, and refused like that
            kept.append({"toolUse": {**call, "input": {}}})
        elif block.get("text", "text").strip():
            kept.append(block)
    kept = conversation.without_written_reasoning(kept, lambda block: "text" in block)
    return [{"role": "assistant", "content": kept}] if kept else []


def _part_of(block: Json) -> Json:
    """As Chat Completions has it, where that has the like."""
    match block:
        case {"text": text}:
            return {"type": "text", "text": text}
        case {"image": {"format": str(short), "source": {"bytes": str(data)}}}:
            return file_part(f"image/{short}", data)
        case {"document": {"format": str(short), "source": {"bytes": str(data)}}}:
            return file_part(_MEDIA_TYPES.get(short, "application/octet-stream"), data)
    return block


def _usage(body: Json) -> Usage:
    """Cached input is counted apart."""
    counts = body.get("usage")
    if count_at(counts, "inputTokens") is None:
        return Usage()
    writes = conversation.list_at(counts, "cacheDetails") or ()
    for_an_hour = next((each for each in writes if each.get("ttl") == "1h"), None)
    return Usage(
        input_tokens=sum_of(counts, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
        output_tokens=count_at(counts, "outputTokens"),
        cached_tokens=count_at(counts, "cacheReadInputTokens"),
        cache_write_tokens=count_at(counts, "cacheWriteInputTokens"),
        cache_write_1h_tokens=count_at(for_an_hour, "inputTokens"),
        service_tier=name_at(body.get("serviceTier") or {}, "type"),
    )


class _FrameParser(EventParser):
    """AWS streams binary frames. Each becomes the JSON of its kind and its payload."""

    def __init__(self) -> None:
        try:
            from botocore import eventstream
        except ImportError:
            message = "Bedrock's streams need `pip install botocore`."
            raise CallError("invalid_request", message, fatal=True) from None
        self._frames, self._unreadable = eventstream.EventStreamBuffer(), eventstream.ParserError

    def feed(self, chunk: bytes) -> list[bytes]:
        self._frames.add_data(chunk)
        try:
            frames = [(frame.headers, frame.payload) for frame in self._frames]
        except self._unreadable as error:
            raise ValueError from error
        events = []
        for headers, payload in frames:
            if headers.get(":message-type") != "event":
                code = headers.get(":exception-type") or headers.get(":error-code")
                said = parse_event(payload).get("message") if payload else None
                error_of = {"type": code, "message": said or headers.get(":error-message")}
                raise reported_failure({"error": error_of})
            events.append(b"[%b,%b]" % (to_json(headers[":event-type"]).encode(), payload or b"{}"))
        return events

    def close(self) -> list[bytes]:
        return []


class _BedrockAssembler(Assembler):
    parser = _FrameParser

    def __init__(self) -> None:
        self._shell: Json = {}
        self._blocks: defaultdict[int, Json] = defaultdict(dict)

    def feed(self, data: bytes) -> bool:
        kind, event = parse_event(data)
        event.pop("p", None)  # padding
        if kind in ("contentBlockStart", "contentBlockDelta"):
            merge(self._blocks[event["contentBlockIndex"]], event.get("start") or event["delta"])
        elif kind in ("messageStop", "metadata"):
            self._shell |= event
        return bool(kind == "contentBlockDelta")

    @property
    def is_whole(self) -> bool:
        return "stopReason" in self._shell

    def body(self) -> Json:
        blocks = [joined(self._blocks[index]) for index in sorted(self._blocks)]
        for block in blocks:
            block.pop("citation", None)
            if call := block.get("toolUse"):
                read = tool_call(None, None, storable(call.get("input", "")))
                call["input"] = read.get("raw_args", read["args"])
            elif (thought := block.get("reasoningContent")) and "redactedContent" not in thought:
                block["reasoningContent"] = {"reasoningText": {"text": "", **thought}}
        return {"output": {"message": {"role": "assistant", "content": blocks}}, **self._shell}
