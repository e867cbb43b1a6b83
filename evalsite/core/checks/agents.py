"""Whether a suite's tools and its simulated user can be played."""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import UNSET

from evalsite.core.cases.values import Field
from evalsite.core.protocols import get_protocol, protocol_for
from evalsite.core.spec import MAX_TOOLS, STATE, Definition, RequestSpec, ToolSpec, UserSpec
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.placeholders import Placeholder
from evalsite.errors import Path, Problem, suggest, under

_NAME = re.compile("[A-Za-z0-9_-]{1,64}")  # which every provider takes
# The target that each reference stands for. One that stands for none is missing.
Helpers = Mapping[str, TargetSpec]
Fields = Collection[str] | None  # None while the suite has no dataset


def check_tools(tools: list[ToolSpec], helpers: Helpers, fields: Fields) -> Iterator[Problem]:
    if len(tools) > MAX_TOOLS:
        yield Problem(f"At most {MAX_TOOLS} tools.", ("tools",))
        return
    for index, tool in enumerate(tools):
        found = [*_toolset(tool, helpers)] if tool.target else [*_own_tool(tool, fields)]
        if not tool.target and tool.name in (each.name for each in tools[:index]):
            found.append(Problem(f"Two tools are named '{tool.name}'.", ("name",)))
        yield from under(("tools", index), found)


def _toolset(tool: ToolSpec, helpers: Helpers) -> Iterator[Problem]:
    own = ("name", "description", "parameters", "jsonata", "python")
    for key in [key for key in own if getattr(tool, key)] + ["result"] * (tool.result is not UNSET):
        yield Problem(
            f"A toolset describes and answers its own tools, so it has no `{key}`.", (key,)
        )
    if (toolset := helpers.get(str(tool.target))) is None:
        yield _no_such_target(tool.target)
    elif not get_protocol(toolset.protocol).calls_tools:
        yield Problem(f"'{toolset.display_name}' is not an MCP toolset.", ("target",))


def _own_tool(tool: ToolSpec, fields: Fields) -> Iterator[Problem]:
    from evalsite.core.agents.tools import CompiledTool  # most suites have no tools
    from evalsite.core.metrics.schemas import schema_mistake

    if not _NAME.fullmatch(tool.name):
        yield Problem("A tool's `name` has 1 to 64 letters, digits, _ and -.", ("name",))
    ways = [tool.result is not UNSET, tool.jsonata is not None, bool(tool.python)].count(True)
    always_fails = tool.fail and tool.fail.times is None
    if ways > 1 or not (ways or always_fails):
        yield Problem("A tool is answered by one of `result`, `jsonata`, `python` and `target`.")
    if tool.only:
        yield Problem("`only` is for a toolset, under `target`.", ("only",))
    if tool.parameters is not None:
        mistake = schema_mistake(tool.parameters)
        if mistake or tool.parameters.get("type", "object") != "object":
            why = mistake or "its `type` must be object"
            yield Problem(f"This is no JSON Schema of arguments: {why}.", ("parameters",))
            return
    compiled = CompiledTool(tool, fields or ())
    yield from compiled.problems
    if fields is None:
        return
    known = [*fields, *compiled.arguments, "args", STATE]
    yield from _unbound(compiled.placeholders, known)
    for each in tool.signature.parameters if tool.signature else ():
        if each.name not in known and not each.has_default:
            message = f"Its parameter '{each.name}' is neither in `parameters` nor a field."
            yield Problem(message + suggest(each.name, known), ("python",), "UNRESOLVED_REFERENCE")


def check_callers(requests: list[RequestSpec], targets: list[TargetSpec]) -> Iterator[Problem]:
    """For a suite with tools."""
    for target in targets:
        if not protocol_for(target, requests[-1].path).is_chat:
            message = f"'{target.display_name}' is not a model's API, so it can't be given tools."
            yield Problem(message, ("tools",), "REQUEST_BODY_VALIDATION_ERROR")


def check_user(
    spec: Definition, targets: list[TargetSpec], helpers: Helpers, fields: Fields
) -> Iterator[Problem]:
    if (user := spec.user) is None:
        return
    from evalsite.core.agents.user import MESSAGE, Dialogue, UserScript

    script = UserScript(user, fields or ())
    found = [
        *script.problems,
        *(_unbound(script.placeholders, fields) if fields is not None else ()),
    ]
    if not user.goal.strip():
        found.append(Problem("The simulated user needs a goal.", ("goal",), "REQUIRED"))
    if (model := helpers.get(str(user.target))) is None:
        found.append(_no_such_target(user.target))
    elif not get_protocol(model.protocol).is_chat:
        found.append(Problem(f"'{model.display_name}' is not a model.", ("target",)))
    if len(spec.requests) > 1:
        found.append(Problem("A simulated user talks through one request, not a chain."))
    for target in targets:
        dialogue, protocol = (
            Dialogue(spec.requests[0], target, fields or ()),
            get_protocol(target.protocol),
        )
        if not (dialogue.is_heard and protocol.hears(target, fields or ())):
            way = f"Put ${{{{{MESSAGE}}}}} in the request's body."
            way = way if protocol.has_bodies else "Give it a parameter `transcript` or `message`."
            message = f"'{target.display_name}' would never hear the simulated user. {way}"
            found.append(Problem(message, code="REQUIRED"))
    yield from under(("user",), found)


def _no_such_target(name: object) -> Problem:
    return Problem(f"There is no target '{name}'.", ("target",), "UNRESOLVED_REFERENCE")


def _unbound(found: list[tuple[Path, Placeholder]], known: Collection[str]) -> Iterator[Problem]:
    for path, each in found:
        if each.name not in known and each.default_text is None:
            message = f"The cases have no field '{each.name}'.{suggest(each.name, known)}"
            yield Problem(message, path, "UNRESOLVED_REFERENCE")


def as_played(
    spec: Definition, target: TargetSpec, fields: list[Field]
) -> tuple[list[RequestSpec], list[Field]]:
    """The requests to check, and what they can read, which a simulated user adds to."""
    if spec.user is None or len(spec.requests) > 1:
        return spec.requests, fields
    from evalsite.core.agents.user import Dialogue

    dialogue = Dialogue(spec.requests[0], target, [each.name for each in fields])
    added = [Field(name, "any") for name in dialogue.fields[len(fields) :]]
    return [dialogue.opening or dialogue.reply], [*fields, *added]


def fields_played(
    tools: Mapping[str, list[ToolSpec]], user: UserSpec | None, fields: Collection[str]
) -> set[str]:
    """Those that decide a conversation although no request reads them."""
    if not (tools or user):
        return set()
    from evalsite.core.agents.tools import CompiledTool
    from evalsite.core.agents.user import UserScript

    read = [CompiledTool(tool, fields).fields_read for own in tools.values() for tool in own]
    told = UserScript(user, fields).placeholders if user else ()
    return {each.name for _, each in told}.union(*read)


def user_prompt(user: UserSpec | None) -> str:
    if user is None:
        return ""
    from evalsite.core.agents.user import INSTRUCTIONS

    return INSTRUCTIONS
