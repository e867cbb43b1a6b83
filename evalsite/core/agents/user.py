"""A model that plays the user. It is told its goal, and hears only the agent's answers."""

import re
import uuid
from collections.abc import Collection

from msgspec.structs import replace

from evalsite.core.protocols import protocol_for
from evalsite.core.requests import CompiledRequest
from evalsite.core.spec import RequestSpec, UserSpec, column_origins
from evalsite.core.targets.calls import CallError
from evalsite.core.targets.client import TargetClient
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.templates import TemplateCompiler, Values
from evalsite.core.transcript import Ending, UserCalls

MESSAGE = "user_message"
# What a request can read under a simulated user, beside the case's fields.
VARIABLES = (MESSAGE, "conversation", "conversation_id")
GOAL = "user_goal"  # the column
INSTRUCTIONS = """\
You play a person who is talking to an assistant. Write only what this person says next: one short \
message, in their own words. You are never the assistant.

Your goal: {goal}
{persona}
- Give a detail only once it is needed or asked for.
- Make up no fact. If you are asked for one that is not above, say that you don't know.
- Don't accept less than your goal just to be polite.
- Agreeing to something is not the end: wait until the assistant says that it is done.
- Once your goal is reached, reply with ###STOP### alone.
- If it is clear that it will not be reached, reply with ###GIVE_UP### alone."""
GREETING = "Hello. How can I help you?"
_MARKER = re.compile(r"#{2,} ?(STOP|GIVE[ _]UP) ?#{2,}", re.IGNORECASE)


class UserScript:
    """A suite's `user`, compiled once. Check `problems` before a conversation."""

    def __init__(self, spec: UserSpec, fields: Collection[str]) -> None:
        self.spec, compiler = spec, TemplateCompiler(fields)
        self.goal = compiler.text(spec.goal, ("goal",))
        self.persona = compiler.text(spec.persona, ("persona",))
        self.placeholders, self.problems = compiler.placeholders, compiler.problems


class Dialogue:
    """How the user's messages reach a target.

    `opening` is the request that begins the conversation, if the user does not, and `reply` the one
    that carries a message. `names` are the variables and the parameters that get its text.
    """

    def __init__(self, request: RequestSpec, target: TargetSpec, fields: Collection[str]) -> None:
        protocol, columns = protocol_for(target, request.path), column_origins([request])
        self.names = [MESSAGE, *protocol.message_parameters(target, fields)]
        self.fields = list(dict.fromkeys([*fields, *VARIABLES, *self.names]))
        read = set(
            CompiledRequest(request, self.fields, columns).fields_read(TargetSpec(protocol="http"))
        )
        carries = not read.isdisjoint((MESSAGE, "conversation"))
        has_own_words = (MESSAGE in read and MESSAGE in fields) or (
            request.prompt is not None and not carries
        )
        self.opening = request if has_own_words else None
        self.reply = request
        if not carries and protocol.takes_prompt and request.body_kinds in ([], ["prompt"]):
            bindings = {k: v for k, v in request.bindings.items() if k in (request.system or "")}
            self.reply = replace(request, prompt=f"${{{{{MESSAGE}}}}}", bindings=bindings)
        self.is_heard = carries or self.reply is not request


class SimulatedUser:
    """In one trial."""

    def __init__(
        self, script: UserScript, instructions: str, data: Values, client: TargetClient
    ) -> None:
        self.goal, persona = script.goal(data), script.persona(data).strip()
        parts = {"goal": self.goal, "persona": persona and f"Who you are: {persona}\n"}
        self.ended: Ending | None = None
        self.id = uuid.uuid4().hex
        self._system = instructions.format(**parts)
        self._client = client
        self._left = script.spec.max_turns
        self._said: list[tuple[str, str]] = []  # the user's message and its answer, in turn

    def hears(self, asked: str, answer: str) -> None:
        self._said.append((asked, answer))

    def variables(self, text: str, names: list[str]) -> Values:
        pairs = (zip(("user", "assistant"), each, strict=True) for each in self._said)
        messages = [{"role": role, "content": said} for pair in pairs for role, said in pair]
        messages.append({"role": "user", "content": text})
        return {"conversation": messages, "conversation_id": self.id} | dict.fromkeys(names, text)

    async def speak(self, paid: UserCalls) -> str | None:
        """Its next message, or None once it has `ended`. Raises CallError."""
        if not (self.ended or self._left):
            self.ended = "max_turns"
        if self.ended:
            return None
        try:
            return await self._next(paid)
        except CallError as error:
            who = f"The simulated user '{self._client.spec.display_name}'"
            raise error.of("user", who) from None

    async def _next(self, paid: UserCalls) -> str | None:
        # To its model, the user's messages are its own.
        messages = [
            {"role": "system", "content": self._system},
            {"role": "user", "content": GREETING},
        ]
        for asked, answer in self._said:
            messages.append({"role": "assistant", "content": asked or "Hello."})
            messages.append({"role": "user", "content": answer or "(no answer)"})
        reply = await self._client.ask(messages)
        paid.add(reply.cost)
        self._left -= 1
        if marker := _MARKER.search(reply.text):
            self.ended = "done" if marker[1].upper() == "STOP" else "gave_up"
        # What comes with the marker may be a "yes", which the agent has yet to act on.
        text = _MARKER.sub("", reply.text).strip()
        if reply.refused or not (text or (marker and self._said)):
            what = "refused to play" if reply.refused else "said nothing"
            raise CallError("bad_reply", f"It {what}.")
        return text or None
