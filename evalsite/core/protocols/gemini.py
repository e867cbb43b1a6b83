"""Gemini's generateContent, on the Gemini API and on Vertex AI."""

import mimetypes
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
from evalsite.core.targets.decoding import parse_event
from evalsite.core.targets.failures import excerpt, reported_failure
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall
from evalsite.jsontext import as_text

# Gemini 3 refuses a call in the history that it has not signed, unless it is marked so.
UNSIGNED = "skip_thought_signature_validator"


class Gemini(RoutedProtocol):
    name = "gemini"
    label = "Gemini"
    default_path = "/models/{model}:generateContent"
    stream_path = "/models/{model}:streamGenerateContent?alt=sse"
    key_header = "x-goog-api-key"
    messages_key = "contents"
    content_key = "parts"
    system_key = "systemInstruction"
    settings_key = "generationConfig"
    settings = {
        **dict.fromkeys(("max_tokens", "max_output_tokens"), "maxOutputTokens"),
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "seed": "seed",
        "presence_penalty": "presencePenalty",
        "frequency_penalty": "frequencyPenalty",
        "stop": "stopSequences",
    }

    def system_for(self, parts: list[Json]) -> Any:
        return {"parts": parts}

    def read_system(self, system: Any) -> Any:
        parts = conversation.list_at(system, "parts")
        return system if parts is None else plain(list(map(_part_of, parts)))

    def joins(self, earlier: Json, item: Json) -> bool:
        """The results of one turn's calls go together."""
        parts = [*earlier["parts"], *item["parts"]]
        return all("functionResponse" in part for part in parts)

    def body_for(self, messages: list[Json]) -> Json:
        """A result names its tool here, and not only its call."""
        names, named = dict[Any, Any](), []
        for message in messages:
            names |= {call["id"]: call["name"] for call in calls_in(message)}
            is_result = conversation.role_of(message) == "tool"
            name = {"name": names.get(message.get("tool_call_id"))} if is_result else {}
            named.append(name | message)
        return super().body_for(named)

    def items_for(self, message: Json) -> list[Json]:
        role, content = conversation.role_of(message), message.get("content")
        if role == "tool":
            result = {"name": message.get("name"), "response": {"output": text_of(content)}}
            return [{"role": "user", "parts": [{"functionResponse": result}]}]
        calls = [
            {"functionCall": {"name": call["name"], "args": call["args"] or {}}}
            | ({} if index else {"thoughtSignature": UNSIGNED})
            for index, call in enumerate(calls_in(message))
        ]
        parts = [*self.parts_for(message.get("parts", content)), *calls]
        return [{"role": "model" if role == "assistant" else role, "parts": parts}]

    def part_for(self, part: Json) -> Json:
        if part.get("type") == "text":
            return {"text": part.get("text")}
        if file := inline_file(part):
            return {"inlineData": {"mimeType": file[0], "data": file[1]}}
        if url := file_address(part):
            kind = mimetypes.guess_type(url.partition("?")[0])[0] or "image/jpeg"
            return {"fileData": {"mimeType": kind, "fileUri": url}}
        return part

    def read_item(self, item: Json) -> list[Message]:
        role, parts = str(item.get("role") or "user"), self.parts_for(item["parts"])
        given = [part["functionResponse"] for part in parts if "functionResponse" in part]
        results = [
            Message("tool", _result_of(each), [], each.get("id") or f"call_{at}", each.get("name"))
            for at, each in enumerate(given)
        ]
        content = plain([_part_of(part) for part in parts if _is_content(part)])
        said = Message("assistant" if role == "model" else role, content, _tool_calls(parts))
        said.reasoning = _reasoning(parts)
        return results if results and not content else [*results, said]

    def recognises(self, items: list[Json]) -> bool:
        parts = [part for item in items for part in conversation.list_at(item, "parts") or ()]
        return bool(parts) and not any(isinstance(each, dict) and "type" in each for each in parts)

    def declaration(self, tool: Tool) -> Json:
        named = {"name": tool.name, "description": tool.description}
        return named | {"parametersJsonSchema": tool.input_schema}

    def with_tools(self, body: Json, tools: list[Tool], spec: TargetSpec) -> Json:
        others = super().with_tools(body, [], spec)["tools"]
        ours = {"functionDeclarations": list(map(self.declaration, tools))}
        return {**body, "tools": [*others, ours]}

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        return _tool_calls(items[0]["parts"]) if items else []

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        calls = (part["functionCall"] for part in items[0]["parts"] if "functionCall" in part)
        parts = [
            {
                "functionResponse": {key: call[key] for key in ("id", "name") if key in call}
                | {"response": {"error" if result.error else "output": result.content}}
            }
            for call, result in zip(calls, results, strict=True)
        ]
        return [*items, {"role": "user", "parts": parts}]

    def body_saying(self, text: str) -> Any:
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}

    def with_schema(self, body: Json, schema: Json) -> Json:
        shape = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        return {**body, self.settings_key: shape}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        if conversation.is_variable(body) or (isinstance(body, dict) and "contents" in body):
            return []
        return ["A Gemini body must be an object with `contents`."]

    def _read(self, body: Any) -> Reply:
        if body.get("error"):
            raise reported_failure(body)
        if reason := (body.get("promptFeedback") or {}).get("blockReason"):
            message = f"The target's content filter refused the request: {excerpt(reason)}."
            raise CallError("content_filter", message, body=body)
        candidate = body["candidates"][0]
        ending = ending_of(candidate.get("finishReason"), body)
        parts = (candidate.get("content") or {}).get("parts") or []
        kept = [part for part in parts if part != {"text": ""}]
        kept = conversation.without_written_reasoning(kept, _is_text)
        return Reply(
            text="".join(part["text"] for part in parts if _is_text(part)),
            reasoning=_reasoning(parts),
            tool_calls=_tool_calls(parts),
            native=[{"role": "model", "parts": kept}] if kept else [],
            refused=ending == "refused",
            cut_off=ending == "cut_off",
            usage=_usage(body),
        )

    def assembler(self) -> Assembler:
        return _GeminiAssembler()


def _is_text(part: Json) -> bool:
    return "text" in part and not part.get("thought")


def _is_content(part: Json) -> bool:
    is_work = part.keys() & {"functionCall", "functionResponse"} or part.get("thought")
    return not is_work and part.get("text") != ""


def _reasoning(parts: list[Json]) -> str:
    return joined_reasoning(*(part.get("text") for part in parts if part.get("thought")))


def _tool_calls(parts: list[Json]) -> list[ToolCall]:
    calls = enumerate(part["functionCall"] for part in parts if "functionCall" in part)
    return [tool_call(c.get("id") or f"call_{at}", c.get("name"), c.get("args")) for at, c in calls]


def _result_of(result: Json) -> str:
    response = result.get("response") or {}
    is_wrapped = len(response) == 1 and response.keys() <= {"output", "error", "result"}
    return as_text(next(iter(response.values())) if is_wrapped else response)


def _part_of(part: Any) -> Any:
    """As Chat Completions has it, where that has the like."""
    match part:
        case {"text": text}:
            return {"type": "text", "text": text}
        case {"inlineData": {"mimeType": str(kind), "data": str(data)}}:
            return file_part(kind, data)
        case {"fileData": {"mimeType": str(kind), "fileUri": url}} if kind.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": url}}
    return part


def _usage(body: Json) -> Usage:
    """Thoughts, and what tools add to the prompt, are counted apart and billed too."""
    counts = body.get("usageMetadata")
    if count_at(counts, "promptTokenCount") is None:
        return Usage()
    kinds = conversation.list_at(counts, "promptTokensDetails") or ()
    audio = next((each for each in kinds if each.get("modality") == "AUDIO"), None)
    return Usage(
        input_tokens=sum_of(counts, "promptTokenCount", "toolUsePromptTokenCount"),
        output_tokens=sum_of(counts, "candidatesTokenCount", "thoughtsTokenCount"),
        cached_tokens=count_at(counts, "cachedContentTokenCount"),
        reasoning_tokens=count_at(counts, "thoughtsTokenCount"),
        audio_input_tokens=count_at(audio, "tokenCount"),
        model=name_at(body, "modelVersion"),
    )


class _GeminiAssembler(Assembler):
    """Each event is a whole reply with the next parts. No event marks the end."""

    def __init__(self) -> None:
        self._shell: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._open: Any = None  # whether the last part is a thought, if more text may join it

    def feed(self, data: bytes) -> bool:
        event = parse_event(data)
        if event.get("error"):
            raise reported_failure(event)
        first = (each for each in event.pop("candidates", None) or () if not each.get("index"))
        candidate: Json = next(first, {})
        parts = (candidate.pop("content", None) or {}).get("parts") or ()
        self._shell |= event
        self._candidate |= candidate
        for part in parts:
            # A signature must go back on the very part that it came with.
            is_plain = "text" in part and part.keys() <= {"text", "thought"}
            kind = bool(part.get("thought")) if is_plain else None
            if kind is None or kind != self._open:
                self._parts.append({} if is_plain else part)
            if is_plain:
                merge(self._parts[-1], part)
            self._open = kind
        return bool(parts)

    @property
    def is_whole(self) -> bool:
        is_blocked = (self._shell.get("promptFeedback") or {}).get("blockReason")
        return bool(self._candidate.get("finishReason") or is_blocked)

    def body(self) -> Json:
        content = {"role": "model", "parts": list(map(joined, self._parts))}
        return {"candidates": [{"content": content, **self._candidate}], **self._shell}
