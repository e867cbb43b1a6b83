"""The bodies and streams that the scripted model server sends."""

import json
import re
import struct
import zlib


def body_for(request, answer):
    if answer.status >= 400:
        return {"error": {"message": answer.text or f"Scripted error {answer.status}"}}
    if request.path.endswith("/models"):
        return {"data": [{"id": "scripted"}, {"id": "scripted-large"}]}
    if request.path.endswith("/embeddings"):
        return _embeddings(request.json["input"])
    text = request.prompt if answer.text is None else answer.text
    if answer.tool_calls and answer.text is None:
        text = ""
    usage = answer.usage or (len(request.prompt.split()), len(text.split()))
    for path, (build, _) in _PROTOCOLS.items():
        if request.path.endswith(path):
            model = {"model": request.json.get("model")} if "model" in request.json else {}
            return model | build(text, answer, *usage)
    if answer.text is not None:
        return {"answer": answer.text}
    return {"path": request.path, "query": request.query, "body": request.json}


def events_for(request, answer):
    """The reply as server-sent events, if the request asks for a stream."""
    is_asked = isinstance(request.json, dict) and request.json.get("stream")
    if answer.status >= 400 or not (is_asked or "stream" in request.path):
        return None
    for path, (_, stream) in _PROTOCOLS.items():
        if request.path.endswith(path):
            return [event(each) for each in stream(body_for(request, answer))]
    return None


def event(data):
    if isinstance(data, bytes):
        return data
    return f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def _pieces(text):
    return re.findall(r"(?s).{1,4}", text or "")


def _embeddings(texts):
    """Bags of words, so that texts with words in common are near each other."""
    texts = [texts] if isinstance(texts, str) else texts
    data = []
    for index, text in enumerate(texts):
        vector = [0.0] * 64
        for word in re.findall(r"\w+", text.lower()) or [""]:
            vector[zlib.crc32(word.encode()) % 64] += 1
        data.append({"index": index, "embedding": vector})
    return {"data": data, "usage": {"prompt_tokens": sum(len(text.split()) for text in texts)}}


def _chat(text, answer, tokens_in, tokens_out):
    message = {"role": "assistant", "content": text}
    if answer.refused:
        message |= {"content": None, "refusal": text}
    if answer.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": _function(call)}
            for index, call in enumerate(answer.tool_calls)
        ]
    finish = "length" if answer.cut_off else "tool_calls" if answer.tool_calls else "stop"
    return {
        "id": "scripted",
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        },
    }


def _function(call):
    return {"name": call["name"], "arguments": json.dumps(call["args"])}


def _chat_stream(body):
    choice = body["choices"][0]
    message = choice["message"]
    key = "refusal" if "refusal" in message else "content"
    deltas = [{"role": "assistant", key: ""}, *({key: piece} for piece in _pieces(message[key]))]
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"]
        first = {**call, "function": {"name": function["name"]}}
        rest = [{"function": {"arguments": piece}} for piece in _pieces(function["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **each}]} for each in (first, *rest)]
    for delta in deltas:
        yield {
            "id": body["id"],
            "model": body.get("model"),
            "choices": [{"index": 0, "delta": delta}],
        }
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {"id": body["id"], "choices": [], "usage": body["usage"]}
    yield "[DONE]"


def _responses(text, answer, tokens_in, tokens_out):
    part = {"type": "output_text", "text": text}
    if answer.refused:
        part = {"type": "refusal", "refusal": text}
    calls = [
        {"type": "function_call", "call_id": f"call_{index}", **_function(call)}
        for index, call in enumerate(answer.tool_calls)
    ]
    return {
        "object": "response",
        "status": "incomplete" if answer.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
        "output": [{"type": "message", "role": "assistant", "content": [part]}, *calls],
        "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
    }


def _responses_stream(body):
    yield {"type": "response.created", "response": {"status": "in_progress"}}
    part = body["output"][0]["content"][0]
    for piece in _pieces(part.get("text") or part.get("refusal")):
        yield {"type": f"response.{part['type']}.delta", "delta": piece}
    yield {"type": f"response.{body['status']}", "response": body}


def _messages(text, answer, tokens_in, tokens_out):
    calls = [
        {"type": "tool_use", "id": f"call_{index}", "name": call["name"], "input": call["args"]}
        for index, call in enumerate(answer.tool_calls)
    ]
    stop = "max_tokens" if answer.cut_off else "tool_use" if calls else "end_turn"
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": text}, *calls],
        "stop_reason": "refusal" if answer.refused else stop,
        "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
    }


def _messages_stream(body):
    usage = body["usage"]
    shell = {**body, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": shell}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            start = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            start = {**block, "input": {}}
            pieces = _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    totals = {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": totals}
    yield {"type": "message_stop"}


def _gemini(text, answer, tokens_in, tokens_out):
    calls = [{"functionCall": call} for call in answer.tool_calls]
    if calls:
        calls[0]["thoughtSignature"] = "c2lnbmVk"
    finish = "SAFETY" if answer.refused else "MAX_TOKENS" if answer.cut_off else "STOP"
    parts = [{"text": text}] * bool(text or not calls) + calls
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "usageMetadata": {"promptTokenCount": tokens_in, "candidatesTokenCount": tokens_out},
    }


def _gemini_stream(body):
    (candidate,) = body["candidates"]
    for part in candidate["content"]["parts"]:
        for piece in [{"text": p} for p in _pieces(part["text"])] if "text" in part else [part]:
            yield {"candidates": [{"content": {"role": "model", "parts": [piece]}}]}
    yield body | {"candidates": [{"finishReason": candidate["finishReason"]}]}


def _bedrock(text, answer, tokens_in, tokens_out):
    calls = [
        {"toolUse": {"toolUseId": f"call_{index}", "name": call["name"], "input": call["args"]}}
        for index, call in enumerate(answer.tool_calls)
    ]
    stop = "max_tokens" if answer.cut_off else "tool_use" if calls else "end_turn"
    blocks = [{"text": text}] * bool(text or not calls) + calls
    counts = {"inputTokens": tokens_in, "outputTokens": tokens_out}
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": "content_filtered" if answer.refused else stop,
        "usage": counts | {"totalTokens": tokens_in + tokens_out},
        "metrics": {"latencyMs": 1},
    }


def frame(kind, payload, message_type="event"):
    """One message of an AWS event stream."""
    named = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    content = headers + json.dumps(payload).encode()
    message = struct.pack(">II", len(content) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + content
    return message + struct.pack(">I", zlib.crc32(message))


def _bedrock_stream(body):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(body["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if call := dict(block.get("toolUse", {})):
            deltas = [{"toolUse": {"input": p}} for p in _pieces(json.dumps(call.pop("input")))]
            yield frame("contentBlockStart", at | {"start": {"toolUse": call}})
        else:
            deltas = [{"text": piece} for piece in _pieces(block["text"])]
        yield from (frame("contentBlockDelta", at | {"delta": each, "p": "ab"}) for each in deltas)
        yield frame("contentBlockStop", at)
    yield frame("messageStop", {"stopReason": body["stopReason"]})
    yield frame("metadata", {key: body[key] for key in ("usage", "metrics")})


_PROTOCOLS = {
    (":generateContent", ":streamGenerateContent"): (_gemini, _gemini_stream),
    ("/converse", "/converse-stream"): (_bedrock, _bedrock_stream),
    "/chat/completions": (_chat, _chat_stream),
    "/responses": (_responses, _responses_stream),
    "/messages": (_messages, _messages_stream),
}
