"""What every protocol provides, and the parts that they share."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal

from evalsite.core.cases.cells import guess
from evalsite.core.protocols.reasoning import joined_reasoning, split_reasoning
from evalsite.core.targets.calls import Call, CallError, Reply
from evalsite.core.targets.decoding import EventParser, parse_json
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall
from evalsite.jsontext import as_text

Json = dict[str, Any]
Ending = Literal["finished", "cut_off", "refused"]

# What reading a reply of the wrong shape raises.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)
# Gateways pass on the words of the provider behind them, so all protocols share one list.
_FINISHED = (
    *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "finish", "finished", "normal"),
)
_CUT_OFF = (
    *("length", "max_tokens", "max_output_tokens", "max_messages", "model_length", "token_limit"),
    *("model_context_window_exceeded", "pause_turn", "compaction", "repetition", "steered"),
    "reasoning_deadline_exceeded",
)
_REFUSED = (
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    *("image_prohibited_content", "image_recitation", "language", "error_toxic"),
    "model_armor",
)
TYPED_PARAMS = {
    **dict.fromkeys(("temperature", "top_p", "top_k", "min_p", "seed", "n"), "a number"),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "a number"),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "top_logprobs"), "a number"),
    **dict.fromkeys(("stream", "store", "logprobs", "parallel_tool_calls"), "true or false"),
}
_TEXT_PARTS = ("text", "output_text")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(_FINISHED, "finished"),
    **dict.fromkeys(_CUT_OFF, "cut_off"),
    **dict.fromkeys(_REFUSED, "refused"),
}


class Assembler:
    """Builds the ordinary body of a reply from the events of its stream."""

    parser = EventParser
    finished = False  # Nothing more is read.

    @property
    def is_whole(self) -> bool:
        """Whether the stream may end here."""
        return self.finished

    def feed(self, data: bytes) -> bool:
        """Take one event's data; true if it carried some of the answer."""
        raise NotImplementedError

    def body(self) -> Any:
        raise NotImplementedError


class WireProtocol:
    name: str
    label: str
    kind = "application"  # of a target that names none
    # A model's API: it takes a prompt, has a `model` and a list price, and can be a judge.
    is_chat = False
    takes_prompt = False
    # A request names a `tool` and its arguments.
    calls_tools = False
    client = "evalsite.core.targets.http_client:HttpClient"
    key_header = "authorization"
    messages_key = "messages"
    content_key = "content"
    has_typed_parts = True  # Each part of a message's content says its `type`.
    stream_type = "text/event-stream"
    token_limit_key = "max_tokens"
    default_method = "POST"
    default_path = ""
    default_headers: dict[str, str] = {}
    # The part of a body that holds the answer's format beside other settings.
    output_settings = ""
    # False for a target in our own hands, such as a function. It is given `Call.messages` and
    # `Call.data`, and its steps' messages are stored, as no body holds them.
    has_bodies = True

    def fields_read(self, spec: TargetSpec, fields: Collection[str], has_prompt: bool) -> list[str]:
        """The case's fields that the target is given, whatever the request says."""
        return []

    def check_fields(
        self, spec: TargetSpec, fields: Collection[str], has_prompt: bool
    ) -> Iterable[str]:
        """Why the target can't be asked about cases with these fields."""
        return ()

    def message_parameters(self, spec: TargetSpec, fields: Collection[str]) -> list[str]:
        """Without bodies: what else gets a simulated user's message, beside the prompt."""
        return []

    def hears(self, spec: TargetSpec, fields: Collection[str]) -> bool:
        """Whether a simulated user can talk to it."""
        return not self.calls_tools

    def recognises(self, items: list[Json]) -> bool:
        """Whether a recorded conversation is in its shape."""
        return False

    def call_for(self, spec: TargetSpec, data: Json, said: list[Message]) -> Call:
        """Without bodies: the call for a turn's values, and for the request's prompt, if any."""
        raise NotImplementedError

    def messages_in(self, body: Any) -> list[Message] | None:
        """What a request's body says, or None if it is no conversation."""
        return None

    def asked(self, sent: Json) -> list[Message]:
        """The messages of a request. One that is no conversation is one message, as JSON."""
        body = sent.get("body")
        if (messages := self.messages_in(body)) is not None:
            return messages
        call = {key: sent[key] for key in ("tool", "arguments", "method", "url") if sent.get(key)}
        return [Message("user", as_text(call if body is None else body), is_request=True)]

    def part_for(self, part: Json) -> Json:
        """A part of a user's message, from the shape that Chat Completions gives it."""
        return part

    def body_saying(self, text: str) -> Any:
        """What a response column's expression reads of an answer that came without a body."""
        return guess(text) if text.startswith(("{", "[")) else text

    def body_for(self, messages: list[Json]) -> Json:
        """A request body, with system messages put where the protocol wants them."""
        return {"messages": messages}

    def path_for(self, spec: TargetSpec, body: Any) -> str:
        """Where a request goes that names no path of its own."""
        return self.default_path

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        """A copy of the body with what the target adds to each: its model and its params."""
        model = {"model": spec.model} if spec.model else {}
        params = typed_params(spec.params) if self.is_chat else spec.params
        body = {**model, **body, **{k: v for k, v in params.items() if k not in body}}
        settings = spec.params.get(self.output_settings)
        if isinstance(settings, dict) and isinstance(body[self.output_settings], dict):
            body[self.output_settings] = settings | body[self.output_settings]
        return body

    def with_history(self, body: Any, earlier: list[Message], spec: TargetSpec) -> Any:
        """This turn's body, preceded by the conversation so far."""
        return body

    def with_schema(self, body: Json, schema: Json) -> Json:
        """The body, asking for an answer that fits the JSON Schema."""
        raise CallError("invalid_request", f"An {self.label} target can't be used as a judge.")

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        """Why the target would refuse this body, which may still hold `${{…}}` variables."""
        return []

    def read(self, body: Any) -> Reply:
        """Raises one of `WRONG_SHAPE` for a body that is not of this protocol."""
        reply = self._read(body)
        if reply.tool_calls:  # Some servers fill the place of a call with empty values.
            reply.tool_calls = [call for call in reply.tool_calls if call["name"] or call["args"]]
        reply.text, written = split_reasoning(reply.text)
        if written:
            reply.reasoning = joined_reasoning(reply.reasoning, written)
        return reply

    def _read(self, body: Any) -> Reply:
        """The reply, with any reasoning that the model wrote into its text still there."""
        raise NotImplementedError

    def reached_limit(self, body_sent: Any, reply: Reply) -> bool:
        """Whether the reply was cut off, though it does not say so."""
        return False

    def assembler(self) -> Assembler:
        raise NotImplementedError


def typed_params(params: Json) -> Json:
    """A model's params, with `"0.5"` as the number where only a number can be meant."""
    texts = [key for key in params.keys() & TYPED_PARAMS if isinstance(params[key], str)]
    return params | {key: guess(params[key].strip().lower()) for key in texts} if texts else params


def ending_of(reason: Any, body: Json) -> Ending:
    """Why the model stopped. An unknown reason is a failure: its text may be any part of one."""
    if not reason:
        return "finished"  # many small servers give none
    # Gemini adds its own word, as in "content_filter: SAFETY".
    if ending := _ENDINGS.get(str(reason).partition(":")[0].strip().lower().replace("-", "_")):
        return ending
    message = (
        f"The target failed before its answer was finished: it gave the reason '{excerpt(reason)}'."
    )
    raise CallError("server_error", message, body=body, retryable=True)


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string, null or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") in _TEXT_PARTS)
    return "" if content is None else as_text(content)


def thinking_of(content: Any) -> str:
    """The text of the parts of a message's content that are reasoning."""
    if not isinstance(content, list):
        return ""
    return joined_reasoning(
        *(
            text_of(part.get("thinking") or part.get("reasoning") or part.get("text"))
            for part in content
            if part.get("type") in ("thinking", "reasoning")
        )
    )


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments.encode()) if arguments.strip() else {}
        except ValueError:
            return {"id": call_id, "name": name, "args": None, "raw_args": arguments}
    return {"id": call_id, "name": name, "args": {} if arguments is None else arguments}


def calls_in(message: Json) -> list[ToolCall]:
    """Those of a Chat Completions message."""
    calls = ((each.get("id"), each.get("function", {})) for each in message.get("tool_calls") or ())
    return [tool_call(id, call.get("name"), call.get("arguments")) for id, call in calls]


def after_hosted_calls(parts: list[Json], is_call: Callable[[Json], bool], kind: str) -> list[Json]:
    """The parts of this kind that answer. Those before a tool that the provider ran announce it."""
    answer: list[Json] = []
    has_called = False
    for part in parts:
        if part.get("type") == kind:
            if has_called:
                answer, has_called = [], False
            answer.append(part)
        elif is_call(part):
            has_called = True
    return answer


def is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode takes the schema: closed objects with no optional keys."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(is_strict, schema.values()))
