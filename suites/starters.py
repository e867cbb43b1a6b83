"""The requests that a suite starts with, and what survives a change of its target."""

from typing import Any

import msgspec

from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol
from evalsite.core.spec import RequestSpec
from evalsite.core.targets.calls import Tool
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.values import TYPES

PROMPT = "${{user_message}}"


def chat_request(target: TargetSpec, protocol: str, *, sends_input: bool = False) -> RequestSpec:
    """On a target with several protocols, the path is what chooses one."""
    path = None if protocol == target.protocol else get_protocol(protocol).default_path
    return RequestSpec(path=path, prompt=None if sends_input else PROMPT)


def http_request(method: str, path: str) -> RequestSpec:
    body = starter_body("http") if method in ("POST", "PUT", "PATCH") else None
    return RequestSpec(method=method, path=path or None, body=body)


def starter_body(protocol: str, prompt: str = PROMPT, system: str | None = None) -> Any:
    if protocol not in CHAT_PROTOCOLS:
        return {"message": prompt}
    messages = [{"role": "system", "content": system}] if system else []
    return get_protocol(protocol).body_for([*messages, {"role": "user", "content": prompt}])


def tool_request(tool: Tool) -> RequestSpec:
    """A placeholder for each argument. An optional one is left out where a case has no value."""
    required = tool.input_schema.get("required") or ()
    arguments = {}
    for name, schema in (tool.input_schema.get("properties") or {}).items():
        variable = name.translate(str.maketrans("|:{}", "____"))
        default = "" if name in required else ":"
        arguments[name] = "${{" + f"{variable}|{_json_type(schema)}{default}" + "}}"
    columns: dict[str, Any] = {"result": "structuredContent"} if tool.output_schema else {}
    return RequestSpec(
        tool=tool.name, arguments=arguments, columns=columns | {"is_error": "isError"}
    )


def _json_type(schema: Any) -> str:
    """The one type that the schema allows besides null, if there is just one."""
    if not isinstance(schema, dict):
        return "any"
    kinds = [each.get("type") for each in schema.get("anyOf") or [schema] if isinstance(each, dict)]
    listed = [kind for each in kinds for kind in (each if isinstance(each, list) else [each])]
    others = [kind for kind in listed if kind != "null"]
    return others[0] if len(others) == 1 and others[0] in TYPES else "any"


def retargeted(
    requests: list[RequestSpec], old: str | None, new: str, starter: RequestSpec
) -> tuple[list[RequestSpec], list[str]]:
    """The requests for a target whose protocol is `new`, and a list of what was reset."""
    first, *later = requests
    if old == new and first.tool == starter.tool:
        if get_protocol(new).calls_tools:
            return requests, []
        if not get_protocol(new).is_chat:
            moved = msgspec.structs.replace(first, method=starter.method, path=starter.path)
            return [moved, *later], []
        return [_on_path(request, new, starter.path) for request in requests], []
    columns = [name for request in requests for name in request.columns]
    reset = [f"The response columns {', '.join(columns)}"] if columns else []
    portable = all(request.body_kinds in ([], ["prompt"]) for request in requests)
    if portable and new in CHAT_PROTOCOLS and old in (*CHAT_PROTOCOLS, None):
        changes: dict[str, Any] = {"method": None, "path": starter.path, "columns": {}}
        return [msgspec.structs.replace(request, **changes) for request in requests], reset
    if later:
        reset.insert(0, f"The {len(later)} further request{'s' * (len(later) > 1)} of the chain")
    if first.tool is not None:
        reset.insert(0, f"The tool {first.tool}, its arguments and their dynamic configuration")
    elif first != RequestSpec():
        reset.insert(0, "The request: its path, query, headers, body and dynamic configuration")
    return [starter], reset


def _on_path(request: RequestSpec, protocol: str, path: str | None) -> RequestSpec:
    """A path that only chose the protocol follows the target. One that the user wrote stays."""
    if request.path in (None, get_protocol(protocol).default_path):
        return msgspec.structs.replace(request, path=path)
    return request
