"""What every protocol provides, and the parts that they share."""

from typing import Any

from evalsite.jsontext import as_text
from evalsite.targets.calls import CallError, Reply
from evalsite.targets.decoding import parse_json
from evalsite.targets.protocols.reasoning import joined_reasoning, split_reasoning
from evalsite.targets.spec import TargetSpec

Json = dict[str, Any]

# A larger count is a server's mistake, and would not fit a database's integer.
MAX_TOKENS = 2**31 - 1
SYSTEM_ROLES = ("system", "developer")
# What reading a reply of the wrong shape raises.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)


class Assembler:
    """Builds the ordinary body of a reply from the events of its stream."""

    needs_end_marker = True
    finished = False

    def feed(self, data: bytes) -> bool:
        """Take one event's data; true if it carried some of the answer."""
        raise NotImplementedError

    def body(self) -> Any:
        raise NotImplementedError


class WireProtocol:
    name: str
    label: str
    default_method = "POST"
    default_path = ""
    default_headers: dict[str, str] = {}

    def body_for(self, messages: list[Json]) -> Json:
        """A request body, with system messages put where the protocol wants them."""
        return {"messages": messages}

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        """A copy of the body with what the target adds to each: its model and its params."""
        model = {"model": spec.model} if spec.model else {}
        return {**model, **body, **{k: v for k, v in spec.params.items() if k not in body}}

    def with_history(self, body: Any, previous_body_sent: Any, previous_reply: Reply) -> Any:
        """This turn's body, preceded by the conversation so far (`Reply.sent["body"]`)."""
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


def count(usage: Any, *keys: str) -> int | None:
    """The token count at these keys, if there is a believable one."""
    for key in keys:
        if type(usage) is not dict:
            return None
        usage = usage.get(key)
    return usage if type(usage) is int and 0 <= usage <= MAX_TOKENS else None


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string, null or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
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


def tool_call(call_id: Any, name: Any, arguments: Any) -> Json:
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments.encode()) if arguments.strip() else {}
        except ValueError:
            return {"id": call_id, "name": name, "args": None, "raw_args": arguments}
    return {"id": call_id, "name": name, "args": {} if arguments is None else arguments}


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
