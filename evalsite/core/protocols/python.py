"""A Python function, whose parameters are the case's fields."""

from collections.abc import Collection, Iterator
from typing import Any

from evalsite.core.cases.conversations import INPUT, TURNS, message_text, messages_fault
from evalsite.core.functions.signature import Signature
from evalsite.core.protocols.chat import Chat
from evalsite.core.protocols.http import Http
from evalsite.core.targets.calls import Call
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.values import Spelled, as_json
from evalsite.core.transcript import Message
from evalsite.errors import suggest
from evalsite.jsontext import as_text

# A function may take these too, unless the cases have a field of that name.
BUILT_IN = ("transcript", "prompt", "system", "name")
_GIVEN = (*BUILT_IN, "conversation", "conversation_id")  # under a simulated user
# With no prompt, the first of these fields is what the user says to a function that converses.
MESSAGE_FIELDS = (INPUT, TURNS, "question", "message", "user_message", "query", "prompt")


class Python(Http):
    name = "python"
    label = "Python function"
    kind = "agent"
    takes_prompt = True
    has_bodies = False
    client = "evalsite.core.functions.client:FunctionClient"

    def fields_read(self, spec: TargetSpec, fields: Collection[str], has_prompt: bool) -> list[str]:
        signature = spec.signature or Signature()
        read = [name for name in fields if signature.takes_all or name in signature.names]
        if _converses(signature, fields) and not has_prompt:
            read += [name for name in MESSAGE_FIELDS if name in fields][:1]
        return read

    def check_fields(
        self, spec: TargetSpec, fields: Collection[str], has_prompt: bool
    ) -> Iterator[str]:
        signature, function = spec.signature or Signature(), f"'{spec.display_name}'"
        for name in (each.name for each in signature.parameters if not each.has_default):
            if name not in fields and name not in BUILT_IN:
                hint = suggest(name, fields) or f" They have: {', '.join(fields) or 'none'}."
                yield f"{function} has the parameter '{name}', and no case has that field.{hint}"
        is_mute = not (has_prompt or self.fields_read(spec, fields, has_prompt))
        if is_mute and _converses(signature, fields):
            yield (
                f"{function} takes the user's message, so the suite needs a `prompt`, or the cases "
                f"a field such as '{INPUT}' or 'question'."
            )

    def message_parameters(self, spec: TargetSpec, fields: Collection[str]) -> list[str]:
        parameters = (spec.signature or Signature()).parameters
        usual = [each.name for each in parameters if each.name in MESSAGE_FIELDS]
        needed = [each.name for each in parameters if not each.has_default]
        unfilled = [name for name in needed if name not in fields and name not in _GIVEN]
        return usual[:1] or unfilled[:1]

    def hears(self, spec: TargetSpec, fields: Collection[str]) -> bool:
        heard = {"transcript", "conversation"} - set(fields)
        names = (spec.signature or Signature()).names
        return bool(heard.intersection(names) or self.message_parameters(spec, fields))

    def call_for(self, spec: TargetSpec, data: dict[str, Any], said: list[Message]) -> Call:
        signature = spec.signature or Signature()
        texts = [each.name for each in signature.parameters if each.schema.get("type") == "string"]
        arguments = {
            name: _text(value) if name in texts and value is not None else as_json(value)
            for name, value in data.items()
            if signature.takes_all or name in signature.names
        }
        system = [each for each in said if each.role == "system"]
        if "conversation_id" in data and said != system:  # The prompt opens for a simulated user.
            arguments = (
                dict.fromkeys(self.message_parameters(spec, data), said[-1].text) | arguments
            )
        if not _converses(
            signature, data
        ):  # It never sees a prompt, so it was asked its arguments.
            return Call(data=arguments, messages=_as_messages(arguments))
        if said == system:
            field = next((name for name in MESSAGE_FIELDS if name in data), None)
            said = system + _as_messages({field: data[field]} if field else arguments)
        spoken = {"prompt": said[-1].text, "system": system[0].text if system else None}
        wanted = {key: text for key, text in spoken.items() if key in signature.names and text}
        return Call(data=wanted | arguments, messages=said)


def _converses(signature: Signature, fields: Collection[str]) -> bool:
    return any(
        name not in fields for name in {"transcript", "prompt", "system"} & {*signature.names}
    )


def _text(value: Any) -> str:
    if isinstance(value, Spelled):
        return value.text
    return message_text(value) or as_text(as_json(value))


def _as_messages(values: dict[str, Any]) -> list[Message]:
    """One value is the user's message, or holds the messages. Several are one message, as JSON."""
    value = next(iter(values.values())) if len(values) == 1 else values
    plain = as_json(value)
    items: Any = plain.get("messages") if isinstance(plain, dict) else plain
    if not messages_fault(items):
        return [message for item in items for message in Chat().read_item(item)]
    return [Message("user", _text(value))]
